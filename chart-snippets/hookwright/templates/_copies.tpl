{{/*
The manifests with which leaving objects are rendered once more. Each template here takes a candidate of _candidates.tpl,
and sets its .manifest.
*/}}

{{/*
Copies the fields that Helm or the plan sets, with their live values. Helm 3 removes a field that is missing from this
copy, and in a rollback, one that is only in this copy. So other people's fields are left out.
*/}}
{{- define "hookwright.copyLiveObject" }}
{{- $state := .state }}{{ $live := omit .live "status" }}{{ $fields := .helmFields }}
{{- $wanted := merge (dict "data" dict "binaryData" dict "metadata" (dict "labels" dict "annotations" dict)) (.wanted | default dict) }}
{{- if not $fields }}
  {{- /* A restore from a backup has erased the record of who set what. */}}
  {{- range $key, $_ := omit $live "metadata" }}
    {{- $_ := set $fields (print "f:" $key) dict }}
    {{- if not (has $key (list "data" "binaryData")) }}{{ $wanted = omit $wanted $key }}{{ end }}
  {{- end }}
{{- end }}
{{- /* The plan has every key that the Secret's template still renders. Helm removes the others, as it always did. */}}
{{- $isFromTemplate := and .keys (hasKey ($state.context.secretForms | default dict) (print .namespace "/" .name)) }}
{{- if $isFromTemplate }}{{ $fields = omit $fields "f:data" }}{{ end }}
{{- $copy := dict "live" $live "fields" $fields "wanted" $wanted }}{{ include "hookwright.project" $copy }}
{{- $manifest := merge $copy.result (pick $live "apiVersion" "kind" "type") (dict "metadata" (pick $live.metadata "name" "namespace")) }}
{{- /* Helm writes these itself, since the new pods need them and the Jobs must leave the object alone until `post`. */}}
{{- range $key, $settings := .keys }}
  {{- if not (and (kindIs "map" $settings) (deepEqual $settings.replace true) (hasKey $settings "given")) }}{{ continue }}{{ end }}
  {{- $value := "" }}
  {{- if kindIs "map" $settings.given }}
    {{- if not (hasKey $state.givenFiles (toString $settings.given.file)) }}{{ continue }}{{ end }}
    {{- $value = get $state.givenFiles $settings.given.file }}
  {{- end }}
  {{- if or $value (not (omit $settings "given" "replace")) }}
    {{- include "hookwright.overlay" (list $manifest (dict "data" (dict $key (b64enc $value)))) }}
  {{- end }}
{{- end }}
{{- range $field, $values := .template }}
  {{- include "hookwright.overlay" (list $manifest.metadata (dict $field (include "hookwright.strings" $values | fromYaml))) }}
{{- end }}
{{- $_ := set . "manifest" $manifest }}
{{- if and (eq .kind "Secret") (not .group) }}{{ include "hookwright.spareOthersKeys" . }}{{ end }}
{{- end }}

{{/*
Helm 3 clears a Secret's `data` whenever it goes from a manifest with `data` to one with only `stringData`, and the cluster
does not show which of the two a chart has used. So if others have keys in the Secret, the copy has every key under
`stringData`. At worst that clears the keys that `pre` has just added, and `post` adds those again.
*/}}
{{- define "hookwright.spareOthersKeys" }}
{{- $data := .manifest.data | default dict }}{{ $others := dict }}{{ $isClientSide := include "hookwright.isPatchedByHelm" .live }}
{{- range $key, $value := .live.data }}
  {{- $isHelms := dig "f:data" (print "f:" $key) false $.helmFields | kindIs "map" }}
  {{- if not (or $isHelms (hasKey $data $key)) }}{{ $_ := set $others $key $value }}{{ end }}
{{- end }}
{{- $form := get (.state.context.secretForms | default dict) (print .namespace "/" .name) }}
{{- if and $others (not $form) }}{{ $form = "stringData" }}{{ end }}
{{- $texts := dict }}{{ $areTexts := true }}
{{- range $key, $value := merge $others $data }}
  {{- $_ := set $texts $key (b64dec $value) }}{{ $areTexts = and $areTexts (not (include "hookwright.isBinary" (b64dec $value))) }}
{{- end }}
{{- if and $isClientSide $areTexts (eq $form "stringData") }}{{ $_ := set (unset .manifest "data") "stringData" $texts }}{{ end }}
{{- end }}

{{/* Sets .result to those parts of the map .live that .wanted has too, or that .fields lists in the form of `managedFields`. */}}
{{- define "hookwright.project" }}
{{- $result := dict }}
{{- range $key, $value := .live }}
  {{- $fields := index $.fields (print "f:" $key) }}{{ $wanted := index $.wanted $key }}
  {{- if not (or (kindIs "map" $fields) (hasKey $.wanted $key)) }}{{ continue }}{{ end }}
  {{- $isMapOfKeys := has $key (list "data" "binaryData" "labels" "annotations") }}
  {{- $wantsParts := and (kindIs "map" $wanted) (or $isMapOfKeys (not (kindIs "map" $fields))) }}
  {{- $hasParts := or (omit ($fields | default dict) ".") $wantsParts }}
  {{- if and (kindIs "map" $value) $hasParts }}
    {{- $inner := dict "live" $value "fields" ($fields | default dict) "wanted" (kindIs "map" $wanted | ternary $wanted dict) }}
    {{- include "hookwright.project" $inner }}
    {{- if or $inner.result (not $value) }}{{ $_ := set $result $key $inner.result }}{{ end }}
  {{- else }}
    {{- $_ := set $result $key $value }}
  {{- end }}
{{- end }}
{{- $_ := set . "result" $result }}
{{- end }}

{{/*
If the plan would apply a CRD just as its file has it, Helm applies that file one last time, after `pre` has checked it.
Any other CRD is rendered as it is in the cluster, and `post` updates it.
*/}}
{{- define "hookwright.copyCrd" }}
{{- $state := .state }}{{ $settings := $state.checked.crds }}{{ $file := get $state.crdSources .name }}
{{- $isPatched := hasKey ($settings.patches | default dict) .name }}
{{- $isPlain := not (or .isInjected $settings.migrate (eq (toString $settings.onUnsafe) "keep") $isPatched) }}
{{- /* Helm 4 would conflict with any other owner of the versions, such as a plan that has had this CRD before. */}}
{{- range .live.metadata.managedFields }}
  {{- $ownsVersions := dig "f:spec" "f:versions" false (.fieldsV1 | default dict) | kindIs "map" }}
  {{- if and $ownsVersions (not (include "hookwright.isHelmsEntry" .)) }}{{ $isPlain = false }}{{ end }}
{{- end }}
{{- if and $file $isPlain $state.values.hooks }}
  {{- $_ := set $state.crdsLeftToHelm .name true }}
  {{- $_ := set . "manifest" (omit (hasKey $file "text" | ternary (print $file.text "\n" | fromYaml) (deepCopy $file.entry)) "status") }}
{{- else }}
  {{- include "hookwright.copyLiveObject" . }}
  {{- $_ := set .manifest "spec" .live.spec }}
{{- end }}
{{- end }}

{{/*
A release holds 1 MiB, and now has these CRDs twice. `pre` only checks them, so its copy of a large file loses the
descriptions. Takes the state, and changes its .crdFiles.
*/}}
{{- define "hookwright.shrinkCheckedCrds" }}
{{- $state := . }}{{ $byFile := dict }}
{{- range $name, $source := .crdSources }}
  {{- $_ := set $byFile $source.place (append (get $byFile $source.place | default list) $name) }}
{{- end }}
{{- range $path, $names := $byFile }}
  {{- $canShrink := gt (get $state.crdFiles $path | len) 100000 }}{{ $documents := list }}
  {{- range $names }}{{ $canShrink = and $canShrink (hasKey $state.crdsLeftToHelm .) }}{{ end }}
  {{- if not $canShrink }}{{ continue }}{{ end }}
  {{- range $names }}
    {{- $source := get $state.crdSources . }}
    {{- $crd := hasKey $source "text" | ternary (print $source.text "\n" | fromYaml) $source.entry }}
    {{- $text := include "hookwright.flatJson" $crd }}
    {{- $documents = append $documents (regexReplaceAll `"description": "(?:[^"\\]|\\.)*"` $text `"description": ""`) }}
  {{- end }}
  {{- with $documents }}{{ $_ := set $state.crdFiles $path (join "\n---\n" .) }}{{ end }}
{{- end }}
{{- end }}
