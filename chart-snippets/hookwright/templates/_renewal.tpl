{{/* What renewal needs beyond what other Jobs have: a plan of its own, roles that vouch for the stored plan, and an alert. */}}

{{/* Gives the CronJob a reduced plan, so that its pod mounts no file that it does not use. Takes the Job. */}}
{{- define "hookwright.prepareRenewal" }}
{{- $job := . }}{{ $state := .state }}{{ $plan := pick $state.plan "name" "namespace" "certificates" }}
{{- $secrets := list }}{{ $files := dict }}
{{- range $entry := $state.entries.secrets }}
  {{- $written := index $state.plan.secrets .index }}
  {{- if .follows }}
    {{- /* A renewal writes this Secret, so it needs the whole entry. */}}
  {{- else if or $job.checks (hasKey $state.certificateSecrets (print .namespace "/" .entry.secret)) }}
    {{- /* The check reads these Secrets, and a renewal must not create one that was lost. Neither needs a given value. */}}
    {{- $written = deepCopy $written }}
    {{- range $written.keys }}{{ if and (kindIs "map" .) (hasKey . "given") }}{{ $_ := set . "given" "" }}{{ end }}{{ end }}
  {{- else }}
    {{- continue }}
  {{- end }}
  {{- $secrets = append $secrets $written }}{{ $text := toJson $written }}
  {{- range $path, $content := merge dict $state.givenFiles $state.textFiles }}
    {{- if contains (quote $path) $text }}{{ $_ := set $files $path $content }}{{ end }}
  {{- end }}
{{- end }}
{{- with $secrets }}{{ $_ := set $plan "secrets" . }}{{ end }}
{{- include "hookwright.assign" (list .delivery (dict "renewal" $plan "renewalFiles" $files)) }}

{{- if and .checks $state.values.rbac.create }}
  {{- range $state.uses }}
    {{- if and (has .row.purpose $state.tables.releaseRows.CheckHealth.usedFor) (not (hasKey $job.futureNamespaces .namespace)) }}
      {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "CheckHealth" "kind" .kind "namespace" .namespace "name" .name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Prints the annotation with which the renewal's roles vouch for the stored plan. `hookwright renew` and `rotate` run a
stored plan only if such roles cover it, as src/stored/installed.rs explains. Takes the ordinary delivery.
*/}}
{{- define "hookwright.planDigest" }}
{{- $text := printf "%s/%s-plan\n%s" .state.release.Namespace .name (include "hookwright.json" .plan) }}
{{- dict "hookwright/plan-digest" (sha256sum $text | trunc 32) | toJson }}
{{- end }}

{{/* Without the CronJob, its roles are rendered alone. Nothing is bound to them, so they grant nothing. Takes the ordinary delivery. */}}
{{- define "hookwright.vouchingRoles" }}
{{- $holder := dict
  "state" .state
  "name" (print .state.name "-renew")
  "valuesKey" "renew"
  "phases" (list "renew")
  "isUnbound" true
  "annotations" (include "hookwright.planDigest" . | fromJson)
}}
{{- include "hookwright.readGrants" $holder }}
{{- include "hookwright.roles" $holder }}
{{- end }}

{{/* The alert for a renewal CronJob that has not succeeded in two periods. Takes the Job. */}}
{{- define "hookwright.prometheusRule" }}
{{- $state := .state }}{{ $values := $state.values.prometheusRule }}
{{- $gaps := dict "schedule" .schedule }}{{ include "hookwright.readGaps" $gaps }}
{{- if not (or $values.periodSeconds $gaps.atMost) }}
  {{- fail (printf "hookwright: the period of the schedule %q cannot be told. Set prometheusRule.periodSeconds" .schedule) }}
{{- end }}
{{- $limit := $values.periodSeconds | default $gaps.atMost | int64 | mul 2 }}
{{- $series := printf `{namespace=%q, cronjob=%q}` $state.release.Namespace .name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{- include "hookwright.metadata" (dict "state" $state "name" .name "labels" $values.labels) }}
spec:
  groups:
    - name: {{ .name | quote }}
      rules:
        - alert: HookwrightRenewalFailing
          # Until the first success, the time counts from the CronJob's creation. Where that series is dropped, as on
          # OpenShift, a CronJob that existed two periods ago counts as having been created long ago.
          expr: |
            time() - (
              max by (namespace, cronjob) (kube_cronjob_status_last_successful_time{{ $series }})
              or max by (namespace, cronjob) (kube_cronjob_created{{ $series }})
              or 0 * max by (namespace, cronjob) (kube_cronjob_info{{ $series }} offset {{ $limit }}s)
                * max by (namespace, cronjob) (kube_cronjob_info{{ $series }})
            ) > {{ $limit }}
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Certificates are not being renewed.
            {{- $finding := printf "The CronJob %s/%s has not succeeded in two periods." $state.release.Namespace .name }}
            description: {{ printf "%s Run `hookwright status -n %s` to see why." $finding $state.release.Namespace | quote }}
{{- end }}
