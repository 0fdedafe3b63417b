{{/* What SPIRE's chart would have rendered from `identities`, as a stage's `apply` list. */}}
{{- define "spire-example.identities" }}
{{- $server := index .Subcharts.spire.Subcharts "spire-server" }}
{{- $values := deepCopy $server.Values }}
{{- $identities := $values.controllerManager.identities }}
{{- $move := "Move spire.spire-server.controllerManager.identities to `identities`, at the top of your values" }}

{{- /* SPIRE's chart cannot be stopped from rendering these, and their kind does not exist until `pre` has run. */}}
{{- with include "spire-example.renderIdentities" (list . $server) | fromJsonArray }}
  {{- fail (printf "SPIRE's chart would render %s %s itself. %s" (first .).kind (first .).metadata.name $move) }}
{{- end }}

{{- /* Values in the form that this example first had, with a template and three times `false`, mean `in-plan`. */}}
{{- $turnedOff := list }}
{{- range $key := list "default" "oidc-discovery-provider" "test-keys" }}
  {{- if eq (dig "clusterSPIFFEIDs" $key "enabled" "" $identities | toString) "false" }}{{ $turnedOff = append $turnedOff $key }}{{ end }}
{{- end }}
{{- if and .Values.spiffeIDTemplate (eq (len $turnedOff) 3) }}
  {{- range $turnedOff }}{{ $_ := set (get $identities.clusterSPIFFEIDs .) "enabled" "in-plan" }}{{ end }}
{{- else if $turnedOff }}
  {{- fail (printf "The identity %q is turned off in SPIRE's own values. %s" (first $turnedOff) $move) }}
{{- end }}

{{- range $kind := $identities }}
  {{- range $identity := $kind }}
    {{- if and $identity (eq (toString $identity.enabled) "in-plan") }}{{ $_ := unset $identity "enabled" }}{{ end }}
  {{- end }}
{{- end }}
{{- with .Values.spiffeIDTemplate }}{{ $_ := set $identities.clusterSPIFFEIDs.default "spiffeIDTemplate" . }}{{ end }}
{{- range $kind, $_ := .Values.identities }}
  {{- if not (hasKey $identities $kind) }}
    {{- fail (printf "identities.%s is not one of: %s" $kind (keys $identities | sortAlpha | join ", ")) }}
  {{- end }}
{{- end }}
{{- if and .Values.identities (ne $values.controllerManager.staticManifestMode "off") }}
  {{- fail "With staticManifestMode, SPIRE reads no custom resource. Leave its identities under spire.spire-server.controllerManager" }}
{{- end }}
{{- include "hookwright.overlay" (list $identities (.Values.identities | default dict)) }}
{{- include "spire-example.renderIdentities" (list . (set (omit $server "Values") "Values" $values)) }}
{{- end }}

{{/* Takes a list: this chart's context, and that of SPIRE's server chart. */}}
{{- define "spire-example.renderIdentities" }}
{{- $folder := include "spire-example.templates" (list (first .) "spire-server") }}
{{- $text := "" }}
{{- range $file := list "ftd" "cluster-ids" "static-entries" }}
  {{- $text = print $text "\n---\n" (include (printf "%s/controller-manager-%s.yaml" $folder $file) (last $)) }}
{{- end }}
{{- include "hookwright.manifests" $text }}
{{- end }}
