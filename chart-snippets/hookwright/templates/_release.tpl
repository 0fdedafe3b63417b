{{/* Finds out what the Jobs must know of their release. `lookup` finds nothing under `helm template` and Argo CD. Takes the state. */}}
{{- define "hookwright.readRelease" }}
{{- $state := . }}{{ $release := .release }}{{ $plan := .checked }}{{ $suffix := .tables.inventorySuffix }}
{{- $arguments := list (printf "--release=%s/%s" $release.Namespace $release.Name) }}
{{- with .values.application }}{{ $arguments = append $arguments (print "--application=" .) }}{{ end }}
{{- /* Roles that the chart has not made may not allow reading the record that tells a lost Secret from a new one. */}}
{{- if and .entries.secrets $release.IsInstall .values.hooks (not .values.rbac.create) }}
  {{- $_ := set . "identityArguments" (append $arguments "--first-install") }}
{{- else }}
  {{- $_ := set . "identityArguments" $arguments }}
{{- end }}

{{- /* Every namespace has kube-root-ca.crt. If the release's own is yet to be created, its installer can read namespaces. */}}
{{- $_ := set . "isLive" (not (empty (or (lookup "v1" "ConfigMap" $release.Namespace "kube-root-ca.crt") (lookup "v1" "Namespace" "" "default")))) }}
{{- /* Helm creates the ordinary plan only after the pre hooks. */}}
{{- $installed := lookup "v1" "ConfigMap" $release.Namespace (print .name "-plan") }}
{{- $_ := set . "hasPassedPre" (and $release.IsUpgrade (not (empty $installed))) }}

{{- $former := dig "data" "plan.yaml" "{}" $installed | fromYaml }}
{{- $namespace := $former.namespace | default $release.Namespace }}
{{- if and $former.name (or (ne (toString $former.name) (toString $plan.name)) (ne $namespace .namespace)) }}
  {{- /* A user who may not create roles may also be unable to read another namespace, and `lookup` would then fail. */}}
  {{- if or (not .values.rbac.create) (lookup "v1" "ConfigMap" $namespace (print $former.name $suffix)) }}
    {{- $arguments = append $arguments (printf "--former-plan=%s/%s" $namespace $former.name) }}
    {{- if $plan.name }}
      {{- $row := dict "purpose" "TakeOverInventory" "verbs" (dict "post" (list "get" "delete")) }}
      {{- $use := dict "row" $row "kind" (get $state.kinds "configmap.") "namespace" $namespace "name" (print $former.name $suffix) }}
      {{- $_ := set $state.uses "formerInventory" $use }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /*
Only Helm's record of this revision tells whether the chart renders an object that the plan applies or prunes. So the post
Job may read that Secret, unless the inventory lists exactly what the plan applies and none of that has Helm's marks.
*/}}
{{- if and .values.rbac.create (or .entries.manifest $plan.prune) .isLive }}
  {{- $live := dict }}
  {{- with $plan.name }}{{ $live = lookup "v1" "ConfigMap" $state.namespace (print . $suffix) }}{{ end }}
  {{- $applied := dict }}{{ $listed := dict }}{{ $hasMarks := false }}
  {{- range .entries.manifest }}{{ $_ := set $applied (list .entry.kind ((.kind).namespaced | empty | ternary "" .namespace) .name | toJson) true }}{{ end }}
  {{- range $kind := ($live | dig "data" "inventory.json" "{}" | fromJson).kinds }}
    {{- range .objects }}
      {{- $_ := set $listed (list $kind.kind (.namespace | default "") .name | toJson) true }}
      {{- $hasMarks = or $hasMarks .helm }}
    {{- end }}
  {{- end }}
  {{- /* An inventory without both of these annotations does not say which objects have Helm's marks. */}}
  {{- $isComplete := and (dig "metadata" "annotations" "hookwright/release" "" $live) (dig "metadata" "annotations" "hookwright/uid" "" $live) }}
  {{- if or $hasMarks (not $isComplete) (not (deepEqual $applied $listed)) }}
    {{- $arguments = append $arguments (print "--revision=" $release.Revision) }}
    {{- $row := dict "purpose" "ReadHelmRecord" "verbs" (dict "post" (list "get")) "isNeverClusterWide" true }}
    {{- /* Every install is rendered as revision 1. If there is a record 2, Helm has given this install a later number. */}}
    {{- range $revision := eq (int $release.Revision) 1 | ternary (list 1 2) (list (int $release.Revision)) }}
      {{- $name := printf "sh.helm.release.v1.%s.v%d" $release.Name $revision }}
      {{- $_ := set $state.uses $name (dict "row" $row "kind" (get $state.kinds "secret") "namespace" $release.Namespace "name" $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $_ := set . "releaseArguments" $arguments }}
{{- end }}
