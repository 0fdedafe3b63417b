{{- range $key, $spec := .Values.controllerManager.identities.clusterFederatedTrustDomains }}
  {{- include "stand-in.identity" (list $ "ClusterFederatedTrustDomain" $key $spec) }}
{{- end }}
