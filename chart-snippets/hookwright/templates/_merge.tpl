{{/*
A parent chart may build a plan while its user sets the `plan` value too. The two are then merged by the parent's call
of hookwright.render, and this chart's own template must render nothing. But Helm renders a subchart before its parent,
so this chart cannot see whether such a call will come.

Prints true if `mergePlan` says that it will, or if the value only adjusts entries, and so is of no use on its own.
Takes this chart's context.
*/}}
{{- define "hookwright.isForTheParent" }}
{{- $plan := .Values.plan }}
{{- $onlyAdjusts := and (not .Chart.IsRoot) (not (omit $plan "certificates" "secrets" | values | compact)) }}
{{- $entries := concat ($plan.certificates | default list) ($plan.secrets | default list) | compact }}
{{- range $entries }}
  {{- $settings := omit . "secret" "namespace" }}
  {{- $others := omit $settings "rotation" "duration" "renewBefore" "rotateUntil" "settle" "grace" "privateKey" "secretTemplate" "restart" }}
  {{- $onlyAdjusts = and $onlyAdjusts $settings (not $others) }}
{{- end }}
{{- if or .Values.mergePlan (and $entries $onlyAdjusts) }}true{{ end }}
{{- end }}

{{/* Merges the `plan` value over the parent's plan, in place. Takes the state. */}}
{{- define "hookwright.mergeUsersPlan" }}
{{- $plan := .plan }}{{ $users := deepCopy .values.plan }}
{{- if not (include "hookwright.isForTheParent" .context) }}
  {{- fail "hookwright: this chart builds a plan, and hookwright's `plan` value is set too. To merge that value over the chart's plan, also set hookwright's value `mergePlan: true`" }}
{{- end }}
{{- $home := $users.namespace | default $plan.namespace | default .release.Namespace }}
{{- range $list := list "certificates" "secrets" "stages" "createNamespaces" }}
  {{- $merged := get $plan $list | default list }}
  {{- range $entry := get $users $list | default list | compact }}
    {{- $match := dict }}
    {{- range has $list (list "certificates" "secrets") | ternary $merged list }}
      {{- if and (kindIs "map" .) (deepEqual (list (.namespace | default $home) .secret) (list ($entry.namespace | default $home) $entry.secret)) }}{{ $match = . }}{{ end }}
    {{- end }}
    {{- if $match }}{{ include "hookwright.overlay" (list $match $entry) }}{{ else }}{{ $merged = append $merged $entry }}{{ end }}
  {{- end }}
  {{- if $merged }}{{ $_ := set $users $list $merged }}{{ end }}
{{- end }}
{{- include "hookwright.overlay" (list $plan $users) }}
{{- end }}
