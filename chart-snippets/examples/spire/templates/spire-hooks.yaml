{{- /* The two global switches in values.yaml turn off more hooks than the plan replaces. These are the others, from SPIRE's templates. */}}
{{- include "spire-example.hook" (list . "spike-nexus" "bootstrap-hook.yaml" "installAndUpgradeHooks") }}

{{- /* They remove the pods that mount SPIRE's CSI driver before it goes. Argo CD would also run them when it is told to keep everything. */}}
{{- if ne .Values.hookwright.jobs.post.mode "argocd" }}
{{- range $chart := list "spiffe-oidc-discovery-provider" "spire-server" }}
{{- $hook := include "spire-example.hook" (list $ $chart "pre-delete-hook.yaml" "deleteHooks") }}
{{- range include "hookwright.manifests" $hook | fromJsonArray }}
  {{- /* After a first install that failed in `pre`, neither the workload nor its namespace need exist. The uninstall must still succeed. */}}
  {{- $_ := set .metadata "namespace" $.Release.Namespace }}
  {{- if has .kind (list "Role" "RoleBinding") }}
    {{- $_ := set . "kind" (print "Cluster" .kind) }}
    {{- $name := print $.Release.Namespace ":" .metadata.name }}
    {{- $_ := set (unset .metadata "namespace") "name" $name }}
    {{- with .roleRef }}{{ $_ := set (set . "kind" "ClusterRole") "name" $name }}{{ end }}
    {{- range .subjects }}{{ $_ := set . "namespace" $.Release.Namespace }}{{ end }}
  {{- else if eq .kind "Job" }}
    {{- $container := first .spec.template.spec.containers }}
    {{- $_ := set $container "args" (append $container.args "--ignore-not-found") }}
  {{- end }}
  {{- /* Hooks of one weight go by name, and the new names may sort after the Job's. */}}
  {{- if ne .kind "Job" }}{{ $_ := set .metadata.annotations "helm.sh/hook-weight" "-10" }}{{ end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: this chart's context, one of SPIRE's subcharts, its hook's file, and the global switch to look past. */}}
{{- define "spire-example.hook" }}
{{- $context := index . 0 }}{{ $chart := index . 1 }}{{ $switch := index . 3 }}
{{- with index $context.Subcharts.spire.Subcharts $chart }}
  {{- if ne (dig $switch "enabled" true .Values.global | toString) "true" }}
    {{- $values := deepCopy .Values }}
    {{- $_ := unset (get $values.global $switch) "enabled" }}
    {{- $file := print (include "spire-example.templates" (list $context $chart)) "/" (index $ 2) }}
    {{- include $file (set (omit . "Values") "Values" $values) }}
  {{- end }}
{{- end }}
{{- end }}
