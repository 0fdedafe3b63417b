{{/*
Adds to its argument what the other templates need to know of the plan:

  crds, certificates, waits   those parts, with empty items dropped
  manifests, appliesAny       what the stages apply, as far as the chart can read it
  crdFiles, stageFiles        the delivered files that each part uses
  crdNames, crdsAreOpen       the CRDs' names, and whether there may be others
  kinds                       every kind that can be resolved, by each of its spellings
*/}}
{{- define "hookwright.readPlan" }}
{{- $it := . }}
{{- $crds := .plan.crds | default dict }}
{{- $_ := set . "crds" $crds }}
{{- $_ := set . "certificates" (compact (.plan.certificates | default list)) }}

{{- $definitions := dict "files" .files "used" dict "found" list }}
{{- range compact ($crds.paths | default list) }}{{ include "hookwright.readPath" (set $definitions "path" .) }}{{ end }}
{{- $names := .values.rbac.crdNames | default list }}
{{- $_ := set . "crdsAreOpen" (and $definitions.isUnread (not $names)) }}
{{- if $crds.embedded }}
  {{- $names = concat $names (list "clusterspiffeids.spire.spiffe.io" "clusterfederatedtrustdomains.spire.spiffe.io" "clusterstaticentries.spire.spiffe.io") }}
{{- end }}
{{- range $definitions.found }}{{ $names = append $names .metadata.name }}{{ end }}
{{- $_ := set . "crdNames" (or $crds.embedded $crds.paths | empty | ternary list $names) }}
{{- $_ := set . "crdFiles" $definitions.used }}

{{- $applied := dict "files" .files "used" dict "found" list }}
{{- $waits := list }}
{{- range compact (.plan.stages | default list) }}
  {{- $waits = concat $waits (compact (.wait | default list)) }}
  {{- range compact (.apply | default list) }}
    {{- $_ := set $it "appliesAny" true }}
    {{- if kindIs "string" . }}
      {{- include "hookwright.readPath" (set $applied "path" .) }}
    {{- else }}
      {{- include "hookwright.readDocument" (dict "into" $applied "document" .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and $applied.isUnread .values.rbac.create (not .values.rbac.extraRules) }}
  {{- fail "hookwright: a stage applies a file that the chart cannot read, so it cannot grant the rights for it. Pass the file to hookwright.render, or put the rules that `hookwright rbac` prints into rbac.extraRules" }}
{{- end }}
{{- $_ := set . "waits" $waits }}
{{- $_ := set . "manifests" $applied.found }}
{{- $_ := set . "stageFiles" $applied.used }}

{{- $own := .values.rbac.kinds | default list }}
{{- range concat $definitions.found $applied.found }}
  {{- if eq (toString .kind) "CustomResourceDefinition" }}
    {{- $own = append $own (dict "group" .spec.group "kind" .spec.names.kind "resource" .spec.names.plural "namespaced" (eq .spec.scope "Namespaced") "shortNames" .spec.names.shortNames) }}
  {{- end }}
{{- end }}
{{- /* Of two kinds with one spelling, the later wins: Kubernetes's own, then the plan's, then the add-ons'. */}}
{{- $table := include "hookwright.kinds" . | fromYaml }}
{{- $kinds := dict }}
{{- range $kind := concat $table.addOns $own $table.builtIn }}
  {{- range concat (list (lower $kind.kind) $kind.resource) ($kind.shortNames | default list) }}
    {{- $_ := set $kinds . $kind }}
    {{- $_ := set $kinds (print . "." ($kind.group | default "")) $kind }}
  {{- end }}
{{- end }}
{{- $_ := set . "kinds" $kinds }}
{{- end }}

{{/* Adds the objects in the delivered files at .path to .found, or sets .isUnread. */}}
{{- define "hookwright.readPath" }}
{{- $into := . }}
{{- $path := clean .path }}
{{- $isFound := false }}
{{- range $name, $content := .files }}
  {{- if or (eq $name $path) (hasPrefix (print $path "/") $name) }}
    {{- $isFound = true }}
    {{- $_ := set $into.used $name $content }}
    {{- if and (ne $name $path) (regexMatch "/(\\.|kustomization\\.)" (lower $name)) }}
      {{- /* As the binary passes over them in a folder. */}}
    {{- else if hasSuffix ".gz" (lower $name) }}
      {{- $_ := set $into "isUnread" true }}
    {{- else if has (ext $name | lower) (list ".yaml" ".yml" ".json") }}
      {{- range regexSplit "(?m)^---[ \t]*(#.*)?\r?$" $content -1 }}
        {{- $document := fromYaml . }}
        {{- with $document.Error }}{{ fail (printf "hookwright: %s is not valid YAML: %s" $name .) }}{{ end }}
        {{- include "hookwright.readDocument" (dict "into" $into "document" $document) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not $isFound }}{{ $_ := set $into "isUnread" true }}{{ end }}
{{- end }}

{{- define "hookwright.readDocument" }}
{{- $into := .into }}
{{- if and (hasSuffix "List" (toString .document.kind)) (hasKey .document "items") }}
  {{- range compact (.document.items | default list) }}{{ include "hookwright.readDocument" (dict "into" $into "document" .) }}{{ end }}
{{- else if .document }}
  {{- if not (and .document.apiVersion .document.kind (.document.metadata).name) }}
    {{- fail "hookwright: every manifest in the plan needs an apiVersion, a kind and a metadata.name" }}
  {{- end }}
  {{- $_ := set $into "found" (append $into.found .document) }}
{{- end }}
{{- end }}

{{/* The address of .manifest, or of .target (`kind/name` or a map), as JSON. .namespace is the default. */}}
{{- define "hookwright.address" }}
{{- $kind := "" }}{{ $name := "" }}{{ $namespace := .namespace }}
{{- with .manifest }}
  {{- $kind = print (lower .kind) "." (contains "/" .apiVersion | ternary (dir .apiVersion) "") }}
  {{- $name = (.metadata).name }}
  {{- $namespace = (.metadata).namespace | default $namespace }}
{{- else }}
  {{- $target := kindIs "map" .target | ternary .target (dict "target" .target) }}
  {{- $parts := toString $target.target | splitList "/" }}
  {{- if ne (len $parts) 2 }}{{ fail (printf "hookwright: %q is not a target; write kind/name" (toString $target.target)) }}{{ end }}
  {{- $kind = regexReplaceAll "^([^.]+)\\.v[0-9][a-z0-9]*\\." (first $parts | lower) "${1}." }}
  {{- $name = last $parts }}
  {{- $namespace = $target.namespace | default $namespace }}
{{- end }}
{{- $found := get .it.kinds $kind }}
{{- if not $found }}
  {{- fail (printf "hookwright: the kind %q is not known to the chart; add it to rbac.kinds as {group, kind, resource, namespaced}" (trimSuffix "." $kind)) }}
{{- end }}
{{- dict "group" ($found.group | default "") "resource" $found.resource "name" $name "namespace" (empty $found.namespaced | ternary "" $namespace) "home" $namespace | toJson }}
{{- end }}
