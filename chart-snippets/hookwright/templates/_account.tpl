{{/*
Each Job has a ServiceAccount of its own name. A hook's is a hook too, and so are its roles, so its rights
end when it does. A user who names the account or writes the bindings gets two fixed names instead: one for
the Jobs before the release, and one for all the others. Takes the Job, and sets its .account.
*/}}
{{- define "hookwright.account" }}
{{- $values := .state.values }}{{ $given := $values.serviceAccount }}
{{- $name := .name }}{{ $annotations := .annotations }}{{ $isDue := $given.create }}
{{- if not $given.create }}
  {{- $name = required "hookwright: serviceAccount.name is needed when serviceAccount.create is false" $given.name }}
{{- else if or $given.name (not $values.rbac.create) }}
  {{- $name = print ($given.name | default .state.name) (eq .valuesKey "pre" | ternary "-pre" "") }}
  {{- /* An uninstall Job also renders the ServiceAccount as a hook, because a failed first install leaves none. */}}
  {{- if not .isUninstall }}
    {{- $annotations = .delivery.annotations }}{{ $isDue = not .delivery.hasAccount }}
    {{- $_ := set .delivery "hasAccount" true }}
  {{- end }}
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
{{- if .isSyncHook }}
  {{- /* In an earlier wave, a Role would come before a namespace that the chart renders. */}}
  {{- $annotations = merge (dict "argocd.argoproj.io/hook" "Sync" $waveKey $wave) $annotations }}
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
{{- else if and (lt $wave 0) (eq .valuesKey "post") (or .isSyncHook (not .hook)) }}
  {{- /* Argo CD starts no later wave while a Job runs. */}}
  {{- $_ := set .delivery "annotations" (dict $waveKey $wave) }}
{{- end }}
{{- end }}
