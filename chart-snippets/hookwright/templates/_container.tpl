{{/*
An init container that waits, as one line of JSON:

  initContainers:
    - {{ include "hookwright.waitContainer" (dict "context" .Subcharts.hookwright "targets" (list "tcp://db:5432")) }}

  targets    as under a stage's `wait`. URLs need no token. Anything else needs rights for the pod's own account
  name       optional: the container's. Default: wait
  timeout    optional: after this it fails, and the kubelet starts it again
  values     optional: the parent's defaults for this chart's values, as for hookwright.render
  runAsUser  optional: the container's user ID. A pod that sets `runAsUser: 0` needs this
*/}}
{{- define "hookwright.waitContainer" }}
{{- if not (and (kindIs "map" .) ((.context).Values).jobs (kindIs "slice" .targets) (compact .targets)) }}
  {{- fail `call it as: include "hookwright.waitContainer" (dict "context" .Subcharts.hookwright "targets" (list "tcp://db:5432"))` }}
{{- end }}
{{- with omit . "context" "targets" "name" "timeout" "values" "runAsUser" }}
  {{- $unknown := keys . | sortAlpha | first }}
  {{- fail (printf "hookwright.waitContainer takes context, targets, name, timeout, values and runAsUser, but got %q" $unknown) }}
{{- end }}
{{- $read := dict "context" .context "defaults" .values "tables" (include "hookwright.tables" . | mustFromJson) }}
{{- include "hookwright.readValues" $read }}
{{- $values := $read.values }}
{{- $arguments := list "wait" (print "--timeout=" (.timeout | default $values.timeout)) (print "--namespace=" .context.Release.Namespace) }}
{{- $arguments = concat $arguments (list (print "--log-level=" $values.logLevel) (print "--log-format=" $values.logFormat)) }}
{{- range compact .targets }}
  {{- /* Dollar signs are escaped, because the kubelet expands $(X) and $$ in arguments. */}}
  {{- $arguments = append $arguments (kindIs "string" . | ternary . (toJson .) | replace "$" "$$") }}
{{- end }}
{{- $container := dict
  "name" (.name | default "wait")
  "image" (include "hookwright.image" (dict "values" $values "context" .context))
  "imagePullPolicy" $values.image.pullPolicy
  "args" $arguments
  "terminationMessagePolicy" "FallbackToLogsOnError"
}}
{{- with $values.resources }}{{ $_ := set $container "resources" . }}{{ end }}
{{- /* This container runs in another chart's pod, so it must carry the pod-level security settings itself. */}}
{{- $ofPod := include "hookwright.securityContext" $values.podSecurityContext | fromYaml }}
{{- $security := pick $ofPod "runAsNonRoot" "runAsUser" "runAsGroup" "seccompProfile" }}
{{- include "hookwright.overlay" (list $security (include "hookwright.securityContext" $values.containerSecurityContext | fromYaml)) }}
{{- with .runAsUser }}{{ $_ := set $security "runAsUser" (int64 .) }}{{ end }}
{{- with $security }}{{ $_ := set $container "securityContext" . }}{{ end }}
{{- toJson $container }}
{{- end }}
