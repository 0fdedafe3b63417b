{{/*
Reads the plan and its files. Takes the state, and sets the keys that _state.tpl lists. A Secret that is written out
in a stage is moved to one of the .secretFiles, and .plan then has that file's path in its place.
*/}}
{{- define "hookwright.readPlan" }}
{{- $state := . }}{{ $rbac := .values.rbac }}
{{- include "hookwright.moveGivenValues" . }}
{{- $checked := dict "value" .plan "shape" .tables.plan "path" "plan" }}
{{- include "hookwright.check" $checked }}
{{- $plan := $checked.result | default dict }}
{{- if and $plan.prune (not $plan.name) }}{{ fail "hookwright: plan.prune needs the plan to have a name" }}{{ end }}
{{- $_ := set . "checked" $plan }}
{{- include "hookwright.qualifyPlanName" . }}
{{- $_ := set . "namespace" ($plan.namespace | default .release.Namespace) }}
{{- /* The defaults are written into the plan, so that it means the same to a command that reads it from the cluster. */}}
{{- $_ := set .plan "namespace" .namespace }}
{{- $_ := set (set . "secretFiles" dict) "binaryFiles" dict }}

{{- $crds := dict "state" $state "used" dict "found" list }}
{{- range $index, $path := ($plan.crds).paths }}
  {{- if $path }}{{ include "hookwright.readPath" (set (set $crds "path" $path) "place" (printf "plan.crds.paths[%d]" $index)) }}{{ end }}
{{- end }}
{{- if and $crds.unread $rbac.create (not $rbac.crdNames) }}
  {{- fail (printf "hookwright: the chart cannot read the CRDs in %s, so it cannot grant the permissions for them. List their names, such as widgets.example.com, in the value rbac.crdNames. With any name there, `hookwright validate` on the rendering prints the whole list" $crds.unread) }}
{{- end }}
{{- $definitions := $crds.found }}{{ $names := list }}{{ $_ := set . "crdSources" dict }}
{{- if ($plan.crds).embedded }}{{ $names = $rbac.embeddedCrdNames | default .tables.embeddedCrds }}{{ end }}
{{- if or ($plan.crds).embedded ($plan.crds).paths }}{{ $names = concat $names ($rbac.crdNames | default list) }}{{ end }}
{{- range $definitions }}
  {{- if ne .entry.kind "CustomResourceDefinition" }}
    {{- fail (printf "hookwright: %s is under crds.paths, but holds a %s. Move it to a stage's `apply`" .place .entry.kind) }}
  {{- end }}
  {{- $names = append $names .entry.metadata.name }}{{ $_ := set $state.crdSources .entry.metadata.name (pick . "entry" "place" "text") }}
{{- end }}
{{- $entries := dict "plan" (list (dict "entry" $plan "place" "plan")) "crd" list "probe" list "secretSource" list "followerRestart" list "policyParameter" list }}
{{- $_ := set . "excludedCrds" list }}
{{- range $names }}
  {{- if include "hookwright.isExcluded" (list $plan .) }}
    {{- $_ := set $state "excludedCrds" (append $state.excludedCrds .) }}{{ $_ := unset $state.crdSources . }}{{ continue }}
  {{- end }}
  {{- $crd := dict "apiVersion" "apiextensions.k8s.io/v1" "kind" "CustomResourceDefinition" "metadata" (dict "name" .) }}
  {{- $_ := set $entries "crd" (append $entries.crd (dict "entry" $crd "place" "plan.crds" "isManifest" true)) }}
{{- end }}
{{- $_ := set . "hasUnreadCrds" (not (empty $crds.unread)) }}
{{- $_ := set . "crdFiles" $crds.used }}

{{- $staged := dict "state" $state "used" dict "found" list "mayHoldSecrets" true }}
{{- range $number, $stage := $plan.stages }}
  {{- $delivered := list }}
  {{- range $index, $item := ($stage).apply }}
    {{- $place := printf "plan.stages[%d].apply[%d]" $number $index }}
    {{- if and $item (kindIs "string" $item) }}
      {{- include "hookwright.readPath" (set (set $staged "path" $item) "place" $place) }}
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
{{- $_ := set $entries "manifest" $staged.found }}
{{- with $staged.unread }}
  {{- if and $rbac.create (not $rbac.extraRules) }}
    {{- fail (printf "hookwright: a stage applies %s, which the chart cannot read, so it cannot grant the permissions for it. Pass the file to hookwright.render as plain text, or put the rules that `hookwright rbac` prints into rbac.extraRules" .) }}
  {{- end }}
  {{- $_ := set $entries "manifest" (append $staged.found (dict "entry" dict "place" .)) }}
{{- end }}
{{- range $path, $_ := .givenFiles }}{{ $_ := set $state.secretFiles $path true }}{{ end }}
{{- $_ := set . "stageFiles" (merge $staged.used .givenFiles) }}

{{- range .tables.rows }}
  {{- if not (hasKey $entries .each) }}
    {{- $found := $entries.plan }}
    {{- range $key := splitList "." .each }}
      {{- $below := list }}
      {{- range $parent := $found }}
        {{- range $index, $item := get $parent.entry $key | default list }}
          {{- if $item }}{{ $below = append $below (dict "entry" $item "index" $index "parent" $parent.entry "place" (printf "%s.%s[%d]" $parent.place $key $index) "isItem" true) }}{{ end }}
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
{{- include "hookwright.readSecretSources" (list $state $entries) }}

{{- include "hookwright.indexKinds" (dict "state" $state "definitions" $definitions "manifests" $staged.found) }}
{{- range $entries }}{{ range . }}{{ include "hookwright.readTarget" (set (set . "state" $state) "plan" $plan) }}{{ end }}{{ end }}
{{- $_ := set . "entries" $entries }}
{{- include "hookwright.moveTexts" . }}
{{- include "hookwright.readPolicyParameters" . }}
{{- include "hookwright.refuseSecretValues" . }}
{{- include "hookwright.qualifyTargets" . }}
{{- end }}

{{/* Prints true if `crds.exclude` has a CRD's name or its group. Takes a list: a plan, and that name. */}}
{{- define "hookwright.isExcluded" }}
{{- range $entry := ((first .).crds).exclude | default list | compact }}
  {{- if has (toString $entry) (list (last $) (splitn "." 2 (last $))._1) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Adds an entry for each Secret that a `text` key refers to, and sets .follows on each entry of `secrets` that includes a certificate. Takes a list: the state (see _state.tpl), and its entries. */}}
{{- define "hookwright.readSecretSources" }}
{{- $state := first . }}{{ $entries := last . }}{{ $changing := dict }}
{{- range $entries.certificates }}{{ $_ := set (set $changing (toString .entry.secret) true) (print .entry.secret "-ca") true }}{{ end }}
{{- range $secret := $entries.secrets }}
  {{- $sources := list }}
  {{- range $name, $key := .entry.keys }}
    {{- if and (.).text (not (kindIs "string" .text)) }}{{ fail (printf "hookwright: %s.keys.%s.text must be text" $secret.place $name) }}{{ end }}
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
    {{- range .sources }}{{ if hasKey $changing . }}{{ $_ := set $changing (set $secret "follows" true).entry.secret true }}{{ end }}{{ end }}
  {{- end }}
  {{- if eq $before (len $changing) }}{{ break }}{{ end }}
{{- end }}
{{- range $secret := $entries.secrets }}
  {{- range empty .follows | ternary list (.entry.restart | default list | compact) }}
    {{- $_ := set $entries "followerRestart" (append $entries.followerRestart (dict "entry" . "parent" $secret.entry "place" (print $secret.place ".restart") "isItem" true)) }}
  {{- end }}
  {{- range .sources }}
    {{- $entry := dict "secret" $secret.entry.secret "source" . "followsCertificate" $secret.follows }}
    {{- $_ := set $entries "secretSource" (append $entries.secretSource (dict "entry" $entry "parent" $secret.entry "place" $secret.place "isItem" true)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Adds an entry for the parameters of each admission policy that a stage applies, and of each of its bindings. Takes the state. */}}
{{- define "hookwright.readPolicyParameters" }}
{{- $state := . }}{{ $found := list }}
{{- range $policy := .entries.manifest }}
  {{- $parameters := kindIs "map" .entry.spec | ternary .entry.spec dict | dig "paramKind" "" }}
  {{- if not (and (kindIs "map" $parameters) (hasSuffix "policy.admissionregistration.k8s.io" (toString .spelling))) }}{{ continue }}{{ end }}
  {{- $version := toString $parameters.apiVersion }}
  {{- $spelling := print (lower (toString $parameters.kind)) "." (contains "/" $version | ternary (dir $version) "") }}
  {{- if and $state.values.rbac.extraRules (not (hasKey $state.kinds $spelling)) }}{{ continue }}{{ end }}
  {{- /* The API server asks whether the policy's writer may get an object that is literally named `*`. */}}
  {{- $references := list (dict "name" "*") }}
  {{- range $state.entries.manifest }}
    {{- $spec := kindIs "map" .entry.spec | ternary .entry.spec dict }}
    {{- if and (eq (toString .spelling) (replace "policy." "policybinding." $policy.spelling)) (deepEqual $spec.policyName $policy.name) (kindIs "map" $spec.paramRef) }}
      {{- $references = append $references $spec.paramRef }}
    {{- end }}
  {{- end }}
  {{- range $references }}
    {{- $entry := dict "state" $state "place" (print $policy.place ".spec.paramKind") "isItem" true "spelling" $spelling "kind" (get $state.kinds $spelling) }}
    {{- $_ := set (set (set $entry "entry" (dict "name" .name "all" (not .name))) "name" .name) "namespace" (.namespace | default "*") }}
    {{- $found = append $found $entry }}
  {{- end }}
{{- end }}
{{- $_ := set .entries "policyParameter" $found }}
{{- end }}

{{/* Sets .state.kinds to every kind that can be resolved, by each of its spellings. If two kinds share a spelling, the first one wins. */}}
{{- define "hookwright.indexKinds" }}
{{- $defined := dict "definitions" list "manifests" list }}
{{- range $source := keys $defined }}
  {{- range get $ $source }}
    {{- if and (eq .entry.kind "CustomResourceDefinition") (hasPrefix "apiextensions.k8s.io/" .entry.apiVersion) }}
      {{- $spec := .entry.spec | default dict }}{{ $names := $spec.names | default dict }}
      {{- if not (and $spec.group $names.kind $names.plural) }}{{ fail (printf "hookwright: a CRD in %s lacks its group, kind or plural" .place) }}{{ end }}
      {{- $others := append ($names.shortNames | default list) $names.singular | compact }}
      {{- $kind := dict "group" $spec.group "kind" $names.kind "resource" $names.plural "namespaced" (eq (toString $spec.scope) "Namespaced") "shortNames" $others }}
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
    {{- if has $kind $own }}{{ $_ := set $meanings . (append (get $meanings . | default list) (print $kind.resource "." $kind.group)) }}{{ end }}
  {{- end }}
{{- end }}
{{- $_ := set (set .state "kinds" $kinds) "ownMeanings" $meanings }}
{{- end }}

{{/* Sets an entry's .namespace. If it has a target, also sets .name, .spelling, and .kind where that is known. */}}
{{- define "hookwright.readTarget" }}
{{- $entry := .entry }}
{{- $_ := set . "namespace" .state.namespace }}
{{- if .isManifest }}
  {{- with $entry.metadata.namespace }}{{ $_ := set $ "namespace" . }}{{ end }}
  {{- $_ := set . "spelling" (print (lower $entry.kind) "." (contains "/" $entry.apiVersion | ternary (dir $entry.apiVersion) "")) }}
  {{- $_ := set . "name" $entry.metadata.name }}
{{- else if .isItem }}
  {{- with $entry.namespace | default .parent.namespace }}{{ $_ := set $ "namespace" . }}{{ end }}
  {{- if and $entry.target (not (contains "://" $entry.target)) }}
    {{- $isSet := or $entry.selector $entry.all }}
    {{- if and $isSet (or (contains "/" $entry.target) (and $entry.selector $entry.all)) }}
      {{- fail (printf "hookwright: %s must have exactly one of a name, `selector` and `all: true`" .place) }}
    {{- else if not (or $isSet (regexMatch `^[^/\s]+/[^/\s]+$` $entry.target)) }}
      {{- fail (printf "hookwright: %s is %q, which is not a target. Write kind/name, with neither part empty" .place $entry.target) }}
    {{- end }}
    {{- $parts := splitn "/" 2 $entry.target }}
    {{- $_ := set . "spelling" $parts._0 }}
    {{- $_ := set . "name" ($parts._1 | default "") }}
  {{- end }}
{{- end }}
{{- if .name }}
  {{- if or (regexMatch `^\.\.?$|[/%]` .name) (gt (len .name) 253) }}{{ fail (printf "hookwright: %q, in %s, is not a name" .name .place) }}{{ end }}
  {{- if not (and (kindIs "string" .namespace) (or (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` (toString .namespace)) (and .isItem (eq (toString .namespace) "*")))) }}
    {{- fail (printf "hookwright: %v, in %s, is not a namespace" .namespace .place) }}
  {{- end }}
{{- end }}
{{- with .spelling }}
  {{- /* The version is irrelevant to RBAC, so kind.version.group is treated as kind.group. */}}
  {{- $_ := set $ "kind" (regexReplaceAll `^([^.]+)\.v[0-9][-a-z0-9]*\.` (lower .) "${1}." | get $.state.kinds | default dict) }}
{{- end }}
{{- end }}
