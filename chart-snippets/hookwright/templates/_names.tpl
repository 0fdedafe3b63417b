{{/*
One release may hold any number of copies of this chart. A copy is nested if a dependency of the installed chart has it.
The names of a nested copy's objects and inventory include the path of its parents, in which Helm has put their aliases.
*/}}

{{/* Prints the parents between the installed chart and this one, as `a/b`. Takes this chart's context. */}}
{{- define "hookwright.parents" }}
{{- splitList "/charts/" .Template.BasePath | rest | initial | join "/" }}
{{- end }}

{{/* The prefix of every object's name. It has at most 40 characters, to leave room for any suffix. Takes this chart's context. */}}
{{- define "hookwright.fullname" }}
{{- $parents := include "hookwright.parents" . }}
{{- if and $parents (not .Values.fullnameOverride) }}
  {{- $parts := list .Release.Name $parents (.Values.nameOverride | default .Chart.Name) }}
  {{- include "hookwright.slug" (join "-" $parts) | trunc 33 | trimAll "-" }}-{{ toJson $parts | sha256sum | trunc 6 }}
{{- else }}
  {{- include "hookwright.unnestedName" . }}
{{- end }}
{{- end }}

{{/* The prefix without any parent in it. Takes this chart's context. */}}
{{- define "hookwright.unnestedName" }}
{{- $chart := .Values.nameOverride | default .Chart.Name | lower | replace "_" "-" }}
{{- $usual := eq .Release.Name $chart | ternary $chart (print .Release.Name "-" $chart) }}
{{- $name := .Values.fullnameOverride | default $usual | replace "." "-" }}
{{- if gt (len $name) 40 }}{{ $name | trunc 31 | trimAll "-" }}-{{ $name | sha256sum | trunc 8 }}{{ else }}{{ $name }}{{ end }}
{{- end }}

{{- define "hookwright.slug" }}{{ regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trimAll "-" }}{{ end }}

{{/* Adds a nested copy's parents to its plan's name, and sets the state's .writtenName to the name without them. Takes the state. */}}
{{- define "hookwright.qualifyPlanName" }}
{{- $name := .checked.name | default "" }}{{ $_ := set . "writtenName" $name }}
{{- if and $name .parents }}
  {{- range splitList "/" .parents }}{{ $name = print $name "." (include "hookwright.slug" .) }}{{ end }}
  {{- $_ := set .plan "name" $name }}{{ $_ := set .checked "name" $name }}
{{- end }}
{{- end }}

{{/*
Claims a key for this copy of the chart. Prints the path of the copy that has claimed it first, if that is another one.
All charts of a rendering share one .Release, so the claims are kept there. Takes a list: the state, and the key.
*/}}
{{- define "hookwright.rival" }}
{{- $release := (first .).release }}{{ $path := dir (first .).context.Template.BasePath }}{{ $key := last . }}
{{- if not (hasKey $release "hookwrightClaims") }}{{ $_ := set $release "hookwrightClaims" dict }}{{ end }}
{{- $holder := get $release.hookwrightClaims $key | default $path }}
{{- $_ := set $release.hookwrightClaims $key $holder }}
{{- if ne $holder $path }}{{ $holder }}{{ end }}
{{- end }}

{{/*
Fails if another copy of the chart has this one's prefix or inventory. Helm 4 would run only one of the two plans. Takes
the state.
*/}}
{{- define "hookwright.claimNames" }}
{{- $path := dir .context.Template.BasePath }}
{{- with include "hookwright.rival" (list . (print "prefix " .name)) }}
  {{- fail (cat
    (printf "hookwright: %s and %s would both name their objects %s-*." . $path $.name)
    "Give one of them another fullnameOverride, or none"
  ) }}
{{- end }}
{{- with and .checked.name (include "hookwright.rival" (list . (print "plan " .namespace "/" .checked.name))) }}
  {{- fail (cat
    (printf "hookwright: the plans of %s and %s are both named %s," . $path $.checked.name)
    "so each would prune the other's objects. Rename one of them"
  ) }}
{{- end }}
{{- end }}
