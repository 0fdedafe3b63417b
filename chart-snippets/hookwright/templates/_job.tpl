{{/* Renders a Job, as a hook if .hook names events. Any other but the early Job gets a new name in each revision, so that it runs. */}}
{{- define "hookwright.job" }}
{{- $state := .state }}{{ $jobValues := .jobValues }}{{ $spec := include "hookwright.jobSpec" . }}
{{- $name := .jobName | default .name }}
{{- $annotations := $jobValues.annotations | default dict | deepCopy }}
{{- if .hook }}
  {{- include "hookwright.assign" (list $annotations (dict
    "helm.sh/hook" .hook
    "helm.sh/hook-weight" (int $jobValues.hookWeight)
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
  )) }}
  {{- /* This annotation crashes Flux's helm-controller: https://github.com/fluxcd/helm-controller/issues/1562 */}}
  {{- if and $jobValues.hookLogs (not ($state.context.Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2")) }}
    {{- $_ := set $annotations "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
  {{- end }}
{{- else if not .isEarly }}
  {{- $name = printf "%s-%d-%s" .name (int $state.release.Revision) (print $spec $state.checksum | sha256sum | trunc 8) }}
{{- end }}
{{- /* Under Argo CD the revision is always 1, so an ordinary Job would keep its name and run only once. */}}
{{- if not .hook }}
  {{- include "hookwright.assign" (list $annotations (dict
    "argocd.argoproj.io/hook" "Sync"
    "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation,HookSucceeded"
  )) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{- include "hookwright.metadata" (dict "state" $state "name" $name "labels" $jobValues.labels "annotations" $annotations) }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}

{{- define "hookwright.cronJob" }}
{{- $state := .state }}{{ $jobValues := .jobValues }}
---
apiVersion: batch/v1
kind: CronJob
{{- /* After one failed run, Argo CD would call the CronJob Degraded, and fail the very sync that could mend it. */}}
{{- $annotations := merge dict ($jobValues.annotations | default dict) (dict "argocd.argoproj.io/ignore-healthcheck" "true") }}
{{- include "hookwright.metadata" (dict "state" $state "name" .name "labels" $jobValues.labels "annotations" $annotations) }}
spec:
  schedule: {{ .schedule | quote }}
  # Under Forbid, one pod that cannot start would block every later renewal. A run is safe to kill.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    {{- with $jobValues.labels }}
    metadata:
      labels:
        {{- include "hookwright.strings" . | nindent 8 }}
    {{- end }}
    spec:
      {{- include "hookwright.jobSpec" . | nindent 6 }}
{{- end }}

{{- define "hookwright.jobSpec" -}}
{{- $state := .state }}{{ $values := $state.values }}{{ $jobValues := .jobValues }}
{{- $annotations := $jobValues.podAnnotations | default dict | deepCopy }}
{{- if eq (toString $jobValues.shutdownSidecar) "linkerd" }}
  {{- /* Linkerd's proxy serves /shutdown only if this annotation is set. */}}
  {{- $_ := set $annotations "config.linkerd.io/proxy-admin-shutdown" "enabled" }}
{{- end }}
{{- $labels := $jobValues.podLabels | default dict | deepCopy }}
{{- include "hookwright.overlay" (list $labels (include "hookwright.labels" $state | fromYaml)) }}
{{- $component := empty .isEarly | ternary .valuesKey "early" }}
{{- include "hookwright.assign" (list $labels (dict "hookwright/set" .delivery.name "app.kubernetes.io/component" $component)) }}
{{- $arguments := .arguments }}
{{- if not .onlyInjects }}{{ $arguments = concat $arguments (include "hookwright.digestArguments" . | fromJsonArray) }}{{ end }}
{{- $scheduling := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" }}
{{- if eq .valuesKey "renew" -}}
# The schedule is the retry. Early 1.29 servers add nulls to a podFailurePolicy, which would read as a conflict.
backoffLimit: 0
{{- else if .isEarly -}}
# This Job always exits 0. On early 1.29 servers, a podFailurePolicy would read as a conflict.
backoffLimit: {{ int $jobValues.backoffLimit }}
{{- else -}}
backoffLimit: {{ int $jobValues.backoffLimit }}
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
{{- /* An installer hangs if the Job goes before it has seen that Job end. The early Job must stay as part of the release. */}}
{{- if not (or .isEarly (kindIs "invalid" $jobValues.ttlSecondsAfterFinished)) }}
ttlSecondsAfterFinished: {{ max 60 (int $jobValues.ttlSecondsAfterFinished) }}
{{- end }}
template:
  metadata:
    labels:
      {{- include "hookwright.strings" $labels | nindent 6 }}
    {{- with $annotations }}
    annotations:
      {{- include "hookwright.strings" . | nindent 6 }}
    {{- end }}
  spec:
    # A failed pod stays, and its log with it.
    restartPolicy: Never
    serviceAccountName: {{ .account | quote }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    {{- with include "hookwright.securityContext" $jobValues.podSecurityContext }}
    securityContext: {{ . }}
    {{- end }}
    {{- $pullSecrets := list }}
    {{- range concat (($values.global).imagePullSecrets | default list) ($jobValues.imagePullSecrets | default list) | compact }}
    {{- $pullSecrets = append $pullSecrets (kindIs "map" . | ternary . (dict "name" .)) }}
    {{- end }}
    {{- with uniq $pullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    {{- range $key := concat $scheduling (list "hostNetwork" "dnsPolicy") }}
    {{- with get $jobValues $key }}
    {{ $key }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    containers:
      - name: hookwright
        image: {{ include "hookwright.image" $state | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          {{- range $arguments }}
          {{- /* Dollar signs are escaped, because the kubelet expands $(X) and $$ in arguments. */}}
          - {{ regexMatch `^[-\w=/.:]*\w$` . | ternary . (replace "$" "$$" . | quote) }}
          {{- end }}
          {{- if not .onlyInjects }}
          - --file=/etc/hookwright/plan.yaml
          {{- end }}
          - --namespace={{ $state.release.Namespace }}
          - --timeout={{ $jobValues.timeout }}
          - --log-level={{ $jobValues.logLevel }}
          - --log-format={{ $jobValues.logFormat }}
          {{- if and .phases (not .onlyInjects) }}
          - --record={{ $state.name }}-last-run
          {{- end }}
          {{- with $jobValues.shutdownSidecar }}
          - --shutdown-sidecar={{ . }}
          {{- end }}
        {{- with $jobValues.extraEnv }}
        env: {{ toJson . }}
        {{- end }}
        {{- with include "hookwright.securityContext" $jobValues.containerSecurityContext }}
        securityContext: {{ . }}
        {{- end }}
        {{- with $jobValues.resources }}
        resources: {{ toJson . }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: hookwright-plan, mountPath: /etc/hookwright, readOnly: true}
          {{- if .phases }}
          - {name: hookwright-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          {{- end }}
          {{- range $jobValues.extraVolumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - name: hookwright-plan
        projected:
          sources:
            {{- include "hookwright.sources" . | trim | nindent 12 }}
      {{- if .phases }}
      - name: hookwright-token
        projected:
          sources:
            - serviceAccountToken: {path: token, expirationSeconds: 3600}
            - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
            - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
      {{- end }}
      {{- range $jobValues.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{/* A published chart has its image and digest in an annotation. The digest is used only if the image is not overridden. */}}
{{- define "hookwright.image" }}
{{- $image := .values.image }}{{ $chart := .context.Chart }}
{{- $name := list ((.values.global).imageRegistry | default $image.registry) $image.repository | compact | join "/" }}
{{- $tagged := print $name ":" ($image.tag | default $chart.AppVersion) }}
{{- $published := index $chart.Annotations "hookwright/image" }}
{{- if $image.digest }}
  {{- $name }}@{{ $image.digest }}
{{- else if hasPrefix (print $tagged "@") $published }}
  {{- $published }}
{{- else }}
  {{- $tagged }}
{{- end }}
{{- end }}

{{/* Prints a map as JSON without its Bitnami-style `enabled` key. Prints nothing if that key is false. */}}
{{- define "hookwright.securityContext" }}
{{- if and . (ne (toString .enabled) "false") }}{{ with omit . "enabled" }}{{ toJson . }}{{ end }}{{ end }}
{{- end }}
