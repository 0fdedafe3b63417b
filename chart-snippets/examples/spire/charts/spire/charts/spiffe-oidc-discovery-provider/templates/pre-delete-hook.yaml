{{- if dig "deleteHooks" "enabled" true .Values.global }}
{{- $name := print .Release.Name "-oidc-discovery-provider" }}{{ $namespace := include "spire-server.namespace" . }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "name" (print $name "-delete") "namespace" $namespace "annotations" $hook | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules: [{apiGroups: [apps], resources: [deployments], resourceNames: [{{ $name }}], verbs: [delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-delete}
subjects: [{kind: ServiceAccount, name: {{ $name }}-delete, namespace: {{ $namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ $metadata }}
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-delete
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: delete
          image: localhost/standin:test
          args: [delete, /apis/apps/v1/namespaces/{{ $namespace }}/deployments/{{ $name }}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}
