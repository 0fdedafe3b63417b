{{/*
Finds the manifests at .path, which the plan has at .place, among the files that .state was given. Adds them to
.found, and the files to .used. A path that the chart cannot read, in the image for example, sets .unread.
*/}}
{{- define "hookwright.readPath" }}
{{- $into := . }}{{ $state := .state }}{{ $isFound := false }}
{{- $path := clean .path | trimPrefix "/etc/hookwright/" }}
{{- range $name, $content := $state.files }}
  {{- /* Like the binary, take only the manifest files of a folder, and ignore hidden files. */}}
  {{- $inFolder := trimPrefix $path $name | lower }}
  {{- $isListed := and (hasPrefix (print $path "/") $name) (regexMatch `\.(ya?ml|json)(\.gz|\.bz2)?$` $inFolder) (not (regexMatch `/(\.|kustomization\.[^/]*$)` $inFolder)) }}
  {{- if or (eq $name $path) $isListed }}
    {{- $isFound = true }}
    {{- $_ := set $into.used $name $content }}
    {{- if include "hookwright.isBinary" $content }}
      {{- $_ := set $state.binaryFiles $name true }}
      {{- $_ := set $into "unread" $name }}
      {{- /* The chart cannot read this file, so it must assume that the file holds a Secret. */}}
      {{- if $into.mayHoldSecrets }}{{ $_ := set $state.secretFiles $name true }}{{ end }}
    {{- else }}
      {{- $split := dict "text" $content "place" $name "skipsCrdVersions" true }}
      {{- include "hookwright.splitDocuments" $split }}
      {{- range $index, $document := $split.documents }}
        {{- $read := dict "document" $document "place" $name "found" list }}
        {{- include "hookwright.readDocument" $read }}
        {{- if eq (toString $document.kind) "CustomResourceDefinition" }}{{ $_ := set (first $read.found) "text" (index $split.texts $index) }}{{ end }}
        {{- if $read.hasSecret }}{{ $_ := set $state.secretFiles $name true }}{{ end }}
        {{- $_ := set $into "found" (concat $into.found $read.found) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $isFound }}
{{- else if or (isAbs $path) $state.hasMounts }}
  {{- $_ := set $into "unread" $path }}
{{- else if $state.files }}
  {{- fail (printf "hookwright: %s is %q, but no manifest among the files given to hookwright.render is at that path. They are: %s" .place .path (keys $state.files | sortAlpha | join ", " | abbrev 400)) }}
{{- else }}
  {{- fail (printf "hookwright: %s is %q, but hookwright.render got no files. Pass them as `files`, and see that the glob matches; or give an absolute path in the image" .place .path) }}
{{- end }}
{{- end }}

{{/*
Splits .text where Helm would. Sets .documents to those that are not empty, and .texts to their texts. .place names the
text in a message.

Nearly all of a CRD is its versions, and the chart needs nothing from those. So with .skipsCrdVersions, they are not
parsed if all that the chart needs comes before them, which is how generators write a CRD.
*/}}
{{- define "hookwright.splitDocuments" }}
{{- $split := . }}{{ $documents := list }}{{ $texts := list }}
{{- range $text := print "\n" .text | splitList "\n---" }}
  {{- $parts := splitn "\n  versions:" 2 $text }}
  {{- $document := and $split.skipsCrdVersions $parts._1 | empty | ternary "" $parts._0 | fromYaml }}
  {{- $spec := kindIs "map" $document.spec | ternary $document.spec dict }}
  {{- if not (and (eq (toString $document.kind) "CustomResourceDefinition") $document.apiVersion $document.metadata $spec.group $spec.names $spec.scope) }}
    {{- $document = print $text "\n" | fromYaml }}
  {{- end }}
  {{- with $document.Error }}{{ fail (printf "hookwright: document %d of %s is not valid YAML: %s" (len $documents | add1) $split.place .) }}{{ end }}
  {{- if $document }}{{ $documents = append $documents $document }}{{ $texts = append $texts $text }}{{ end }}
{{- end }}
{{- $_ := set (set . "documents" $documents) "texts" $texts }}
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

{{/* Prints true for content that is not UTF-8 text, such as gzip. `upper` turns each invalid byte into U+FFFD. */}}
{{- define "hookwright.isBinary" }}{{ if or (hasPrefix "BZh" .) (contains "\x00" .) (replace "\ufffd" "?" . | upper | contains "\ufffd") }}true{{ end }}{{ end }}

{{/* Sets .value to what .root has at the dotted path .field. */}}
{{- define "hookwright.field" }}
{{- $value := .root }}
{{- range splitList "." .field }}
  {{- if and (kindIs "map" $value) (hasKey $value .) }}{{ $value = get $value . }}{{ else }}{{ $value = "" }}{{ end }}
{{- end }}
{{- $_ := set . "value" $value }}
{{- end }}
