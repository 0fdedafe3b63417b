{{/*
Digests of a plan and its files. Anyone who can read ConfigMaps or pods sees them, so a Secret's file is hashed only together
with a salt. That salt is made from those files by scrypt, and is delivered with them. Nobody else can try passwords quickly.
*/}}

{{/* Sets the state's .salt, and its .checksum of all that a run depends on, by which Argo CD sees a change. Takes the state. */}}
{{- define "hookwright.readChecksum" }}
{{- $state := . }}{{ $plain := dict }}{{ $salt := "" }}
{{- range $path, $content := merge dict .stageFiles .crdFiles }}
  {{- if hasKey $state.secretFiles $path }}{{ $salt = print $salt $path $content }}{{ else }}{{ $_ := set $plain $path (sha256sum $content) }}{{ end }}
{{- end }}
{{- if $salt }}{{ $salt = derivePassword 1 "maximum" $salt .name .release.Namespace }}{{ end }}
{{- $_ := set (set . "salt" $salt) "checksum" (list .plan $plain $salt (include "hookwright.image" .) | toJson | sha256sum) }}
{{- end }}

{{/* Prints as JSON the arguments with which a Job refuses any other plan or file than those rendered with it. Takes the Job. */}}
{{- define "hookwright.digestArguments" }}
{{- $state := .state }}{{ $delivery := .delivery }}{{ $isRenewal := eq .valuesKey "renew" }}
{{- $plan := include "hookwright.json" ($isRenewal | ternary $delivery.renewal $delivery.plan) }}
{{- $arguments := list (printf "--digest=%s:plan.yaml" (sha256sum $plan | trunc 32)) }}
{{- range $path, $content := $isRenewal | ternary $delivery.renewalFiles $delivery.files }}
  {{- $isSecret := hasKey $state.secretFiles $path }}
  {{- $digest := print ($isSecret | ternary $state.salt "") $content | sha256sum | trunc 32 }}
  {{- if $isSecret }}{{ $arguments = append $arguments (printf "--digest=%s:%s" (sha256sum $state.salt | trunc 32) $state.tables.saltFile) }}{{ end }}
  {{- $arguments = append $arguments (printf "--%sdigest=%s:%s" ($isSecret | ternary "salted-" "") $digest $path) }}
{{- end }}
{{- uniq $arguments | toJson }}
{{- end }}
