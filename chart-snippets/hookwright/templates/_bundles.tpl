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
  {{- if $arguments }}{{ $_ := set .state.renderedBundles $target $arguments }}{{ end }}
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
