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
{{- if and $jobs.cleanup.enabled (not $plan.name) }}{{ fail "hookwright: jobs.cleanup needs the plan to have a name" }}{{ end }}
{{- if and $jobs.cleanup.enabled (not $values.hooks) }}{{ fail "hookwright: jobs.cleanup is a hook, so it needs hooks: true" }}{{ end }}

{{- $hasCrds := or $it.crds.embedded $it.crds.paths }}
{{- $hasPre := or $plan.createNamespaces $hasCrds $plan.certificates $it.appliesAny }}
{{- $hasPost := or $it.waits $it.appliesAny $plan.prune (and $hasCrds $it.crds.migrate) }}
{{- range $it.certificates }}
  {{- $hasPost = or $hasPost .inject .restart .external (eq (toString .create) "false") }}
{{- end }}

{{- if and $values.hooks $hasPre }}
  {{- $set := dict "it" $it "name" (print $it.name "-pre") "duties" (list "pre") "plan" $plan "files" $files "isHook" true }}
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
{{- if and $jobs.cleanup.enabled (or $it.appliesAny $plan.prune) }}{{ $duties = append $duties "cleanup" }}{{ end }}
{{- $set := dict "it" $it "name" $it.name "duties" $duties "plan" $plan "files" $files }}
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
{{- if has "cleanup" $duties }}
  {{- include "hookwright.job" (dict "set" $set "job" "cleanup" "name" (print $it.name "-cleanup") "arguments" (list "cleanup") "hook" "pre-delete") }}
{{- end }}
{{- if has "renew" $duties }}
  {{- include "hookwright.cronJob" (dict "set" $set "job" "renew" "name" (print $it.name "-renew") "arguments" (list "renew")) }}
{{- end }}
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
