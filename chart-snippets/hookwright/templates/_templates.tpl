{{/*
Renders a plan together with the Secrets and the CRDs of some of the parent chart's templates. Their other objects are printed
as they are. docs/maintainers.md describes this template. Its argument is a dict:

  root           the parent's context
  plan, values   optional: as for hookwright.render
  upgradeCRDs    optional: true to upgrade the CRDs under crds/ too
  templates      paths below templates/. An entry may also be a dict with that .name, the context of the .dependency
                 that renders the template, and .values to lay over that dependency's. It goes on rendering the other objects
  generatedKeys  the keys whose stored value a user's value must never replace
  stagedKinds    the kinds, as KIND.GROUP, that a stage applies in Helm's place
*/}}
{{- define "hookwright.renderTemplates" }}
{{- with omit . "root" "plan" "values" "upgradeCRDs" "templates" "generatedKeys" "stagedKinds" }}
  {{- fail (printf "hookwright.renderTemplates has no argument %q" (keys . | sortAlpha | first)) }}
{{- end }}
{{- $work := dict "root" .root "plan" .plan "defaults" .values "generatedKeys" (.generatedKeys | default list) }}
{{- include "hookwright.beginWork" $work }}
{{- if .upgradeCRDs }}{{ include "hookwright.readCrdFolders" $work }}{{ end }}
{{- $secrets := list }}{{ $staged := list }}
{{- range $entry := .templates }}
  {{- $template := dict "root" $.root "entry" $entry }}{{ include "hookwright.readTemplate" $template }}
  {{- range $template.documents }}
    {{- $kind := print .body.kind "." (toString .body.apiVersion | dir) }}
    {{- $isHook := hasKey ((.body.metadata).annotations | default dict) "helm.sh/hook" }}
    {{- if include "hookwright.isPlansSecret" (list $work .) }}
      {{- $secrets = append $secrets . }}
    {{- else if or (ne .text .again.text) (contains "hookwrightMarker" .text) }}
      {{- fail (cat
        (printf "hookwright: %s has a generated value in %s/%s." .place (toString .body.kind | lower) .name)
        "Only a Secret can have one, so let that object refer to the Secret"
      ) }}
    {{- else if eq (print .body.kind " " .body.apiVersion) "CustomResourceDefinition apiextensions.k8s.io/v1" }}
      {{- $_ := set $work.crds .name (dict "text" .text) }}
    {{- else if and (has $kind ($.stagedKinds | default list)) (not $isHook) }}
      {{- $staged = append $staged .body }}
    {{- else if not (kindIs "map" $entry) }}
      {{- print "\n---\n" .text "\n" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "hookwright.planSecrets" (list $work $secrets) }}
{{- if .stagedKinds }}
  {{- $name := $work.plan.name | default (include "hookwright.unnestedName" $work.context) }}
  {{- include "hookwright.assign" (list $work.plan (dict "name" $name "prune" true)) }}
{{- end }}
{{- with $staged }}{{ $_ := set $work.plan "stages" (append ($work.plan.stages | default list) (dict "apply" .)) }}{{ end }}
{{- include "hookwright.renderWork" $work }}
{{- end }}

{{/*
Renders the template that .entry names, and sets .documents. Each has a .text, .body, .name, .namespace and .place, and in
.again the .text and .body of a second rendering. The two differ wherever a marker has been used, however it was changed.
*/}}
{{- define "hookwright.readTemplate" }}
{{- $root := .root }}{{ $entry := .entry }}
{{- if not (kindIs "map" $entry) }}{{ $entry = dict "name" $entry }}{{ end }}
{{- $context := omit ($entry.dependency | default $root) }}
{{- $_ := set $context "Template" ($context.Template | default $root.Template) }}
{{- $template := dict "root" $root "context" $context "values" $entry.values "place" $entry.name }}
{{- $_ := set $template "name" (print $root.Template.BasePath "/" $entry.name | clean) }}

{{- /* The first rendering shows which Secrets are the template's own. The others may look up any Secret but those. */}}
{{- $first := merge (dict "scope" (dict "hidesAll" true)) $template }}{{ include "hookwright.renderInScope" $first }}
{{- $own := list }}
{{- range $first.documents }}
  {{- if eq (toString .kind) "Secret" }}
    {{- $own = append $own (print ((.metadata).namespace | default $root.Release.Namespace) "/" (.metadata).name) }}
  {{- end }}
{{- end }}
{{- $one := $first }}{{ $other := $first }}
{{- if $own }}
  {{- $one = merge (dict "scope" (dict "hidden" $own)) $template }}{{ include "hookwright.renderInScope" $one }}
  {{- $other = merge (dict "scope" (dict "hidden" $own)) $template }}{{ include "hookwright.renderInScope" $other }}
{{- else if $first.hasOtherKinds }}
  {{- $one = merge (dict "scope" (dict "hidden" list)) $template }}{{ include "hookwright.renderInScope" $one }}
  {{- $other = merge (dict "scope" (dict "hidden" list)) $template }}{{ include "hookwright.renderInScope" $other }}
{{- end }}
{{- if ne (len $one.texts) (len $other.texts) }}
  {{- fail (printf "hookwright: the number of objects in %s depends on a generated value" $entry.name) }}
{{- end }}

{{- $documents := list }}
{{- range $index, $body := $one.documents }}
  {{- $documents = append $documents (dict
    "body" $body
    "text" (index $one.texts $index)
    "again" (dict "body" (index $other.documents $index) "text" (index $other.texts $index))
    "name" (toString ($body.metadata).name)
    "namespace" (($body.metadata).namespace | default $root.Release.Namespace | toString)
    "place" $entry.name
  ) }}
{{- end }}
{{- $_ := set . "documents" $documents }}
{{- end }}

{{/* Renders the template .name under .scope, and sets .documents and .texts. The template gets a copy of the values to change. */}}
{{- define "hookwright.renderInScope" }}
{{- $values := deepCopy .context.Values }}
{{- range $key, $value := .values }}{{ include "hookwright.overlay" (list $values (dict $key $value)) }}{{ end }}
{{- $text := include "hookwright.includeInScope" (list .root .scope .name (set (omit .context) "Values" $values)) }}
{{- include "hookwright.assign" (list . (dict "text" $text "skipsCrdVersions" true)) }}
{{- include "hookwright.splitDocuments" . }}
{{- range .documents }}
  {{- if ne (toString .kind) "CustomResourceDefinition" }}{{ $_ := set $ "hasOtherKinds" true }}{{ end }}
{{- end }}
{{- end }}
