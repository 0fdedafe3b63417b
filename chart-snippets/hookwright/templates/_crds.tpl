{{/*
Upgrades the CRDs under crds/ of a chart and of each enabled dependency, which Helm itself only installs. Takes the
context of a chart that depends on hookwright:

  {{ include "hookwright.upgradeCRDs" . }}

Or it takes a dict with that context as `root`, and with the `plan` and `values` of hookwright.render.
*/}}
{{- define "hookwright.upgradeCRDs" }}
{{- $work := dict "root" . }}
{{- if and (kindIs "map" .) (hasKey . "root") }}{{ $work = dict "root" .root "plan" .plan "defaults" .values }}{{ end }}
{{- include "hookwright.beginWork" $work }}
{{- include "hookwright.readCrdFolders" $work }}
{{- include "hookwright.renderWork" $work }}
{{- end }}

{{/* Prepares a dict with the parent's context as .root, and any .plan. Sets its .context, its empty .crds, and the .settings for those. */}}
{{- define "hookwright.beginWork" }}
{{- include "hookwright.findOwnContext" . }}
{{- $plan := .plan | default dict | deepCopy }}
{{- with $plan.Error }}{{ fail (print "hookwright: the plan is not valid YAML: " .) }}{{ end }}
{{- $settings := dict "crds" (deepCopy ($plan.crds | default dict)) }}
{{- include "hookwright.overlay" (list $settings (pick (.context.Values.overrides | default dict) "crds")) }}
{{- include "hookwright.assign" (list . (dict "plan" $plan "crds" dict "settings" $settings)) }}
{{- end }}

{{/* Sets .context to a copy of this chart's context, which may have an alias among the dependencies of .root. */}}
{{- define "hookwright.findOwnContext" }}
{{- $subcharts := dict }}
{{- if kindIs "map" .root }}{{ $subcharts = .root.Subcharts }}{{ end }}
{{- range $subchart := $subcharts }}
  {{- if and (kindIs "map" .Values.jobs) (hasKey .Values.jobs "postCleanup") }}{{ $_ := set $ "context" (omit $subchart) }}{{ end }}
{{- end }}
{{- if not .context }}
  {{- fail (cat
    "hookwright: this template takes the context of a chart that has hookwright among its own dependencies."
    "Pass it `.`, or `$` inside a range"
  ) }}
{{- end }}
{{- end }}

{{/* Adds the CRDs under crds/ of .root and of its dependencies to .crds, by name. Other objects there are left to Helm. */}}
{{- define "hookwright.readCrdFolders" }}
{{- $work := . }}{{ $prefix := .prefix | default "" }}
{{- $skips := false }}
{{- range kindIs "slice" .defaults | ternary .defaults (list .defaults) }}{{ $skips = or $skips (. | default dict).skipCRDs }}{{ end }}
{{- $skips = hasKey .context.Values "skipCRDs" | ternary .context.Values.skipCRDs $skips }}
{{- $files := dict }}
{{- if not $skips }}{{ $files = .root.Files.Glob "crds/**" }}{{ end }}
{{- range $path, $content := $files }}
  {{- if not (regexMatch `\.(ya?ml|json)$` (lower $path)) }}{{ continue }}{{ end }}
  {{- $split := dict "text" (toString $content) "place" (print $prefix $path) "skipsCrdVersions" true }}
  {{- include "hookwright.splitDocuments" $split }}
  {{- range $index, $document := $split.documents }}
    {{- $isList := hasSuffix "List" (toString $document.kind) }}{{ $objects := list $document }}
    {{- if $isList }}{{ $objects = $document.items }}{{ end }}
    {{- range $crd := $objects }}
      {{- if ne (toString $crd.kind) "CustomResourceDefinition" }}{{ continue }}{{ end }}
      {{- $name := toString ($crd.metadata).name }}{{ $text := index $split.texts $index }}
      {{- if $isList }}{{ $text = include "hookwright.json" $crd }}{{ end }}
      {{- with get $work.crds $name }}
        {{- if or (eq .text $text) (include "hookwright.isExcluded" (list $work.settings $name)) }}{{ continue }}{{ end }}
        {{- if not (deepEqual (fromYaml .text).spec (fromYaml $text).spec) }}
          {{- fail (cat
            (printf "hookwright: %s and %s have different versions of the CRD %s," .place $split.place $name)
            "so it is not clear which to apply. Turn one of them off, bring both to the same version,"
            "or list that CRD under hookwright's value overrides.crds.exclude"
          ) }}
        {{- end }}
      {{- else }}
        {{- $_ := set $work.crds $name (dict "text" $text "place" $split.place) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $subchart := .root.Subcharts }}
  {{- include "hookwright.readCrdFolders" (dict
    "root" $subchart
    "prefix" (print $prefix "charts/" $name "/")
    "crds" $work.crds
    "context" $work.context
    "defaults" $work.defaults
    "settings" $work.settings
  ) }}
{{- end }}
{{- end }}

{{/*
Renders .plan together with .crds. Each file becomes a ConfigMap, which holds 1 MiB, and Helm rewrites the whole
release for each one. So the CRDs are packed into as few files as will hold them.
*/}}
{{- define "hookwright.renderWork" }}
{{- $files := dict }}{{ $file := "" }}{{ $limit := 1000000 }}
{{- range .crds }}
  {{- $text := .text }}
  {{- if gt (len $text) $limit }}{{ $text = include "hookwright.flatJson" (fromYaml $text) }}{{ end }}
  {{- if gt (add (len $file) (len $text)) $limit }}
    {{- if $file }}{{ $_ := set $files (printf "collected-crds/%d.yaml" (len $files)) $file }}{{ end }}{{ $file = "" }}
  {{- end }}
  {{- $file = print $file "---\n" $text "\n" }}
{{- end }}
{{- if $file }}
  {{- $_ := set $files (printf "collected-crds/%d.yaml" (len $files)) $file }}
  {{- $crds := .plan.crds | default dict }}
  {{- $_ := set $crds "paths" (append ($crds.paths | default list) "collected-crds") }}
  {{- $_ := set .plan "crds" $crds }}
{{- end }}
{{- if or (values .plan | compact) (.context.Values.overrides).stages }}
  {{- include "hookwright.render" (dict "context" .context "plan" .plan "files" $files "values" .defaults) }}
{{- end }}
{{- end }}
