{{- range $kind := list "Issuer" "Certificate" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.cert-manager.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
