{{- $all := .Values.controllerManager.identities.clusterSPIFFEIDs }}
{{- $own := list .Release.Namespace .Values.global.spire.namespaces.server.name .Values.global.spire.namespaces.system.name | uniq }}
{{- range $key, $given := $all }}
  {{- $namespaces := dict "key" "kubernetes.io/metadata.name" "operator" (empty $given.type | ternary "NotIn" "In") "values" $own }}
  {{- $defaults := dict "hint" $key "spiffeIDTemplate" $all.default.spiffeIDTemplate "namespaceSelector" (dict "matchExpressions" (list $namespaces)) }}
  {{- with $given.type }}{{ $_ := set $defaults "podSelector" (dict "matchLabels" (dict "component" .)) }}{{ end }}
  {{- include "stand-in.identity" (list $ "ClusterSPIFFEID" $key (merge (deepCopy $given) $defaults)) }}
{{- end }}
