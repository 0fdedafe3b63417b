{{/*
Finds the manifests at a path among the files that the chart was given. Takes a list: a dict with the .state, the path,
and the path's place in the plan. Adds the manifests to that dict's .found, and the files to its .used. A path that the
chart cannot read, in the image for example, sets its .unread.
*/}}
{{- define "hookwright.readPath" }}
{{- $into := first . }}{{ $written := index . 1 }}{{ $place := last . }}{{ $state := $into.state }}{{ $isFound := false }}
{{- $path := clean $written | trimPrefix "/etc/hookwright/" }}
{{- range $name, $content := $state.files }}
  {{- /* Like the binary, take only the manifest files of a folder, and ignore hidden files. */}}
  {{- $inFolder := trimPrefix $path $name | lower }}
  {{- $isManifest := regexMatch `\.(ya?ml|json)(\.gz|\.bz2)?$` $inFolder }}
  {{- $isListed := and (hasPrefix (print $path "/") $name) $isManifest (not (regexMatch `/(\.|kustomization\.[^/]*$)` $inFolder)) }}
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
        {{- if eq (toString $document.kind) "CustomResourceDefinition" }}
          {{- $_ := set (first $read.found) "text" (index $split.texts $index) }}
        {{- end }}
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
  {{- fail (cat
    (printf "hookwright: %s is %q, but no manifest among the files given to hookwright.render is at that path." $place $written)
    "They are:" (keys $state.files | sortAlpha | join ", " | abbrev 400)
  ) }}
{{- else }}
  {{- fail (cat
    (printf "hookwright: %s is %q, but hookwright.render got no files." $place $written)
    "Pass them as `files`, and see that the glob matches; or give an absolute path in the image"
  ) }}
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
  {{- $parts := splitn "\n  versions:" 2 $text }}{{ $document := dict }}
  {{- if and $split.skipsCrdVersions $parts._1 }}{{ $document = fromYaml $parts._0 }}{{ end }}
  {{- $spec := kindIs "map" $document.spec | ternary $document.spec dict }}
  {{- $isCrd := eq (toString $document.kind) "CustomResourceDefinition" }}
  {{- if not (and $isCrd $document.apiVersion $document.metadata $spec.group $spec.names $spec.scope) }}
    {{- $document = print $text "\n" | fromYaml }}
  {{- end }}
  {{- with $document.Error }}
    {{- fail (printf "hookwright: document %d of %s is not valid YAML: %s" (len $documents | add1) $split.place .) }}
  {{- end }}
  {{- if $document }}{{ $documents = append $documents $document }}{{ $texts = append $texts $text }}{{ end }}
{{- end }}
{{- include "hookwright.assign" (list . (dict "documents" $documents "texts" $texts)) }}
{{- end }}

{{/* Adds .document, or each item of a `kind: List`, to .found as an entry. Sets .hasSecret if one is a Secret. */}}
{{- define "hookwright.readDocument" }}
{{- $read := . }}{{ $document := .document }}
{{- if not $document }}
{{- else if not (kindIs "map" $document) }}
  {{- fail (printf "hookwright: %s must be a manifest or a path" .place) }}
{{- else if and (hasSuffix "List" (toString $document.kind)) (hasKey $document "items") }}
  {{- range $document.items }}
    {{- $_ := set $read "document" . }}
    {{- include "hookwright.readDocument" $read }}
  {{- end }}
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
{{- define "hookwright.isBinary" }}
{{- if or (hasPrefix "BZh" .) (contains "\x00" .) (replace "\ufffd" "?" . | upper | contains "\ufffd") }}true{{ end }}
{{- end }}

{{/* Sets .value to what .root has at the dotted path .field. */}}
{{- define "hookwright.field" }}
{{- $value := .root }}
{{- range splitList "." .field }}
  {{- if and (kindIs "map" $value) (hasKey $value .) }}{{ $value = get $value . }}{{ else }}{{ $value = "" }}{{ end }}
{{- end }}
{{- $_ := set . "value" $value }}
{{- end }}
