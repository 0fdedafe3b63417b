{{- include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "spire-example.plan" . | fromYaml)) }}

{{/* Every name comes from SPIRE's own templates, so the plan follows whichever layout its values choose. */}}
{{- define "spire-example.plan" }}
name: {{ quote .Release.Name }}
prune: true
crds:
  embedded: true
{{- with include "spire-lib.namespace.server" .Subcharts.spire | fromYaml }}
createNamespaces:
  - {{ toJson .metadata }}
{{- end }}
{{- with $server := index .Subcharts.spire.Subcharts "spire-server" }}
{{- $namespace := include "spire-server.namespace" $server }}
{{- $disk := $server.Values.upstreamAuthority.disk }}
{{- if and (eq (toString $disk.enabled) "true") (ne (toString $disk.secret.create) "true") (not $server.Values.externalServer) }}
{{- $ca := $.Values.upstreamCA | default dict }}
{{- if and $ca.issuer (not $disk.secret.data.bundle) }}
  {{- fail "upstreamCA.issuer makes the CA an intermediate, and SPIRE then has to read bundle.crt. Set spire.spire-server.upstreamAuthority.disk.secret.data.bundle to any text" }}
{{- end }}
{{- $fixed := dict "secret" (include "spire-server.upstream-ca-secret" $server) "namespace" $namespace "isCA" true "keys" (dict "ca" "bundle.crt") }}
certificates:
  - {{ merge $fixed $ca | toJson }}
{{- end }}
stages:
  - wait:
      {{- range include "spire-example.webhooks" $ | fromJsonArray }}
      - target: {{ include "spire-server.kind" $server }}/{{ include "spire-server.fullname" $server }}
        namespace: {{ quote $namespace }}
      - target: validatingwebhookconfiguration/{{ .metadata.name }}
        probe: spire
      {{- end }}
    apply: {{ include "spire-example.identities" $ }}
{{- end }}
{{- end }}
