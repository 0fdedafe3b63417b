{{/*
Holds .value against .shape, a part of the generated description of a plan, and fails on a mistake.
.path is the place, for the message. Sets .result to the value as the binary reads it: with whatever is
empty left out, and with each short form spelt out.
*/}}
{{- define "hookwright.check" }}
{{- $value := .value }}{{ $shape := .shape }}{{ $path := .path }}{{ $result := .value }}
{{- if and (kindIs "string" $value) $value (get $shape "x-main-key") }}{{ $value = dict (get $shape "x-main-key") $value }}{{ end }}
{{- if and (kindIs "map" $value) (get $shape "x-or-one") }}{{ $value = list $value }}{{ end }}
{{- $type := include "hookwright.type" $value }}
{{- if has (toJson $value) (list "null" `""` "[]" "{}") }}
  {{- $result = .nothing }}
{{- else if not $shape.types }}
  {{- /* The value is Kubernetes content, which the plan's schema does not describe. */}}
{{- else if not (has $type (splitList " " ($shape.types | replace "number" "number integer"))) }}
  {{- $words := dict
    "object" "a map"
    "array" "a list"
    "string" "text"
    "boolean" "true or false"
    "integer" "a whole number"
    "number" "a number"
    "string number" "text"
  }}
  {{- $short := "" }}
  {{- if get $shape "x-main-key" }}{{ $short = "text or " }}{{ end }}
  {{- fail (printf "hookwright: %s must be %s%s, but is %s" $path $short (get $words $shape.types) (get $words $type)) }}
{{- else if hasKey $shape "keys" }}
  {{- $result = dict }}
  {{- range $key, $item := $value }}
    {{- if not (hasKey $shape.keys $key) }}
      {{- include "hookwright.failOnUnknownKey" (list $path $key $shape.keys) }}
    {{- end }}
    {{- $checked := dict "value" $item "shape" (get $shape.keys $key) "path" (print $path "." $key) }}
    {{- include "hookwright.check" $checked }}
    {{- if not (kindIs "invalid" $checked.result) }}
      {{- $_ := set $result $key $checked.result }}
    {{- else if get $checked.shape "x-never-empty" }}
      {{- fail (printf "hookwright: %s is empty, which would widen its target. Fill it in, or remove the key" $checked.path) }}
    {{- end }}
  {{- end }}
  {{- range $shape.required }}
    {{- if and $result (not (hasKey $result .)) }}{{ fail (printf "hookwright: %s.%s is missing or empty" $path .) }}{{ end }}
  {{- end }}
  {{- if not $result }}{{ $result = .nothing }}{{ end }}
{{- else if $shape.items | kindIs "map" }}
  {{- $items := list }}{{ $isEmpty := true }}
  {{- range $key, $item := $value }}
    {{- $checked := dict "value" $item "shape" $shape.items "path" (printf "%s[%v]" $path $key) }}
    {{- include "hookwright.check" $checked }}
    {{- $items = append $items $checked.result }}
    {{- $isEmpty = and $isEmpty (kindIs "invalid" $checked.result) }}
  {{- end }}
  {{- if eq $type "array" }}{{ $result = $isEmpty | ternary .nothing $items }}{{ end }}
{{- else if and $shape.enum (not (has (toJson $value) (include "hookwright.eachAsJson" $shape.enum | splitList "\n"))) }}
  {{- fail (printf "hookwright: %s is %s, but must be one of: %s" $path (toJson $value) (join ", " $shape.enum)) }}
{{- else if and $shape.pattern (eq $type "string") }}
  {{- if or (not (regexMatch $shape.pattern $value)) (gt (len $value) ($shape.maxLength | default (len $value) | int)) }}
    {{- $rule := get $shape "x-rule" | default "write a duration such as 90s, 1h30m or 90d" }}
    {{- fail (printf "hookwright: %s is %q; %s" $path $value $rule) }}
  {{- end }}
{{- end }}
{{- $_ := set . "result" $result }}
{{- end }}

{{/* Prints the JSON Schema type of a value. */}}
{{- define "hookwright.type" }}
{{- $kinds := dict "map" "object" "slice" "array" "string" "string" "bool" "boolean" "invalid" "null" }}
{{- get $kinds (kindOf .) | default (regexMatch "^[0-9]+$" (toJson .) | ternary "integer" "number") }}
{{- end }}

{{- define "hookwright.eachAsJson" }}{{ range . }}{{ toJson . }}{{ "\n" }}{{ end }}{{ end }}

{{/* Takes a list: a place, a key that is unknown there, and a map that has every known key. */}}
{{- define "hookwright.failOnUnknownKey" }}
{{- $key := index . 1 }}{{ $nearest := include "hookwright.nearest" (list $key (keys (last .))) }}
{{- fail (printf "hookwright: %s has the unknown key %q; the nearest known key is %q" (first .) $key $nearest) }}
{{- end }}

{{/* Takes a list: a misspelt word, and the valid words. Prints the valid word that shares the most letter pairs with it. */}}
{{- define "hookwright.nearest" }}
{{- $word := print "^" (first . | lower) "$" }}{{ $best := "" }}{{ $bestScore := -1000 }}
{{- range $candidate := last . | sortAlpha }}
  {{- $text := print "^" (lower $candidate) "$" }}{{ $score := 0 }}
  {{- range $at := until (sub (len $text) 1 | int) }}
    {{- $score = contains (substr $at (add $at 2 | int) $text) $word | ternary 2 -1 | add $score | int }}
  {{- end }}
  {{- if gt $score $bestScore }}{{ $best = $candidate }}{{ $bestScore = $score }}{{ end }}
{{- end }}
{{- $best }}
{{- end }}
