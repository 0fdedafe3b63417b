{{/*
Prints an entry for a webhook's `matchConditions`, with which that webhook cannot block the Job that injects its CA. It exempts
only the Jobs, pods, accounts and roles that have the names of this release's hooks. Takes the parent's context.
*/}}
{{- define "hookwright.exemption" }}
{{- $work := dict "root" . }}{{ include "hookwright.findOwnContext" $work }}
{{- $exemption := (include "hookwright.tables" . | mustFromJson).exemption }}
{{- $expression := replace "NAMESPACE" .Release.Namespace $exemption.expression }}
{{- set $exemption "expression" (replace "PREFIX" (include "hookwright.fullname" $work.context) $expression) | toRawJson }}
{{- end }}
