{{/*
The plan goes into a ConfigMap, so a Secret's value in a patch must be refused before any Job runs. Every other mistake in
a stage is left to the binary, which sees the whole plan in the first Job of an install. Takes the state.
*/}}
{{- define "hookwright.refuseSecretValues" }}
{{- range $patch := get .entries "stages.patch" }}
  {{- if ne (lower (toString (.kind).kind)) "secret" }}{{ continue }}{{ end }}
  {{- $merge := kindIs "map" .entry.merge | ternary .entry.merge (dict "merge" .entry.merge) }}
  {{- range $field := omit $merge "metadata" "type" "immutable" }}
    {{- if kindIs "map" $field }}{{ $field = values $field | compact }}{{ end }}
    {{- if $field }}
      {{- fail (cat "hookwright:" $patch.place "would put a Secret's value into the plan's ConfigMap. Use `apply` or `secrets` for it") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Writes its API group into each target of a custom kind. A Job that is not given the plan's CRDs would otherwise look
the name up in the cluster, and might find another group's kind than the one that it has rights for. Such a Job could
not see that a name has two meanings either, nor that a kind from rbac.kinds is in no namespace. Takes the state.
*/}}
{{- define "hookwright.qualifyTargets" }}
{{- $state := . }}
{{- range $number, $stage := .plan.stages }}
  {{- if not (kindIs "map" $stage) }}{{ continue }}{{ end }}
  {{- range $verb := $state.tables.targetVerbs }}
    {{- $entries := list }}
    {{- range $index, $entry := get $stage $verb | default list }}
      {{- $place := printf "plan.stages[%d].%s[%d]" $number $verb $index }}
      {{- $parts := splitn "/" 2 (kindIs "map" $entry | ternary $entry (dict "target" $entry) | dig "target" "" | toString) }}
      {{- $kind := get $state.kinds (lower $parts._0) }}
      {{- $meanings := get $state.ownMeanings (lower $parts._0) | default list }}
      {{- if $kind }}{{ $meanings = append $meanings (print $kind.resource "." $kind.group) | uniq | sortAlpha }}{{ end }}
      {{- if gt (len $meanings) 1 }}
        {{- fail (cat
          (printf "hookwright: in %s, %q could mean %s." $place $parts._0 (join " or " $meanings))
          "Write the one that is meant. A core kind ends with a dot, since its API group is empty"
        ) }}
      {{- else if and $kind (not $kind.namespaced) (not $parts._1) (kindIs "map" $entry) (not (has $entry.namespace (list nil "" "*"))) }}
        {{- fail (cat
          (printf "hookwright: %s is a set of %s objects, which are in no namespace," $place $kind.kind)
          "so `namespace` would not narrow it. Remove it, and narrow the target with `selector`"
        ) }}
      {{- end }}
      {{- if and $kind (not (contains "." $parts._0)) (contains "." $kind.group) (not (has $kind $state.tables.builtInKinds)) }}
        {{- $target := print $parts._0 "." $kind.group (empty $parts._1 | ternary "" (print "/" $parts._1)) }}
        {{- if kindIs "map" $entry }}{{ $_ := set $entry "target" $target }}{{ else }}{{ $entry = $target }}{{ end }}
      {{- end }}
      {{- $entries = append $entries $entry }}
    {{- end }}
    {{- if $entries }}{{ $_ := set $stage $verb $entries }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Warnings for a chart's NOTES.txt. It takes the context and plan of hookwright.render. Helm shows a subchart's
own notes only with --render-subchart-notes, so a parent includes this in its own.
*/}}
{{- define "hookwright.notes" }}
{{- $values := .context.Values }}{{ $plan := .plan | default $values.plan | default dict }}{{ $phases := dict }}
{{- range concat ($plan.stages | default list) (($values.overrides).stages | default list) }}
  {{- $_ := set $phases (toString (.).phase) true }}
{{- end }}
{{- range $phase := (include "hookwright.tables" . | mustFromJson).uninstallPhases }}
{{- if not (hasKey $phases $phase) }}
{{- else if deepEqual (dig $phase "enabled" "" $values.jobs) false }}
WARNING: hookwright's plan has stages of phase {{ $phase }}, which will not run at uninstall: jobs.{{ $phase }}.enabled is false.
{{- else if deepEqual $values.hooks false }}
WARNING: hookwright's plan has stages of phase {{ $phase }}, which will not run: hooks is false.
{{- end }}
{{- end }}
{{- end }}
