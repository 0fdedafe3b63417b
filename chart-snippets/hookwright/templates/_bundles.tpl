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
{{- $job := set . "grants" dict }}{{ $state := .state }}
{{- range $target, $arguments := $state.renderedBundles }}
  {{- $_ := set $job "arguments" (concat $job.arguments $arguments) }}
  {{- include "hookwright.grant" (list $job "" (get $state.kinds (dir $target)) (base $target) (list "get" "patch")) }}
{{- end }}
{{- if $state.values.rbac.create }}
  {{- $binding := print $state.release.Namespace ":" .name }}
  {{- $_ := set $job "arguments" (append $job.arguments (print "--own-binding=" $binding)) }}
  {{- include "hookwright.grant" (list $job "" (get $state.kinds "clusterrolebinding") $binding (list "patch")) }}
{{- end }}
{{- end }}

{{/*
Copies the live CA bundles into a manifest that no longer has any, if Helm would otherwise remove them. Helm 3 would do that
in whichever upgrade first left them out, so an annotation keeps them rendered. Takes a list: any chart's context, and the
manifest of a webhook configuration or an APIService.
*/}}
{{- define "hookwright.renderLiveBundles" }}
{{- $body := last . }}{{ $annotation := "hookwright/renders-ca-bundle" }}{{ $live := dict }}
{{- if (first .).Release.IsUpgrade }}{{ $live = lookup $body.apiVersion $body.kind "" $body.metadata.name }}{{ end }}
{{- $isClientSide := include "hookwright.isPatchedByHelm" $live }}{{ $owners := dict }}
{{- range ($live.metadata).managedFields }}
  {{- $isHelm := include "hookwright.isHelmsEntry" . }}
  {{- if contains `"f:caBundle"` (toJson .fieldsV1) }}{{ $_ := set $owners (empty $isHelm | ternary "other" "helm") true }}{{ end }}
{{- end }}
{{- if or (and $owners.helm (or $isClientSide (not $owners.other))) (and $isClientSide (dig "metadata" "annotations" $annotation "" $live)) }}
  {{- with ($live.spec).caBundle }}{{ $_ := set $body.spec "caBundle" . }}{{ end }}
  {{- range $webhook := $body.webhooks }}
    {{- range $live.webhooks }}{{ if and (eq .name $webhook.name) .clientConfig.caBundle }}{{ $_ := set $webhook.clientConfig "caBundle" .clientConfig.caBundle }}{{ end }}{{ end }}
  {{- end }}
  {{- if $isClientSide }}{{ include "hookwright.overlay" (list $body.metadata (dict "annotations" (dict $annotation "true"))) }}{{ end }}
{{- end }}
{{- end }}
