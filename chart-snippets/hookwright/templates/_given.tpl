{{/*
Moves each `given` value of the plan into a file, which reaches the Jobs in a Secret. This runs before anything checks
or copies the plan, so that no such value can end up in a message or a ConfigMap. Takes the state, and sets its .givenFiles.
*/}}
{{- define "hookwright.moveGivenValues" }}
{{- $files := dict }}
{{- $secrets := kindIs "slice" .plan.secrets | ternary .plan.secrets list }}
{{- range $index, $secret := $secrets }}
  {{- if not (and (kindIs "map" $secret) (kindIs "map" $secret.keys)) }}{{ continue }}{{ end }}
  {{- range $name, $key := $secret.keys }}
    {{- if and (kindIs "map" $key) (kindIs "map" $key.text) $key.text }}
      {{- /* The chart must read a text, to grant the permissions for the Secrets that it refers to. */}}
      {{- $path := toString $key.text.file | clean }}
      {{- if not (hasKey $.files $path) }}
        {{- $place := printf "plan.secrets[%d].keys.%s.text" $index $name }}
        {{- fail (printf "hookwright: %s must be text, or {file: PATH} with a file that hookwright.render was given" $place) }}
      {{- end }}
      {{- $_ := set $key "text" (get $.files $path) }}
    {{- end }}
    {{- if not (and (kindIs "map" $key) (hasKey $key "given")) }}{{ continue }}{{ end }}
    {{- $place := printf "plan.secrets[%d].keys.%s.given" $index $name }}{{ $value := $key.given }}
    {{- if and (kindIs "map" $value) (hasKey $value "file") (eq (len $value) 1) }}
      {{- /* The file is one that hookwright.render was given, or else it is in one of the Job's extra volumes. */}}
      {{- $path := toString $value.file | clean }}
      {{- if not (hasKey $.files $path) }}{{ continue }}{{ end }}
      {{- $value = get $.files $path }}
    {{- else if or (kindIs "invalid" $value) (has (toJson $value) (list "{}" "[]")) }}
      {{- $value = "" }}
    {{- else if not (kindIs "string" $value) }}
      {{- fail (cat "hookwright:" $place "must be text. Quote the value, because YAML changes one that looks like a number or a boolean") }}
    {{- else if regexMatch `^(%!.?\(<nil>\)|<nil>)$` $value }}
      {{- fail (printf `hookwright: %s holds what Helm prints for a value that is not set. Pipe the value through default ""` $place) }}
    {{- else }}
      {{- /* Helm removes this from a template's final output, but not from what `include` returns. */}}
      {{- $value = replace (print "<no" " value>") "" $value }}
    {{- end }}
    {{- $path := printf "given-values/%d/%s" $index (include "hookwright.fileKey" $name) }}
    {{- if $value }}
      {{- $_ := set $files $path $value }}
      {{- $_ := set $key "given" (dict "file" $path) }}
    {{- else }}
      {{- $_ := set $key "given" "" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $_ := set . "givenFiles" $files }}
{{- end }}

{{/* Moves each `text` into such a file too, since a text may have a password in it. Takes the state, and sets its .textFiles. */}}
{{- define "hookwright.moveTexts" }}
{{- $state := . }}{{ $files := dict }}
{{- range $secret := .entries.secrets }}
  {{- range $name, $key := (index $state.plan.secrets .index).keys }}
    {{- if not (and (kindIs "map" $key) $key.text) }}{{ continue }}{{ end }}
    {{- $path := printf "%s/%d/%s" $state.tables.textFolder $secret.index (include "hookwright.fileKey" $name) }}
    {{- $_ := set $files $path $key.text }}{{ $_ := set $state.secretFiles $path true }}
    {{- $_ := set $key "text" (dict "file" $path) }}
  {{- end }}
{{- end }}
{{- include "hookwright.assign" (list . (dict "textFiles" $files "stageFiles" (merge .stageFiles $files))) }}
{{- end }}

{{/*
A Secret that has left the plan stays, but the values that this plan gave it must not. So until a Job has emptied those
keys, that Secret gets an entry in which they have no value. Takes the state, and lists such Secrets in its .revoking.
*/}}
{{- define "hookwright.revokeDroppedSecrets" }}
{{- $state := . }}{{ $release := .release }}{{ $entries := .plan.secrets | default list }}{{ $planned := list }}
{{- $_ := set . "revoking" dict }}
{{- if and $release.IsUpgrade (kindIs "slice" $entries) }}
  {{- range $entries }}
    {{- if not (kindIs "map" .) }}{{ continue }}{{ end }}
    {{- $planned = append $planned (print (.namespace | default $state.plan.namespace | default $release.Namespace) "/" .secret) }}
  {{- end }}
  {{- $id := list "release" $release.Namespace $release.Name .parents | compact | join "/" }}
  {{- $record := lookup "v1" "ConfigMap" $release.Namespace (print .name "-last-run") }}
  {{- $annotations := dig "metadata" "annotations" dict $record }}
  {{- $earlier := pick $annotations "hookwright/planned-secrets" "hookwright/revoking" | values | sortAlpha }}
  {{- range $secret := join "," $earlier | splitList "," | compact | uniq }}
    {{- if or (has . $planned) (not (or $state.values.rbac.create (eq (dir .) $release.Namespace))) }}{{ continue }}{{ end }}
    {{- $keys := dict }}
    {{- range $key, $givers := lookup "v1" "Secret" (dir .) (base .) | dig "metadata" "annotations" "hookwright/givers" "{}" | fromJson }}
      {{- if deepEqual $givers (list $id) }}{{ $_ := set $keys $key (dict "given" "") }}{{ end }}
    {{- end }}
    {{- with $keys }}
      {{- $entries = append $entries (dict "secret" (base $secret) "namespace" (dir $secret) "keys" .) }}
      {{- $_ := set $state.revoking $secret true }}
    {{- end }}
  {{- end }}
  {{- with $entries }}{{ $_ := set $state.plan "secrets" . }}{{ end }}
{{- end }}
{{- end }}
