{{/*
Renders every object for one plan. Its argument is a dict:

  context  this chart's context: from a parent, .Subcharts.hookwright
  plan     optional: the plan, in place of the `plan` value
  files    optional: path to content, such as .Files.Glob returns. Those that the plan uses are mounted
           at that path beside it.
*/}}
{{- define "hookwright.render" }}
{{- $it := dict }}
{{- include "hookwright.readArguments" (list $it .) }}
{{- include "hookwright.readPlan" $it }}
{{- include "hookwright.footprint" $it }}
{{- include "hookwright.readRelease" $it }}
{{- $_ := set $it "checksum" (include "hookwright.checksum" $it) }}
{{- $values := $it.values }}{{ $jobs := $values.jobs }}{{ $phases := $it.phases }}{{ $crds := $it.checked.crds | default dict }}
{{- if and $jobs.cleanup.enabled (not $it.checked.name) (not $phases.cleanup) }}
  {{- fail "hookwright: jobs.cleanup needs the plan to have a name, or stages of phase cleanup" }}
{{- end }}
{{- range $job := list "cleanup" "postCleanup" }}
  {{- if and (dig $job "enabled" false $jobs) (not $values.hooks) }}{{ fail (printf "hookwright: jobs.%s is a hook, so it needs hooks: true" $job) }}{{ end }}
{{- end }}
{{- /* Whether `post` has what a rollback must treat otherwise, and whether it must know the plan's CRDs to spare them. */}}
{{- $minds := $crds.migrate }}{{ $deletesCrds := false }}{{ $changesInPre := false }}
{{- range $it.entries.manifest }}{{ $minds = or $minds (deepEqual .kind (get $it.kinds "crd")) }}{{ end }}
{{- range $verb := list "refuse" "patch" "delete" }}
  {{- range get $it.entries (print "stages." $verb) }}
    {{- if eq (.parent.phase | default "post") "post" }}
      {{- $minds = true }}{{ $deletesCrds = or $deletesCrds (and (eq $verb "delete") (deepEqual .kind (get $it.kinds "crd"))) }}
    {{- else if and (eq .parent.phase "pre") (ne $verb "refuse") }}
      {{- $changesInPre = true }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range get $it.entries "stages.wait" }}
  {{- if and $changesInPre (eq (.parent.phase | default "post") "post") (or .entry.where (eq (toString .entry.for) "absent")) }}{{ $minds = true }}{{ end }}
{{- end }}

{{- $files := merge dict $it.stageFiles $it.crdFiles }}
{{- $early := dict "it" $it "name" (print $it.name "-pre") "plan" $it.plan "files" $files }}
{{- $ordinary := dict "it" $it "name" $it.name "plan" $it.plan "files" $files }}
{{- if and $values.hooks $it.crdFiles (not $crds.migrate) (not $deletesCrds) }}
  {{- /* A release holds 1 MiB, so files that only `pre` needs are not put in it twice. */}}
  {{- $_ := set (set $ordinary "plan" (set (omit $it.plan) "crds" (pick $crds "onUnsafe"))) "files" $it.stageFiles }}
{{- end }}

{{- /* A failed rollback hook would leave the release pending-rollback, so those refuse nothing, and keep an unsafe CRD. */}}
{{- $all := list }}{{ $rollback := list "--on-unsafe=keep" "--rollback" }}
{{- if and $values.hooks $phases.pre }}
  {{- $pre := dict "settings" "pre" "phases" (list "pre") }}
  {{- $all = append $all (merge (dict "suffix" "pre" "hook" "pre-install,pre-upgrade" "arguments" (concat (list "run" "--phase=pre") $it.identityArguments)) $pre) }}
  {{- if $it.rollbackPhases.pre }}
    {{- $all = append $all (merge (dict "suffix" "rollback" "hook" "pre-rollback" "isRollback" true "arguments" (concat (list "run" "--phase=pre") $it.identityArguments $rollback)) $pre) }}
  {{- end }}
{{- end }}
{{- $post := dict "suffix" "post" "settings" "post" "phases" (list "post") "arguments" (concat (list "run" "--phase=post") $it.releaseArguments) }}
{{- if not $values.hooks }}
  {{- if or $phases.pre $phases.post }}
    {{- $all = append $all (dict "suffix" "all" "settings" "post" "phases" (list "pre" "post") "arguments" (concat (list "run" "--phase=all") $it.releaseArguments)) }}
  {{- end }}
{{- else if and $phases.post (eq $jobs.post.mode "job") }}
  {{- $all = append $all $post }}
{{- else if $phases.post }}
  {{- if and $minds $it.rollbackPhases.post }}
    {{- $all = append $all (merge (dict "suffix" "post-rollback" "hook" "post-rollback" "isRollback" true "arguments" (concat $post.arguments $rollback)) $post) }}
  {{- end }}
  {{- $_ := set $post "hook" (print "post-install,post-upgrade" (empty $minds | ternary ",post-rollback" "")) }}
  {{- $all = append $all (set $post "isSyncHook" (eq $jobs.post.mode "argocd")) }}
{{- end }}
{{- /*
Argo CD would run these two even when told to keep an Application's resources:
https://github.com/argoproj/argo-cd/issues/27278
*/}}
{{- $uninstall := list }}
{{- if and $jobs.cleanup.enabled $phases.cleanup (ne $jobs.post.mode "argocd") }}
  {{- $uninstall = append $uninstall (dict "suffix" "cleanup" "settings" "cleanup" "phases" (list "cleanup") "hook" "pre-delete" "arguments" (list "cleanup") "isUninstall" true) }}
{{- end }}
{{- if and ($jobs.postCleanup).enabled $phases.postCleanup (ne $jobs.post.mode "argocd") }}
  {{- $uninstall = append $uninstall (dict "suffix" "post-cleanup" "settings" "postCleanup" "phases" (list "postCleanup") "hook" "post-delete" "arguments" (list "run" "--phase=postCleanup") "isUninstall" true) }}
{{- end }}
{{- if $uninstall }}
  {{- if not $all }}
    {{- /* No other Job would find a mistake in the plan before the uninstall. This one has no permissions. */}}
    {{- $all = list (dict "suffix" "validate" "settings" "pre" "phases" list "hook" "pre-install,pre-upgrade" "arguments" (list "validate")) }}
  {{- end }}
  {{- include "hookwright.readReceipt" $it }}
  {{- $_ := set (last $uninstall) "isLast" true }}
  {{- $all = concat $all $uninstall }}
{{- end }}
{{- if and $jobs.renew.enabled $phases.renew }}
  {{- $all = append $all (dict "suffix" "renew" "settings" "renew" "phases" (list "renew") "arguments" (list "renew")) }}
  {{- $_ := set $ordinary "renews" true }}
{{- end }}

{{- range $all }}
  {{- $_ := set (set (set . "it" $it) "name" (print $it.name "-" .suffix)) "own" (get $it.settings .settings) }}
  {{- $isEarly := eq .settings "pre" }}
  {{- $_ := set . "precedesNamespaces" (or $isEarly (not $values.hooks)) }}
  {{- $delivery := $isEarly | ternary $early $ordinary }}
  {{- if .isUninstall }}{{ $delivery = dict "it" $it "name" .name "files" dict }}{{ end }}
  {{- $_ := set . "delivery" (set $delivery "isUsed" true) }}
  {{- include "hookwright.orderSupport" . }}
  {{- if $values.rbac.create }}{{ include "hookwright.readGrants" . }}{{ end }}
  {{- if .isUninstall }}{{ include "hookwright.prepareUninstall" . }}{{ end }}
{{- end }}
{{- if not $ordinary.isUsed }}{{ $_ := set $ordinary "files" dict }}{{ end }}
{{- if $early.isUsed }}{{ include "hookwright.delivery" $early }}{{ end }}
{{- include "hookwright.delivery" $ordinary }}
{{- range $uninstall }}
  {{- include "hookwright.delivery" .delivery }}
  {{- if $it.isLive }}{{ include "hookwright.evidence" . }}{{ end }}
{{- end }}
{{- range $all }}
  {{- include "hookwright.account" . }}
  {{- if and $values.rbac.create .phases }}{{ include "hookwright.roles" . }}{{ end }}
  {{- include (eq .suffix "renew" | ternary "hookwright.cronJob" "hookwright.job") . }}
{{- end }}
{{- end }}

{{/* Takes a list: the dict to fill, and the argument of hookwright.render. */}}
{{- define "hookwright.readArguments" }}
{{- $it := first . }}{{ $given := last . }}
{{- $usage := `call it as: include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" $plan)` }}
{{- $found := dict "root" $given "field" "context.Values.jobs.post.mode" }}
{{- include "hookwright.field" $found }}
{{- if not $found.value }}
  {{- fail (printf "hookwright.render needs hookwright's own context, under the dependency's name or alias; %s" $usage) }}
{{- end }}
{{- with omit $given "context" "plan" "files" }}{{ fail (printf "hookwright.render takes context, plan and files, but got %q" (keys . | sortAlpha | first)) }}{{ end }}
{{- $context := $given.context }}{{ $values := $context.Values }}
{{- $plan := $given.plan | default $values.plan | default dict }}
{{- if not (kindIs "map" $plan) }}{{ fail "hookwright: the plan must be a map; pipe text through fromYaml" }}{{ end }}
{{- with $plan.Error }}{{ fail (print "hookwright: the plan is not valid YAML: " .) }}{{ end }}
{{- if and $given.files (not (kindIs "map" $given.files)) }}{{ fail `hookwright: files must be a map from path to content, such as (.Files.Glob "definitions/*")` }}{{ end }}

{{- $_ := set (set (set $it "context" $context) "values" $values) "release" $context.Release }}
{{- $_ := set (set (set $it "plan" (deepCopy $plan)) "files" dict) "settings" dict }}
{{- $_ := set $it "name" (include "hookwright.fullname" $context) }}
{{- $_ := set $it "tables" (include "hookwright.tables" . | mustFromJson) }}
{{- range $path, $content := $given.files | default dict }}{{ $_ := set $it.files $path (toString $content) }}{{ end }}
{{- range $job := list "pre" "post" "cleanup" "postCleanup" "renew" }}
  {{- $own := omit $values "plan" "jobs" "global" | deepCopy }}
  {{- include "hookwright.overlay" (list $own (get $values.jobs $job | default dict)) }}
  {{- $_ := set $it.settings $job $own }}
  {{- /* A relative path may lead into one of these. */}}
  {{- range $own.extraVolumeMounts }}{{ if hasPrefix "/etc/hookwright/" (toString .mountPath) }}{{ $_ := set $it "hasMounts" true }}{{ end }}{{ end }}
{{- end }}
{{- end }}

{{/*
Turns rendered manifests into a stage's `apply` list, as one line of JSON:

  apply: {{ include "hookwright.manifests" (include "my.resources" .) }}

The text is split where Helm would split it, and empty documents are dropped.
*/}}
{{- define "hookwright.manifests" }}
{{- if not (kindIs "string" .) }}{{ fail "hookwright.manifests takes rendered text, such as what `include` returns" }}{{ end }}
{{- $manifests := list }}
{{- range regexSplit "(?m)^---" . -1 }}
  {{- $manifest := fromYaml . }}
  {{- with $manifest.Error }}{{ fail (printf "hookwright.manifests: manifest %d is not valid YAML: %s" (len $manifests | add1) .) }}{{ end }}
  {{- if $manifest }}{{ $manifests = append $manifests $manifest }}{{ end }}
{{- end }}
{{- toJson $manifests }}
{{- end }}
