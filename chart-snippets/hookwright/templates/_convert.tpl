{{/*
Builds a plan from a parent chart's own templates while that chart is rendered, so that the plan follows every name and
every value. `hookwright init` writes the calls of these templates, and docs/moving.md describes the conversion.

A conversion is a named template of the parent chart that prints YAML with these keys:

  crdFolders   true if the plan upgrades the CRDs under crds/
  certificates optional: keys such as `duration`, which are set on each of the plan's certificates
  values       optional: the chart's defaults for hookwright's values
  templates    the settings of each template that is read, by its path. Without settings, it is only read.
    takes      any of crds, certgen, certificates and webhooks
    keys       the recipe for each generated key of the template's Secrets
    restarts   true if the pods that use those Secrets are restarted when a value changes
    kinds      the kinds, as KIND.GROUP, that a stage applies
    switch     for a dependency's template: the .value that turns it off, and its .original and .converted settings
*/}}

{{/* Renders the Jobs of a conversion. Takes a list: the parent's context, and the name of the conversion. */}}
{{- define "hookwright.convert" }}
{{- $work := dict "root" (first .) "name" (last .) "crds" dict "plan" dict }}
{{- include "hookwright.readConversion" $work }}
{{- if $work.conversion.crdFolders }}{{ include "hookwright.readCrdFolders" $work }}{{ end }}
{{- $documents := list }}{{ $resources := list }}
{{- range $path, $settings := $work.conversion.templates }}
  {{- $template := dict "work" $work "path" $path "settings" ($settings | default dict) }}
  {{- include "hookwright.readTemplate" $template }}
  {{- $documents = concat $documents $template.documents }}
  {{- if $template.settings.kinds }}{{ $_ := set (set $work.plan "name" (include "hookwright.unnestedName" $work.context)) "prune" true }}{{ end }}
{{- end }}
{{- range $documents }}
  {{- if eq .fate "crd" }}{{ $_ := set $work.crds .name (dict "text" .text) }}{{ end }}
  {{- if eq .fate "secret" }}{{ $_ := merge $work.context (dict "secretForms" (dict (print .namespace "/" .name) (hasKey .body "data" | ternary "data" "stringData"))) }}{{ end }}
  {{- if eq .fate "resource" }}{{ $resources = append $resources .body }}{{ end }}
{{- end }}
{{- $_ := set (set (set (set $work "documents" $documents) "certificates" list) "secrets" list) "stages" list }}
{{- with $resources }}{{ $_ := set $work "stages" (list (dict "apply" .)) }}{{ end }}
{{- include "hookwright.convertCertgen" $work }}
{{- include "hookwright.convertCertificates" $work }}
{{- include "hookwright.convertSecrets" $work }}
{{- range $work.certificates }}{{ include "hookwright.overlay" (list . ($work.conversion.certificates | default dict)) }}{{ end }}
{{- range $key := list "certificates" "secrets" "stages" }}{{ with get $work $key }}{{ $_ := set $work.plan $key . }}{{ end }}{{ end }}
{{- include "hookwright.renderWork" $work }}
{{- end }}

{{/* Prints those objects of the calling template that stay with Helm. Takes the same list as hookwright.convert. */}}
{{- define "hookwright.remainder" }}
{{- $work := dict "root" (first .) "name" (last .) }}
{{- include "hookwright.readConversion" $work }}
{{- $path := print "templates" (trimPrefix $work.root.Template.BasePath $work.root.Template.Name) }}
{{- if not (hasKey $work.conversion.templates $path) }}
  {{- fail (printf "hookwright: %s is not among the templates that %q lists. Add it there, or correct its path" $path $work.name) }}
{{- end }}
{{- $template := dict "work" $work "path" $path "settings" (get $work.conversion.templates $path) "isRemainder" true }}
{{- include "hookwright.readTemplate" $template }}
{{- range $template.documents }}
{{- if eq .fate "helm" }}
{{- if and (has "webhooks" .takes) (or .body.webhooks (eq .kind "APIService")) }}{{ include "hookwright.prepareForInjection" (set . "work" $work) }}{{ end }}
---
{{ .text }}
{{- end }}
{{- end }}
{{- end }}

{{/* Prints a template without the lines that differ between two renderings, for a checksum. Takes the arguments of `include`. */}}
{{- define "hookwright.stableText" }}
{{- $texts := list }}
{{- range until 2 }}
  {{- $texts = append $texts (include "hookwright.original" (dict "context" (last $) "name" (first $)) | splitList "\n") }}
{{- end }}
{{- $stable := list }}
{{- range first $texts }}{{ if has . (last $texts) }}{{ $stable = append $stable . }}{{ end }}{{ end }}
{{- join "\n" $stable }}
{{- end }}

{{/* Prints what the template .name rendered before its conversion. It gets a copy of the values, which it may change. */}}
{{- define "hookwright.original" }}
{{- $context := set (set (omit .context) "Values" (deepCopy .context.Values)) "forHookwright" true }}
{{- include .name $context }}
{{- end }}

{{- define "hookwright.readConversion" }}
{{- $_ := set . "conversion" (include .name .root | fromYaml) }}
{{- with .conversion.Error }}{{ fail (printf "hookwright: the template %q is not valid YAML: %s" $.name .) }}{{ end }}
{{- include "hookwright.findOwnContext" . }}
{{- $_ := set .context "isConversion" true }}{{ $_ := set . "defaults" (.conversion.values | default dict) }}
{{- end }}

{{/*
Renders the template at .path, and sets .documents. Each has a .text, .body, .kind, .name, .namespace and .place, the
.settings and .takes of its template, and a .fate: helm, crd, certgen, certgenSupport, secret or resource.
*/}}
{{- define "hookwright.readTemplate" }}
{{- $template := . }}{{ $settings := .settings }}{{ $documents := list }}
{{- include "hookwright.findTemplate" . }}
{{- /* A second rendering shows which of a Secret's values are generated. */}}
{{- $renderings := list }}
{{- range empty .context | ternary 0 (and $settings.keys (not .isRemainder) | empty | ternary 1 2) | until }}
  {{- $text := include "hookwright.original" (dict "context" $template.context "name" $template.context.Template.Name) }}
  {{- /* Helm removes this from a template's final output, but not from what `include` returns. */}}
  {{- $split := dict "text" (replace (print "<no" " value>") "" $text) "place" $template.path "skipsCrdVersions" true }}
  {{- include "hookwright.splitDocuments" $split }}
  {{- $renderings = append $renderings $split }}
{{- end }}
{{- range $index, $body := (first $renderings).documents }}
  {{- $document := dict "body" $body "text" (index (first $renderings).texts $index) "again" (index (last $renderings).documents $index) }}
  {{- $_ := set (set (set $document "kind" (toString $body.kind)) "name" (toString ($body.metadata).name)) "place" $template.path }}
  {{- $_ := set $document "namespace" (($body.metadata).namespace | default $template.work.root.Release.Namespace | toString) }}
  {{- $_ := set (set $document "settings" $settings) "takes" ($settings.takes | default list) }}
  {{- $_ := set $document "isHook" (hasKey (($body.metadata).annotations | default dict) "helm.sh/hook") }}
  {{- $_ := set $document "fate" (include "hookwright.fate" $document) }}
  {{- if ne $document.fate "secret" }}{{ include "hookwright.removeCaBundles" $document }}{{ end }}
  {{- $documents = append $documents $document }}
{{- end }}
{{- $_ := set . "documents" $documents }}
{{- end }}

{{/* Sets .context to the one in which .path is rendered. It is empty if that dependency is off, or renders the template itself. */}}
{{- define "hookwright.findTemplate" }}
{{- $context := .work.root }}{{ $switch := .settings.switch }}
{{- $folder := regexFind `^(charts/[^/]+/)*` .path }}
{{- range $folder | splitList "/" | chunk 2 }}
  {{- if and $context (eq (len .) 2) }}{{ $context = get $context.Subcharts (last .) | default dict }}{{ end }}
{{- end }}
{{- if $context }}
  {{- $top := trimSuffix "templates" .work.root.Template.BasePath }}
  {{- $context = set (omit $context) "Template" (dict "BasePath" (print $top $folder "templates") "Name" (print $top .path)) }}
{{- end }}
{{- if and $context $switch }}
  {{- $values := deepCopy $context.Values }}{{ $holder := $values }}
  {{- range initial $switch.value }}{{ $holder = get $holder . | default dict }}{{ end }}
  {{- $isOff := deepEqual (get $holder (last $switch.value)) $switch.converted }}
  {{- $_ := set $holder (last $switch.value) $switch.original }}
  {{- $context = $isOff | ternary (set $context "Values" $values) dict }}
{{- end }}
{{- $_ := set . "context" $context }}
{{- end }}

{{/* Prints what becomes of one document. */}}
{{- define "hookwright.fate" }}
{{- $support := list "ServiceAccount" "Role" "RoleBinding" "ClusterRole" "ClusterRoleBinding" "NetworkPolicy" "CiliumNetworkPolicy" "PodSecurityPolicy" }}
{{- $keys := list }}
{{- if eq .kind "Secret" }}{{ $keys = keys (.body.data | default dict) (.body.stringData | default dict) }}{{ end }}
{{- $isGenerated := and $keys (include "hookwright.hasPlaceholder" .text) }}
{{- range $keys }}{{ $isGenerated = or $isGenerated (hasKey ($.settings.keys | default dict) .) }}{{ end }}
{{- if $isGenerated }}secret
{{- else if and (has "crds" .takes) (eq .kind "CustomResourceDefinition") (eq (toString .body.apiVersion) "apiextensions.k8s.io/v1") }}crd
{{- else if and (has "certgen" .takes) (eq .kind "Job") (contains "-secret-name" .text) }}certgen
{{- else if and (has "certgen" .takes) .isHook (has .kind $support) }}certgenSupport
{{- else if and (not .isHook) (has (print .kind "." (toString .body.apiVersion | dir)) (.settings.kinds | default list)) }}resource
{{- else }}helm
{{- end }}
{{- end }}

{{/* Sets .workloads to the targets of those among .work.documents whose pods use the Secret .name in .namespace. */}}
{{- define "hookwright.findReaders" }}
{{- $secret := . }}{{ $workloads := list }}
{{- $use := printf `"(secretName":|(secret|secretRef|secretKeyRef)":\{("key":"[^"]*",|"items":\[[^\]]*\],)?"name":)"%s"` (regexQuoteMeta .name) }}
{{- range .work.documents }}
  {{- if and (has .kind (list "Deployment" "StatefulSet" "DaemonSet")) (not .isHook) (eq .namespace $secret.namespace) (regexMatch $use (toJson .body.spec)) }}
    {{- $workloads = append $workloads (print (lower .kind) "/" .name) }}
  {{- end }}
{{- end }}
{{- $_ := set . "workloads" $workloads }}
{{- end }}

{{/*
If the plan injects a CA into this document, removes its own CA bundles, and sets its .text.

The post Job is what injects that CA, so a webhook must not be asked to admit the Job. The exemption covers only objects
with hookwright's label that are in the release's namespace, or are cluster-wide roles and bindings.
*/}}
{{- define "hookwright.prepareForInjection" }}
{{- $document := . }}{{ $isInjected := .issuer }}
{{- range $path, $settings := .work.conversion.templates }}
  {{- if not (has "certgen" (($settings).takes | default list)) }}{{ continue }}{{ end }}
  {{- $template := dict "work" $document.work "path" $path "settings" $settings }}
  {{- include "hookwright.readTemplate" $template }}
  {{- include "hookwright.readCertgenCalls" $template }}
  {{- range $template.calls }}{{ $isInjected = or $isInjected (has (print (lower $document.kind) "/" $document.name) .targets) }}{{ end }}
{{- end }}
{{- $test := `has(object.metadata) && has(object.metadata.labels) && 'app.kubernetes.io/name' in object.metadata.labels && object.metadata.labels['app.kubernetes.io/name'] == 'hookwright'` }}
{{- $test = printf `!(object != null && %s && (request.resource.resource in ['clusterroles', 'clusterrolebindings'] || has(object.metadata.namespace) && object.metadata.namespace == '%s'))` $test .work.root.Release.Namespace }}
{{- if $isInjected }}
  {{- with .body.spec }}{{ $_ := unset . "caBundle" }}{{ end }}
  {{- range $webhook := .body.webhooks }}
    {{- $_ := unset .clientConfig "caBundle" }}{{ $isInTheWay := false }}
    {{- range .rules }}
      {{- $isBuiltIn := regexMatch `[\[,]"(|\*|batch|rbac\.authorization\.k8s\.io)"` (toJson .apiGroups) }}
      {{- $isInTheWay = or $isInTheWay (and $isBuiltIn (regexMatch `"(\*|\*/\*|pods|jobs|serviceaccounts|(cluster)?role(binding)?s)"` (toJson .resources))) }}
    {{- end }}
    {{- if and $isInTheWay (ne (toString .failurePolicy) "Ignore") }}
      {{- $_ := set . "matchConditions" (append (.matchConditions | default list) (dict "name" "not-hookwright" "expression" $test)) }}
    {{- end }}
  {{- end }}
  {{- include "hookwright.renderLiveBundles" (list .work.root .body) }}
  {{- $_ := set . "text" (include "hookwright.json" .body) }}
{{- end }}
{{- end }}
