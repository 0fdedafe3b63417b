{{/*
What a set of Jobs runs on: the plan and its files, a ServiceAccount, RBAC and a NetworkPolicy.

There are two sets. That of `pre` is made of hooks, since nothing of the release exists yet. The
other is ordinary, so that it outlives a hook and goes with the release.
*/}}
{{- define "hookwright.support" }}
{{- $set := . }}{{ $it := .it }}{{ $values := $it.values }}
{{- $account := $values.serviceAccount }}
{{- if $account.create }}
  {{- $_ := set . "account" (print ($account.name | default $it.name) (empty .isHook | ternary "" "-pre")) }}
{{- else }}
  {{- $_ := set . "account" (required "hookwright: serviceAccount.name is needed when serviceAccount.create is false" $account.name) }}
{{- end }}
{{- /* Of all that a run depends on, so that Argo CD sees any change of it, and syncs. */}}
{{- $_ := set . "checksum" (list $it.plan $it.files (include "hookwright.image" $it) | toJson | sha256sum) }}
---
apiVersion: v1
kind: ConfigMap
{{- include "hookwright.metadata" (dict "set" . "name" (print .name "-plan") "annotations" (dict "hookwright/checksum" .checksum)) }}
data:
  plan.yaml: |
    {{- toYaml .plan | nindent 4 }}

{{- if .duties }}
{{- range $path, $content := .files }}
---
apiVersion: v1
kind: ConfigMap
{{- include "hookwright.metadata" (dict "set" $set "name" (include "hookwright.fileName" (list $set $path))) }}
{{- if hasSuffix ".gz" (lower $path) }}
binaryData:
  content: {{ b64enc $content }}
{{- else }}
data:
  content: {{ quote $content }}
{{- end }}
{{- end }}

{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
{{- include "hookwright.metadata" (dict "set" . "name" .account) }}
automountServiceAccountToken: false
{{- end }}

{{- if $values.rbac.create }}{{ include "hookwright.roles" . }}{{ end }}

{{- if $values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{- include "hookwright.metadata" (dict "set" . "name" .name) }}
spec:
  podSelector:
    matchLabels:
      hookwright/set: {{ .name | quote }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- toYaml $values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hookwright.roles" }}
{{- $set := . }}{{ $home := .it.release.Namespace }}{{ $extra := .it.values.rbac.extraRules }}
{{- include "hookwright.rights" . }}
{{- if and $extra (not (hasKey .grants "")) }}{{ $_ := set .grants "" dict }}{{ end }}
{{- range $namespace, $resources := .grants }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- /* Two namespaces may each have a release of this name. A release's name has no colon. */}}
{{- $name := eq $namespace $home | ternary $set.name (print $home ":" $set.name) }}
{{- $metadata := include "hookwright.metadata" (dict "set" $set "name" $name "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{- $metadata }}
rules:
  {{- range $resource, $names := $resources }}
    {{- $forAll := get $names "" | default dict | keys }}
    {{- $byVerbs := dict }}
    {{- range $name, $verbs := $names }}
      {{- $needed := keys $verbs }}
      {{- if $name }}{{ range $forAll }}{{ $needed = without $needed . }}{{ end }}{{ end }}
      {{- $key := sortAlpha $needed | join ", " }}
      {{- if $needed }}{{ $_ := set $byVerbs $key (append (get $byVerbs $key | default list) $name) }}{{ end }}
    {{- end }}
    {{- range $verbs, $names := $byVerbs }}
  - apiGroups: [{{ splitList " " $resource | last | quote }}]
    resources: [{{ splitList " " $resource | first | quote }}]
    {{- with compact $names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [{{ $verbs }}]
    {{- end }}
  {{- end }}
  {{- if and $extra (not $namespace) }}{{ toYaml $extra | nindent 2 }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{- $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    namespace: {{ $home | quote }}
    name: {{ $set.account | quote }}
{{- end }}
{{- end }}

{{- define "hookwright.metadata" }}
{{- $annotations := .annotations | default dict }}
{{- if .set.isHook }}
  {{- $_ := set $annotations "helm.sh/hook" "pre-install,pre-upgrade,pre-rollback" }}
  {{- /* Hooks of one weight go by name, not by kind, so these need a lower one than their Job. */}}
  {{- $_ := set $annotations "helm.sh/hook-weight" "-10" }}
  {{- $_ := set $annotations "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- end }}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .set.it.release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "hookwright.labels" .set.it | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "hookwright.fileName" }}{{ (first .).name }}-file-{{ last . | sha256sum | trunc 8 }}{{ end }}
