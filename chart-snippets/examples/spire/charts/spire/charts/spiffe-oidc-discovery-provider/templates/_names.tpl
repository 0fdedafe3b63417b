{{- define "spiffe-oidc-discovery-provider.fullname" }}{{ .Release.Name }}-oidc-discovery-provider{{ end }}
{{- define "spiffe-oidc-discovery-provider.namespace" }}{{ include "spire-server.namespace" . }}{{ end }}
