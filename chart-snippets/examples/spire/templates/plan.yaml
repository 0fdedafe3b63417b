{{- include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "spire-example.plan" . | fromYaml)) }}

{{- define "spire-example.plan" }}
{{- $class := printf "%s-%s" .Release.Namespace .Release.Name }}
name: {{ .Release.Name }}
prune: true
crds:
  embedded: true
certificates:
  - secret: {{ (index .Values.spire "spire-server").upstreamAuthority.disk.secret.name }}
    isCA: true
    keys: {ca: bundle.crt}
stages:
  - wait:
      - statefulset/{{ .Release.Name }}-server
      - target: validatingwebhookconfiguration/{{ $class }}-controller-manager-webhook
        probe: spire
    apply:
      {{- range $key := list "default" "oidc-discovery-provider" "test-keys" }}
      - apiVersion: spire.spiffe.io/v1alpha1
        kind: ClusterSPIFFEID
        metadata:
          name: {{ $class }}-{{ $key }}
          labels:
            spire.spiffe.io/class-name: {{ $class }}
        spec:
          className: {{ $class }}
          hint: {{ $key }}
          spiffeIDTemplate: {{ quote $.Values.spiffeIDTemplate }}
          namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: {{ eq $key "default" | ternary "NotIn" "In" }}
                values: [{{ quote $.Release.Namespace }}]
          {{- if eq $key "default" }}
          fallback: true
          {{- else }}
          podSelector:
            matchLabels:
              release: {{ quote $.Release.Name }}
              release-namespace: {{ quote $.Release.Namespace }}
              component: {{ $key }}
          {{- end }}
          {{- if eq $key "oidc-discovery-provider" }}
          autoPopulateDNSNames: true
          dnsNameTemplates: [{{ quote "oidc-discovery.{{ .TrustDomain }}" }}]
          {{- end }}
      {{- end }}
{{- end }}
