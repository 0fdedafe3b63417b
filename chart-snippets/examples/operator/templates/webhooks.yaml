{{- /* No caBundle is rendered, not even an empty one: Helm 4 would conflict on it, and Argo CD would see drift. */}}
{{- define "operator-example.webhook" }}
  - name: {{ .name }}.operator.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: {{ .release.Name }}, namespace: {{ .release.Namespace }}, path: {{ .path }}}
    rules:
      - {apiGroups: [operator.example.com], apiVersions: [v2], resources: [tenants], operations: [CREATE, UPDATE], scope: "*"}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  {{- include "operator-example.webhook" (dict "name" "tenants" "path" "/validate" "release" .Release) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  {{- range .Values.mutatingWebhooks }}
  {{- include "operator-example.webhook" (dict "name" . "path" "/mutate" "release" $.Release) }}
  {{- end }}
