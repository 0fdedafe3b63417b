{{/*
Digests of a plan and its files. Anyone who can read ConfigMaps or pods sees them, so a Secret's file is hashed only together
with a salt. That salt is made from those files by scrypt, and is delivered with them. Nobody else can try passwords quickly.
*/}}

{{/* Sets the state's .salt, and its .checksum of all that a run depends on, by which Argo CD sees a change. Takes the state. */}}
{{- define "hookwright.readChecksum" }}
{{- $state := . }}{{ $plain := dict }}{{ $salt := "" }}
{{- range $path, $content := merge dict .stageFiles .crdFiles }}
  {{- if hasKey $state.secretFiles $path }}
    {{- $salt = print $salt $path $content }}
  {{- else }}
    {{- $_ := set $plain $path (sha256sum $content) }}
  {{- end }}
{{- end }}
{{- if $salt }}{{ $salt = include "hookwright.slowDigest" (list $salt .name .release.Namespace) }}{{ end }}
{{- $checksum := list .plan $plain $salt (include "hookwright.image" .) | toJson | sha256sum }}
{{- include "hookwright.assign" (list . (dict "salt" $salt "checksum" $checksum)) }}
{{- end }}

{{/* Prints a digest from which a Secret's value cannot be guessed, by scrypt. Takes a list: the text, and two salts. */}}
{{- define "hookwright.slowDigest" }}{{ derivePassword 1 "maximum" (first .) (index . 1) (last .) }}{{ end }}

{{/* Prints as JSON the arguments with which a Job refuses any other plan or file than those rendered with it. Takes the Job. */}}
{{- define "hookwright.digestArguments" }}
{{- $state := .state }}{{ $plan := .delivery.plan }}{{ $files := .delivery.files }}
{{- if eq .valuesKey "renew" }}{{ $plan = .delivery.renewal }}{{ $files = .delivery.renewalFiles }}{{ end }}
{{- $arguments := list (printf "--digest=%s:plan.yaml" (include "hookwright.json" $plan | sha256sum | trunc 32)) }}
{{- range $path, $content := $files }}
  {{- if hasKey $state.secretFiles $path }}
    {{- $arguments = append $arguments (printf "--digest=%s:%s" (sha256sum $state.salt | trunc 32) $state.tables.saltFile) }}
    {{- $arguments = append $arguments (printf "--salted-digest=%s:%s" (print $state.salt $content | sha256sum | trunc 32) $path) }}
  {{- else }}
    {{- $arguments = append $arguments (printf "--digest=%s:%s" (sha256sum $content | trunc 32) $path) }}
  {{- end }}
{{- end }}
{{- uniq $arguments | toJson }}
{{- end }}
