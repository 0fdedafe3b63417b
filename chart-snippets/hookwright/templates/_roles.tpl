{{/* A namespace that does not exist yet cannot hold a Role. Takes the Job, and sets its .futureNamespaces, and its .madeInPre to those that `pre` has created. */}}
{{- define "hookwright.readFutureNamespaces" }}
{{- $precedesPre := or (eq .valuesKey "pre") (not .state.values.hooks) }}{{ $future := dict }}{{ $madeInPre := dict }}
{{- range .state.uses }}
  {{- if eq .row.purpose "CreateNamespace" }}{{ $_ := set ($precedesPre | ternary $future $madeInPre) .name true }}{{ end }}
  {{- if and (eq .row.purpose "Apply") (eq .kind.resource "namespaces") (not .kind.group) }}{{ $_ := set $future .name true }}{{ end }}
{{- end }}
{{- $_ := set (set . "madeInPre" $madeInPre) "futureNamespaces" $future }}
{{- end }}

{{/* Works out a Job's permissions. Takes the Job, and sets its .grants. */}}
{{- define "hookwright.readGrants" }}
{{- $job := set . "grants" dict }}{{ $state := .state }}
{{- include "hookwright.readFutureNamespaces" . }}
{{- if and .phases (not .isUnbound) }}
  {{- if $state.values.rbac.extraRules }}{{ $_ := set $job.grants "" dict }}{{ end }}
  {{- include "hookwright.grant" (list $job $state.release.Namespace (get $state.kinds "event.") "" (list "get" "create" "patch")) }}
  {{- include "hookwright.grant" (list $job $state.release.Namespace (get $state.kinds "configmap.") (print $state.name "-last-run") (list "get" "patch")) }}
  {{- if and $state.entries.secrets (or (has "pre" .phases) (has "post" .phases)) }}
    {{- $verbs := has "pre" .phases | ternary (list "get" "create" "patch") (list "get") }}
    {{- include "hookwright.grant" (list $job $state.release.Namespace (get $state.kinds "configmap.") (print $state.name "-secrets") $verbs) }}
  {{- end }}
{{- end }}
{{- range $use := $state.uses }}
  {{- $verbs := list }}{{ $isFuture := and (hasKey $job.futureNamespaces $use.namespace) (not $use.row.isInLiveNamespace) }}
  {{- range $job.phases }}{{ $verbs = concat $verbs (get $use.row.verbs . | default list) }}{{ end }}
  {{- if and $job.keepsApplied (has $use.row.each (list "plan" "manifest")) }}{{ continue }}{{ end }}
  {{- if and $verbs (not (and $isFuture $use.row.isNeverClusterWide)) (not (and $job.isRollback (eq (toString $use.row.onRollback) "skipped"))) }}
    {{- include "hookwright.grant" (list $job ($isFuture | ternary "" $use.namespace) $use.kind $use.name $verbs) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Takes a list: a Job, a namespace, a kind, a name and verbs. An empty namespace or name means all. The Job's .grants are
keyed by namespace, then `resource group`, then name, then verb.
*/}}
{{- define "hookwright.grant" }}
{{- $node := (first .).grants }}{{ $kind := index . 2 }}
{{- range list (index . 1) (print $kind.resource " " $kind.group) (index . 3) }}
  {{- if not (hasKey $node .) }}{{ $_ := set $node . dict }}{{ end }}
  {{- $node = get $node . }}
{{- end }}
{{- range last . }}{{ $_ := set $node . true }}{{ end }}
{{- end }}

{{/* The roles and bindings of one Job. Takes the Job: its .name, .account and .grants, and the .annotations that make them hooks. */}}
{{- define "hookwright.roles" }}
{{- $job := . }}{{ $state := .state }}{{ $home := $state.release.Namespace }}{{ $extra := $state.values.rbac.extraRules }}
{{- range $namespace, $resources := $job.grants }}
  {{- /* A ClusterRole's name includes the namespace, because two namespaces may each have a release of this name. */}}
  {{- $name := eq $namespace $home | ternary $job.name (print $home ":" $job.name) }}
  {{- $role := dict "state" $state "name" $name "namespace" $namespace "annotations" $job.annotations }}
  {{- $binding := omit $role }}
  {{- if hasKey ($job.bindings | default dict) $namespace }}
    {{- $_ := set (set $role "name" (print $name ":" $namespace)) "namespace" "" }}
    {{- $_ := set $binding "annotations" (get $job.bindings $namespace) }}
    {{- if kindIs "bool" $binding.annotations }}{{ continue }}{{ end }}
  {{- end }}
  {{- include "hookwright.labelIfHook" $role }}{{ include "hookwright.labelIfHook" $binding }}
  {{- $kind := empty $role.namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{- include "hookwright.metadata" $role }}
rules:
  {{- range $resource, $names := $resources }}{{ include "hookwright.rules" (list $resource $names) }}{{ end }}
  {{- range and (empty $namespace) (not $job.isUnbound) (not $job.onlyInjects) | ternary $extra list }}
  - {{ toJson . }}
  {{- end }}
  {{- if $job.isUnbound }}{{ continue }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
{{- include "hookwright.metadata" $binding }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $role.name | quote }}
subjects:
  - kind: ServiceAccount
    namespace: {{ $home | quote }}
    name: {{ $job.account | quote }}
{{- end }}
{{- end }}

{{/* Renders one rule for all objects of a resource, and one for each set of extra verbs on named objects. Takes a list: `resource group`, and its verbs by object name. */}}
{{- define "hookwright.rules" }}
{{- $parts := splitList " " (first .) }}{{ $onEvery := get (last .) "" | default dict | keys }}{{ $namesByVerbs := dict }}
{{- range $name, $verbs := last . }}
  {{- $further := keys $verbs }}
  {{- if $name }}{{ range $onEvery }}{{ $further = without $further . }}{{ end }}{{ end }}
  {{- $key := sortAlpha $further | join ", " }}
  {{- if $further }}{{ $_ := set $namesByVerbs $key (append (get $namesByVerbs $key | default list) $name) }}{{ end }}
{{- end }}
{{- range $verbs, $names := $namesByVerbs }}
  - apiGroups: [{{ last $parts | quote }}]
    resources: [{{ first $parts | quote }}]
    {{- with compact $names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
