{{- /* global.installAndUpgradeHooks turns off one more hook than the plan replaces. This is it, from SPIRE's own template. */}}
{{- with index .Subcharts.spire.Subcharts "spike-nexus" }}
  {{- if ne (dig "installAndUpgradeHooks" "enabled" true .Values.global | toString) "true" }}
    {{- $values := deepCopy .Values }}
    {{- $_ := unset $values.global.installAndUpgradeHooks "enabled" }}
    {{- $file := print (include "spire-example.templates" (list $ "spike-nexus")) "/bootstrap-hook.yaml" }}
    {{- include $file (set (omit . "Values") "Values" $values) }}
  {{- end }}
{{- end }}
