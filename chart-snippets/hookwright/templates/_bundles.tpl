{{/* Keeps a webhook working in the upgrade after which the plan injects a caBundle that the chart used to render. */}}

{{/*
Helm removes a field that its chart no longer renders. Helm 4 spares the bundle once `pre` owns it too. Helm 3 does not, and
no hook runs until every pod is ready, so an ordinary Job puts the bundle back. Takes a candidate of _candidates.tpl.
*/}}
{{- define "hookwright.keepRenderedBundle" }}
{{- if contains `"f:caBundle"` (toJson .helmFields) }}
  {{- $_ := set . "isLeaving" true }}
  {{- include "hookwright.tell" (list .state "pre" (print "--leaving=" .address)) }}
  {{- $arguments := list }}{{ $target := print (lower .kind) "/" .name }}
  {{- with (.live.spec).caBundle }}{{ $arguments = list (printf "--bundle=%s/=%s" $target .) }}{{ end }}
  {{- range $webhook := .live.webhooks }}
    {{- with .clientConfig.caBundle }}{{ $arguments = append $arguments (printf "--bundle=%s/%s=%s" $target $webhook.name .) }}{{ end }}
  {{- end }}
  {{- if and $arguments (not .state.context.isConversion) }}{{ $_ := set .state.renderedBundles $target $arguments }}{{ end }}
{{- end }}
{{- end }}

{{/* Gives the Job that puts the bundles back its arguments and its only permissions, which it ends itself. Takes the Job. */}}
{{- define "hookwright.prepareReinjection" }}
{{- $job := set . "grants" dict }}{{ $state := .state }}{{ $arguments := .arguments }}
{{- range $target, $bundles := $state.renderedBundles }}
  {{- $arguments = concat $arguments $bundles }}
  {{- $kind := get $state.kinds (dir $target) }}
  {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "RestoreBundle" "kind" $kind "name" (base $target)) }}
{{- end }}
{{- if $state.values.rbac.create }}
  {{- $binding := print $state.release.Namespace ":" .name }}
  {{- $arguments = append $arguments (print "--own-binding=" $binding) }}
  {{- include "hookwright.grantReleaseRow" (dict "job" $job "purpose" "EndOwnBinding" "name" $binding) }}
{{- end }}
{{- $_ := set $job "arguments" $arguments }}
{{- end }}

{{/*
Copies the live CA bundles into a manifest that no longer has any, if Helm would otherwise remove them. Helm 3 would do that
in whichever upgrade first left them out, so an annotation keeps them rendered. Takes a list: any chart's context, and the
manifest of a webhook configuration or an APIService.
*/}}
{{- define "hookwright.renderLiveBundles" }}
{{- $body := last . }}{{ $annotation := "hookwright/renders-ca-bundle" }}{{ $live := dict }}
{{- if (first .).Release.IsUpgrade }}{{ $live = lookup $body.apiVersion $body.kind "" $body.metadata.name }}{{ end }}
{{- $isClientSide := include "hookwright.isPatchedByHelm" $live }}{{ $isHelms := false }}{{ $isOthers := false }}
{{- range ($live.metadata).managedFields }}
  {{- if not (contains `"f:caBundle"` (toJson .fieldsV1)) }}{{ continue }}{{ end }}
  {{- if include "hookwright.isHelmsEntry" . }}{{ $isHelms = true }}{{ else }}{{ $isOthers = true }}{{ end }}
{{- end }}
{{- $wouldBeRemoved := and $isHelms (or $isClientSide (not $isOthers)) }}
{{- $wasRendered := and $isClientSide (dig "metadata" "annotations" $annotation "" $live) }}
{{- if or $wouldBeRemoved $wasRendered }}
  {{- with ($live.spec).caBundle }}{{ $_ := set $body.spec "caBundle" . }}{{ end }}
  {{- range $webhook := $body.webhooks }}
    {{- range $live.webhooks }}
      {{- if and (eq .name $webhook.name) .clientConfig.caBundle }}
        {{- $_ := set $webhook.clientConfig "caBundle" .clientConfig.caBundle }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if $isClientSide }}{{ include "hookwright.overlay" (list $body.metadata (dict "annotations" (dict $annotation "true"))) }}{{ end }}
{{- end }}
{{- end }}
