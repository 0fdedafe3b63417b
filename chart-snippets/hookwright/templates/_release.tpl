{{/*
What the Jobs after the release must know of it. Takes the context, and sets its .releaseArguments, and its
.cleanupArguments. `lookup` finds nothing under `helm template` and Argo CD.
*/}}
{{- define "hookwright.readRelease" }}
{{- $it := . }}{{ $release := .release }}{{ $plan := .checked }}{{ $suffix := .tables.inventorySuffix }}
{{- $arguments := list (printf "--release=%s/%s" $release.Namespace $release.Name) }}
{{- with .values.application }}{{ $arguments = append $arguments (print "--application=" .) }}{{ end }}
{{- $_ := set . "cleanupArguments" $arguments }}

{{- $former := lookup "v1" "ConfigMap" $release.Namespace (print .name "-plan") | dig "data" "plan.yaml" "{}" | fromYaml }}
{{- $namespace := $former.namespace | default $release.Namespace }}
{{- if and $former.name (or (ne (toString $former.name) (toString $plan.name)) (ne $namespace .namespace)) }}
  {{- /* Whoever may not make roles may not be able to read another namespace either. */}}
  {{- if or (not .values.rbac.create) (lookup "v1" "ConfigMap" $namespace (print $former.name $suffix)) }}
    {{- $arguments = append $arguments (printf "--former-plan=%s/%s" $namespace $former.name) }}
  {{- end }}
{{- end }}

{{- /*
Only Helm's record of this revision tells whether the chart renders an object that enters or leaves the plan.
So the post Job may read that one Secret, in a release in which one may.
Every namespace has kube-root-ca.crt, so finding that tells a real release from a rendering.
*/}}
{{- if and .values.rbac.create (or .entries.manifest $plan.prune) (lookup "v1" "ConfigMap" $release.Namespace "kube-root-ca.crt") }}
  {{- $live := dict }}
  {{- with $plan.name }}{{ $live = lookup "v1" "ConfigMap" $it.namespace (print . $suffix) }}{{ end }}
  {{- $applied := dict }}{{ $listed := dict }}
  {{- range .entries.manifest }}{{ $_ := set $applied (list .entry.kind ((.kind).namespaced | empty | ternary "" .namespace) .name | toJson) true }}{{ end }}
  {{- range $kind := ($live | dig "data" "inventory.json" "{}" | fromJson).kinds }}
    {{- range .objects }}{{ $_ := set $listed (list $kind.kind (.namespace | default "") .name | toJson) true }}{{ end }}
  {{- end }}
  {{- if or (not (deepEqual $applied $listed)) (not (dig "metadata" "annotations" "hookwright/release" "" $live)) }}
    {{- $arguments = append $arguments (print "--revision=" $release.Revision) }}
    {{- $row := dict "purpose" "ReadHelmRecord" "verbs" (dict "post" (list "get")) "isNeverClusterWide" true }}
    {{- $name := printf "sh.helm.release.v1.%s.v%d" $release.Name (int $release.Revision) }}
    {{- $_ := set $it.uses "helmRecord" (dict "row" $row "kind" (get $it.kinds "secret") "namespace" $release.Namespace "name" $name) }}
  {{- end }}
{{- end }}
{{- $_ := set . "releaseArguments" $arguments }}
{{- end }}
