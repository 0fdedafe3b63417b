{{/*
Sets .values to the chart's values, from three layers: the user's, then a parent chart's .defaults, and then hookwright's
own. Takes a dict that also has this chart's .context and the .tables.
*/}}
{{- define "hookwright.readValues" }}
{{- $own := .context.Files.Get "defaults.yaml" | fromYaml }}{{ $parents := .defaults | default dict }}
{{- if ne (.context.Files.Get "edition" | trim) .tables.edition }}
  {{- fail (cat
    (printf "hookwright: %s differs from another copy of hookwright's chart in this release." (dir .context.Template.BasePath))
    "Helm gives all copies one set of named templates, so they must be the same version."
    "Choose versions of your charts that depend on the same hookwright, or install those charts as separate releases"
  ) }}
{{- end }}
{{- $layers := kindIs "slice" $parents | ternary $parents (list $parents) }}{{ $parents = dict }}
{{- range $layers }}
  {{- if not (kindIs "map" .) }}{{ fail "hookwright: values must be a map or a list of maps; pipe text through fromYaml" }}{{ end }}
  {{- with .Error }}{{ fail (print "hookwright: values is not valid YAML: " .) }}{{ end }}
  {{- include "hookwright.joinValues" (list $parents .) }}
{{- end }}
{{- $known := merge (omit .tables.listedValues "plan" "overrides" | deepCopy) $own }}
{{- include "hookwright.refuseUnknownValues" (list "values" $parents $known) }}
{{- range $key := list "image" "rbac" "serviceAccount" "networkPolicy" "prometheusRule" }}
  {{- include "hookwright.refuseUnknownValues" (list (print "values." $key) (get $parents $key) (get $own $key)) }}
{{- end }}
{{- include "hookwright.refuseUnknownValues" (list "values.jobs" $parents.jobs .tables.listedValues.jobs) }}
{{- $values := omit .context.Values | deepCopy }}
{{- $listed := .tables.listedValues }}{{ $parents = deepCopy $parents }}
{{- if hasKey $values "mergePlan" }}
  {{- /* --reuse-values has brought these from a version whose values.yaml had every default, and a schedule too. */}}
  {{- $listed = merge (deepCopy $own) $listed }}
  {{- if deepEqual (($values.jobs).renew).schedule "17 3 * * *" }}{{ $_ := unset $values.jobs.renew "schedule" }}{{ end }}
{{- end }}
{{- /* The user's value for every Job also wins over the parent's default for one Job. */}}
{{- range $job := $parents.jobs }}
  {{- range $key := $job | default dict | keys }}
    {{- $isForEveryJob := and (or (hasKey $own $key) (hasKey $listed $key)) (hasKey $values $key) }}
    {{- if and $isForEveryJob (ne (index $values $key | toJson) (index $listed $key | toJson)) }}{{ $_ := unset $job $key }}{{ end }}
  {{- end }}
{{- end }}
{{- $hasOwnRegistry := not (has (($values.image).registry | toJson) (list "null" (($listed.image).registry | toJson))) }}
{{- include "hookwright.fillUnset" (list $values $parents $listed) }}
{{- include "hookwright.fillUnset" (list $values $own dict) }}
{{- if and (not $hasOwnRegistry) (kindIs "map" ($values.global).image) }}
  {{- with without (list $values.global.image.registry) $values.image.ignoredGlobalRegistry | compact }}
    {{- $_ := set $values.image "registry" (first .) }}
  {{- end }}
{{- end }}
{{- $_ := set . "values" $values }}
{{- end }}

{{/* Adds the second map to the first, in place. Lists are joined, so that one Job gets the tolerations of all that it replaces. */}}
{{- define "hookwright.joinValues" }}
{{- $joined := first . }}
{{- range $key, $value := last . }}
  {{- $earlier := index $joined $key }}
  {{- if and (kindIs "slice" $earlier) (kindIs "slice" $value) }}
    {{- $_ := set $joined $key (concat $earlier $value | uniq) }}
  {{- else if and (kindIs "map" $earlier) (kindIs "map" $value) (ne $key "affinity") }}
    {{- include "hookwright.joinValues" (list $earlier $value) }}
  {{- else if not $earlier }}
    {{- $_ := set $joined $key (get (pick (last $) $key | deepCopy) $key) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: a place for the message, a map of values, and a map that has every known key. */}}
{{- define "hookwright.refuseUnknownValues" }}
{{- range $key, $_ := index . 1 | default dict }}
  {{- if not (hasKey (last $) $key) }}{{ include "hookwright.failOnUnknownKey" (list (first $) $key (last $)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Copies defaults into the values that are as values.yaml has them. Takes a list: the values, the defaults, and values.yaml. */}}
{{- define "hookwright.fillUnset" }}
{{- $values := first . }}{{ $listed := last . }}
{{- range $key, $default := index . 1 }}
  {{- $value := index $values $key }}{{ $asListed := index $listed $key }}
  {{- if and (kindIs "map" $default) (kindIs "map" $value) }}
    {{- include "hookwright.fillUnset" (list $value $default ($asListed | default dict)) }}
  {{- else if and (ne (toJson $value) (toJson $asListed)) (or (not (kindIs "invalid" $value)) (kindIs "map" $asListed)) }}
    {{- /* The user has set this value, or has removed a map. */}}
  {{- else if kindIs "invalid" $default }}
    {{- $_ := unset $values $key }}
  {{- else }}
    {{- $_ := set $values $key (deepCopy $default) }}
  {{- end }}
{{- end }}
{{- end }}
