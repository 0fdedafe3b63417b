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
{{- range $number, $stage := .plan.stages }}
  {{- range $verb := kindIs "map" $stage | ternary (list "refuse" "wait" "patch" "delete") list }}
    {{- range $index, $entry := get $stage $verb | default list }}
      {{- if kindIs "map" $entry }}
        {{- include "hookwright.checkWhere" (list $entry.where (printf "plan.stages[%d].%s[%d].where" $number $verb $index)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $verb := list "refuse" "wait" "patch" "delete" }}
  {{- range get $it.entries (print "stages." $verb) }}
    {{- if and .kind (not .kind.namespaced) (not .name) .entry.namespace (ne .entry.namespace "*") }}
      {{- fail (printf "hookwright: %s.namespace would not narrow the target, since a %s is in none" .place .kind.kind) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range get .entries "stages.wait" }}
  {{- if and (hasPrefix "tcp://" .entry.target) (not (regexMatch `^tcp://[^/@\s]+:[0-9]+/?$` .entry.target)) }}
    {{- fail (printf "hookwright: %s must be written as tcp://HOST:PORT" .place) }}
  {{- end }}
  {{- $isProven := and .kind (has (print .kind.resource "." .kind.group) (list "services." "validatingwebhookconfigurations.admissionregistration.k8s.io" "mutatingwebhookconfigurations.admissionregistration.k8s.io")) }}
  {{- if and $isProven (not (or .entry.for .entry.where .entry.condition)) (or (not .name) (eq .namespace "*")) }}
    {{- fail (printf "hookwright: %s: a Service or a webhook is proven only one at a time. Name it, or add `for` or `where`" .place) }}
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
    {{- if regexMatch `^(apiVersion$|kind$|status$|\$)` . }}{{ fail (printf "hookwright: %s.merge cannot have %s at its top" $patch.place .) }}{{ end }}
  {{- end }}
  {{- if and (hasKey $merge "metadata") (or (not (kindIs "map" $merge.metadata)) (omit $merge.metadata "labels" "annotations" "ownerReferences")) }}
    {{- fail (printf "hookwright: %s.merge may change only the labels, annotations and ownerReferences of metadata" .place) }}
  {{- end }}
  {{- range $key, $map := pick ($merge.metadata | default dict) "labels" "annotations" }}
    {{- if kindIs "invalid" $map }}{{ fail (printf "hookwright: %s.merge.metadata.%s is empty, which would remove all of them" $patch.place $key) }}{{ end }}
  {{- end }}
  {{- range compact (.entry.removeFinalizers | default list) }}
    {{- if not (has $patch.parent.phase (list "cleanup" "postCleanup")) }}
      {{- fail (printf "hookwright: %s removes a finalizer, which only a stage of phase cleanup or postCleanup may" $patch.place) }}
    {{- else if regexMatch `[*?\s]` . }}
      {{- fail (printf "hookwright: %s removes %q, which is not a finalizer's name. List each one in full" $patch.place .) }}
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

{{/* Takes a list: a `where` as it was written, with its empty values, and its place. */}}
{{- define "hookwright.checkWhere" }}
{{- $place := last . }}
{{- range $test := kindIs "map" (first .) | ternary (list (first .)) (first . | default list) }}
  {{- if not (and (kindIs "map" $test) (omit $test "field")) }}
    {{- fail (printf "hookwright: %s needs one of exists, equals, not, matches and below" $place) }}
  {{- end }}
  {{- range $key, $value := $test }}
    {{- if or (kindIs "invalid" $value) (and (eq $key "not") (eq (toString $value) "")) }}
      {{- fail (printf "hookwright: %s.%s is empty, which would widen the target" $place $key) }}
    {{- else if or (kindIs "map" $value) (kindIs "slice" $value) }}
      {{- fail (printf "hookwright: %s.%s takes text, a number, or true or false" $place $key) }}
    {{- else if and (eq $key "below") (not (regexMatch `(^|[-_ =:/])[vV]?[0-9][.0-9]*($|[^0-9A-Za-z.]|\.[A-Za-z]|(?i:alpha|beta|rc|pre|dev|snapshot))|^[-+]?[.0-9]+(e\+[0-9]+|[numkMGTPE]|[KMGTPE]i)?$` (toString $value))) }}
      {{- fail (printf "hookwright: %s.below is %q, which is not a version, a quantity or a time" $place (toString $value)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Writes its API group into each target of a custom kind. A Job that is not given the plan's CRDs would otherwise look
the name up in the cluster, and might find another group's kind than the one that it has rights for. Takes the context.
*/}}
{{- define "hookwright.qualifyTargets" }}
{{- $it := . }}
{{- range $stage := .plan.stages }}
  {{- range $verb := kindIs "map" $stage | ternary (list "refuse" "wait" "patch" "delete") list }}
    {{- $entries := list }}
    {{- range $entry := get $stage $verb | default list }}
      {{- $parts := splitn "/" 2 (kindIs "map" $entry | ternary $entry (dict "target" $entry) | dig "target" "" | toString) }}
      {{- $kind := get $it.kinds (lower $parts._0) }}
      {{- if and $kind (not (contains "." $parts._0)) (contains "." $kind.group) (not (has $kind $it.tables.builtInKinds)) }}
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
