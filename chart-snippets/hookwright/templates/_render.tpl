{{/*
Renders every object for one plan. Its argument is a dict:

  context  this chart's context: from a parent, .Subcharts.hookwright
  plan     optional: the plan, in place of the `plan` value
  files    optional: path to content, such as .Files.Glob returns. Each becomes a ConfigMap, and is
           mounted at that path beside the plan.
*/}}
{{- define "hookwright.render" }}
{{- $context := required "hookwright.render needs a context, such as .Subcharts.hookwright" .context }}
{{- $values := $context.Values }}
{{- $plan := .plan | default $values.plan }}
{{- if not (kindIs "map" $plan) }}{{ fail "hookwright: the plan must be a map; pipe text through fromYaml" }}{{ end }}
{{- with $plan.Error }}{{ fail (print "hookwright: the plan is not valid YAML: " .) }}{{ end }}
{{- $files := dict }}
{{- range $path, $content := .files }}{{ $_ := set $files $path (toString $content) }}{{ end }}

{{- $it := dict "context" $context "values" $values "plan" $plan "files" $files "release" $context.Release }}
{{- $_ := set $it "name" (include "hookwright.fullname" $context) }}
{{- $_ := set $it "namespace" ($plan.namespace | default $context.Release.Namespace) }}
{{- include "hookwright.readPlan" $it }}

{{- $jobs := $values.jobs }}
{{- $_ := set $it "settings" dict }}
{{- range $job := list "pre" "post" "cleanup" "renew" }}
  {{- $own := omit $values "plan" "jobs" "global" | deepCopy }}
  {{- include "hookwright.overlay" (list $own (get $jobs $job | default dict)) }}
  {{- $_ := set $it.settings $job $own }}
{{- end }}
{{- if and $jobs.cleanup.enabled (not $plan.name) }}{{ fail "hookwright: jobs.cleanup needs the plan to have a name" }}{{ end }}
{{- if and $jobs.cleanup.enabled (not $values.hooks) }}{{ fail "hookwright: jobs.cleanup is a hook, so it needs hooks: true" }}{{ end }}

{{- $hasCrds := or $it.crds.embedded $it.crds.paths }}
{{- $hasPre := or $plan.createNamespaces $hasCrds $plan.certificates $it.appliesAny }}
{{- $hasPost := or $it.waits $it.appliesAny $plan.prune (and $hasCrds $it.crds.migrate) }}
{{- range $it.certificates }}
  {{- $hasPost = or $hasPost .inject .restart .external (eq (toString .create) "false") }}
{{- end }}

{{- if and $values.hooks $hasPre }}
  {{- $set := dict "it" $it "name" (print $it.name "-pre") "duties" (list "pre") "plan" $plan "files" $files }}
  {{- $_ := set $set "annotations" (include "hookwright.aheadOfHook" (list $it.settings.pre "pre-install,pre-upgrade,pre-rollback") | fromJson) }}
  {{- $_ := set $set "accountSuffix" "-pre" }}
  {{- include "hookwright.support" $set }}
  {{- $arguments := list "run" "--phase=pre" }}
  {{- include "hookwright.job" (dict "set" $set "job" "pre" "name" $set.name "arguments" $arguments "hook" "pre-install,pre-upgrade") }}
  {{- /* A failed pre-rollback hook would leave the release pending-rollback. */}}
  {{- $arguments = append $arguments "--on-unsafe=keep" }}
  {{- include "hookwright.job" (dict "set" $set "job" "pre" "name" (print $it.name "-rollback") "arguments" $arguments "hook" "pre-rollback") }}
{{- end }}

{{- $duties := list }}
{{- if not $values.hooks }}{{ $duties = list "pre" "post" }}{{ else if $hasPost }}{{ $duties = list "post" }}{{ end }}
{{- if and $jobs.renew.enabled $plan.certificates }}{{ $duties = append $duties "renew" }}{{ end }}
{{- /* Argo CD runs a pre-delete hook even when an Application is deleted without its resources: https://github.com/argoproj/argo-cd/issues/27278 */}}
{{- $hasCleanup := and $jobs.cleanup.enabled (or $it.appliesAny $plan.prune) (ne $jobs.post.mode "argocd") }}
{{- $set := dict "it" $it "name" $it.name "duties" $duties "plan" $plan "files" $files }}
{{- /* Argo CD starts no later wave while a Job runs, so what the Job needs must not be in one. */}}
{{- $weight := and $values.hooks (eq $jobs.post.mode "argocd") | ternary $it.settings.post.hookWeight 0 }}
{{- $wave := dig "argocd.argoproj.io/sync-wave" $weight ($it.settings.post.annotations | default dict) | int }}
{{- if lt $wave 0 }}{{ $_ := set $set "annotations" (dict "argocd.argoproj.io/sync-wave" $wave) }}{{ end }}
{{- if and $values.hooks $it.crdFiles (not $it.crds.migrate) }}
  {{- /* A release holds 1 MiB, so files that only `pre` needs are not put in it twice. */}}
  {{- $_ := set $set "plan" (set (deepCopy $plan) "crds" (pick $it.crds "onUnsafe")) }}
  {{- $_ := set $set "files" $it.stageFiles }}
{{- end }}
{{- include "hookwright.support" $set }}

{{- $post := dict "set" $set "job" "post" "name" (print $it.name "-post") "arguments" (list "run" "--phase=post") }}
{{- if not $values.hooks }}
  {{- include "hookwright.job" (dict "set" $set "job" "post" "name" (print $it.name "-all") "arguments" (list "run" "--phase=all")) }}
{{- else if and $hasPost (eq $jobs.post.mode "job") }}
  {{- include "hookwright.job" $post }}
{{- else if $hasPost }}
  {{- $_ := set $post "hook" "post-install,post-upgrade,post-rollback" }}
  {{- $changesCrds := $it.crds.migrate }}
  {{- range $it.manifests }}{{ $changesCrds = or $changesCrds (eq .kind "CustomResourceDefinition") }}{{ end }}
  {{- if $changesCrds }}
    {{- $_ := set $post "hook" "post-install,post-upgrade" }}
    {{- $arguments := append $post.arguments "--on-unsafe=keep" }}
    {{- include "hookwright.job" (dict "set" $set "job" "post" "name" (print $it.name "-post-rollback") "arguments" $arguments "hook" "post-rollback") }}
  {{- end }}
  {{- include "hookwright.job" (set $post "isSyncHook" (eq $jobs.post.mode "argocd")) }}
{{- end }}
{{- if $hasCleanup }}{{ include "hookwright.cleanup" $set }}{{ end }}
{{- if has "renew" $duties }}
  {{- include "hookwright.cronJob" (dict "set" $set "job" "renew" "name" (print $it.name "-renew") "arguments" (list "renew")) }}
{{- end }}
{{- end }}

{{/*
The pre-delete Job. It must also succeed after a first install that failed in `pre`, when none of the
release's ordinary objects exists. So it brings its own account, and takes a missing plan to mean that
nothing was applied. It reads the ordinary plan, which is the last one that `pre` accepted.
*/}}
{{- define "hookwright.cleanup" }}
{{- $it := .it }}{{ $values := $it.values }}
{{- $own := dict "it" $it "name" (print $it.name "-cleanup") "duties" (list "cleanup") }}
{{- $_ := set $own "annotations" (include "hookwright.aheadOfHook" (list $it.settings.cleanup "pre-delete") | fromJson) }}
{{- /* A user who names the account or writes the bindings expects the same account as for `post`. */}}
{{- if and $values.rbac.create (not $values.serviceAccount.name) }}{{ $_ := set $own "accountSuffix" "-cleanup" }}{{ end }}
{{- /* A hook in a namespace that does not exist would fail the uninstall. */}}
{{- $_ := set $own "hasOrdinaryRolesElsewhere" true }}
{{- include "hookwright.account" $own }}
{{- $arguments := list "cleanup" "--ignore-missing-plan" }}
{{- include "hookwright.job" (dict "set" . "job" "cleanup" "name" $own.name "account" $own.account "arguments" $arguments "hook" "pre-delete" "isPlanOptional" true) }}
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

{{/* At most 40 characters, which leaves room for every suffix. A hash keeps long names apart. */}}
{{- define "hookwright.fullname" }}
{{- $chart := .Values.nameOverride | default .Chart.Name | lower | replace "_" "-" }}
{{- $name := .Values.fullnameOverride | default (eq .Release.Name $chart | ternary $chart (print .Release.Name "-" $chart)) | replace "." "-" }}
{{- if gt (len $name) 40 }}{{ $name | trunc 31 | trimAll "-" }}-{{ $name | sha256sum | trunc 8 }}{{ else }}{{ $name }}{{ end }}
{{- end }}

{{- define "hookwright.labels" -}}
app.kubernetes.io/name: hookwright
app.kubernetes.io/instance: {{ .release.Name | quote }}
app.kubernetes.io/managed-by: {{ .release.Service | quote }}
{{- end }}
