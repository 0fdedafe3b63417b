{{/*
The binary's guards on stages, again. A plan whose stages all run at uninstall meets no Job before then, and a
mistake must not wait that long. Takes the context.
*/}}
{{- define "hookwright.checkStages" }}
{{- $it := . }}
{{- range $number, $stage := .checked.stages }}
  {{- if and ($stage).apply (ne (($stage).phase | default "post") "post") }}
    {{- fail (printf "hookwright: plan.stages[%d].apply is only for a stage of phase post" $number) }}
  {{- end }}
{{- end }}
{{- range $verb := list "refuse" "wait" "patch" "delete" }}
  {{- range $item := get $it.entries (print "stages." $verb) }}
    {{- range .entry.where }}
      {{- if not (omit (. | default dict) "field" | keys) }}
        {{- fail (printf "hookwright: %s.where needs one of exists, equals, not, matches and below" $item.place) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range get .entries "stages.delete" }}
  {{- if and (not .entry.withData) (include "hookwright.test" (list (dict "kind" $it.tables.holdData) .) | eq "true") }}
    {{- fail (printf "hookwright: %s deletes a %s, and the data in it. If that is meant, add `withData: true`" .place .kind.kind) }}
  {{- end }}
{{- end }}
{{- range $patch := get .entries "stages.patch" }}
  {{- $merge := .entry.merge | default dict }}
  {{- if not (kindIs "map" $merge) }}{{ fail (printf "hookwright: %s.merge must be a map" .place) }}{{ end }}
  {{- if not (or $merge .entry.removeFinalizers) }}{{ fail (printf "hookwright: %s needs `merge` or `removeFinalizers`" .place) }}{{ end }}
  {{- range keys $merge }}
    {{- if regexMatch `^(apiVersion$|kind$|\$)` . }}{{ fail (printf "hookwright: %s.merge cannot have %s at its top" $patch.place .) }}{{ end }}
  {{- end }}
  {{- if and (hasKey $merge "metadata") (or (not (kindIs "map" $merge.metadata)) (omit $merge.metadata "labels" "annotations" "ownerReferences")) }}
    {{- fail (printf "hookwright: %s.merge may change only the labels, annotations and ownerReferences of metadata" .place) }}
  {{- end }}
  {{- range compact (.entry.removeFinalizers | default list) }}
    {{- if not (has $patch.parent.phase (list "cleanup" "postCleanup")) }}
      {{- fail (printf "hookwright: %s removes a finalizer, which only a stage of phase cleanup or postCleanup may" $patch.place) }}
    {{- else if regexMatch `^(kubernetes|orphan|foregroundDeletion)$|^([^/]*\.)?(kubernetes|k8s)\.io(/|$)` . }}
      {{- fail (printf "hookwright: %s removes %s, which is Kubernetes's own finalizer" $patch.place .) }}
    {{- end }}
  {{- end }}
  {{- range $key, $field := eq (lower (toString (.kind).kind)) "secret" | ternary (omit $merge "metadata" "type" "immutable") dict }}
    {{- if or (and (kindIs "map" $field) (values $field | compact)) (and $field (not (kindIs "map" $field))) }}
      {{- fail (printf "hookwright: %s would put a Secret's value into the plan's ConfigMap. Use `apply` or `secrets` for it" $patch.place) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Warnings for a chart's NOTES.txt. It takes the context and plan of hookwright.render. Helm shows a subchart's
own notes only with --render-subchart-notes, so a parent includes this in its own.
*/}}
{{- define "hookwright.notes" }}
{{- $values := .context.Values }}{{ $phases := dict }}
{{- range (.plan | default $values.plan | default dict).stages }}{{ $_ := set $phases (toString (.).phase) true }}{{ end }}
{{- range $phase := list "cleanup" "postCleanup" }}
{{- if not (hasKey $phases $phase) }}
{{- else if not (dig $phase "enabled" false $values.jobs) }}
WARNING: hookwright's plan has stages of phase {{ $phase }}, which will not run at uninstall: jobs.{{ $phase }}.enabled is false.
{{- else if eq $values.jobs.post.mode "argocd" }}
WARNING: hookwright's plan has stages of phase {{ $phase }}, which will not run: jobs.post.mode: argocd turns that Job off.
{{- end }}
{{- end }}
{{- end }}
