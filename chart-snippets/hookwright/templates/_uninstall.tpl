{{/*
What the two uninstall Jobs need beyond what other Jobs have.

Helm runs the delete hooks of the latest revision, even if it never deployed that revision. So each of these Jobs brings
its own plan along, as it brings its roles, and acts only on the evidence of two ConfigMaps:

  NAME-passed-pre   Helm creates this receipt only after the pre Job has succeeded. The last uninstall Job deletes it.
  JOB-later-hook    Helm creates this only after that Job has finished. Whatever ignores hooks creates it at once.

Argo CD runs delete hooks even when it is told to keep the resources: https://github.com/argoproj/argo-cd/issues/27278. It
skips the receipt, and creates all delete hooks at once, so the Jobs do nothing there.

A rendering without a cluster equals that of a release at rest, or helm-diff would always see a change.
*/}}

{{/* Sets the state's .receipt, which has the ConfigMap's .name and the .key that this release looks for in it. */}}
{{- define "hookwright.readReceipt" }}
{{- $name := print .name "-passed-pre" }}{{ $live := lookup "v1" "ConfigMap" .release.Namespace $name }}
{{- $key := "receipt" }}
{{- if and $live .hasPassedPre }}
  {{- $key = $live.data | default dict | keys | sortAlpha | first | default $key }}
{{- else if $live }}
  {{- /* An earlier release of the same name left this receipt, so this release must use another key. */}}
  {{- $key = print "receipt-" (sha256sum $live.metadata.uid | trunc 8) }}
{{- end }}
{{- $_ := set . "receipt" (dict "name" $name "key" $key "exists" (not (empty $live))) }}
{{- end }}

{{/* Prints as JSON the annotations of a hook that Helm does not delete. Takes a list: the state, and whether it precedes the pre Job. */}}
{{- define "hookwright.lastingHook" }}
{{- $weight := add (first .).jobValues.pre.hookWeight (last . | ternary -10 1) }}
{{- toJson (dict
  "helm.sh/hook" "pre-install,pre-upgrade,pre-rollback"
  "helm.sh/hook-weight" $weight
  "helm.sh/hook-delete-policy" "before-hook-creation"
) }}
{{- end }}

{{/*
Prints as JSON the annotations of a lasting hook for an uninstall. It follows the pre Job, unless an earlier revision has
got through that Job and left no such hook. Takes a list: the state, and whether the hook exists.
*/}}
{{- define "hookwright.hookForUninstall" }}
{{- $annotations := include "hookwright.lastingHook" (list (first .) (and (first .).hasPassedPre (not (last .)))) | fromJson }}
{{- set $annotations "argocd.argoproj.io/hook" "Skip" | toJson }}
{{- end }}

{{/* Gives an uninstall Job its own plan and its arguments. Takes the Job, whose .grants are known. */}}
{{- define "hookwright.prepareUninstall" }}
{{- $job := . }}{{ $state := .state }}{{ $phase := first .phases }}{{ $stages := list }}
{{- include "hookwright.readReceipt" $state }}
{{- range $state.plan.stages }}{{ if eq (toString (.).phase) $phase }}{{ $stages = append $stages . }}{{ end }}{{ end }}
{{- /* Cleanup must know which finalizers the postCleanup Job will remove, or it would wait for them until its deadline. */}}
{{- if and (eq $phase "cleanup") (not $job.isLastUninstall) }}
  {{- range $state.plan.stages }}
    {{- if and (eq (toString (.).phase) "postCleanup") (.).patch }}{{ $stages = append $stages (pick . "phase" "patch") }}{{ end }}
  {{- end }}
{{- end }}
{{- $plan := pick $state.plan "namespace" }}{{ $arguments := list "--uninstall-evidence=/etc/hookwright/evidence" }}
{{- if $job.keepsApplied }}
  {{- /* Without a name, the plan has no inventory to remove. */}}
{{- else if and $state.checked.name (eq $phase "cleanup") }}
  {{- $plan = merge (dict "name" $state.checked.name "prune" true) $plan }}
  {{- $arguments = concat $arguments (include "hookwright.sparedObjects" $state | fromJsonArray) }}
{{- else if $state.checked.name }}
  {{- $_ := set $plan "name" $state.checked.name }}
{{- end }}

{{- if $state.values.rbac.create }}
  {{- include "hookwright.placeBindings" $job }}
  {{- range $namespace, $binding := $job.bindings }}
    {{- if $binding }}{{ $arguments = append $arguments (printf "--revoke=rolebinding/%s/%s" $namespace $job.bindingName) }}{{ end }}
    {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "RemoveOwnBinding" "name" $job.bindingName) }}
  {{- end }}
  {{- if $job.isLastUninstall }}
    {{- $home := $state.release.Namespace }}{{ $receipt := dict "target" (print "configmap/" $state.receipt.name) "namespace" $home }}
    {{- $stages = append $stages (dict "phase" $phase "delete" (list $receipt)) }}
    {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "RemoveReceipt" "namespace" $home "name" $state.receipt.name) }}
  {{- end }}
{{- end }}
{{- $_ := set $job.delivery "plan" (merge (dict "stages" $stages) $plan) }}
{{- $_ := set $job "arguments" (concat $job.arguments $arguments $state.identityArguments) }}
{{- end }}

{{/* Prints as JSON a --spare flag for each object that the plan needs outside its stages. Takes the state. */}}
{{- define "hookwright.sparedObjects" }}
{{- $spared := dict }}
{{- range .uses }}
  {{- if and .row.isSpared (not (has .kind.resource (list "namespaces" "customresourcedefinitions"))) }}
    {{- $_ := set $spared (printf "--spare=%s.%s/%s/%s" .kind.resource .kind.group .namespace .name) true }}
  {{- end }}
{{- end }}
{{- range .entries.manifest }}
  {{- if not .kind }}{{ continue }}{{ end }}
  {{- $namespace := .kind.namespaced | ternary .namespace "" }}
  {{- $_ := unset $spared (printf "--spare=%s.%s/%s/%s" .kind.resource .kind.group $namespace .name) }}
{{- end }}
{{- keys $spared | sortAlpha | toJson }}
{{- end }}

{{/*
A hook in a namespace that is gone would fail the uninstall. So outside the release's own namespace, an uninstall Job's
role is a ClusterRole, and its RoleBinding is a lasting hook of `pre`. That binding grants nothing except while the role
exists, and it goes with its namespace. The role is a hook of `pre` too, because binding an absent role needs the verb `bind`.

Takes the Job, and sets its .bindingName, its .roleAnnotations, and its .bindings: for each such namespace, the binding's
annotations, or false if there is none.
*/}}
{{- define "hookwright.placeBindings" }}
{{- $job := . }}{{ $state := .state }}{{ $inPre := dict }}
{{- range $state.uses }}{{ if .row.verbs.pre }}{{ $_ := set $inPre .namespace true }}{{ end }}{{ end }}
{{- /* The cleanup Job's binding must not have the name of the ordinary object that an installed revision may have. */}}
{{- $name := print $state.release.Namespace ":" .name (has "cleanup" .phases | ternary "-grant" "") }}
{{- $roleAnnotations := merge (dict
  "helm.sh/hook" (print "pre-install,pre-upgrade,pre-rollback," .hook)
  "helm.sh/hook-weight" (min (get .annotations "helm.sh/hook-weight") (sub $state.jobValues.pre.hookWeight 11) | toString)
  "argocd.argoproj.io/hook" "Skip"
) .annotations }}
{{- include "hookwright.assign" (list $job (dict "bindings" dict "bindingName" $name "roleAnnotations" $roleAnnotations)) }}
{{- range $namespace := without (keys $job.grants) "" $state.release.Namespace | sortAlpha }}
  {{- if $state.values.rbac.uninstallWithRoles }}{{ break }}{{ end }}
  {{- $exists := or (not $state.isLive) (include "hookwright.namespaceExists" (list $state $namespace)) }}
  {{- if or $exists (hasKey $job.madeInPre $namespace) (hasKey $inPre $namespace) }}
    {{- $isThere := or (not $exists) (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" $namespace $name) }}
    {{- $_ := set $job.bindings $namespace (include "hookwright.hookForUninstall" (list $state $isThere) | fromJson) }}
  {{- else if $state.release.IsUpgrade }}
    {{- /* At an install, the chart may be about to create the namespace. By an upgrade, it is taken to be gone. */}}
    {{- $_ := set $job.bindings $namespace false }}
  {{- end }}
  {{- /* With this, the Job can tell a namespace that is gone from one in which it has no permissions. */}}
  {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "FindNamespace" "name" $namespace) }}
{{- end }}
{{- end }}

{{/* The sources of an uninstall Job's evidence, as a JSON list. Takes the Job. */}}
{{- define "hookwright.evidenceSources" }}
{{- $sources := list }}
{{- if .isUninstall }}
  {{- range list (list .state.receipt.name .state.receipt.key "passed-pre") (list (print .name "-later-hook") "exists" "later-hook") }}
    {{- $item := dict "key" (index . 1) "path" (print "evidence/" (last .)) }}
    {{- $sources = append $sources (dict "configMap" (dict "name" (first .) "optional" true "items" (list $item))) }}
  {{- end }}
{{- end }}
{{- toJson $sources }}
{{- end }}

{{/* Renders the ConfigMaps from which an uninstall Job tells a real uninstall. Takes the Job. */}}
{{- define "hookwright.evidence" }}
{{- $state := .state }}
{{- if .isLastUninstall }}
---
apiVersion: v1
kind: ConfigMap
{{- $annotations := include "hookwright.hookForUninstall" (list $state $state.receipt.exists) | fromJson }}
{{- include "hookwright.metadata" (dict "state" $state "name" $state.receipt.name "annotations" $annotations) }}
data:
  {{ $state.receipt.key }}: This release has got through hookwright's pre Job. Without this ConfigMap, its uninstall Jobs do nothing.
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{- $later := dict
  "helm.sh/hook" .hook
  "helm.sh/hook-weight" (add .jobValues.hookWeight 1)
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
}}
{{- include "hookwright.metadata" (dict "state" $state "name" (print .name "-later-hook") "annotations" $later) }}
data:
  exists: While this ConfigMap exists, the Job {{ .name }} does nothing.
{{- end }}
