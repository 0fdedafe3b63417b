{{/* Lays the value `overrides` over the plan, in place. Takes the state. */}}
{{- define "hookwright.applyOverrides" }}
{{- $plan := .plan }}{{ $overrides := .values.overrides | default dict }}
{{- range $list := list "certificates" "secrets" }}
  {{- $byName := dict }}{{ $entries := get $plan $list }}
  {{- if not (kindIs "slice" $entries) }}{{ $entries = list }}{{ end }}
  {{- range $entries }}
    {{- if not (and (kindIs "map" .) .secret) }}{{ continue }}{{ end }}
    {{- $_ := set $byName (toString .secret) (append (get $byName (toString .secret) | default list) .) }}
  {{- end }}
  {{- range $name, $changes := get $overrides $list | default dict }}
    {{- if not $changes }}{{ continue }}{{ end }}
    {{- if not (hasKey $byName $name) }}
      {{- $known := keys $byName | sortAlpha | join ", " | default "none" }}
      {{- fail (printf "hookwright: overrides.%s names the Secret %q, but the plan's %[1]s are: %[3]s" $list $name $known) }}
    {{- end }}
    {{- range $entry := get $byName $name }}
      {{- if eq $list "secrets" }}{{ include "hookwright.refuseUnknownKeys" (list $name $entry $changes) }}{{ end }}
      {{- include "hookwright.overlay" (list $entry $changes) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $overrides.crds }}{{ include "hookwright.overlay" (list $plan (dict "crds" .)) }}{{ end }}
{{- with $overrides.stages }}{{ $_ := set $plan "stages" (concat ($plan.stages | default list) (deepCopy .)) }}{{ end }}
{{- end }}

{{/* An override that has only `replace` must name an existing key. Takes a list: the Secret's name, its entry, and the override. */}}
{{- define "hookwright.refuseUnknownKeys" }}
{{- $known := (index . 1).keys | default dict }}
{{- range $key, $settings := (last .).keys }}
  {{- if and (not (hasKey $known $key)) (kindIs "map" $settings) (not (omit $settings "replace")) }}
    {{- $names := keys $known | sortAlpha | join ", " }}
    {{- fail (printf "hookwright: overrides.secrets.%s.keys names %q, but that Secret's keys are: %s" (first $) $key $names) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Fails if the value `plan` is written as a change to a parent's plan. Run alone, such a plan would replace that one.
Takes this chart's context.
*/}}
{{- define "hookwright.refuseMergedPlan" }}
{{- $plan := .Values.plan | default dict }}
{{- $entries := concat ($plan.certificates | default list) ($plan.secrets | default list) | compact }}
{{- $onlyAdjusts := and $entries (not .Chart.IsRoot) (not (omit $plan "certificates" "secrets" | values | compact)) }}
{{- range $entries }}
  {{- $settings := omit . "secret" "namespace" }}
  {{- $others := omit $settings "rotation" "duration" "renewBefore" "rotateUntil" "settle" "grace" }}
  {{- $others = omit $others "privateKey" "secretTemplate" "restart" }}
  {{- $onlyAdjusts = and $onlyAdjusts $settings (not $others) }}
{{- end }}
{{- if and $plan .Values.mergePlan }}
  {{- fail (print "hookwright: mergePlan no longer exists. " (include "hookwright.howToOverride" $plan)) }}
{{- else if $onlyAdjusts }}
  {{- $cause := "`plan` only adjusts entries, but it is never merged with a chart's plan." }}
  {{- fail (cat "hookwright:" $cause (include "hookwright.howToOverride" $plan)) }}
{{- end }}
{{- end }}

{{/* Prints a plan's entries in the form of `overrides`, for a message. Keys and stages may hold secrets, so they are left out. */}}
{{- define "hookwright.howToOverride" }}
{{- $overrides := pick . "crds" }}
{{- range .certificates | default list | compact }}
  {{- $_ := merge $overrides (dict "certificates" (dict (toString .secret) (omit . "secret" "namespace"))) }}
{{- end }}
{{- range .secrets | default list | compact }}
  {{- $_ := merge $overrides (dict "secrets" (dict (toString .secret) (dict "keys" "..."))) }}
{{- end }}
{{- if .stages }}{{ $_ := set $overrides "stages" "..." }}{{ end }}
{{- cat
  "To change the chart's plan, remove hookwright's value `plan`, and write this in its place:"
  (printf "overrides: %s." (toJson $overrides))
  "If you have never set `plan`, --reuse-values has brought it from an earlier version of the chart."
  "Use --reset-then-reuse-values instead"
}}
{{- end }}
