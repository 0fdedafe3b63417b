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
  {{- $isListed := and (hasPrefix (print $path "/") $name) (regexMatch `\.(ya?ml|json)(\.gz|\.bz2)?$` $inFolder) (not (regexMatch `/(\.|kustomization\.[^/]*$)` $inFolder)) }}
  {{- if or (eq $name $path) $isListed }}
    {{- $isFound = true }}
    {{- $_ := set $into.used $name $content }}
    {{- if include "hookwright.isBinary" $content }}
      {{- $_ := set $it.binaryFiles $name true }}
      {{- $_ := set $into "unread" $name }}
      {{- /* It may hold a Secret. */}}
      {{- if $into.mayHoldSecrets }}{{ $_ := set $it.secretFiles $name true }}{{ end }}
    {{- else }}
      {{- /* A regular expression takes seconds over megabytes. Text has no NUL, so that can stand for each cut. */}}
      {{- $text := print "\n" $content }}
      {{- range list "\n" " " "\r" "\t" }}{{ $text = replace (print "\n---" .) (print "\n\x00" .) $text }}{{ end }}
      {{- range splitList "\x00" $text }}
        {{- $parsed := dict "text" . }}{{ include "hookwright.parse" $parsed }}
        {{- $document := $parsed.document }}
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

{{/*
Sets .document to the YAML in .text. Nearly all of a CRD is its versions, of which the chart needs nothing. So if
all that it does need comes before those, as generators write it, the rest is not parsed.
*/}}
{{- define "hookwright.parse" }}
{{- $parts := splitn "\n  versions:" 2 .text }}
{{- $head := empty $parts._1 | ternary "" $parts._0 | fromYaml }}{{ $spec := kindIs "map" $head.spec | ternary $head.spec dict }}
{{- $isEnough := and (eq (toString $head.kind) "CustomResourceDefinition") $head.apiVersion $head.metadata $spec.group $spec.names $spec.scope }}
{{- if $isEnough }}{{ $_ := set . "document" $head }}{{ else }}{{ $_ := set . "document" (fromYaml .text) }}{{ end }}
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

{{/* Not empty for gzip, bzip2, UTF-16 and whatever else is not UTF-8. `upper` turns a bad byte into U+FFFD. */}}
{{- define "hookwright.isBinary" }}{{ if or (hasPrefix "BZh" .) (contains "\x00" .) (contains "\ufffd" (upper .)) }}true{{ end }}{{ end }}

{{/* Sets .value to what .root has at the dotted path .field. */}}
{{- define "hookwright.field" }}
{{- $value := .root }}
{{- range splitList "." .field }}
  {{- if and (kindIs "map" $value) (hasKey $value .) }}{{ $value = get $value . }}{{ else }}{{ $value = "" }}{{ end }}
{{- end }}
{{- $_ := set . "value" $value }}
{{- end }}
