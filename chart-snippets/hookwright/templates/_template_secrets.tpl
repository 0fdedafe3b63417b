{{/* Turns the Secrets that hookwright.renderTemplates finds into entries of the plan's `secrets`. */}}

{{/*
Prints true for a Secret that has a generated value or one of .generatedKeys, or that holds one of the plan's certificates. Sets
the .values and the .certificate of any Secret. Takes a list: the work, and a document.
*/}}
{{- define "hookwright.isPlansSecret" }}
{{- $work := first . }}{{ $secret := last . }}
{{- if eq (print $secret.body.kind " " $secret.body.apiVersion) "Secret v1" }}
  {{- range list $secret $secret.again }}{{ include "hookwright.readSecretValues" . }}{{ end }}
  {{- $isTaken := not (deepEqual $secret.values $secret.again.values) }}
  {{- range $key, $_ := $secret.values }}{{ $isTaken = or $isTaken (has $key $work.generatedKeys) }}{{ end }}
  {{- range $work.plan.certificates }}
    {{- $namespace := .namespace | default $work.plan.namespace | default $work.root.Release.Namespace }}
    {{- if eq (print $namespace "/" .secret) (print $secret.namespace "/" $secret.name) }}{{ $_ := set $secret "certificate" . }}{{ end }}
  {{- end }}
  {{- if or $isTaken $secret.certificate }}true{{ end }}
{{- end }}
{{- end }}

{{/* Sets a Secret's .values to its decoded data. */}}
{{- define "hookwright.readSecretValues" }}
{{- $values := dict }}
{{- range $key, $value := .body.data }}{{ $_ := set $values $key ($value | default "" | toString | b64dec) }}{{ end }}
{{- range $key, $value := .body.stringData }}{{ $_ := set $values $key ($value | default "" | toString) }}{{ end }}
{{- $_ := set . "values" $values }}
{{- end }}

{{/* Adds the Secrets to the plan. Takes a list: the work, and their documents. */}}
{{- define "hookwright.planSecrets" }}
{{- $work := first . }}{{ $entries := $work.plan.secrets | default list }}{{ $forms := dict }}
{{- $markers := dict "homes" dict "holders" dict }}{{ include "hookwright.findMarkers" (list $work $markers (last .)) }}
{{- range $secret := last . }}
  {{- if not (deepEqual .body.metadata .again.body.metadata) }}
    {{- fail (printf "hookwright: %s has a generated value in the metadata of the Secret %s" .place .name) }}
  {{- end }}
  {{- $keys := dict }}{{ $passwords := dict }}
  {{- range $name, $value := .values }}
    {{- $key := dict "secret" $secret "name" $name "value" $value "markers" $markers "passwords" $passwords }}
    {{- $_ := set $key "isGuarded" (has $name $work.generatedKeys) }}
    {{- include "hookwright.planKey" $key }}
    {{- $_ := set $keys $name $key.entry }}
  {{- end }}
  {{- $helms := list "helm.sh/hook" "helm.sh/hook-weight" "helm.sh/hook-delete-policy" "helm.sh/resource-policy" }}
  {{- $annotations := .body.metadata.annotations | default dict }}
  {{- range $helms }}{{ $annotations = omit $annotations . }}{{ end }}
  {{- $template := dict "labels" (.body.metadata.labels | default dict) "annotations" $annotations }}
  {{- $settings := dict "type" (.body.type | default "Opaque") "secretTemplate" $template }}
  {{- $entry := dict "secret" .name "namespace" .namespace "keys" $keys }}
  {{- $_ := merge (.certificate | default $entry) $settings }}
  {{- if $keys }}{{ $entries = append $entries $entry }}{{ end }}
  {{- with $passwords }}
    {{- $entries = append $entries (dict "secret" (print $secret.name "-parts") "namespace" $secret.namespace "keys" .) }}
  {{- end }}
  {{- $_ := set $forms (print .namespace "/" .name) (hasKey .body "data" | ternary "data" "stringData") }}
{{- end }}
{{- $_ := set $work.plan "secrets" $entries }}
{{- $_ := set $work.context "secretForms" $forms }}
{{- end }}

{{/*
Finds each marker's home, which is the first key that has nothing but that marker, and the keys that hold the marker at all.
Takes a list: the work, a dict with .homes and .holders to fill, and the Secrets.
*/}}
{{- define "hookwright.findMarkers" }}
{{- $guarded := (first .).generatedKeys }}{{ $markers := index . 1 }}{{ $pattern := include "hookwright.markerPattern" . }}
{{- range $wantsGuarded := list true false }}{{ range $secret := last $ }}{{ range $name, $value := .values }}
  {{- if ne (has $name $guarded) $wantsGuarded }}{{ continue }}{{ end }}
  {{- $address := print $secret.name "/" $name }}
  {{- range concat (regexFindAll $pattern $value -1) (regexFindAll $pattern (b64dec $value) -1) | uniq }}
    {{- $_ := set $markers.holders . (append (get $markers.holders . | default list) $address) }}
    {{- if and (eq . $value) (not (hasKey $markers.homes .)) }}{{ $_ := set $markers.homes . $address }}{{ end }}
  {{- end }}
{{- end }}{{ end }}{{ end }}
{{- end }}

{{/* Sets the .entry of the key .name, which has .value in .secret. */}}
{{- define "hookwright.planKey" }}
{{- $pattern := include "hookwright.markerPattern" . }}{{ $value := .value }}{{ $again := get .secret.again.values .name }}
{{- $_ := set . "place" (printf "the key %s of the Secret %s in %s" .name .secret.name .secret.place) }}
{{- $filter := "" }}
{{- if regexMatch (print "^" $pattern "$") (b64dec $value) }}
  {{- $filter = "|base64" }}{{ $value = b64dec $value }}{{ $again = b64dec $again }}
{{- end }}
{{- $pieces := regexSplit $pattern $value -1 }}
{{- if or (not (deepEqual $pieces (regexSplit $pattern $again -1))) (join "" $pieces | lower | contains "hookwrightmarker") }}
  {{- fail (printf "hookwright: %s is new at every rendering, in a way that no Job can repeat. Use a marker as it is" .place) }}
{{- end }}

{{- if and (eq (len $pieces) 1) .isGuarded $value }}
  {{- /* The recipe is never used. It keeps the stored value if the user's value is removed together with the Secret's entry. */}}
  {{- $_ := set . "entry" (dict "given" $value "random" 32) }}
{{- else if eq (len $pieces) 1 }}
  {{- $_ := set . "entry" (dict "given" $value "replace" true) }}
{{- else if eq (get .markers.homes .value) (print .secret.name "/" .name) }}
  {{- $_ := set . "marker" $value }}{{ include "hookwright.readRecipe" . }}
  {{- $_ := set . "entry" .recipe }}
  {{- if and .recipe.bcrypt (not .isGuarded) }}{{ $_ := set .entry "replace" true }}{{ end }}
{{- else }}
  {{- include "hookwright.assign" (list . (dict "pieces" $pieces "used" (regexFindAll $pattern $value -1) "filter" $filter)) }}
  {{- include "hookwright.composeText" . }}
{{- end }}
{{- end }}

{{/* Sets the .entry of a key to a text of .pieces, with the markers in .used between them. */}}
{{- define "hookwright.composeText" }}
{{- $key := . }}{{ $text := "" }}{{ $names := dict }}{{ $with := dict }}{{ $isReplaceable := not .isGuarded }}
{{- range $index, $marker := .used }}
  {{- $source := get $key.markers.homes $marker | trimPrefix (print $key.secret.name "/") | default (get $names $marker) }}
  {{- if not $source }}
    {{- if gt (get $key.markers.holders $marker | len) 1 }}
      {{- fail (printf "hookwright: %s shares a generated value with another text. Give that value a key of its own" $key.place) }}
    {{- end }}
    {{- $source = print "value" (len $with | add1) | trimSuffix "1" }}
    {{- $_ := set $key "marker" $marker }}{{ include "hookwright.readRecipe" $key }}
    {{- $_ := set $names $marker $source }}{{ $_ := set $with $source $key.recipe }}
    {{- $isReplaceable = and $isReplaceable (hasKey $key.recipe "bcrypt") }}
  {{- end }}
  {{- $piece := index $key.pieces $index }}
  {{- if hasSuffix "$" $piece }}{{ fail (printf "hookwright: %s has a dollar sign just before a generated value" $key.place) }}{{ end }}
  {{- $text = print $text (replace "${" "$${" $piece) "${" $source $key.filter "}" }}
{{- end }}
{{- $entry := dict "text" (print $text (last .pieces | replace "${" "$${")) }}
{{- if $with }}{{ $_ := set $entry "with" $with }}{{ end }}
{{- if $isReplaceable }}{{ $_ := set $entry "replace" true }}{{ end }}
{{- $_ := set . "entry" $entry }}
{{- end }}

{{/* Sets a key's .recipe to that of its .marker. A hash needs its password in a Secret, so a given one goes into NAME-parts. */}}
{{- define "hookwright.readRecipe" }}
{{- $recipe := include "hookwright.recipeOf" .marker | fromJson }}
{{- if hasKey $recipe "bcrypt" }}
  {{- $password := toString $recipe.bcrypt }}{{ $source := get .markers.homes $password | trimPrefix (print .secret.name "/") }}
  {{- if and (not $source) (contains "hookwrightMarker" $password) }}
    {{- fail (printf "hookwright: %s has the hash of a generated password that no key holds" .place) }}
  {{- else if not $source }}
    {{- $name := print .name ".password" }}
    {{- if hasKey .passwords $name }}{{ $name = print $name (len .passwords) }}{{ end }}
    {{- $_ := set .passwords $name (dict "given" $password "replace" true) }}
    {{- $source = print .secret.name "-parts/" $name }}
  {{- end }}
  {{- $recipe = dict "bcrypt" $source }}
{{- end }}
{{- $_ := set . "recipe" $recipe }}
{{- end }}
