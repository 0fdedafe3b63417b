{{- if .Values.certManager.enabled }}
{{- $name := .Release.Name }}{{ $host := printf "%s.%s" $name .Release.Namespace }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
spec:
  secretName: {{ include "operator-example.secret" . }}
  issuerRef: {name: {{ $name }}}
  dnsNames: [{{ $name }}, {{ $host }}, {{ $host }}.svc, {{ $host }}.svc.cluster.local]
  duration: {{ .Values.certificate.duration }}
  renewBefore: {{ .Values.certificate.renewBefore }}
{{- end }}
