{{- $class := printf "%s-%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $class }}-server
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $class }}-controller-manager-webhook]
    verbs: [get, update]
  - {apiGroups: [spire.spiffe.io], resources: [clusterspiffeids], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $class }}-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $class }}-server}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-server, namespace: {{ .Release.Namespace }}}]
