{{- $plan := include "spire-example.plan" . | fromYaml }}
{{- include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" $plan "values" (include "spire-example.defaults" . | fromYaml)) }}

{{/* The defaults for hookwright's own values. A user's values under `hookwright` win. */}}
{{- define "spire-example.defaults" }}
# The upgrade from SPIRE's own chart restarts the webhook's only server, so Helm could not write the identities then.
renderLeavingObjects: false
rbac:
  # Under Argo CD the chart cannot look up the inventory, and needs these to prune the last identity of a kind.
  retiredKinds: [ClusterSPIFFEID, ClusterStaticEntry, ClusterFederatedTrustDomain]
{{- end }}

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
{{- end }}
stages:
{{- with $server := index .Subcharts.spire.Subcharts "spire-server" }}
{{- $namespace := include "spire-server.namespace" $server }}
  - wait:
      {{- range include "spire-example.webhooks" $ | fromJsonArray }}
      - target: {{ include "spire-server.kind" $server }}/{{ include "spire-server.fullname" $server }}
        namespace: {{ quote $namespace }}
      - target: validatingwebhookconfiguration/{{ .metadata.name }}
        probe: spire
      {{- end }}
    apply: {{ include "spire-example.identities" $ }}
{{- end }}
{{- /* These pods mount SPIRE's CSI driver, and can end only while it runs. Under Argo CD, a sync wave sees to that. */}}
  - phase: cleanup
    delete:
      {{- with index .Subcharts.spire.Subcharts "spire-server" }}
      {{- if and (not .Values.externalServer) (.Values.upstreamAuthority.spire).enabled (ne (toString (.Values.controllerManager.deleteHook).enabled) "false") }}
      - target: {{ include "spire-server.kind" . }}/{{ include "spire-server.fullname" . }}
        namespace: {{ include "spire-server.namespace" . | quote }}
        cascade: foreground
      {{- end }}
      {{- end }}
      {{- with index .Subcharts.spire.Subcharts "spiffe-oidc-discovery-provider" }}
      {{- if ne (toString (.Values.deleteHook).enabled) "false" }}
      - target: deployment/{{ include "spiffe-oidc-discovery-provider.fullname" . }}
        namespace: {{ include "spiffe-oidc-discovery-provider.namespace" . | quote }}
        cascade: foreground
      {{- end }}
      {{- end }}
{{- end }}
