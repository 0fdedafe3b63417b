{{/*
Chooses the Jobs that a plan needs. Takes the state, and sets its .jobs. Each Job is a dict with these keys:

  suffix, arguments   the end of its name, and the binary's arguments
  valuesKey           the key under `jobs` that has its values
  phases              the phases for which it gets permissions
  hook                its Helm hook events. Without these, it is an ordinary Job or the CronJob
  schedule            the CronJob's schedule
  keepsApplied        true for a cleanup Job that only runs its stages
  onlyInjects         true for the Job that puts back CA bundles, which _bundles.tpl describes
  isEarly             true for the Job that _early.tpl describes
  isRollback, isUninstall, isLastUninstall, checks   set where they are true

hookwright.emitJobs adds .state, .name, .jobValues, .delivery, .annotations, .account and .grants.
*/}}
{{- define "hookwright.chooseJobs" }}
{{- $state := . }}{{ $values := .values }}{{ $jobs := list }}
{{- $renewal := dict "state" $state }}{{ include "hookwright.chooseRenewal" $renewal }}
{{- if and .entries.certificates (not $renewal.job) }}{{ include "hookwright.tell" (list . "post" "--no-renewal") }}{{ end }}
{{- /* A failed rollback hook would leave the release pending-rollback, so a rollback refuses nothing and keeps an unsafe CRD. */}}
{{- $rollbackFlags := list "--on-unsafe=keep" "--rollback" }}
{{- $pre := dict
  "suffix" "pre"
  "valuesKey" "pre"
  "phases" (list "pre")
  "hook" "pre-install,pre-upgrade"
  "arguments" (concat (list "run" "--phase=pre") .identityArguments .preArguments)
}}
{{- $post := dict
  "suffix" "post"
  "valuesKey" "post"
  "phases" (list "post")
  "arguments" (concat (list "run" "--phase=post") .identityArguments .postArguments)
}}

{{- if and $values.hooks .phases.pre }}
  {{- $jobs = append $jobs $pre }}
  {{- if .rollback.hasWork.pre }}
    {{- $rollback := dict "suffix" "rollback" "hook" "pre-rollback" "isRollback" true "arguments" (concat $pre.arguments $rollbackFlags) }}
    {{- $jobs = append $jobs (merge $rollback $pre) }}
  {{- end }}
{{- end }}
{{- if not $values.hooks }}
  {{- if or .phases.pre .phases.post }}
    {{- $arguments := concat (list "run" "--phase=all") .identityArguments .postArguments }}
    {{- /* An install over existing objects is rendered as revision 1, as is all that `helm template` renders. */}}
    {{- if and .isLive (or .release.IsUpgrade (not .installed)) }}
      {{- $arguments = append $arguments (print "--once-in=" .release.Revision) }}
    {{- end }}
    {{- $jobs = append $jobs (dict "suffix" "all" "valuesKey" "post" "phases" (list "pre" "post") "arguments" $arguments) }}
  {{- end }}
{{- else if .phases.post }}
  {{- if include "hookwright.hasEarlyWork" . }}
    {{- /* This Job is a part of the release, so nothing in it may depend on a lookup. */}}
    {{- $arguments := concat (list "early") .identityArguments }}
    {{- $jobs = append $jobs (merge (dict "suffix" "early" "isEarly" true "arguments" $arguments) $post) }}
  {{- end }}
  {{- $needsRollbackJob := .rollback.differs.post }}
  {{- if .rollback.skips.pre }}
    {{- /* A wait may be for the effect of a change that the rollback has skipped. */}}
    {{- range get .entries "stages.wait" }}
      {{- $mayAwaitChange := or .entry.where (eq (toString .entry.for) "absent") }}
      {{- if and $mayAwaitChange (eq (.parent.phase | default "post") "post") }}{{ $needsRollbackJob = true }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $hook := "post-install,post-upgrade" }}
  {{- if not $needsRollbackJob }}
    {{- $hook = print $hook ",post-rollback" }}
  {{- else if .rollback.hasWork.post }}
    {{- $arguments := concat $post.arguments $rollbackFlags }}
    {{- $rollback := dict "suffix" "post-rollback" "hook" "post-rollback" "isRollback" true "arguments" $arguments }}
    {{- $jobs = append $jobs (merge $rollback $post) }}
  {{- end }}
  {{- $jobs = append $jobs (merge (dict "hook" $hook) $post) }}
{{- end }}
{{- if and $values.hooks .checked.stages (not $jobs) }}
  {{- /* Without this Job, which has no permissions, a mistake in the plan would show only when the uninstall fails. */}}
  {{- $jobs = list (dict "suffix" "validate" "valuesKey" "pre" "phases" list "hook" $pre.hook "arguments" (list "validate")) }}
{{- end }}

{{- if and $values.hooks .renderedBundles }}
  {{- $jobs = append $jobs (merge (dict "suffix" "bundles" "onlyInjects" true "arguments" (list "reinject")) $post) }}
{{- end }}

{{- $cleanup := dict "suffix" "cleanup" "valuesKey" "cleanup" "hook" "pre-delete" "arguments" (list "cleanup") }}
{{- $postCleanup := dict
  "suffix" "post-cleanup"
  "valuesKey" "postCleanup"
  "hook" "post-delete"
  "arguments" (list "run" "--phase=postCleanup")
}}
{{- range list $cleanup $postCleanup }}
  {{- if include "hookwright.isUninstallJobDue" (list $state .) }}
    {{- $jobs = append $jobs (merge (dict "phases" (list .valuesKey) "isUninstall" true) .) }}
  {{- end }}
{{- end }}
{{- if (last $jobs | default dict).isUninstall }}{{ $_ := set (last $jobs) "isLastUninstall" true }}{{ end }}
{{- with $renewal.job }}{{ $jobs = append $jobs . }}{{ end }}
{{- $_ := set . "jobs" $jobs }}
{{- end }}

{{/* Prints true if the plan needs this uninstall Job, or a value asks for it. Takes a list: the state, and the Job. */}}
{{- define "hookwright.isUninstallJobDue" }}
{{- $state := first . }}{{ $job := last . }}{{ $values := $state.values }}{{ $phase := $job.valuesKey }}{{ $plan := $state.checked }}
{{- $switch := dig $phase "enabled" "" $values.jobs }}{{ $prunes := and (eq $phase "cleanup") $plan.prune }}{{ $hasStages := false }}
{{- range $plan.stages }}{{ $hasStages = or $hasStages (eq (toString (.).phase) $phase) }}{{ end }}
{{- if not (kindIs "bool" $switch) }}
  {{- range get $state.entries "stages.delete" }}
    {{- if and $values.hooks .entry.withData (eq (toString .parent.phase) $phase) }}
      {{- fail (cat
        (printf "hookwright: %s has withData, so an uninstall would delete data." .place)
        (printf "Set hookwright's value jobs.%s.enabled to true to allow that, or to false to run none of the %[1]s stages" $phase)
      ) }}
    {{- end }}
  {{- end }}
  {{- $switch = or $prunes $hasStages }}{{ $_ := set $job "keepsApplied" (and (eq $phase "cleanup") (not $prunes)) }}
{{- else if and $switch (not $values.hooks) }}
  {{- fail (printf "hookwright: jobs.%s is a hook, so it needs hooks: true" $phase) }}
{{- else if and $switch (eq $phase "cleanup") (not $plan.name) (not $hasStages) }}
  {{- fail "hookwright: jobs.cleanup needs the plan to have a name, or stages of phase cleanup" }}
{{- end }}
{{- if and $switch $values.hooks (hasKey $state.phases $phase) }}true{{ end }}
{{- end }}

{{/* Sets .job to the renewal CronJob, if the plan in .state needs one or a value asks for it. */}}
{{- define "hookwright.chooseRenewal" }}
{{- $state := .state }}{{ $alerts := $state.values.prometheusRule.enabled }}{{ $renew := $state.values.jobs.renew }}
{{- $checks := kindIs "bool" $renew.check | ternary $renew.check (not (empty $alerts)) }}
{{- $isDue := or $alerts (kindIs "bool" $renew.enabled | ternary $renew.enabled $state.needsRenewal) }}
{{- if and $isDue (or $state.phases.renew (and $checks $state.entries.secrets)) }}
  {{- $_ := set . "job" (dict
    "suffix" "renew"
    "valuesKey" "renew"
    "phases" (list "renew")
    "checks" $checks
    "arguments" ($checks | ternary (list "renew" "--check") (list "renew"))
    "schedule" (include "hookwright.schedule" $state)
  ) }}
{{- end }}
{{- end }}
