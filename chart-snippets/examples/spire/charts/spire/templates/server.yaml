{{- $name := .Release.Name }}{{ $class := printf "%s-%s" .Release.Namespace $name }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-server
spec:
  serviceName: {{ $name }}-server
  selector:
    matchLabels: {release: {{ $name }}, component: server}
  template:
    metadata:
      labels: {release: {{ $name }}, component: server}
    spec:
      serviceAccountName: {{ $name }}-server
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 0
      containers:
        - name: server
          image: {{ .Values.standIn.image }}
          args:
            - spire
            - {{ $class }}-controller-manager-webhook
            - {{ $name }}-controller-manager-webhook.{{ .Release.Namespace }}.svc
            - {{ quote .Values.standIn.delay }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
          volumeMounts: [{name: upstream-ca, mountPath: /upstream-ca}]
      volumes:
        - name: upstream-ca
          secret:
            secretName: {{ (index .Values "spire-server").upstreamAuthority.disk.secret.name }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-controller-manager-webhook
spec:
  selector: {release: {{ $name }}, component: server}
  ports: [{name: https, port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $class }}-controller-manager-webhook
webhooks:
  {{- range list "clusterfederatedtrustdomain" "clusterspiffeid" }}
  - name: v{{ . }}.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $.Values.standIn.failurePolicy }}
    clientConfig:
      service: {name: {{ $name }}-controller-manager-webhook, namespace: {{ $.Release.Namespace }}, path: /validate}
    rules:
      - {apiGroups: [spire.spiffe.io], apiVersions: [v1alpha1], resources: [{{ . }}s], operations: [CREATE, UPDATE], scope: "*"}
  {{- end }}
{{- if .Values.standIn.oidcProvider }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-oidc-discovery-provider
spec:
  selector:
    matchLabels: {release: {{ $name }}, component: oidc-discovery-provider}
  template:
    metadata:
      labels: {release: {{ $name }}, release-namespace: {{ .Release.Namespace }}, component: oidc-discovery-provider}
    spec:
      serviceAccountName: {{ $name }}-server
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 0
      containers:
        - name: provider
          image: {{ .Values.standIn.image }}
          args: [await-identity, {{ $class }}-oidc-discovery-provider]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
{{- end }}
