{{- include "spire-lib.namespaces" . }}

{{- define "spire-lib.namespaces" }}
{{- include "spire-lib.namespace.system" . }}
---
{{- include "spire-lib.namespace.server" . }}
{{- end }}

{{- define "spire-lib.namespace.system" }}{{ include "stand-in.namespace" (list . "system" "privileged") }}{{ end }}
{{- define "spire-lib.namespace.server" }}{{ include "stand-in.namespace" (list . "server" "restricted") }}{{ end }}

{{- define "stand-in.namespace" }}
{{- $namespaces := (first .).Values.global.spire.namespaces }}
{{- if $namespaces.create }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ (get $namespaces (index . 1)).name }}
  labels: {pod-security.kubernetes.io/enforce: {{ last . }}}
{{- end }}
{{- end }}
