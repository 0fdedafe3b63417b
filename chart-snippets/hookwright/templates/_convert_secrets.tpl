{{/*
Adds an entry to .secrets for each generated Secret among .documents. Takes the work.

A value that is the same in two renderings comes from the chart's values or from a lookup, so the plan is given that
value. Any other value is generated: by its recipe, or as a text if it contains other generated values.
*/}}
{{- define "hookwright.convertSecrets" }}
{{- $work := . }}{{ $generated := dict }}
{{- range $secret := .documents }}
  {{- if or (ne .fate "secret") (not .values) }}{{ continue }}{{ end }}
  {{- $again := dict "body" .again }}{{ include "hookwright.readSecretValues" $again }}
  {{- $keys := dict }}{{ $composed := list }}{{ $_ := set (set (set . "keys" $keys) "parts" dict) "generated" $generated }}
  {{- range $key, $value := .values }}
    {{- $recipe := get ($secret.settings.keys | default dict) $key | default dict }}{{ $isHash := hasKey $recipe "bcryptOf" }}
    {{- if eq $value (get $again.values $key) }}
      {{- $_ := set $keys $key (and $recipe $value (not $isHash) | empty | ternary (dict "replace" true) (deepCopy $recipe)) }}
      {{- $_ := set (get $keys $key) "given" $value }}
    {{- else if and $recipe (not $isHash) (not (hasKey $generated $value)) }}
      {{- $_ := set $keys $key (deepCopy $recipe) }}{{ $_ := set $generated $value (print $secret.name "/" $key) }}
    {{- else }}
      {{- $composed = append $composed (dict "secret" $secret "key" $key "value" $value "recipe" $recipe) }}
    {{- end }}
  {{- end }}
  {{- range $composed }}{{ include "hookwright.composeText" . }}{{ end }}
  {{- $entry := dict "secret" .name "namespace" .namespace "keys" $keys }}
  {{- if not .certificate }}
    {{- $_ := set (set $entry "type" (.body.type | default "Opaque")) "secretTemplate" .template }}
    {{- if .settings.restarts }}{{ include "hookwright.findReaders" (set . "work" $work) }}{{ $_ := set $entry "restart" .workloads }}{{ end }}
  {{- end }}
  {{- $_ := set $work "secrets" (append $work.secrets $entry) }}
  {{- with .parts }}{{ $_ := set $work "secrets" (append $work.secrets (dict "secret" (print $secret.name "-parts") "namespace" $secret.namespace "keys" .)) }}{{ end }}
{{- end }}
{{- end }}

{{/*
Sets the recipe of a .key whose .value contains generated values or a bcrypt hash. The rest of that value may be secret
too, and a plan's text is not. So each piece between the generated values is given, in a Secret named NAME-parts.
*/}}
{{- define "hookwright.composeText" }}
{{- $secret := .secret }}{{ $key := .key }}{{ $text := .value }}{{ $sources := deepCopy $secret.generated }}
{{- $hash := regexFind `\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}` $text }}
{{- if and $hash .recipe.bcryptOf }}
  {{- $password := .recipe.bcryptOf.key | default (printf "%s-parts/%s.password" $secret.name $key) }}
  {{- if not .recipe.bcryptOf.key }}{{ $_ := set $secret.parts (print $key ".password") (dict "given" .recipe.bcryptOf.value "replace" true) }}{{ end }}
  {{- $_ := set $secret.keys (eq $hash $text | ternary $key (print $key ".bcrypt")) (dict "bcrypt" $password) }}
  {{- $_ := set $sources $hash (print $key ".bcrypt") }}
{{- end }}
{{- range $value, $source := $sources }}{{ $text = replace $value (print "\x00" $source "\x00") $text }}{{ end }}
{{- if hasKey $secret.keys $key }}
{{- else if or (eq $text .value) (contains "\x00" .value) }}
  {{- /* Nothing is known of this value, so it is new at every rendering, as it was before the conversion. */}}
  {{- $_ := set $secret.keys $key (dict "given" .value "replace" true) }}
{{- else }}
  {{- $recipe := "" }}
  {{- range $index, $piece := splitList "\x00" $text }}
    {{- if mod $index 2 }}
      {{- $recipe = print $recipe "${" (trimPrefix (print $secret.name "/") $piece) "}" }}
    {{- else if $piece }}
      {{- $_ := set $secret.parts (print $key "." $index) (dict "given" $piece "replace" true) }}
      {{- $recipe = printf "%s${%s-parts/%s.%d}" $recipe $secret.name $key $index }}
    {{- end }}
  {{- end }}
  {{- $_ := set $secret.keys $key (dict "text" $recipe) }}
{{- end }}
{{- end }}

{{/* Sets a Secret's .values to its decoded data, and its .template to those of its labels and annotations that are not Helm's. */}}
{{- define "hookwright.readSecretValues" }}
{{- $values := dict }}{{ $metadata := .body.metadata }}
{{- range $key, $value := .body.data }}{{ $_ := set $values $key ($value | default "" | toString | b64dec) }}{{ end }}
{{- range $key, $value := .body.stringData }}{{ $_ := set $values $key ($value | default "" | toString) }}{{ end }}
{{- $annotations := omit ($metadata.annotations | default dict) "helm.sh/hook" "helm.sh/hook-weight" "helm.sh/hook-delete-policy" "helm.sh/resource-policy" }}
{{- $_ := set (set . "values" $values) "template" (dict "labels" ($metadata.labels | default dict) "annotations" $annotations) }}
{{- end }}
