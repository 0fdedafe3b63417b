{{/*
Chooses the Jobs that a plan needs. Takes the state, and sets its .jobs. Each Job is a dict with these keys:

  suffix, arguments   the end of its name, and the binary's arguments
  valuesKey           the key under `jobs` that has its values
  phases              the phases for which it gets permissions
  hook                its Helm hook events. Without these, it is an ordinary Job or the CronJob
  isRollback, isUninstall, isLastUninstall, isSyncHook, checks   set where they are true

hookwright.emitJobs adds .state, .name, .jobValues, .delivery, .annotations, .account and .grants.
*/}}
{{- define "hookwright.chooseJobs" }}
{{- $state := . }}{{ $values := .values }}{{ $mode := $values.jobs.post.mode }}{{ $jobs := list }}
{{- /* A failed rollback hook would leave the release pending-rollback, so a rollback refuses nothing and keeps an unsafe CRD. */}}
{{- $rollbackFlags := list "--on-unsafe=keep" "--rollback" }}
{{- $pre := dict "suffix" "pre" "valuesKey" "pre" "phases" (list "pre") "hook" "pre-install,pre-upgrade" "arguments" (concat (list "run" "--phase=pre") .identityArguments) }}
{{- $post := dict "suffix" "post" "valuesKey" "post" "phases" (list "post") "arguments" (concat (list "run" "--phase=post") .releaseArguments) }}

{{- if and $values.hooks .phases.pre }}
  {{- $jobs = append $jobs $pre }}
  {{- if .rollback.hasWork.pre }}
    {{- $jobs = append $jobs (merge (dict "suffix" "rollback" "hook" "pre-rollback" "isRollback" true "arguments" (concat $pre.arguments $rollbackFlags)) $pre) }}
  {{- end }}
{{- end }}
{{- if not $values.hooks }}
  {{- if or .phases.pre .phases.post }}
    {{- $jobs = append $jobs (dict "suffix" "all" "valuesKey" "post" "phases" (list "pre" "post") "arguments" (concat (list "run" "--phase=all") .releaseArguments)) }}
  {{- end }}
{{- else if and .phases.post (eq $mode "job") }}
  {{- $jobs = append $jobs $post }}
{{- else if .phases.post }}
  {{- $needsRollbackJob := .rollback.differs.post }}
  {{- /* A wait may be for the effect of a change that the rollback has skipped. */}}
  {{- range .rollback.skips.pre | empty | ternary list (get .entries "stages.wait") }}
    {{- if and (eq (.parent.phase | default "post") "post") (or .entry.where (eq (toString .entry.for) "absent")) }}{{ $needsRollbackJob = true }}{{ end }}
  {{- end }}
  {{- if and $needsRollbackJob .rollback.hasWork.post }}
    {{- $jobs = append $jobs (merge (dict "suffix" "post-rollback" "hook" "post-rollback" "isRollback" true "arguments" (concat $post.arguments $rollbackFlags)) $post) }}
  {{- end }}
  {{- $_ := set $post "hook" (print "post-install,post-upgrade" (empty $needsRollbackJob | ternary ",post-rollback" "")) }}
  {{- $jobs = append $jobs (set $post "isSyncHook" (eq $mode "argocd")) }}
{{- end }}
{{- if and $values.hooks .checked.stages (not $jobs) }}
  {{- /* Without this Job, which has no permissions, a mistake in the plan would show only when the uninstall fails. */}}
  {{- $jobs = list (dict "suffix" "validate" "valuesKey" "pre" "phases" list "hook" $pre.hook "arguments" (list "validate")) }}
{{- end }}

{{- if and $values.jobs.cleanup.enabled (not .checked.name) (not .phases.cleanup) }}
  {{- fail "hookwright: jobs.cleanup needs the plan to have a name, or stages of phase cleanup" }}
{{- end }}
{{- $cleanup := dict "suffix" "cleanup" "valuesKey" "cleanup" "hook" "pre-delete" "arguments" (list "cleanup") }}
{{- range list $cleanup (dict "suffix" "post-cleanup" "valuesKey" "postCleanup" "hook" "post-delete" "arguments" (list "run" "--phase=postCleanup")) }}
  {{- if not (dig .valuesKey "enabled" false $values.jobs) }}{{ continue }}{{ end }}
  {{- if not $values.hooks }}{{ fail (printf "hookwright: jobs.%s is a hook, so it needs hooks: true" .valuesKey) }}{{ end }}
  {{- /* Argo CD runs delete hooks even when it is told to keep the resources: https://github.com/argoproj/argo-cd/issues/27278 */}}
  {{- if and (hasKey $state.phases .valuesKey) (ne $mode "argocd") }}
    {{- $jobs = append $jobs (set (set . "phases" (list .valuesKey)) "isUninstall" true) }}
  {{- end }}
{{- end }}
{{- if (last $jobs | default dict).isUninstall }}{{ $_ := set (last $jobs) "isLastUninstall" true }}{{ end }}
{{- $alerts := ($values.prometheusRule).enabled }}{{ $renew := $values.jobs.renew }}
{{- $checks := kindIs "bool" $renew.check | ternary $renew.check (not (empty $alerts)) }}
{{- if and (or $renew.enabled $alerts) (or .phases.renew (and $checks .entries.secrets)) }}
  {{- $jobs = append $jobs (dict "suffix" "renew" "valuesKey" "renew" "phases" (list "renew") "checks" $checks "arguments" ($checks | ternary (list "renew" "--check") (list "renew"))) }}
{{- end }}
{{- $_ := set . "jobs" $jobs }}
{{- end }}
