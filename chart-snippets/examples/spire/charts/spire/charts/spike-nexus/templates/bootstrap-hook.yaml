{{- if dig "installAndUpgradeHooks" "enabled" true .Values.global }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-spike-nexus-bootstrap
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
{{- end }}
