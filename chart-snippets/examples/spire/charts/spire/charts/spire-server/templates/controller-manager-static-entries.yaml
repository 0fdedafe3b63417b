{{- range $key, $spec := .Values.controllerManager.identities.clusterStaticEntries }}
  {{- include "stand-in.identity" (list $ "ClusterStaticEntry" $key $spec) }}
{{- end }}
