{{- if and .Values.plan (not (include "hookwright.isForTheParent" .)) }}
{{- include "hookwright.render" (dict "context" .) }}
{{- end }}
