{{- $server := index .Subcharts "spire-server" }}{{ $disk := $server.Values.upstreamAuthority.disk }}
{{- $name := include "spire-server.fullname" $server }}{{ $namespace := include "spire-server.namespace" $server }}
{{- $service := print (include "spire-controller-manager.fullname" $server) "-webhook" }}
{{- $configuration := print .Release.Namespace "-" $service }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}, namespace: {{ $namespace }}}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {release: {{ .Release.Name }}, component: server}
  template:
    metadata:
      labels: {release: {{ .Release.Name }}, component: server}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 0
      containers:
        - name: server
          image: {{ .Values.standIn.image }}
          args:
            - spire
            - {{ $configuration }}
            - {{ $service }}.{{ $namespace }}.svc
            - {{ quote .Values.standIn.delay }}
            {{- if $disk.secret.data.bundle }}
            - bundle.crt
            {{- end }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
          volumeMounts: [{name: upstream-ca, mountPath: /upstream-ca}]
      volumes:
        - name: upstream-ca
          secret:
            secretName: {{ include "spire-server.upstream-ca-secret" $server }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $service }}, namespace: {{ $namespace }}}
spec:
  selector: {release: {{ .Release.Name }}, component: server}
  ports: [{name: https, port: 443, targetPort: 9443}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $configuration }}}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $configuration }}]
    verbs: [get, update]
  - {apiGroups: [spire.spiffe.io], resources: [clusterspiffeids], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $configuration }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $configuration }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}]
{{- if index .Subcharts "spiffe-oidc-discovery-provider" }}
---
# Like the real one, it is ready only once its ClusterSPIFFEID exists.
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-oidc-discovery-provider, namespace: {{ $namespace }}}
spec:
  selector:
    matchLabels: {release: {{ .Release.Name }}, component: oidc-discovery-provider}
  template:
    metadata:
      labels: {release: {{ .Release.Name }}, component: oidc-discovery-provider}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 0
      containers:
        - name: provider
          image: {{ .Values.standIn.image }}
          args: [await-identity, {{ .Release.Namespace }}-{{ .Release.Name }}-oidc-discovery-provider]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
{{- end }}
