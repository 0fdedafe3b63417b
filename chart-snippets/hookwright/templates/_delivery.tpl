{{/*
How a plan and its files reach the Jobs. The delivery for `pre` is made of hooks, since nothing of the release exists
yet, and so is that of each uninstall Job. The ordinary delivery serves the Jobs in between.

Takes .state, .name, .plan, .files, and the .annotations of all its objects.
*/}}
{{- define "hookwright.delivery" }}
{{- $delivery := . }}{{ $state := .state }}{{ $values := $state.values }}
{{- /* Without server-side apply, Argo CD copies the object into an annotation, which holds only 256 KiB. */}}
{{- $annotations := merge (dict "argocd.argoproj.io/sync-options" "ServerSideApply=true") (.annotations | default dict) }}
---
apiVersion: v1
kind: ConfigMap
{{- $withChecksum := merge (dict "hookwright/checksum" $state.checksum) $annotations }}
{{- include "hookwright.metadata" (dict "state" $state "name" (print .name "-plan") "annotations" $withChecksum) }}
data:
  plan.yaml: |-
    {{- include "hookwright.json" .plan | nindent 4 }}
  {{- with .renewal }}
  renew.yaml: |-
    {{- include "hookwright.json" . | nindent 4 }}
  {{- end }}
  {{- range $key, $text := .objectLists }}
  {{ $key }}: |-
    {{- nindent 4 $text }}
  {{- end }}

{{- $secrets := dict }}
{{- range $path, $content := .files }}
{{- if hasKey $state.secretFiles $path }}
  {{- $_ := set $secrets (include "hookwright.fileKey" $path) (b64enc $content) }}
{{- else }}
---
apiVersion: v1
kind: ConfigMap
{{- if hasKey $state.binaryFiles $path }}
binaryData:
  content: {{ b64enc $content | quote }}
{{- else }}
data:
  content: {{ include "hookwright.textBlock" $content }}
{{- end }}
{{- $name := print $delivery.name "-" (include "hookwright.fileKey" $path) }}
{{- include "hookwright.metadata" (dict "state" $state "name" $name "annotations" $annotations) }}
{{- end }}
{{- end }}

{{- with $secrets }}
---
apiVersion: v1
kind: Secret
{{- include "hookwright.metadata" (dict "state" $state "name" (print $delivery.name "-files") "annotations" $annotations) }}
data:
  {{- include "hookwright.strings" (merge (dict $state.tables.saltFile (b64enc $state.salt)) .) | nindent 2 }}
{{- end }}

{{- if and $values.networkPolicy.enabled .isUsed }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{- include "hookwright.metadata" (dict "state" $state "name" .name "annotations" .annotations) }}
spec:
  podSelector:
    matchLabels:
      hookwright/set: {{ .name | quote }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson $values.networkPolicy.egress }}
{{- end }}
{{- end }}

{{/* The sources of the volume that a Job finds its plan in. Takes the Job. */}}
{{- define "hookwright.sources" }}
{{- $job := . }}{{ $delivery := .delivery }}{{ $planKey := "plan.yaml" }}{{ $files := $delivery.files }}
{{- if eq .valuesKey "renew" }}{{ $planKey = "renew.yaml" }}{{ $files = $delivery.renewalFiles }}{{ end }}
{{- $source := dict "name" (print $delivery.name "-plan") "items" (list (dict "key" $planKey "path" "plan.yaml")) }}
{{- $sources := list (dict "configMap" $source) }}
{{- $secrets := list }}
{{- range $path, $_ := $files }}
  {{- $key := include "hookwright.fileKey" $path }}
  {{- if hasKey $job.state.secretFiles $path }}
    {{- $secrets = append $secrets (dict "key" $key "path" $path) }}
  {{- else }}
    {{- $source = dict "name" (print $delivery.name "-" $key) "items" (list (dict "key" "content" "path" $path)) }}
    {{- $sources = append $sources (dict "configMap" $source) }}
  {{- end }}
{{- end }}
{{- with $secrets }}
  {{- $items := append . (dict "key" $job.state.tables.saltFile "path" $job.state.tables.saltFile) }}
  {{- $sources = append $sources (dict "secret" (dict "name" (print $delivery.name "-files") "items" $items)) }}
{{- end }}
{{- range concat $sources (include "hookwright.evidenceSources" $job | fromJsonArray) }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "hookwright.fileKey" }}file-{{ sha256sum . | trunc 8 }}{{ end }}

{{/*
The ConfigMap in which the Jobs keep their warnings and failures for `hookwright status`. It is rendered without data,
so that no tool sees those as drift. Takes the state.
*/}}
{{- define "hookwright.lastRun" }}
{{- $phases := list }}{{ $secrets := list }}
{{- range .jobs }}{{ $phases = concat $phases .phases }}{{ end }}
{{- /* A missing Secret counts as lost only while this ConfigMap lists it, as src/stored/secret_record.rs explains. */}}
{{- range .entries.secrets }}
  {{- $secret := print .namespace "/" .entry.secret }}
  {{- if not (hasKey $.revoking $secret) }}{{ $secrets = append $secrets $secret }}{{ end }}
{{- end }}
{{- $annotations := dict "hookwright/phases" (uniq $phases | join ",") "hookwright/planned-secrets" (join "," $secrets) }}
{{- with .revoking }}{{ $_ := set $annotations "hookwright/revoking" (keys . | sortAlpha | join ",") }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
{{- $labels := dict "hookwright/last-run" "true" }}
{{- include "hookwright.metadata" (dict "state" . "name" (print .name "-last-run") "labels" $labels "annotations" $annotations) }}
{{- end }}
