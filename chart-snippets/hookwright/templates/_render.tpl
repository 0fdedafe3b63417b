{{/*
Renders every object for one plan. Its argument is a dict:

  context  this chart's context: from a parent, .Subcharts.hookwright
  plan     the plan
  values   optional: the parent's defaults for this chart's values. The user's values win. A list of such maps is joined
  files    optional: path to content, such as .Files.Glob returns. Those that the plan uses are mounted
           at that path beside it.
*/}}
{{- define "hookwright.render" }}
{{- $state := dict }}
{{- include "hookwright.readArguments" (list $state .) }}
{{- include "hookwright.readPlan" $state }}
{{- include "hookwright.claimNames" $state }}
{{- include "hookwright.footprint" $state }}
{{- include "hookwright.readRelease" $state }}
{{- include "hookwright.readLeaving" $state }}
{{- include "hookwright.grantFromInventory" $state }}
{{- include "hookwright.grantClientRecords" $state }}
{{- include "hookwright.grantNewWebhooks" $state }}
{{- include "hookwright.readLifetimes" $state }}
{{- include "hookwright.readChecksum" $state }}
{{- include "hookwright.shrinkCheckedCrds" $state }}
{{- include "hookwright.chooseJobs" $state }}
{{- include "hookwright.emitJobs" $state }}
{{- include "hookwright.emitLeaving" $state }}
{{- end }}

{{/* Renders each Job with its account, its roles, and the ConfigMaps that deliver its plan. Takes the state. */}}
{{- define "hookwright.emitJobs" }}
{{- $state := . }}{{ $values := .values }}{{ $crds := .checked.crds | default dict }}{{ $files := merge dict .stageFiles .crdFiles }}
{{- $forPre := dict "state" $state "name" (print .name "-pre") "plan" .plan "files" $files }}
{{- $ordinary := dict "state" $state "name" .name "plan" .plan "files" $files "objectLists" .objectLists }}
{{- /* A release holds 1 MiB, so it gets the CRDs only once, unless `post` writes them or must know not to delete them. */}}
{{- $postNeedsCrds := or $crds.migrate .installsCrdsInPost (not $values.hooks) }}
{{- range get .entries "stages.delete" }}
  {{- $postNeedsCrds = or $postNeedsCrds (and (eq (.parent.phase | default "post") "post") (deepEqual .kind (get $state.kinds "crd"))) }}
{{- end }}
{{- if and .crdFiles (not $postNeedsCrds) }}
  {{- $plan := set (omit .plan) "crds" (pick $crds "onUnsafe" "takeOver" "exclude") }}
  {{- include "hookwright.assign" (list $ordinary (dict "plan" $plan "files" .stageFiles)) }}
{{- end }}

{{- range .jobs }}
  {{- $name := print $state.name "-" .suffix }}{{ $delivery := eq .valuesKey "pre" | ternary $forPre $ordinary }}
  {{- if .isUninstall }}{{ $delivery = dict "state" $state "name" $name "files" dict }}{{ end }}
  {{- $_ := set $delivery "isUsed" true }}
  {{- include "hookwright.assign" (list . (dict
    "state" $state
    "name" $name
    "jobValues" (get $state.jobValues .valuesKey)
    "delivery" $delivery
  )) }}
  {{- include "hookwright.orderSupport" . }}
  {{- if $values.rbac.create }}{{ include "hookwright.readGrants" . }}{{ end }}
  {{- if .isUninstall }}{{ include "hookwright.prepareUninstall" . }}{{ end }}
  {{- if eq .valuesKey "renew" }}{{ include "hookwright.prepareRenewal" . }}{{ end }}
  {{- if .onlyInjects }}{{ include "hookwright.prepareReinjection" . }}{{ end }}
{{- end }}
{{- range .jobs }}{{ if .isEarly }}{{ include "hookwright.prepareEarly" . }}{{ end }}{{ end }}
{{- $_ := set . "sharedAccounts" dict }}
{{- /* `status` and `rotate` read the texts of the stored plan, even if no Job does. */}}
{{- if not $ordinary.isUsed }}{{ $_ := set $ordinary "files" .textFiles }}{{ end }}
{{- if $forPre.isUsed }}{{ include "hookwright.asOneHook" (list $forPre (include "hookwright.delivery" $forPre)) }}{{ end }}
{{- include "hookwright.delivery" $ordinary }}
{{- include "hookwright.lastRun" $state }}
{{- if and $values.rbac.create .phases.renew (not $ordinary.renewal) }}{{ include "hookwright.vouchingRoles" $ordinary }}{{ end }}
{{- range .jobs }}
  {{- if .isUninstall }}{{ include "hookwright.delivery" .delivery }}{{ include "hookwright.evidence" . }}{{ end }}
  {{- $access := include "hookwright.account" . }}
  {{- if eq .valuesKey "renew" }}
    {{- $_ := merge .annotations (include "hookwright.planDigest" $ordinary | fromJson) }}
    {{- if ($values.prometheusRule).enabled }}{{ include "hookwright.prometheusRule" . }}{{ end }}
  {{- end }}
  {{- if and $values.rbac.create .phases }}{{ $access = print $access (include "hookwright.roles" .) }}{{ end }}
  {{- /* A shared account, and an uninstall Job's bindings, have other hook events than the Job. */}}
  {{- if and .hook (not .isUninstall) $values.rbac.create (not $values.serviceAccount.name) }}
    {{- include "hookwright.asOneHook" (list . $access) }}
  {{- else }}
    {{- $access }}
  {{- end }}
  {{- include (eq .valuesKey "renew" | ternary "hookwright.cronJob" "hookwright.job") . }}
{{- end }}
{{- end }}

{{/*
Prints hooks that have the same events and weight as one List, because Helm stores the whole release again for each hook.
Tools that only read `helm template` get separate objects, except for helm-diff, which renders an upgrade and compares the
text. Each item stays a hook of its own, in case a post-renderer unpacks the List.
Takes a list: a Job or a delivery, and the rendered hooks.
*/}}
{{- define "hookwright.asOneHook" }}
{{- $owner := first . }}
{{- if or $owner.state.isLive $owner.state.release.IsUpgrade }}
---
apiVersion: v1
kind: List
{{- $annotations := pick $owner.annotations "helm.sh/hook" "helm.sh/hook-weight" "helm.sh/hook-delete-policy" }}
{{- include "hookwright.metadata" (dict "state" $owner.state "name" $owner.name "annotations" $annotations) }}
items:
  {{- range last . | splitList "\n---\n" | compact }}
  -{{ nindent 4 . }}
  {{- end }}
{{- else }}
{{- last . }}
{{- end }}
{{- end }}

{{/*
Turns rendered manifests into a stage's `apply` list, as one line of JSON:

  apply: {{ include "hookwright.manifests" (include "my.resources" .) }}

The text is split where Helm would split it, and empty documents are dropped.
*/}}
{{- define "hookwright.manifests" }}
{{- if not (kindIs "string" .) }}{{ fail "hookwright.manifests takes rendered text, such as what `include` returns" }}{{ end }}
{{- $split := dict "text" . "place" "the text given to hookwright.manifests" }}
{{- include "hookwright.splitDocuments" $split }}
{{- toJson $split.documents }}
{{- end }}
