{{/*
What a set of Jobs runs on: the plan and its files, a ServiceAccount, RBAC and a NetworkPolicy.

There are two sets. That of `pre` is made of hooks, since nothing of the release exists yet. The
other is ordinary, so that it outlives a hook and goes with the release.
*/}}
{{- define "hookwright.support" }}
{{- $set := . }}{{ $it := .it }}{{ $values := $it.values }}
{{- /* Argo CD otherwise copies an object into an annotation, which holds only 256 KiB. */}}
{{- $serverSide := merge (dict "argocd.argoproj.io/sync-options" "ServerSideApply=true") (.annotations | default dict) }}
{{- /* Of all that a run depends on, so that Argo CD sees any change of it, and syncs. */}}
{{- $_ := set . "checksum" (list $it.plan $it.files (include "hookwright.image" $it) | toJson | sha256sum) }}
---
apiVersion: v1
kind: ConfigMap
{{- include "hookwright.metadata" (dict "it" $it "name" (print .name "-plan") "annotations" (merge (dict "hookwright/checksum" .checksum) $serverSide)) }}
data:
  plan.yaml: |
    {{- include "hookwright.json" .plan | nindent 4 }}

{{- if .duties }}
{{- range $path, $content := .files }}
---
apiVersion: v1
kind: ConfigMap
{{- include "hookwright.metadata" (dict "it" $it "name" (include "hookwright.fileName" (list $set $path)) "annotations" $serverSide) }}
{{- if hasSuffix ".gz" (lower $path) }}
binaryData:
  content: {{ b64enc $content }}
{{- else }}
data:
  content: {{ quote $content }}
{{- end }}
{{- end }}

{{- include "hookwright.account" . }}

{{- if $values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{- include "hookwright.metadata" (dict "it" $it "name" .name "annotations" .annotations) }}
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

{{/* A set's ServiceAccount and its rights. Sets .account to its name. */}}
{{- define "hookwright.account" }}
{{- $values := .it.values }}{{ $account := $values.serviceAccount }}
{{- if $account.create }}
  {{- $_ := set . "account" (print ($account.name | default .it.name) (.accountSuffix | default "")) }}
---
apiVersion: v1
kind: ServiceAccount
{{- include "hookwright.metadata" (dict "it" .it "name" .account "annotations" .annotations) }}
automountServiceAccountToken: false
{{- else }}
  {{- $_ := set . "account" (required "hookwright: serviceAccount.name is needed when serviceAccount.create is false" $account.name) }}
{{- end }}
{{- if $values.rbac.create }}{{ include "hookwright.roles" . }}{{ end }}
{{- end }}

{{- define "hookwright.roles" }}
{{- $set := . }}{{ $home := .it.release.Namespace }}{{ $extra := .it.values.rbac.extraRules }}
{{- include "hookwright.rights" . }}
{{- if and $extra (not (hasKey .grants "")) }}{{ $_ := set .grants "" dict }}{{ end }}
{{- range $namespace, $resources := .grants }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- /* Two namespaces may each have a release of this name. A release's name has no colon. */}}
{{- $name := eq $namespace $home | ternary $set.name (print $home ":" $set.name) }}
{{- $annotations := $set.annotations }}
{{- if and $set.hasOrdinaryRolesElsewhere $namespace (ne $namespace $home) }}{{ $annotations = dict }}{{ end }}
{{- $metadata := include "hookwright.metadata" (dict "it" $set.it "name" $name "namespace" $namespace "annotations" $annotations) }}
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

{{/*
The annotations, as JSON, of what a hook Job runs on. Takes a list: the Job's settings and its events.
Hooks of one weight go by name, not by kind, so these need a lower weight than their Job.
*/}}
{{- define "hookwright.aheadOfHook" }}
{{- $own := first . }}
{{- $annotations := dict "helm.sh/hook" (last .) "helm.sh/hook-weight" (sub (int $own.hookWeight) 10 | toString) }}
{{- $_ := set $annotations "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- /* Argo CD takes the weight for the wave, unless a wave is given. */}}
{{- if hasKey ($own.annotations | default dict) "argocd.argoproj.io/sync-wave" }}
  {{- $_ := set $annotations "argocd.argoproj.io/sync-wave" (sub (get $own.annotations "argocd.argoproj.io/sync-wave" | int) 10 | toString) }}
{{- end }}
{{- toJson $annotations }}
{{- end }}

{{- define "hookwright.metadata" }}
{{- $labels := .labels | default dict | deepCopy }}
{{- include "hookwright.overlay" (list $labels (include "hookwright.labels" .it | fromYaml)) }}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .it.release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "hookwright.strings" $labels | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- include "hookwright.strings" . | nindent 4 }}
  {{- end }}
{{- end }}

{{/*
JSON that a YAML parser reads back unchanged. toYaml will not do: it leaves a string such as "4821e903"
bare, which other parsers take for a number. The characters that YAML forbids or folds are escaped.
*/}}
{{- define "hookwright.json" }}
{{- $text := toPrettyJson . | replace "\x7f" `\u007f` }}
{{- range regexFindAll `[\x{80}-\x{9f}\x{feff}\x{fffe}\x{ffff}]` $text -1 | uniq }}
  {{- $text = replace . (printf "%+q" . | trimAll `"`) $text }}
{{- end }}
{{- $text }}
{{- end }}

{{/* A map as YAML with every value a string, as labels and annotations must be. */}}
{{- define "hookwright.strings" }}
{{- $strings := dict }}
{{- range $key, $value := . }}
  {{- /* toString would write a large number with an exponent. */}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}{{ end }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{- define "hookwright.fileName" }}{{ (first .).name }}-file-{{ last . | sha256sum | trunc 8 }}{{ end }}
