{{/*
An object is leaving while it moves from a chart's templates into the plan. Helm deletes what leaves its manifest, unless
a Job has protected that object, and Helm 3 cannot roll back to an object that its latest manifest lacks. So a leaving
object is rendered once more, as it is in the cluster and with Helm's keep annotation, until one such revision has been
deployed. src/plan/release.rs says what the Jobs do about such an object.

The plan's ConfigMap lists a hash of each object of the plan, so that only those which are new to the plan are looked up.
*/}}

{{/* Sets the state's .leaving to the manifests to render, and its .objectLists to the keys for the plan's ConfigMap. Takes the state. */}}
{{- define "hookwright.readLeaving" }}
{{- $state := . }}{{ $release := .release }}{{ $stored := .installed.data | default dict }}{{ $settled := dict }}
{{- $lists := list (get $stored "objects") }}
{{- with get $stored "leaving-in" }}
  {{- $record := lookup "v1" "Secret" $release.Namespace (printf "sh.helm.release.v1.%s.v%s" $release.Name .) }}
  {{- $status := dig "metadata" "labels" "status" "deployed" $record }}
  {{- if has $status (list "deployed" "superseded") }}{{ $lists = append $lists $stored.leaving }}{{ end }}
{{- end }}
{{- range join "\n" $lists | splitList "\n" }}{{ $_ := set $settled . true }}{{ end }}
{{- $isListed := or (not .installed) (hasKey $stored "objects") }}
{{- $mayLeave := and .isLive $release.IsUpgrade .values.renderLeavingObjects }}

{{- $hashes := dict "objects" dict "leaving" dict }}
{{- include "hookwright.assign" (list . (dict "leaving" dict "crdsLeftToHelm" dict "renderedBundles" dict)) }}
{{- include "hookwright.readCandidates" . }}
{{- range $key, $object := .candidates }}
  {{- $hash := sha256sum $key | trunc 8 }}{{ $list := "objects" }}
  {{- $isSettled := hasKey $settled $hash }}
  {{- if and (not $isListed) (not $state.values.rbac.create) (ne .namespace $release.Namespace) }}
    {{- /* Such an installer may be unable to read what its plan has always had, so only the stored plan's text can tell. */}}
    {{- $word := .name }}
    {{- if .isCrd }}{{ $word = `"crds"` }}{{ end }}
    {{- $isSettled = contains $word (get $stored "plan.yaml") }}
  {{- end }}
  {{- if and $mayLeave (not $isSettled) }}
    {{- $_ := set $object "state" $state }}
    {{- include "hookwright.lookUpIfRendered" $object }}
    {{- /* A release without the list may have had this object in its plan for a long time. A Job has then protected it. */}}
    {{- $annotations := ((.live).metadata).annotations | default dict }}
    {{- $isProtected := and (hasKey $annotations "hookwright/protected") (eq (get $annotations "helm.sh/resource-policy") "keep") }}
    {{- if and .live (or $isListed (not $isProtected)) }}
      {{- if .isTarget }}{{ include "hookwright.keepRenderedBundle" $object }}{{ else }}{{ include "hookwright.leave" $object }}{{ end }}
    {{- end }}
    {{- if .isLeaving }}{{ $list = "leaving" }}{{ end }}
  {{- end }}
  {{- $_ := set (get $hashes $list) $hash true }}
{{- end }}
{{- $objectLists := dict "objects" (keys $hashes.objects | sortAlpha | join "\n") }}
{{- with rest (.inventories | default (list "")) }}{{ $_ := set $objectLists "former-plan" (first .) }}{{ end }}
{{- with $hashes.leaving }}
  {{- $objectLists = merge (dict "leaving" (keys . | sortAlpha | join "\n") "leaving-in" (toString $release.Revision)) $objectLists }}
{{- end }}
{{- $_ := set . "objectLists" $objectLists }}
{{- end }}

{{/* If the candidate exists and has this release's marks, sets its .live, its .helmFields, and its .address for the Jobs. */}}
{{- define "hookwright.lookUpIfRendered" }}
{{- $state := .state }}{{ $version := include "hookwright.servedVersion" (list $state .group .kind) }}
{{- if and .apiVersion ($state.context.Capabilities.APIVersions.Has (print .apiVersion "/" .kind)) }}{{ $version = .apiVersion }}{{ end }}
{{- $live := dict }}{{ if $version }}{{ $live = lookup $version .kind .namespace .name }}{{ end }}
{{- $metadata := $live.metadata | default dict }}
{{- $isOfRelease := and
  (eq (dig "annotations" "meta.helm.sh/release-namespace" "" $metadata) $state.release.Namespace)
  (eq (dig "annotations" "meta.helm.sh/release-name" "" $metadata) $state.release.Name)
  (eq (dig "labels" "app.kubernetes.io/managed-by" "" $metadata) "Helm")
}}
{{- /* An operator may copy the marks from its own resource to the objects that it controls. */}}
{{- if and $isOfRelease (not $metadata.deletionTimestamp) (not (contains `"controller":true` (toJson $metadata.ownerReferences))) }}
  {{- $fields := dict }}
  {{- range $metadata.managedFields }}
    {{- if include "hookwright.isHelmsEntry" . }}{{ include "hookwright.overlay" (list $fields .fieldsV1) }}{{ end }}
  {{- end }}
  {{- $address := print .kind "." .group "/" ($metadata.namespace | default "") "/" .name }}
  {{- include "hookwright.assign" (list . (dict "live" $live "helmFields" $fields "address" $address)) }}
{{- end }}
{{- end }}

{{/* Prints true for an entry of `managedFields` that is Helm's. Helm names its field manager after its program, such as helm3. */}}
{{- define "hookwright.isHelmsEntry" }}{{ if and (contains "helm" (toString .manager)) (not .subresource) }}true{{ end }}{{ end }}

{{/* Prints true unless Helm has applied this live object server-side, as Helm 4 does. */}}
{{- define "hookwright.isPatchedByHelm" }}
{{- $isPatched := true }}
{{- range (.metadata).managedFields }}
  {{- if and (include "hookwright.isHelmsEntry" .) (eq .operation "Apply") }}{{ $isPatched = false }}{{ end }}
{{- end }}
{{- if $isPatched }}true{{ end }}
{{- end }}

{{/*
Decides whether a candidate that has the release's marks is leaving. No template can see what the others render, and a stage
may add to an object that its chart still renders. So an object stays with the chart if the stage only sets new fields in it.
*/}}
{{- define "hookwright.leave" }}
{{- $state := .state }}{{ $wanted := .wanted | default dict }}{{ $content := dict }}
{{- range $key, $value := omit $wanted "metadata" }}{{ if $value }}{{ $_ := set $content $key $value }}{{ end }}{{ end }}
{{- if not (or $content (eq .kind "Namespace")) }}
  {{- range $key, $value := pick ($wanted.metadata | default dict) "labels" "annotations" }}
    {{- if $value }}{{ $_ := merge $content (dict "metadata" (dict $key $value)) }}{{ end }}
  {{- end }}
{{- end }}
{{- if or (not .isStaged) (not $content) (include "hookwright.overlaps" (list $content .live)) }}
  {{- $_ := set . "isLeaving" true }}
  {{- if .isCrd }}{{ include "hookwright.copyCrd" . }}{{ else }}{{ include "hookwright.copyLiveObject" . }}{{ end }}
  {{- /* Flux's drift correction would undo what `post` changes in this object. */}}
  {{- $annotations := dict
    "helm.sh/resource-policy" "keep"
    "helm.toolkit.fluxcd.io/driftDetection" "disabled"
    $state.tables.leavingAnnotation "true"
  }}
  {{- include "hookwright.overlay" (list .manifest (dict "metadata" (dict "annotations" $annotations))) }}
  {{- /* Two plans of one release may have the same object, which must still be rendered only once. */}}
  {{- $manifest := .manifest }}
  {{- if include "hookwright.rival" (list $state .address) }}{{ $manifest = dict }}{{ end }}
  {{- $_ := set $state.leaving .address $manifest }}
  {{- if hasKey $state.crdsLeftToHelm .name | and .isCrd }}
    {{- include "hookwright.tell" (list $state "pre" (print "--left-to-helm=" .name)) }}
  {{- else if not .isExcluded }}
    {{- range list "pre" "post" }}{{ include "hookwright.tell" (list $state . (print "--leaving=" $.address)) }}{{ end }}
    {{- include "hookwright.deferToPost" . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints true if the second value has any field or list entry that the first one sets. Takes a list of the two. */}}
{{- define "hookwright.overlaps" }}
{{- $wanted := first . }}{{ $live := last . }}
{{- if and (kindIs "map" $wanted) (kindIs "map" $live) }}
  {{- range $key, $value := $wanted }}
    {{- if and (hasKey $live $key) (include "hookwright.overlaps" (list $value (get $live $key))) }}true{{ break }}{{ end }}
  {{- end }}
{{- else if and (kindIs "slice" $wanted) (kindIs "slice" $live) }}
  {{- range $entry := $wanted }}{{ range $live }}
    {{- $isMap := and (kindIs "map" $entry) (kindIs "map" .) }}
    {{- if or (deepEqual $entry .) (and $isMap (deepEqual $entry.name .name)) }}true{{ break }}{{ end }}
  {{- end }}{{ end }}
{{- else }}true
{{- end }}
{{- end }}

{{/* Gives the post Job the permissions with which it does to a leaving candidate what `pre` otherwise does. */}}
{{- define "hookwright.deferToPost" }}
{{- $state := .state }}{{ $rows := $state.tables.releaseRows }}{{ $purposes := list }}
{{- $_ := set $state.phases "post" true }}
{{- if .isCrd }}{{ $purposes = $rows.FinishCrd.usedFor }}{{ $_ := set $state "installsCrdsInPost" true }}{{ end }}
{{- if .keys }}{{ $purposes = $rows.FinishSecret.usedFor }}{{ end }}
{{- range $state.uses }}
  {{- $isItsOwn := and (eq .name $.name) (has .row.purpose $rows.FinishObject.usedFor) }}
  {{- if and .row.verbs.pre (or $isItsOwn (has .row.purpose $purposes)) }}
    {{- $verbs := merge (dict "post" .row.verbs.pre) .row.verbs }}
    {{- $_ := set . "row" (merge (dict "verbs" $verbs) .row) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Renders the leaving objects. Takes the state. */}}
{{- define "hookwright.emitLeaving" }}
{{- range .leaving }}
{{- with . }}
---
{{ include "hookwright.json" . }}
{{- end }}
{{- end }}
{{- end }}
