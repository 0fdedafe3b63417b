{{/*
What the Jobs after the release must know of it. Takes the context, and sets its .releaseArguments, and its
.cleanupArguments. `lookup` finds nothing under `helm template` and Argo CD, where neither of its uses applies.
*/}}
{{- define "hookwright.readRelease" }}
{{- $it := . }}{{ $release := .release }}{{ $plan := .checked }}
{{- $arguments := list (printf "--release=%s/%s" $release.Namespace $release.Name) }}
{{- with .values.application }}{{ $arguments = append $arguments (print "--application=" .) }}{{ end }}
{{- $_ := set . "cleanupArguments" $arguments }}

{{- if .values.rbac.create }}
  {{- $suffix := .tables.inventorySuffix }}
  {{- $former := lookup "v1" "ConfigMap" $release.Namespace (print .name "-plan") | dig "data" "plan.yaml" "{}" | fromYaml }}
  {{- $namespace := $former.namespace | default $release.Namespace }}
  {{- if and $former.name (or (ne (toString $former.name) (toString $plan.name)) (ne $namespace .namespace)) }}
    {{- if lookup "v1" "ConfigMap" $namespace (print $former.name $suffix) }}
      {{- $arguments = append $arguments (printf "--former-plan=%s/%s" $namespace $former.name) }}
    {{- end }}
  {{- end }}

  {{- /*
  Only Helm's record of this revision tells whether the chart has taken back an object that has left the plan.
  So the post Job may read that one Secret, in a release that has something to prune.
  */}}
  {{- if $plan.prune }}
    {{- $inventory := lookup "v1" "ConfigMap" .namespace (print $plan.name $suffix) | dig "data" "inventory.json" "{}" | fromJson }}
    {{- $applied := dict }}
    {{- range .entries.manifest }}{{ $_ := set $applied (list .entry.kind ((.kind).namespaced | empty | ternary "" .namespace) .name | toJson) true }}{{ end }}
    {{- /* One that is too large for plain text has no `kinds`. */}}
    {{- $prunes := and $inventory (not (hasKey $inventory "kinds")) }}
    {{- range $kind := $inventory.kinds }}
      {{- range .objects }}{{ $prunes = or $prunes (not (hasKey $applied (list $kind.kind (.namespace | default "") .name | toJson))) }}{{ end }}
    {{- end }}
    {{- if $prunes }}
      {{- $arguments = append $arguments (print "--revision=" $release.Revision) }}
      {{- $row := dict "purpose" "ReadHelmRecord" "verbs" (dict "post" (list "get")) "isNeverClusterWide" true }}
      {{- $name := printf "sh.helm.release.v1.%s.v%d" $release.Name (int $release.Revision) }}
      {{- $_ := set $it.uses "helmRecord" (dict "row" $row "kind" (get $it.kinds "secret") "namespace" $release.Namespace "name" $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $_ := set . "releaseArguments" $arguments }}
{{- end }}
