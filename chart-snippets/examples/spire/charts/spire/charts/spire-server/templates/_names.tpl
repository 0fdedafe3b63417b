{{- define "spire-server.kind" }}statefulset{{ end }}

{{- define "spire-server.fullname" }}{{ .Release.Name }}{{ if not (contains "server" .Release.Name) }}-server{{ end }}{{ end }}

{{- define "spire-controller-manager.fullname" }}{{ trimSuffix "-server" .Release.Name }}-controller-manager{{ end }}

{{- define "spire-server.namespace" }}
{{- $spire := .Values.global.spire }}
{{- $spire.recommendations.enabled | ternary $spire.namespaces.server.name .Release.Namespace }}
{{- end }}

{{- define "spire-server.upstream-ca-secret" }}{{ .Values.upstreamAuthority.disk.secret.name }}{{ end }}

{{/* Takes a list: the context, a kind, the key of one of its identities, and the spec. */}}
{{- define "stand-in.identity" }}
{{- $release := (first .).Release }}{{ $class := print $release.Namespace "-" $release.Name }}
{{- $key := index . 2 }}{{ $spec := last . }}
{{- /* Those of add-ons are off unless `enabled` says otherwise. */}}
{{- if eq (dig "enabled" (not (regexMatch "^(spike|spire-identity-exchange)" $key)) $spec | toString) "true" }}
{{- /* As in the real chart, no line break follows the separator. */}}
---
{{- toYaml (dict "apiVersion" "spire.spiffe.io/v1alpha1" "kind" (index . 1) "metadata" (dict "name" (print $class "-" $key)) "spec" (set (omit $spec "enabled" "type") "className" $class)) }}
{{- end }}
{{- end }}
