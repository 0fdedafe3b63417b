{{/*
The roles and bindings of one Job, from the footprint. Takes the Job: its .it, .name, .account, .phases,
and the .annotations that make them hooks, if they are. With .precedesNamespaces they are made before `pre` has run.
*/}}
{{- define "hookwright.roles" }}
{{- $job := . }}{{ $it := .it }}{{ $home := $it.release.Namespace }}{{ $extra := $it.values.rbac.extraRules }}

{{- /* A namespace that is not there yet cannot hold a Role. */}}
{{- $future := dict }}{{ $madeInPre := dict }}
{{- range $it.uses }}
  {{- if eq .row.purpose "CreateNamespace" }}{{ $_ := set ($job.precedesNamespaces | ternary $future $madeInPre) .name true }}{{ end }}
  {{- if and (eq .row.purpose "Apply") (eq .kind.resource "namespaces") (not .kind.group) }}{{ $_ := set $future .name true }}{{ end }}
{{- end }}

{{- /* By namespace, then `resource group`, then name, then verb. An empty namespace or name means all. */}}
{{- $grants := dict }}
{{- if $extra }}{{ $_ := set $grants "" dict }}{{ end }}
{{- range $use := $it.uses }}
  {{- $verbs := list }}{{ $isFuture := hasKey $future $use.namespace }}
  {{- range $job.phases }}{{ $verbs = concat $verbs (get $use.row.verbs . | default list) }}{{ end }}
  {{- if and $verbs (not (and $isFuture $use.row.isNeverClusterWide)) (not (and $job.isRollback $use.row.isSkippedOnRollback)) }}
    {{- $node := $grants }}
    {{- range list ($isFuture | ternary "" $use.namespace) (print $use.kind.resource " " $use.kind.group) $use.name }}
      {{- if not (hasKey $node .) }}{{ $_ := set $node . dict }}{{ end }}
      {{- $node = get $node . }}
    {{- end }}
    {{- range $verbs }}{{ $_ := set $node . true }}{{ end }}
  {{- end }}
{{- end }}

{{- range $namespace, $resources := $grants }}
  {{- /* Two namespaces may each have a release of this name. A release's name has no colon. */}}
  {{- $name := eq $namespace $home | ternary $job.name (print $home ":" $job.name) }}
  {{- $role := dict "it" $it "name" $name "namespace" $namespace "annotations" $job.annotations }}
  {{- $binding := omit $role }}
  {{- /*
  If a first install fails before `pre` has made this namespace, a hook in it would fail the uninstall. So
  the binding there is an ordinary object. It grants nothing except while its role, a hook, exists.
  */}}
  {{- if and (has "cleanup" $job.phases) (hasKey $madeInPre $namespace) (ne $namespace $home) }}
    {{- $_ := set (set $role "name" (print $name ":" $namespace)) "namespace" "" }}
    {{- $_ := unset $binding "annotations" }}
  {{- end }}
  {{- $kind := empty $role.namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{- include "hookwright.metadata" $role }}
rules:
  {{- range $resource, $names := $resources }}{{ include "hookwright.rules" (list $resource $names) }}{{ end }}
  {{- range empty $namespace | ternary $extra list }}
  - {{ toJson . }}
  {{- end }}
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

{{/* Takes a list: `resource group`, and its verbs by name. One rule for all its objects, and one for each set of further verbs on some. */}}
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
