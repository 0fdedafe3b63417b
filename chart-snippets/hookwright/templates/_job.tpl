{{/* A hook if .hook names its events. Otherwise an ordinary Job, which cannot be changed and so is named anew. */}}
{{- define "hookwright.job" }}
{{- $it := .set.it }}{{ $spec := include "hookwright.jobSpec" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- if .hook }}
  name: {{ .name | quote }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
    {{- if .isSyncHook }}
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    {{- end }}
  {{- else }}
  name: {{ printf "%s-%d-%s" .name (int $it.release.Revision) (print $spec .set.checksum | sha256sum | trunc 8) | quote }}
  {{- end }}
  namespace: {{ $it.release.Namespace | quote }}
  labels:
    {{- include "hookwright.labels" $it | nindent 4 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}

{{- define "hookwright.cronJob" }}
---
apiVersion: batch/v1
kind: CronJob
{{- include "hookwright.metadata" . }}
spec:
  schedule: {{ .set.it.values.jobs.renew.schedule | quote }}
  # Under Forbid, one pod that cannot start would block every later renewal. A run is safe to kill.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      {{- include "hookwright.jobSpec" . | nindent 6 }}
{{- end }}

{{- define "hookwright.jobSpec" -}}
{{- $set := .set }}{{ $it := $set.it }}{{ $values := $it.values }}
{{- $own := omit $values "plan" "jobs" "global" | deepCopy }}
{{- include "hookwright.overlay" (list $own (get $values.jobs .job | default dict)) }}
{{- $labels := $own.podLabels | default dict }}
{{- include "hookwright.overlay" (list $labels (include "hookwright.labels" $it | fromYaml)) }}
{{- $_ := set $labels "hookwright/set" $set.name }}
{{- $_ := set $labels "app.kubernetes.io/component" .job }}
{{- if eq .job "renew" -}}
# The schedule is the retry. Early 1.29 servers add nulls to a podFailurePolicy, which would read as a conflict.
backoffLimit: 0
{{- else -}}
backoffLimit: {{ int $own.backoffLimit }}
podFailurePolicy:
  rules:
    # A bad plan or a refusal would only repeat.
    - action: FailJob
      onExitCodes: {operator: In, values: [2, 3]}
    {{- if .hook }}
    # A second wait would outlast Helm's own timeout, which says nothing of the cause.
    - action: FailJob
      onExitCodes: {operator: In, values: [4]}
    {{- end }}
{{- end }}
template:
  metadata:
    labels:
      {{- range $key, $value := $labels }}
      {{ quote $key }}: {{ toString $value | quote }}
      {{- end }}
    {{- with $own.podAnnotations }}
    annotations:
      {{- range $key, $value := . }}
      {{ quote $key }}: {{ toString $value | quote }}
      {{- end }}
    {{- end }}
  spec:
    # A failed pod stays, and its log with it.
    restartPolicy: Never
    serviceAccountName: {{ $set.account | quote }}
    automountServiceAccountToken: true
    enableServiceLinks: false
    {{- with include "hookwright.securityContext" $own.podSecurityContext }}
    securityContext: {{ . }}
    {{- end }}
    {{- with $own.imagePullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - {{ kindIs "map" . | ternary . (dict "name" .) | toJson }}
      {{- end }}
    {{- end }}
    {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $own $key }}
    {{ $key }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    containers:
      - name: hookwright
        image: {{ include "hookwright.image" $it | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          {{- range .arguments }}
          - {{ . }}
          {{- end }}
          - --file=/etc/hookwright/plan.yaml
          - --namespace={{ $it.release.Namespace }}
          - --timeout={{ $own.timeout }}
          - --log-level={{ $own.logLevel }}
          - --log-format={{ $own.logFormat }}
          {{- with $own.shutdownSidecar }}
          - --shutdown-sidecar={{ . }}
          {{- end }}
        {{- with $own.extraEnv }}
        env: {{ toJson . }}
        {{- end }}
        {{- with include "hookwright.securityContext" $own.containerSecurityContext }}
        securityContext: {{ . }}
        {{- end }}
        {{- with $own.resources }}
        resources: {{ toJson . }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: hookwright-plan, mountPath: /etc/hookwright, readOnly: true}
          {{- range $own.extraVolumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - name: hookwright-plan
        projected:
          sources:
            - configMap: {name: {{ print $set.name "-plan" | quote }}}
            {{- range $path, $_ := $set.files }}
            - configMap:
                name: {{ include "hookwright.fileName" (list $set $path) | quote }}
                items: [{key: content, path: {{ quote $path }}}]
            {{- end }}
      {{- range $own.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{- define "hookwright.image" }}
{{- $image := .values.image }}
{{- with (.values.global).imageRegistry | default $image.registry }}{{ . }}/{{ end }}{{ $image.repository }}
{{- with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default .context.Chart.AppVersion }}{{ end }}
{{- end }}

{{/* As JSON, without a Bitnami-style `enabled` key; or nothing, if that key is false. */}}
{{- define "hookwright.securityContext" }}
{{- if and . (ne (toString .enabled) "false") }}{{ with omit . "enabled" }}{{ toJson . }}{{ end }}{{ end }}
{{- end }}

{{/* Lays the second map over the first, in place. Unlike Sprig's merge, it takes false and 0 as set. */}}
{{- define "hookwright.overlay" }}
{{- $base := first . }}
{{- range $key, $value := last . }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $base $key }}
  {{- else if and (kindIs "map" $value) (kindIs "map" (get $base $key)) }}
    {{- include "hookwright.overlay" (list (get $base $key) $value) }}
  {{- else }}
    {{- $_ := set $base $key (deepCopy $value) }}
  {{- end }}
{{- end }}
{{- end }}
