{{/*
Finds the manifests at .path, which the plan has at .place, among the files that .it was given. Adds them to
.found, and the files to .used. A path that the chart cannot read, in the image for example, sets .unread.
*/}}
{{- define "hookwright.readPath" }}
{{- $into := . }}{{ $it := .it }}{{ $isFound := false }}
{{- $path := clean .path | trimPrefix "/etc/hookwright/" }}
{{- range $name, $content := $it.files }}
  {{- /* In a folder, the binary takes only manifests, and passes over what is hidden. */}}
  {{- $inFolder := trimPrefix $path $name | lower }}
  {{- $isListed := and (hasPrefix (print $path "/") $name) (regexMatch `\.(ya?ml|json)(\.gz)?$` $inFolder) (not (regexMatch `/(\.|kustomization\.[^/]*$)` $inFolder)) }}
  {{- if or (eq $name $path) $isListed }}
    {{- $isFound = true }}
    {{- $_ := set $into.used $name $content }}
    {{- if include "hookwright.isBinary" $content }}
      {{- $_ := set $into "unread" $name }}
      {{- /* It may hold a Secret. */}}
      {{- if $into.mayHoldSecrets }}{{ $_ := set $it.secretFiles $name true }}{{ end }}
    {{- else }}
      {{- range regexSplit `(?m)^---(\s|$)` $content -1 }}
        {{- $document := fromYaml . }}
        {{- with $document.Error }}{{ fail (printf "hookwright: %s is not valid YAML: %s" $name .) }}{{ end }}
        {{- $read := dict "document" $document "place" $name "found" list }}
        {{- include "hookwright.readDocument" $read }}
        {{- if $read.hasSecret }}{{ $_ := set $it.secretFiles $name true }}{{ end }}
        {{- $_ := set $into "found" (concat $into.found $read.found) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $isFound }}
{{- else if or (isAbs $path) $it.hasMounts }}
  {{- $_ := set $into "unread" $path }}
{{- else if $it.files }}
  {{- fail (printf "hookwright: %s is %q, but no manifest among the files given to hookwright.render is at that path. They are: %s" .place .path (keys $it.files | sortAlpha | join ", " | abbrev 400)) }}
{{- else }}
  {{- fail (printf "hookwright: %s is %q, but hookwright.render got no files. Pass them as `files`, and see that the glob matches; or give an absolute path in the image" .place .path) }}
{{- end }}
{{- end }}

{{/* Adds .document, or each item of a `kind: List`, to .found as an entry. Sets .hasSecret if one is a Secret. */}}
{{- define "hookwright.readDocument" }}
{{- $read := . }}{{ $document := .document }}
{{- if not $document }}
{{- else if not (kindIs "map" $document) }}
  {{- fail (printf "hookwright: %s must be a manifest or a path" .place) }}
{{- else if and (hasSuffix "List" (toString $document.kind)) (hasKey $document "items") }}
  {{- range $document.items }}{{ include "hookwright.readDocument" (set $read "document" .) }}{{ end }}
{{- else }}
  {{- range $field := list "apiVersion" "kind" "metadata.name" }}
    {{- $found := dict "root" $document "field" $field }}{{ include "hookwright.field" $found }}
    {{- if not (and $found.value (kindIs "string" $found.value)) }}
      {{- fail (printf "hookwright: a manifest in %s has no %s, or one that is not text" $read.place $field) }}
    {{- end }}
  {{- end }}
  {{- if eq (lower $document.kind) "secret" }}{{ $_ := set . "hasSecret" true }}{{ end }}
  {{- $_ := set . "found" (append .found (dict "entry" $document "place" .place "isManifest" true)) }}
{{- end }}
{{- end }}

{{/* Not empty for gzip, UTF-16 and whatever else is not UTF-8. A regular expression sees a bad byte as U+FFFD. */}}
{{- define "hookwright.isBinary" }}{{ if regexMatch `[\x00\x{fffd}]` . }}true{{ end }}{{ end }}

{{/* Sets .value to what .root has at the dotted path .field. */}}
{{- define "hookwright.field" }}
{{- $value := .root }}
{{- range splitList "." .field }}
  {{- if and (kindIs "map" $value) (hasKey $value .) }}{{ $value = get $value . }}{{ else }}{{ $value = "" }}{{ end }}
{{- end }}
{{- $_ := set . "value" $value }}
{{- end }}
