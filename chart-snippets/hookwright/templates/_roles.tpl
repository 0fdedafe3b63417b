{{/*
Turns the footprint into each Job's roles. Every verb comes from a row of the tables, which `hookwright rbac` prints too.
*/}}

{{/*
A namespace that does not exist yet cannot hold a Role. Takes the Job, and sets its .futureNamespaces, and its .madeInPre
to those that `pre` has created.
*/}}
{{- define "hookwright.readFutureNamespaces" }}
{{- $precedesPre := or (eq .valuesKey "pre") (not .state.values.hooks) }}{{ $future := dict }}{{ $madeInPre := dict }}
{{- range .state.uses }}
  {{- if eq .row.purpose "CreateNamespace" }}{{ $_ := set ($precedesPre | ternary $future $madeInPre) .name true }}{{ end }}
  {{- if and (eq .row.purpose "Apply") (eq .kind.resource "namespaces") (not .kind.group) }}{{ $_ := set $future .name true }}{{ end }}
{{- end }}
{{- if and .isEarly .state.isLive }}
  {{- /* This Job's roles come before the release's objects, which may include a namespace that `pre` does not use. */}}
  {{- $isKnown := merge (dict "" true .state.release.Namespace true) $madeInPre $future }}
  {{- range .state.uses }}{{ if .row.verbs.pre }}{{ $_ := set $isKnown .namespace true }}{{ end }}{{ end }}
  {{- range .state.uses }}
    {{- if and .row.isEarly .row.verbs.post (not (hasKey $isKnown .namespace)) }}
      {{- $_ := set $isKnown .namespace true }}
      {{- if not (lookup "v1" "ConfigMap" .namespace "kube-root-ca.crt") }}{{ $_ := set $future .namespace true }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "hookwright.assign" (list . (dict "madeInPre" $madeInPre "futureNamespaces" $future)) }}
{{- end }}

{{/* Works out a Job's permissions. Takes the Job, and sets its .grants. */}}
{{- define "hookwright.readGrants" }}
{{- $job := set . "grants" dict }}{{ $state := .state }}
{{- include "hookwright.readFutureNamespaces" . }}
{{- if and .phases (not .isUnbound) }}
  {{- if $state.values.rbac.extraRules }}{{ $_ := set $job.grants "" dict }}{{ end }}
  {{- range $purpose, $row := $state.tables.releaseRows }}
    {{- if not $row.isUnconditional }}{{ continue }}{{ end }}
    {{- if or (and $row.needsSecrets (not $state.entries.secrets)) (and $job.isEarly (not $row.isEarly)) }}{{ continue }}{{ end }}
    {{- $name := "" }}
    {{- with $row.suffix }}{{ $name = print $state.name . }}{{ end }}
    {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" $purpose "namespace" $state.release.Namespace "name" $name) }}
  {{- end }}
{{- end }}
{{- range $use := $state.uses }}
  {{- $isFuture := and (hasKey $job.futureNamespaces $use.namespace) (not $use.row.isInLiveNamespace) }}
  {{- if and $job.keepsApplied (has $use.row.each (list "plan" "manifest")) }}{{ continue }}{{ end }}
  {{- if and $job.isRollback (eq (toString $use.row.onRollback) "skipped") }}{{ continue }}{{ end }}
  {{- if and $job.isEarly (not $use.row.isEarly) }}{{ continue }}{{ end }}
  {{- if not $isFuture }}
    {{- include "hookwright.grant" (list $job $use.row $use.namespace $use.kind $use.name) }}
  {{- else if not $use.row.isNeverClusterWide }}
    {{- include "hookwright.grant" (list $job $use.row "" $use.kind $use.name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Gives the Jobs a permission that follows from the release's state, as src/plan/footprint/release_table.rs lists them.
Takes the .state, the row's .purpose and a .name. A .namespace, a .kind and fewer .phases than the row has are optional.
*/}}
{{- define "hookwright.useReleaseRow" }}
{{- $row := get .state.tables.releaseRows .purpose }}
{{- with .phases }}
  {{- $verbs := dict }}
  {{- range . }}{{ $_ := set $verbs . (get $row.verbs .) }}{{ end }}
  {{- $row = merge (dict "verbs" $verbs) (omit $row "verbs") }}
{{- end }}
{{- $use := dict "row" $row "kind" (.kind | default $row.kind) "namespace" (.namespace | default "") "name" .name }}
{{- include "hookwright.addUse" (list .state $use) }}
{{- end }}

{{/* Like hookwright.useReleaseRow, but for only one .job, whose .grants exist already. */}}
{{- define "hookwright.grantReleaseRow" }}
{{- $row := get .job.state.tables.releaseRows .purpose }}
{{- include "hookwright.grant" (list .job $row (.namespace | default "") (.kind | default $row.kind) .name) }}
{{- end }}

{{/*
Gives a Job the verbs that a row has for its phases. Takes a list: the Job, the row, a namespace, a kind and a name. An
empty namespace or name means all. The Job's .grants are keyed by namespace, then `resource group`, then name, then verb.
*/}}
{{- define "hookwright.grant" }}
{{- $job := first . }}{{ $row := index . 1 }}{{ $kind := index . 3 }}{{ $verbs := list }}
{{- range $job.phases }}{{ $verbs = concat $verbs (get $row.verbs . | default list) }}{{ end }}
{{- if $verbs }}
  {{- $node := $job.grants }}
  {{- range list (index . 2) (print $kind.resource " " $kind.group) (last .) }}
    {{- if not (hasKey $node .) }}{{ $_ := set $node . dict }}{{ end }}
    {{- $node = get $node . }}
  {{- end }}
  {{- range $verbs }}{{ $_ := set $node . true }}{{ end }}
{{- end }}
{{- end }}

{{/* The roles and bindings of one Job. Takes the Job: its .name, .account and .grants, and the .annotations that make them hooks. */}}
{{- define "hookwright.roles" }}
{{- $job := . }}{{ $state := .state }}{{ $home := $state.release.Namespace }}{{ $extra := $state.values.rbac.extraRules }}
{{- range $namespace, $resources := $job.grants }}
  {{- /* A ClusterRole's name includes the namespace, because two namespaces may each have a release of this name. */}}
  {{- $name := eq $namespace $home | ternary $job.name (print $home ":" $job.name) }}
  {{- $role := dict "state" $state "name" $name "namespace" $namespace "annotations" $job.annotations }}
  {{- $binding := omit $role }}
  {{- if $job.isEarly }}
    {{- include "hookwright.assign" (list $role (dict "annotations" $job.roleAnnotations "labels" (dict "hookwright/hook-of" $home))) }}
  {{- else if hasKey ($job.bindings | default dict) $namespace }}
    {{- $role = dict "state" $state "name" (print $name ":" $namespace) "namespace" "" "annotations" $job.roleAnnotations }}
    {{- include "hookwright.assign" (list $binding (dict "name" $job.bindingName "annotations" (get $job.bindings $namespace))) }}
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
  {{- if not (or $namespace $job.isUnbound $job.onlyInjects) }}
  {{- range $extra }}
  - {{ toJson . }}
  {{- end }}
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

{{/*
Renders one rule for all objects of a resource, and one for each set of extra verbs on named objects. Takes a list:
`resource group`, and its verbs by object name.
*/}}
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
