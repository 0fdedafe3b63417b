{{/*
Sets .values to the chart's values, from three layers: the user's, then a parent chart's .defaults, and then hookwright's
own. Takes a dict that also has this chart's .context and the .tables.
*/}}
{{- define "hookwright.readValues" }}
{{- $own := .context.Files.Get "defaults.yaml" | fromYaml }}{{ $parents := .defaults | default dict }}
{{- if ne (.context.Files.Get "edition" | trim) .tables.edition }}
  {{- fail (printf "hookwright: %s differs from another copy of hookwright's chart in this release. Helm gives all copies one set of named templates, so they must be the same version. Choose versions of your charts that depend on the same hookwright, or install those charts as separate releases" (dir .context.Template.BasePath)) }}
{{- end }}
{{- if not (kindIs "map" $parents) }}{{ fail "hookwright: values must be a map; pipe text through fromYaml" }}{{ end }}
{{- with $parents.Error }}{{ fail (print "hookwright: values is not valid YAML: " .) }}{{ end }}
{{- include "hookwright.refuseUnknownValues" (list "values" $parents (merge (omit .tables.listedValues "plan" "overrides" | deepCopy) $own)) }}
{{- range $key := list "image" "rbac" "serviceAccount" "networkPolicy" "prometheusRule" }}
  {{- include "hookwright.refuseUnknownValues" (list (print "values." $key) (get $parents $key) (get $own $key)) }}
{{- end }}
{{- include "hookwright.refuseUnknownValues" (list "values.jobs" $parents.jobs .tables.listedValues.jobs) }}
{{- $values := omit .context.Values | deepCopy }}
{{- include "hookwright.fillUnset" (list $values $parents .tables.listedValues) }}
{{- include "hookwright.fillUnset" (list $values $own dict) }}
{{- $_ := set . "values" $values }}
{{- end }}

{{/* Takes a list: a place for the message, a map of values, and a map that has every known key. */}}
{{- define "hookwright.refuseUnknownValues" }}
{{- range $key, $_ := index . 1 | default dict }}
  {{- if not (hasKey (last $) $key) }}
    {{- fail (printf "hookwright: %s has the unknown key %q; the nearest known key is %q" (first $) $key (include "hookwright.nearest" (list $key (keys (last $))))) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Copies defaults into the values wherever those are as values.yaml has them. Takes a list: the values, the defaults, and values.yaml. */}}
{{- define "hookwright.fillUnset" }}
{{- $values := first . }}{{ $listed := last . }}
{{- range $key, $default := index . 1 }}
  {{- $value := index $values $key }}{{ $asListed := index $listed $key }}
  {{- if and (kindIs "map" $default) (kindIs "map" $value) }}
    {{- include "hookwright.fillUnset" (list $value $default ($asListed | default dict)) }}
  {{- else if ne (toJson $value) (toJson $asListed) }}
  {{- else if kindIs "invalid" $default }}
    {{- $_ := unset $values $key }}
  {{- else }}
    {{- $_ := set $values $key (deepCopy $default) }}
  {{- end }}
{{- end }}
{{- end }}
