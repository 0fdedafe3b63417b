{{/*
A marker stands for a value that a Job will generate. It has a random ID, so that a copy of one value can be told from a second
value, and then the value's recipe in base32. It is made of letters and digits, so quoting and URL encoding leave it as it is.
*/}}

{{/* Takes the place of `randAlphaNum` and its like. Takes a key's recipe, such as (dict "random" 20) or (dict "bcrypt" PASSWORD). */}}
{{- define "hookwright.generate" }}
{{- $scope := include "hookwright.scope" . | fromJson }}
{{- if $scope.isClosed }}
  {{- fail (cat
    "hookwright: a generated value is used outside the templates that hookwright.renderTemplates is given."
    "Only a Secret in one of those can have it. For a checksum, use hookwright.checksumText"
  ) }}
{{- end }}
{{- $id := $scope.isForChecksum | empty | ternary (randAlphaNum 12) (repeat 12 "a") }}
{{- print $id "hookwrightMarker" (toJson . | b32enc | replace "=" "0") "x" }}
{{- end }}

{{- define "hookwright.markerPattern" }}[A-Za-z0-9]{12}hookwrightMarker[A-Z02-7]+x{{ end }}

{{/* Prints the JSON of a marker's recipe. */}}
{{- define "hookwright.recipeOf" }}
{{- splitList "hookwrightMarker" . | last | trimSuffix "x" | replace "0" "=" | b32dec }}
{{- end }}

{{/*
Takes the place of `lookup`, and prints JSON. It does not find a Secret that the calling template renders, because a value
from there would look as if the user had given it. Takes the arguments of `lookup` as a list.
*/}}
{{- define "hookwright.lookup" }}
{{- $scope := include "hookwright.scope" . | fromJson }}
{{- $isHidden := or $scope.hidesAll (has (print (index . 2) "/" (last .)) ($scope.hidden | default list)) }}
{{- if and (eq (index . 1) "Secret") $isHidden }}{}{{ else }}{{ lookup (first .) (index . 1) (index . 2) (last .) | toJson }}{{ end }}
{{- end }}

{{/*
Takes the place of `include` in a checksum of a template that has markers. The text changes only with the user's values. Takes
a list: any chart's context, and the arguments of `include`.
*/}}
{{- define "hookwright.checksumText" }}
{{- include "hookwright.includeInScope" (list (first .) (dict "hidesAll" true "isForChecksum" true) (index . 1) (last .)) }}
{{- end }}

{{/* A helper that makes a marker may have no access to its chart's context. So it learns from this template who has called it. */}}
{{- define "hookwright.scope" }}{"isClosed": true}{{ end }}

{{/*
Includes a template with another hookwright.scope. A definition inside `tpl` holds only for that call. The template is rendered
as for an install, since a chart may demand its stored password in an upgrade. Takes a list: any chart's context, the scope,
and the arguments of `include`.
*/}}
{{- define "hookwright.includeInScope" }}
{{- $root := first . }}{{ $operation := pick $root.Release "IsInstall" "IsUpgrade" }}
{{- include "hookwright.assign" (list $root.Release (dict "IsInstall" true "IsUpgrade" false)) }}
{{- $text := printf `{{ define "hookwright.scope" }}%s{{ end }}{{ include .name .context }}` (index . 1 | toJson) }}
{{- tpl $text (dict "name" (index . 2) "context" (last .) "Template" $root.Template) }}
{{- include "hookwright.assign" (list $root.Release $operation) }}
{{- end }}
