apiVersion: apps/v1
kind: Deployment
metadata:
  name: cert-manager
spec:
  selector:
    matchLabels: {app: cert-manager}
  template:
    metadata:
      labels: {app: cert-manager}
    spec:
      serviceAccountName: cert-manager
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 0
      containers:
        - name: controller
          image: {{ .Values.standIn.image }}
          args: [cert-manager, cert-manager-webhook, cert-manager-webhook.{{ .Release.Namespace }}.svc]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: cert-manager-webhook
spec:
  selector: {app: cert-manager}
  ports: [{name: https, port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: cert-manager-webhook
webhooks:
  - name: webhook.cert-manager.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: cert-manager-webhook, namespace: {{ .Release.Namespace }}, path: /validate}
    rules:
      - {apiGroups: [cert-manager.io], apiVersions: [v1], resources: [issuers, certificates], operations: [CREATE, UPDATE], scope: "*"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cert-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cert-manager
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, update]}
  - {apiGroups: [cert-manager.io], resources: ["*"], verbs: [list, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cert-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cert-manager}
subjects: [{kind: ServiceAccount, name: cert-manager, namespace: {{ .Release.Namespace }}}]
