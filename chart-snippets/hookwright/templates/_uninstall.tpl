{{/*
What the two uninstall Jobs need beyond what other Jobs have.

Helm runs the delete hooks of the latest revision, even if it never deployed that revision. So each of these Jobs brings
its own plan along, as it brings its roles, and acts only on the evidence of two ConfigMaps:

  NAME-passed-pre   Helm creates this receipt only after the pre Job has succeeded. The last uninstall Job deletes it.
  JOB-later-hook    Helm creates this only after that Job has finished. Whatever ignores hooks creates it at once.

Neither is rendered without a cluster, so the Jobs in the output of `helm template` do nothing.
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
{{- $_ := set . "receipt" (dict "name" $name "key" $key) }}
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
  {{- $leftovers := list }}{{ $home := $state.release.Namespace }}
  {{- if eq $phase "postCleanup" }}
    {{- range $namespace, $_ := $job.bindings }}
      {{- $name := print $home ":" $job.name }}
      {{- $leftovers = append $leftovers (dict "target" (print "rolebinding/" $name) "namespace" $namespace) }}
      {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "RemoveOwnBinding" "name" $name) }}
    {{- end }}
  {{- end }}
  {{- if and $state.isLive $job.isLastUninstall }}
    {{- $leftovers = append $leftovers (dict "target" (print "configmap/" $state.receipt.name) "namespace" $home) }}
    {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "RemoveReceipt" "namespace" $home "name" $state.receipt.name) }}
  {{- end }}
  {{- with $leftovers }}{{ $stages = append $stages (dict "phase" $phase "delete" .) }}{{ end }}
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
role is a ClusterRole, which is a hook, and its RoleBinding is created with the release. That binding grants nothing
except while the role exists, and it goes with its namespace.

Takes the Job, and sets its .bindings: for each such namespace, the binding's annotations, or false if there is none.
*/}}
{{- define "hookwright.placeBindings" }}
{{- $job := . }}{{ $state := .state }}{{ $isCleanup := has "cleanup" .phases }}{{ $inPre := dict }}
{{- range $state.uses }}{{ if .row.verbs.pre }}{{ $_ := set $inPre .namespace true }}{{ end }}{{ end }}
{{- $_ := set $job "bindings" dict }}
{{- range $namespace := without (keys $job.grants) "" $state.release.Namespace | sortAlpha }}
  {{- $isMadeInPre := hasKey $job.madeInPre $namespace }}
  {{- if and $state.isLive (not $state.values.rbac.uninstallWithRoles) }}
    {{- $live := lookup "v1" "Namespace" "" $namespace }}{{ $exists := and (not (empty $live)) (not $live.metadata.deletionTimestamp) }}
    {{- if or $exists $isMadeInPre (hasKey $inPre $namespace) }}
      {{- /* Helm deletes ordinary objects before the post-delete hooks, so that Job's binding is a hook that stays. */}}
      {{- $hook := include "hookwright.lastingHook" (list $state (and $exists $state.hasPassedPre)) | fromJson }}
      {{- $_ := set $job.bindings $namespace ($isCleanup | ternary dict $hook) }}
    {{- else if $state.release.IsUpgrade }}
      {{- /* At an install, the chart may be about to create the namespace. By an upgrade, it is taken to be gone. */}}
      {{- $_ := set $job.bindings $namespace false }}
    {{- end }}
    {{- /* With this, the Job can tell a namespace that is gone from one in which it has no permissions. */}}
    {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "FindNamespace" "name" $namespace) }}
  {{- else if and $isCleanup $isMadeInPre }}
    {{- $_ := set $job.bindings $namespace dict }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The sources of an uninstall Job's evidence, as a JSON list. Takes the Job. */}}
{{- define "hookwright.evidenceSources" }}
{{- $sources := list }}
{{- if and .state.isLive .isUninstall }}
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
{{- if and $state.isLive .isLastUninstall }}
---
apiVersion: v1
kind: ConfigMap
{{- /* If any revision has completed `pre`, the receipt stays, even if a later revision fails. */}}
{{- $annotations := include "hookwright.lastingHook" (list $state $state.hasPassedPre) | fromJson }}
{{- include "hookwright.metadata" (dict "state" $state "name" $state.receipt.name "annotations" $annotations) }}
data:
  {{ $state.receipt.key }}: This release has got through hookwright's pre Job. Without this ConfigMap, its uninstall Jobs do nothing.
{{- end }}
{{- if $state.isLive }}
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
{{- end }}
