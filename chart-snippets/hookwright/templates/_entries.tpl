{{/*
Reads the plan and its files. Takes the state, and sets the keys that _state.tpl lists. A Secret that is written out
in a stage is moved to one of the .secretFiles, and .plan then has that file's path in its place.
*/}}
{{- define "hookwright.readPlan" }}
{{- $state := . }}
{{- include "hookwright.moveGivenValues" . }}
{{- $checked := dict "value" .plan "shape" .tables.plan "path" "plan" }}
{{- include "hookwright.check" $checked }}
{{- $plan := $checked.result | default dict }}
{{- if and $plan.prune (not $plan.name) }}{{ fail "hookwright: plan.prune needs the plan to have a name" }}{{ end }}
{{- include "hookwright.assign" (list . (dict
  "checked" $plan
  "namespace" ($plan.namespace | default .release.Namespace)
  "secretFiles" dict
  "binaryFiles" dict
)) }}
{{- include "hookwright.qualifyPlanName" . }}
{{- /* The defaults are written into the plan, so that it means the same to a command that reads it from the cluster. */}}
{{- $_ := set .plan "namespace" .namespace }}
{{- $_ := set . "entries" (dict
  "plan" (list (dict "entry" $plan "place" "plan"))
  "probe" list
  "secretSource" list
  "followerRestart" list
  "policyParameter" list
) }}

{{- $crds := dict "state" $state "used" dict "found" list }}
{{- include "hookwright.readCrds" $crds }}
{{- $staged := dict "state" $state "used" dict "found" list "mayHoldSecrets" true }}
{{- include "hookwright.readManifests" $staged }}
{{- include "hookwright.readItems" . }}
{{- include "hookwright.readSecretSources" . }}
{{- include "hookwright.indexKinds" (dict "state" $state "definitions" $crds.found "manifests" $staged.found) }}
{{- range .entries }}
  {{- range . }}
    {{- include "hookwright.assign" (list . (dict "state" $state "plan" $plan)) }}
    {{- include "hookwright.readTarget" . }}
  {{- end }}
{{- end }}
{{- include "hookwright.moveTexts" . }}
{{- include "hookwright.readPolicyParameters" . }}
{{- include "hookwright.refuseSecretValues" . }}
{{- include "hookwright.qualifyTargets" . }}
{{- end }}

{{/* Reads `crds` into the state's entries. Takes the first argument of hookwright.readPath. */}}
{{- define "hookwright.readCrds" }}
{{- $state := .state }}{{ $settings := $state.checked.crds | default dict }}{{ $rbac := $state.values.rbac }}
{{- range $index, $path := $settings.paths }}
  {{- if $path }}{{ include "hookwright.readPath" (list $ $path (printf "plan.crds.paths[%d]" $index)) }}{{ end }}
{{- end }}
{{- if and .unread $rbac.create (not $rbac.crdNames) }}
  {{- fail (cat
    (printf "hookwright: the chart cannot read the CRDs in %s, so it cannot grant the permissions for them." .unread)
    "List their names, such as widgets.example.com, in the value rbac.crdNames."
    "With any name there, `hookwright validate` on the rendering prints the whole list"
  ) }}
{{- end }}
{{- $names := list }}{{ $sources := dict }}{{ $excluded := list }}{{ $entries := list }}
{{- if $settings.embedded }}{{ $names = $rbac.embeddedCrdNames | default $state.tables.embeddedCrds }}{{ end }}
{{- if or $settings.embedded $settings.paths }}{{ $names = concat $names ($rbac.crdNames | default list) }}{{ end }}
{{- range .found }}
  {{- if ne .entry.kind "CustomResourceDefinition" }}
    {{- fail (printf "hookwright: %s is under crds.paths, but holds a %s. Move it to a stage's `apply`" .place .entry.kind) }}
  {{- end }}
  {{- $names = append $names .entry.metadata.name }}
  {{- $_ := set $sources .entry.metadata.name (pick . "entry" "place" "text") }}
{{- end }}
{{- range $names }}
  {{- if include "hookwright.isExcluded" (list $state.checked .) }}
    {{- $excluded = append $excluded . }}{{ $sources = omit $sources . }}
  {{- else }}
    {{- $crd := dict "apiVersion" "apiextensions.k8s.io/v1" "kind" "CustomResourceDefinition" "metadata" (dict "name" .) }}
    {{- $entries = append $entries (dict "entry" $crd "place" "plan.crds" "isManifest" true) }}
  {{- end }}
{{- end }}
{{- $_ := set $state.entries "crd" $entries }}
{{- include "hookwright.assign" (list $state (dict
  "crdSources" $sources
  "excludedCrds" $excluded
  "hasUnreadCrds" (not (empty .unread))
  "crdFiles" .used
)) }}
{{- end }}

{{/* Reads each stage's `apply` into the state's entries. Takes the first argument of hookwright.readPath. */}}
{{- define "hookwright.readManifests" }}
{{- $staged := . }}{{ $state := .state }}{{ $rbac := $state.values.rbac }}
{{- range $number, $stage := $state.checked.stages }}
  {{- $delivered := list }}
  {{- range $index, $item := ($stage).apply }}
    {{- $place := printf "plan.stages[%d].apply[%d]" $number $index }}
    {{- if and $item (kindIs "string" $item) }}
      {{- include "hookwright.readPath" (list $staged $item $place) }}
    {{- else }}
      {{- $read := dict "document" $item "place" $place "found" list }}
      {{- include "hookwright.readDocument" $read }}
      {{- $_ := set $staged "found" (concat $staged.found $read.found) }}
      {{- if $read.hasSecret }}
        {{- $path := printf "secrets-of-stage-%d/%d.json" $number $index }}
        {{- $_ := set $staged.used $path (include "hookwright.json" $item) }}
        {{- $_ := set $state.secretFiles $path true }}
        {{- $item = $path }}
      {{- end }}
    {{- end }}
    {{- $delivered = append $delivered $item }}
  {{- end }}
  {{- if $delivered }}{{ $_ := set (index $state.plan.stages $number) "apply" $delivered }}{{ end }}
{{- end }}
{{- $manifests := .found }}
{{- with .unread }}
  {{- if and $rbac.create (not $rbac.extraRules) }}
    {{- fail (cat
      (printf "hookwright: a stage applies %s, which the chart cannot read, so it cannot grant the permissions for it." .)
      "Pass the file to hookwright.render as plain text, or put the rules that `hookwright rbac` prints into rbac.extraRules"
    ) }}
  {{- end }}
  {{- $manifests = append $manifests (dict "entry" dict "place" .) }}
{{- end }}
{{- $_ := set $state.entries "manifest" $manifests }}
{{- range $path, $_ := $state.givenFiles }}{{ $_ := set $state.secretFiles $path true }}{{ end }}
{{- $_ := set $state "stageFiles" (merge .used $state.givenFiles) }}
{{- end }}

{{/* Adds an entry for each item of the lists that the table's rows are about, and for each probe. Takes the state. */}}
{{- define "hookwright.readItems" }}
{{- $state := . }}{{ $entries := .entries }}
{{- range .tables.rows }}
  {{- if not (hasKey $entries .each) }}
    {{- $found := $entries.plan }}
    {{- range $key := splitList "." .each }}
      {{- $below := list }}
      {{- range $parent := $found }}
        {{- range $index, $item := get $parent.entry $key | default list }}
          {{- if not $item }}{{ continue }}{{ end }}
          {{- $place := printf "%s.%s[%d]" $parent.place $key $index }}
          {{- $below = append $below (dict "entry" $item "index" $index "parent" $parent.entry "place" $place "isItem" true) }}
        {{- end }}
      {{- end }}
      {{- $found = $below }}
    {{- end }}
    {{- $_ := set $entries .each $found }}
  {{- end }}
{{- end }}
{{- range get $entries "stages.wait" }}
  {{- if kindIs "map" .entry.probe }}
    {{- $probe := deepCopy .entry.probe }}
    {{- include "hookwright.overlay" (list $probe (dict "metadata" (dict "name" $state.tables.probeName))) }}
    {{- $read := dict "document" $probe "place" (print .place ".probe") "found" $entries.probe }}
    {{- include "hookwright.readDocument" $read }}
    {{- $_ := set (last $read.found) "parent" .parent }}
    {{- $_ := set $entries "probe" $read.found }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints true if `crds.exclude` has a CRD's name or its group. Takes a list: a plan, and that name. */}}
{{- define "hookwright.isExcluded" }}
{{- range $entry := ((first .).crds).exclude | default list | compact }}
  {{- if has (toString $entry) (list (last $) (splitn "." 2 (last $))._1) }}true{{ end }}
{{- end }}
{{- end }}

{{/*
Adds an entry for each Secret that a `text` key refers to, and sets .follows on each entry of `secrets` that includes a
certificate. Takes the state.
*/}}
{{- define "hookwright.readSecretSources" }}
{{- $entries := .entries }}{{ $changing := dict }}
{{- range $entries.certificates }}
  {{- $_ := merge $changing (dict (toString .entry.secret) true (print .entry.secret "-ca") true) }}
{{- end }}
{{- range $secret := $entries.secrets }}
  {{- $sources := list }}
  {{- range $name, $key := .entry.keys }}
    {{- if and (.).text (not (kindIs "string" .text)) }}
      {{- fail (printf "hookwright: %s.keys.%s.text must be text" $secret.place $name) }}
    {{- end }}
    {{- range regexFindAll `\$\{[^}/]*/` ((.).text | default "" | replace "$${" "") -1 }}
      {{- $sources = append $sources (trimPrefix "${" . | trimSuffix "/" | trim) }}
    {{- end }}
    {{- range append ((.).with | default dict | values) $key }}
      {{- if contains "/" (toString (.).bcrypt) }}{{ $sources = append $sources (splitList "/" .bcrypt | first | trim) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $secret "sources" (without $sources $secret.entry.secret) }}
{{- end }}
{{- /* A text can include a certificate through other texts, so each round follows one more reference. */}}
{{- range $entries.secrets }}
  {{- $before := len $changing }}
  {{- range $secret := $entries.secrets }}
    {{- range .sources }}
      {{- if hasKey $changing . }}{{ $_ := set $secret "follows" true }}{{ $_ := set $changing $secret.entry.secret true }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if eq $before (len $changing) }}{{ break }}{{ end }}
{{- end }}
{{- $restarts := list }}{{ $sources := list }}
{{- range $secret := $entries.secrets }}
  {{- if .follows }}
    {{- range .entry.restart | default list | compact }}
      {{- $restarts = append $restarts (dict "entry" . "parent" $secret.entry "place" (print $secret.place ".restart") "isItem" true) }}
    {{- end }}
  {{- end }}
  {{- range .sources }}
    {{- $entry := dict "secret" $secret.entry.secret "source" . "followsCertificate" $secret.follows }}
    {{- $sources = append $sources (dict "entry" $entry "parent" $secret.entry "place" $secret.place "isItem" true) }}
  {{- end }}
{{- end }}
{{- include "hookwright.assign" (list $entries (dict "followerRestart" $restarts "secretSource" $sources)) }}
{{- end }}

{{/* Adds an entry for the parameters of each admission policy that a stage applies, and of each of its bindings. Takes the state. */}}
{{- define "hookwright.readPolicyParameters" }}
{{- $state := . }}{{ $found := list }}
{{- range $policy := .entries.manifest }}
  {{- $parameters := kindIs "map" .entry.spec | ternary .entry.spec dict | dig "paramKind" "" }}
  {{- $isPolicy := hasSuffix "policy.admissionregistration.k8s.io" (toString .spelling) }}
  {{- if not (and $isPolicy (kindIs "map" $parameters)) }}{{ continue }}{{ end }}
  {{- $version := toString $parameters.apiVersion }}
  {{- $spelling := print (lower (toString $parameters.kind)) "." (contains "/" $version | ternary (dir $version) "") }}
  {{- if and $state.values.rbac.extraRules (not (hasKey $state.kinds $spelling)) }}{{ continue }}{{ end }}
  {{- /* The API server asks whether the policy's writer may get an object that is literally named `*`. */}}
  {{- $references := list (dict "name" "*") }}
  {{- range $state.entries.manifest }}
    {{- $spec := kindIs "map" .entry.spec | ternary .entry.spec dict }}
    {{- $isBinding := eq (toString .spelling) (replace "policy." "policybinding." $policy.spelling) }}
    {{- if and $isBinding (deepEqual $spec.policyName $policy.name) (kindIs "map" $spec.paramRef) }}
      {{- $references = append $references $spec.paramRef }}
    {{- end }}
  {{- end }}
  {{- range $references }}
    {{- $found = append $found (dict
      "state" $state
      "entry" (dict "name" .name "all" (not .name))
      "place" (print $policy.place ".spec.paramKind")
      "isItem" true
      "spelling" $spelling
      "kind" (get $state.kinds $spelling)
      "namespace" (.namespace | default "*")
      "name" .name
    ) }}
  {{- end }}
{{- end }}
{{- $_ := set .entries "policyParameter" $found }}
{{- end }}

{{/* Sets .state.kinds to every kind that can be resolved, by each of its spellings. If two kinds share one, the first wins. */}}
{{- define "hookwright.indexKinds" }}
{{- $defined := dict "definitions" list "manifests" list }}
{{- range $source := keys $defined }}
  {{- range get $ $source }}
    {{- if and (eq .entry.kind "CustomResourceDefinition") (hasPrefix "apiextensions.k8s.io/" .entry.apiVersion) }}
      {{- $spec := .entry.spec | default dict }}{{ $names := $spec.names | default dict }}
      {{- if not (and $spec.group $names.kind $names.plural) }}
        {{- fail (printf "hookwright: a CRD in %s lacks its group, kind or plural" .place) }}
      {{- end }}
      {{- $kind := dict
        "group" $spec.group
        "kind" $names.kind
        "resource" $names.plural
        "namespaced" (eq (toString $spec.scope) "Namespaced")
        "shortNames" (append ($names.shortNames | default list) $names.singular | compact)
      }}
      {{- $_ := set $defined $source (append (get $defined $source) $kind) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $kinds := dict }}{{ $meanings := dict }}{{ $listed := .state.values.rbac.kinds | default list }}
{{- $own := concat $defined.definitions $defined.manifests $listed }}
{{- range $kind := concat .state.tables.builtInKinds $defined.definitions .state.tables.addOnKinds $defined.manifests $listed | reverse }}
  {{- range concat (list (lower $kind.kind) $kind.resource) ($kind.shortNames | default list) }}
    {{- $_ := set $kinds . $kind }}
    {{- $_ := set $kinds (print . "." $kind.group) $kind }}
    {{- if has $kind $own }}
      {{- $_ := set $meanings . (append (get $meanings . | default list) (print $kind.resource "." $kind.group)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "hookwright.assign" (list .state (dict "kinds" $kinds "ownMeanings" $meanings)) }}
{{- end }}

{{/* Sets an entry's .namespace. If it has a target, also sets .name, .spelling, and .kind where that is known. */}}
{{- define "hookwright.readTarget" }}
{{- $entry := .entry }}{{ $namespace := .state.namespace }}{{ $spelling := "" }}{{ $name := "" }}
{{- if .isManifest }}
  {{- $namespace = $entry.metadata.namespace | default $namespace }}
  {{- $spelling = print (lower $entry.kind) "." (contains "/" $entry.apiVersion | ternary (dir $entry.apiVersion) "") }}
  {{- $name = $entry.metadata.name }}
{{- else if .isItem }}
  {{- $namespace = $entry.namespace | default .parent.namespace | default $namespace }}
  {{- if and $entry.target (not (contains "://" $entry.target)) }}
    {{- $isSet := or $entry.selector $entry.all }}
    {{- if and $isSet (or (contains "/" $entry.target) (and $entry.selector $entry.all)) }}
      {{- fail (printf "hookwright: %s must have exactly one of a name, `selector` and `all: true`" .place) }}
    {{- else if not (or $isSet (regexMatch `^[^/\s]+/[^/\s]+$` $entry.target)) }}
      {{- fail (printf "hookwright: %s is %q, which is not a target. Write kind/name, with neither part empty" .place $entry.target) }}
    {{- end }}
    {{- $parts := splitn "/" 2 $entry.target }}
    {{- $spelling = $parts._0 }}{{ $name = $parts._1 | default "" }}
  {{- end }}
{{- end }}
{{- if $name }}
  {{- if or (regexMatch `^\.\.?$|[/%]` $name) (gt (len $name) 253) }}
    {{- fail (printf "hookwright: %q, in %s, is not a name" $name .place) }}
  {{- end }}
  {{- $isEvery := and .isItem (eq (toString $namespace) "*") }}
  {{- if not (and (kindIs "string" $namespace) (or $isEvery (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` $namespace))) }}
    {{- fail (printf "hookwright: %v, in %s, is not a namespace" $namespace .place) }}
  {{- end }}
{{- end }}
{{- $_ := set . "namespace" $namespace }}
{{- if $spelling }}
  {{- /* The version is irrelevant to RBAC, so kind.version.group is treated as kind.group. */}}
  {{- $kind := regexReplaceAll `^([^.]+)\.v[0-9][-a-z0-9]*\.` (lower $spelling) "${1}." | get .state.kinds | default dict }}
  {{- include "hookwright.assign" (list . (dict "spelling" $spelling "name" $name "kind" $kind)) }}
{{- end }}
{{- end }}
