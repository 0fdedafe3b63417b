{{- /* Unlike a named template, this file is never replaced by that of another copy of the chart in the same release. */}}
{{- if not (contains (.Files.Get "edition" | trim) (include "hookwright.tables" .)) }}
{{- fail (printf "hookwright: %s differs from another copy of hookwright's chart in this release. Helm gives all copies one set of named templates, so they must be the same version. Choose versions of your charts that depend on the same hookwright, or install those charts as separate releases" (dir .Template.BasePath)) }}
{{- end }}
{{- include "hookwright.refuseMergedPlan" . }}
{{- if .Values.plan }}
{{- include "hookwright.render" (dict "context" .) }}
{{- end }}
