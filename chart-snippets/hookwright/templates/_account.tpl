{{/*
Each Job has a ServiceAccount of its own name. A hook's is a hook too, and so are its roles, so its rights
end when it does. A user who names the account or writes the bindings gets two fixed names instead: one for
the Jobs that may run while the release's objects do not exist, and one for all the others. Takes the Job, and sets its .account.
*/}}
{{- define "hookwright.account" }}
{{- $values := .state.values }}{{ $given := $values.serviceAccount }}
{{- $name := .name }}{{ $annotations := .annotations }}{{ $isDue := $given.create }}
{{- if not $given.create }}
  {{- $name = required "hookwright: serviceAccount.name is needed when serviceAccount.create is false" $given.name }}
{{- else if or $given.name (not $values.rbac.create) }}
  {{- $isOutside := or (eq .valuesKey "pre") .isUninstall }}
  {{- $name = print ($given.name | default .state.name) (empty $isOutside | ternary "" "-pre") }}
  {{- $annotations = .delivery.annotations }}
  {{- if $isOutside }}{{ $annotations = include "hookwright.sharedHook" .state | fromJson }}{{ end }}
  {{- $isDue = not (hasKey .state.sharedAccounts $name) }}{{ $_ := set .state.sharedAccounts $name true }}
{{- end }}
{{- $_ := set . "account" $name }}
{{- $annotations = merge dict ($annotations | default dict) ($given.annotations | default dict) }}
{{- $account := dict "state" .state "name" $name "annotations" $annotations }}
{{- include "hookwright.labelIfHook" $account }}
{{- if $isDue }}
---
apiVersion: v1
kind: ServiceAccount
{{- include "hookwright.metadata" $account }}
automountServiceAccountToken: false
{{- end }}
{{- end }}

{{/* Prints as JSON the annotations of one hook that precedes the pre Jobs and the uninstall Jobs. Takes the state. */}}
{{- define "hookwright.sharedHook" }}
{{- $events := list }}{{ $first := dict }}
{{- range .jobs }}
  {{- if not (or (eq .valuesKey "pre") .isUninstall) }}{{ continue }}{{ end }}
  {{- $own := .delivery.annotations }}{{ $events = concat $events (get $own "helm.sh/hook" | splitList ",") }}
  {{- $weight := get $own "helm.sh/hook-weight" }}
  {{- $first = merge (dict "helm.sh/hook-weight" (min $weight (dig "helm.sh/hook-weight" $weight $first) | toString)) $first $own }}
{{- end }}
{{- set $first "helm.sh/hook" (uniq $events | join ",") | toJson }}
{{- end }}

{{/*
Orders a Job's ServiceAccount, roles and ConfigMaps before the Job. Takes the Job, and sets its .annotations and those of
its .delivery.
*/}}
{{- define "hookwright.orderSupport" }}
{{- $waveKey := "argocd.argoproj.io/sync-wave" }}{{ $given := .jobValues.annotations | default dict }}
{{- /* Argo CD uses a hook's weight as its sync wave, unless the hook has a wave annotation. */}}
{{- $weight := 0 }}
{{- if .hook }}{{ $weight = int .jobValues.hookWeight }}{{ end }}
{{- $wave := dig $waveKey $weight $given | int }}
{{- $annotations := dict }}
{{- if .hook }}
  {{- /* Helm orders hooks of equal weight by name and not by kind, so the Job's dependencies need a lower weight. */}}
  {{- $annotations = dict
    "helm.sh/hook" .hook
    "helm.sh/hook-weight" (sub $weight 10)
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed"
  }}
{{- end }}
{{- if .isEarly }}
  {{- /* In an earlier wave, a Role would come before a namespace that the chart renders. */}}
  {{- $annotations = dict
    "argocd.argoproj.io/hook" "Sync"
    "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation,HookSucceeded,HookFailed"
    $waveKey $wave
  }}
{{- else if and .hook (hasKey $given $waveKey) }}
  {{- $annotations = merge (dict $waveKey (sub $wave 10)) $annotations }}
{{- else if hasKey $given $waveKey }}
  {{- $annotations = dict $waveKey $wave }}
{{- end }}
{{- $_ := set . "annotations" $annotations }}

{{- if eq .valuesKey "pre" }}
  {{- $_ := set .delivery "annotations" (merge (dict "helm.sh/hook" "pre-install,pre-upgrade,pre-rollback") $annotations) }}
{{- else if .isUninstall }}
  {{- $_ := set .delivery "annotations" $annotations }}
{{- else if and (lt $wave 0) (eq .valuesKey "post") (not .hook) }}
  {{- /* Argo CD starts no later wave while a Job runs. */}}
  {{- $_ := set .delivery "annotations" (dict $waveKey $wave) }}
{{- end }}
{{- end }}
