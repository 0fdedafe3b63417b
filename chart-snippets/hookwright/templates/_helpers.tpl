{{- define "hookwright.labels" -}}
app.kubernetes.io/name: hookwright
app.kubernetes.io/instance: {{ .release.Name | quote }}
app.kubernetes.io/managed-by: {{ .release.Service | quote }}
{{- end }}

{{/*
If Helm cannot create a hook, it leaves the hooks that it has created so far. This label lets a user find the accounts
and roles among those. Takes the argument of hookwright.metadata.
*/}}
{{- define "hookwright.labelIfHook" }}
{{- if contains "hook-succeeded" (dig "helm.sh/hook-delete-policy" "" (.annotations | default dict)) }}
  {{- $_ := set . "labels" (dict "hookwright/hook-of" .state.release.Namespace) }}
{{- end }}
{{- end }}

{{- define "hookwright.metadata" }}
{{- $labels := .labels | default dict | deepCopy }}
{{- include "hookwright.overlay" (list $labels (include "hookwright.labels" .state | fromYaml)) }}
metadata:
  name: {{ .name | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .state.release.Namespace }}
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

{{/* The same without indentation, which is much smaller and still has one field on each line. */}}
{{- define "hookwright.flatJson" }}{{ regexReplaceAll `(?m)^ +` (include "hookwright.json" .) "" }}{{ end }}

{{/*
Text as the value of a key that is indented by two spaces, and that another key follows. Each line of the text stays a line,
so that a diff of two renderings is short. A block cannot hold every character, and Helm removes its own word for "unset".
*/}}
{{- define "hookwright.textBlock" }}
{{- $hasSpecialCharacter := regexMatch `[\x00-\x08\x0b-\x1f\x7f-\x9f\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]` . }}
{{- if or $hasSpecialCharacter (contains (print "<no" " value>") .) (not (trim .)) }}
  {{- $lines := list }}
  {{- range splitList "\n" . }}{{ $lines = append $lines (quote . | trimPrefix `"` | trimSuffix `"` | replace "<" `\x3c`) }}{{ end }}
  {{- join "\\n\\\n" $lines | replace "\n " "\n\\ " | replace "\n" "\n    " | printf `"%s"` }}
{{- else }}
  {{- hasSuffix "\n" . | ternary "|2+" "|2-" }}{{ trimSuffix "\n" . | nindent 4 }}
{{- end }}
{{- end }}

{{/* A map as YAML with every value a quoted string, as labels and annotations must be. */}}
{{- define "hookwright.strings" }}
{{- $lines := list }}
{{- range $key, $value := . }}
  {{- /* toString would write a large number with an exponent. */}}
  {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
  {{- if kindIs "invalid" $value }}{{ continue }}{{ end }}
  {{- $lines = append $lines (print (regexMatch `^[a-z]+[-./]` $key | ternary $key (quote $key)) ": " (quote $text)) }}
{{- end }}
{{- join "\n" $lines }}
{{- end }}

{{/* A template returns its results with this. It copies each key of the second dict into the first, and merges nothing. */}}
{{- define "hookwright.assign" }}
{{- range $key, $value := last . }}{{ $_ := set (first $) $key $value }}{{ end }}
{{- end }}

{{/* Merges the second map into the first, in place. Unlike Sprig's merge, this treats false and 0 as values that are set. */}}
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
