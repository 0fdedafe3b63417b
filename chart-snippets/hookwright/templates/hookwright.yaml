{{- if .Values.plan }}
{{- include "hookwright.render" (dict "context" .) }}
{{- end }}
