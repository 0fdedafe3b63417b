{{- if .Subcharts.hookwright }}
{{- $plan := include "operator-example.plan" . | fromYaml }}
{{- include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" $plan "files" (.Files.Glob "definitions/*")) }}
{{- end }}

{{/* One Secret for each writer, so that neither ever has to take over the other's. */}}
{{- define "operator-example.secret" }}{{ .Release.Name }}-tls{{ if .Values.certManager.enabled }}-cert-manager{{ end }}{{ end }}

{{- define "operator-example.plan" }}
{{- $name := .Release.Name }}
name: {{ $name }}
prune: true
crds:
  paths: [definitions]
  patches:
    tenants.operator.example.com:
      spec:
        conversion:
          strategy: Webhook
          webhook:
            conversionReviewVersions: [v1]
            clientConfig:
              service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /convert}
certificates:
  - secret: {{ $name }}-ca
    isCA: true
  - secret: {{ include "operator-example.secret" . }}
    issuer: {{ $name }}-ca
    service: {{ $name }}
    inject:
      - validatingwebhookconfiguration/{{ $name }}
      - mutatingwebhookconfiguration/{{ $name }}
      - crd/tenants.operator.example.com
    {{- if .Values.certManager.enabled }}
    external: true
    {{- else }}
    duration: {{ .Values.certificate.duration }}
    renewBefore: {{ .Values.certificate.renewBefore }}
    privateKey: {algorithm: RSA, size: 2048, encoding: PKCS1}
    restart: [deployment/{{ $name }}]
    {{- end }}
stages:
  - wait:
      - deployment/{{ $name }}
      - mutatingwebhookconfiguration/{{ $name }}
      - target: validatingwebhookconfiguration/{{ $name }}
        probe: {apiVersion: operator.example.com/v2, kind: Tenant, spec: {owner: ""}}
    apply:
      - apiVersion: operator.example.com/v2
        kind: Tenant
        metadata: {name: default}
        spec: {owner: {{ quote .Values.defaultTenant.owner }}}
{{- end }}
