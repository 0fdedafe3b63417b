{{/*
The early Job does the part of `post` that a pod may need in order to become ready. An installer that waits for its pods
starts the post hook only afterwards, so this Job is an ordinary one. src/flow.rs has what it does.

Its permissions still end with it, and no object of the release is ever missing or changed:

  - Its roles are hooks, which Helm creates after the pre Job and does not delete. The Job deletes them when it ends, and so
    does the post Job when that starts.
  - Its account and its bindings are ordinary objects, which grant nothing while those roles are gone.
  - The pre Job deletes the finished Job, so that it runs in every revision although its name does not change.

Under Argo CD, all of these are Sync hooks.
*/}}

{{/* Prints true if `post` injects a CA, fills a Secret, or applies an object before it patches or deletes any. Takes the state. */}}
{{- define "hookwright.hasEarlyWork" }}
{{- $hasWork := false }}
{{- range get .entries "certificates.inject" }}{{ $hasWork = true }}{{ end }}
{{- range .entries.certificates }}{{ $hasWork = or $hasWork (deepEqual .entry.create false) }}{{ end }}
{{- range .checked.stages }}
  {{- if ne ((.).phase | default "post") "post" }}{{ continue }}{{ end }}
  {{- $hasWork = or $hasWork (not (empty (.).apply)) }}
  {{- if or (.).patch (.).delete }}{{ break }}{{ end }}
{{- end }}
{{- if $hasWork }}true{{ end }}
{{- end }}

{{/*
A Job's spec is immutable, so its name has a hash of that. Its other objects have fixed names, because Helm never deletes
what only a failed revision has. Takes the early Job, whose .grants are known, and sets its .jobName and .roleAnnotations.
*/}}
{{- define "hookwright.prepareEarly" }}
{{- $_ := set . "account" "" }}{{ $state := .state }}{{ $home := $state.release.Namespace }}
{{- $namespaces := without (keys (.grants | default dict)) $home | sortAlpha }}
{{- $hash := list (include "hookwright.jobSpec" .) $namespaces $state.values.serviceAccount $state.values.rbac.create | toJson | sha256sum }}
{{- $name := .name }}{{ $jobName := print $name "-" (trunc 8 $hash) }}
{{- $roles := list }}
{{- if $state.values.rbac.create }}
  {{- range prepend $namespaces $home }}
    {{- $kind := get $state.kinds (empty . | ternary "clusterrole" "role") }}
    {{- $roles = append $roles (dict "kind" $kind "namespace" . "name" (eq . $home | ternary $name (print $home ":" $name))) }}
  {{- end }}
{{- end }}
{{- range $job := $state.jobs }}
  {{- if eq .valuesKey "pre" }}
    {{- $_ := set $job "arguments" (append .arguments (print "--early-job=" $jobName)) }}
    {{- $own := dict "job" $job "purpose" "RestartEarlyJob" "namespace" $home "name" $jobName }}
    {{- if $state.values.rbac.create }}{{ include "hookwright.grantReleaseRow" $own }}{{ end }}
    {{- if .isRollback }}{{ include "hookwright.makeWayForEarly" (list $job $roles) }}{{ end }}
  {{- else if and (eq .valuesKey "post") (not .onlyInjects) }}
    {{- range $roles }}
      {{- $_ := set $job "arguments" (append $job.arguments (printf "--revoke=%s/%s/%s" (lower .kind.kind) .namespace .name)) }}
      {{- include "hookwright.grantReleaseRow" (merge (dict "job" $job "purpose" "RevokeEarlyRole") .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $asHook := include "hookwright.lastingHook" (list $state false) | fromJson }}
{{- include "hookwright.assign" (list . (dict
  "jobName" $jobName
  "arguments" (append .arguments (print "--early-job=" $jobName))
  "roleAnnotations" (merge (dict "hookwright/job" $jobName) $asHook .annotations)
)) }}
{{- end }}

{{/*
Helm 3 cannot roll back to an object that exists and that the failed revision lacks, but it creates one that is missing. So
a rollback first deletes the early Job's account and bindings. Takes a list: the rollback's pre Job, and the early Job's roles.
*/}}
{{- define "hookwright.makeWayForEarly" }}
{{- $job := first . }}{{ $state := $job.state }}{{ $objects := list }}
{{- range last . }}
  {{- $objects = append $objects (merge (dict "kind" (get $state.kinds (print (lower .kind.kind) "binding"))) (omit . "kind")) }}
{{- end }}
{{- if and $objects $state.values.serviceAccount.create (not $state.values.serviceAccount.name) }}
  {{- $objects = append $objects (merge (dict "kind" (get $state.kinds "serviceaccount")) (pick (first $objects) "namespace" "name")) }}
{{- end }}
{{- range $objects }}
  {{- $_ := set $job "arguments" (append $job.arguments (printf "--revoke=%s/%s/%s" (lower .kind.kind) .namespace .name)) }}
  {{- $scope := hasKey $job.futureNamespaces .namespace | ternary "" .namespace }}
  {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "MakeWayForEarly" "kind" .kind "namespace" $scope "name" .name) }}
{{- end }}
{{- end }}

{{/*
Lets `pre` read a webhook that the release is about to create, in Helm's record. src/steps/certificates/lockout.rs says why.
Takes the state.
*/}}
{{- define "hookwright.grantNewWebhooks" }}
{{- $release := .release }}{{ $isAnyNew := false }}
{{- if and .isLive .values.hooks .values.rbac.create }}
  {{- range get .entries "certificates.inject" }}
    {{- if and (hasSuffix "WebhookConfiguration" .kind.kind) (not .entry.deferred) }}
      {{- $isAnyNew = or $isAnyNew (not (lookup "admissionregistration.k8s.io/v1" .kind.kind "" .name)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $isAnyNew }}
  {{- include "hookwright.tell" (list . "pre" (print "--revision=" $release.Revision)) }}
  {{- $record := printf "sh.helm.release.v1.%s.v%d" $release.Name (int $release.Revision) }}
  {{- include "hookwright.useReleaseRow" (dict "state" . "purpose" "ReadNewWebhooks" "namespace" $release.Namespace "name" $record) }}
  {{- include "hookwright.useReleaseRow" (dict "state" . "purpose" "ReadNamespaceLabels" "name" $release.Namespace) }}
{{- end }}
{{- end }}
