{{/*
Applies the table's rows to the plan's entries, as `hookwright rbac` does. Takes the state. src/plan/footprint/row.rs
explains the tests and subjects in those rows, and this file fails on any that it does not know.
*/}}
{{- define "hookwright.footprint" }}
{{- $state := . }}
{{- include "hookwright.assign" (list . (dict
  "uses" dict
  "phases" dict
  "certificateSecrets" dict
  "rollback" (dict "hasWork" dict "differs" dict "skips" dict)
)) }}
{{- range .entries.certificates }}
  {{- if not .entry.secret }}{{ fail (printf "hookwright: %s.secret is missing or empty" .place) }}{{ end }}
  {{- $_ := merge $state.certificateSecrets (dict .entry.secret true (print .namespace "/" .entry.secret) true) }}
{{- end }}

{{- range $number, $row := .tables.rows }}
  {{- range $entry := get $state.entries $row.each }}
    {{- if include "hookwright.passes" (list $row $entry) }}
      {{- $_ := set $entry "isUnderstood" true }}
      {{- $phased := $row }}
      {{- with $row.verbs.stage }}{{ $phased = set (omit $row) "verbs" (dict ($entry.parent.phase | default "post") .) }}{{ end }}
      {{- include "hookwright.notePhases" (list $phased $state) }}
      {{- if or $state.values.rbac.create $row.isSpared }}{{ include "hookwright.use" (list $phased $entry) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- /* With rbac.create: false, the CRDs that the chart cannot read need no names, and so may have no entry. */}}
  {{- if and (eq $row.each "crd") $state.hasUnreadCrds (or (not $row.when) $state.checked.crds.migrate) }}
    {{- include "hookwright.notePhases" (list $row $state) }}
  {{- end }}
{{- end }}

{{- range $entries := .entries }}
  {{- range $entries }}
    {{- if and .isItem (not .isUnderstood) }}
      {{- $cause := printf "%s is %q, whose kind is not allowed there" .place .entry.target }}
      {{- fail (printf "hookwright: %s. docs/reference/plan.md lists the kinds" $cause) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $index, $text := .values.rbac.retiredKinds }}
  {{- $target := dict "target" (print (base $text) "/any") "namespace" (dir $text | trimPrefix ".") }}
  {{- $entry := dict "state" $state "entry" $target "place" (printf "rbac.retiredKinds[%d]" $index) "isItem" true "parent" dict }}
  {{- include "hookwright.readTarget" $entry }}
  {{- if ne (include "hookwright.test" (list (dict "kind" $state.tables.holdData) $entry)) "true" }}
    {{- range $row := $state.tables.retiredKindRows }}
      {{- if include "hookwright.passes" (list $row $entry) }}{{ include "hookwright.use" (list $row $entry) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Records which phases have work because of a row, and what a rollback does there. Takes a list: the row, and the state. */}}
{{- define "hookwright.notePhases" }}
{{- $row := first . }}{{ $state := last . }}
{{- /* A plan without stages has no inventory to remove, unless it prunes what an earlier plan applied. */}}
{{- $isWork := or (ne $row.purpose "RemoveInventory") $state.checked.prune }}
{{- if and $isWork (not $row.isIncidental) }}{{ $_ := merge $state.phases $row.verbs }}{{ end }}
{{- if ne $row.onRollback "skipped" }}{{ $_ := merge $state.rollback.hasWork $row.verbs }}{{ end }}
{{- if and (ne $row.onRollback "same") (not $row.isIncidental) }}{{ $_ := merge $state.rollback.differs $row.verbs }}{{ end }}
{{- if and (eq $row.onRollback "skipped") (not $row.isIncidental) }}{{ $_ := merge $state.rollback.skips $row.verbs }}{{ end }}
{{- end }}

{{/* Prints true if an entry passes all the tests of a row. Takes a list of the row and the entry. */}}
{{- define "hookwright.passes" }}
{{- $passes := true }}
{{- range (first .).when }}{{ $passes = and $passes (include "hookwright.test" (list . (last $)) | eq "true") }}{{ end }}
{{- if $passes }}true{{ end }}
{{- end }}

{{/* Evaluates one test of a footprint row. Takes a list: the test, and an entry. Prints true or false. */}}
{{- define "hookwright.test" }}
{{- $entry := last . }}{{ $word := first . | keys | first }}{{ $argument := get (first .) $word }}
{{- if eq $word "not" }}
  {{- include "hookwright.test" (list $argument $entry) | ne "true" }}
{{- else if eq $word "set" }}
  {{- $found := dict "root" $entry "field" $argument }}{{ include "hookwright.field" $found }}
  {{- not (empty $found.value) }}
{{- else if eq $word "equals" }}
  {{- $found := dict "root" $entry "field" (first $argument) }}{{ include "hookwright.field" $found }}
  {{- deepEqual $found.value (last $argument) }}
{{- else if eq $word "kind" }}
  {{- $isOne := false }}{{ $kind := $entry.kind | default dict }}
  {{- range $argument }}{{ $isOne = or $isOne (and (deepEqual .resource $kind.resource) (deepEqual .group $kind.group)) }}{{ end }}
  {{- $isOne }}
{{- else if eq $word "builtIn" }}
  {{- has ($entry.kind | default dict) $entry.state.tables.builtInKinds | eq $argument }}
{{- else if eq $word "url" }}
  {{- contains "://" $entry.entry.target | eq $argument }}
{{- else if eq $word "single" }}
  {{- and (not (empty $entry.name)) (ne $entry.namespace "*") | eq $argument }}
{{- else if eq $word "nameContains" }}
  {{- contains $argument $entry.name }}
{{- else if eq $word "nameEndsWith" }}
  {{- hasSuffix $argument $entry.name }}
{{- else if eq $word "listed" }}
  {{- $name := include "hookwright.name" (list $argument.name $entry) }}
  {{- hasKey $entry.state.certificateSecrets ($argument.anywhere | ternary $name (print $entry.namespace "/" $name)) }}
{{- else }}
  {{- fail (printf "hookwright: the chart does not know the test %q in its own tables" $word) }}
{{- end }}
{{- end }}

{{/* Prints the name of the object that a row selects. Takes a list: the row's naming rule, and an entry. */}}
{{- define "hookwright.name" }}
{{- with (first .).field }}
  {{- $found := dict "root" (last $) "field" . }}{{ include "hookwright.field" $found }}
  {{- if not (and $found.value (kindIs "string" $found.value)) }}
    {{- fail (printf "hookwright: %s needs %s as text" (last $).place (base (replace "." "/" .))) }}
  {{- end }}
  {{- $found.value }}
{{- end }}
{{- (first .).suffix }}
{{- end }}

{{/* Records which object an entry uses, and for what. Takes a list: a row, and an entry that passes the row's tests. */}}
{{- define "hookwright.use" }}
{{- $row := first . }}{{ $entry := last . }}{{ $state := $entry.state }}
{{- $word := kindIs "map" $row.subject | ternary $row.subject (dict (toString $row.subject) "") | keys | first }}
{{- $kind := dict }}{{ $namespace := $entry.namespace }}{{ $name := "" }}{{ $isEvery := true }}
{{- if eq $word "named" }}
  {{- $named := $row.subject.named }}
  {{- $kind = $named.resource }}{{ $name = include "hookwright.name" (list $named.name $entry) }}{{ $isEvery = false }}
  {{- if hasPrefix "plan." (toString $named.name.field) }}{{ $namespace = $state.namespace }}{{ end }}
{{- else if eq $word "every" }}
  {{- $kind = $row.subject.every }}
{{- else if eq $word "ownable" }}
  {{- if not ($entry.kind).namespaced }}
    {{- $kind = $row.subject.ownable }}{{ $namespace = "" }}
  {{- else if $row.subject.ownable.namespaced }}
    {{- $kind = $row.subject.ownable }}
  {{- end }}
{{- else if eq $word "definedKind" }}
  {{- $parts := splitn "." 2 $entry.name }}
  {{- $kind = dict "resource" $parts._0 "group" (toString $parts._1) }}
{{- else if has $word (list "target" "targetsKind") }}
  {{- if and $entry.spelling (not $entry.kind) }}
    {{- $nearest := include "hookwright.nearest" (list $entry.spelling (keys $state.kinds)) | trimSuffix "." }}
    {{- fail (cat
      (printf "hookwright: %s has the kind %q, which the chart does not know." $entry.place (trimSuffix "." $entry.spelling))
      (printf "If you meant %q, correct it." $nearest)
      "If its CRD comes from elsewhere, add it to rbac.kinds as {group, kind, resource, namespaced}"
    ) }}
  {{- end }}
  {{- $isSet := and $entry.isItem (or $entry.entry.selector $entry.entry.all) }}
  {{- $kind = $entry.kind }}{{ $isEvery = or $isSet (eq $word "targetsKind") }}
  {{- if not $isEvery }}{{ $name = $entry.name }}{{ end }}
{{- else if ne $word "nothing" }}
  {{- fail (printf "hookwright: the chart does not know the subject %q in its own tables" $word) }}
{{- end }}
{{- if $kind }}
  {{- if not (or $isEvery $name) }}{{ fail (printf "hookwright: %s has an empty name" $entry.place) }}{{ end }}
  {{- if or (not $kind.namespaced) (eq $namespace "*") }}{{ $namespace = "" }}{{ end }}
  {{- include "hookwright.addUse" (list $state (dict "row" $row "kind" $kind "namespace" $namespace "name" $name)) }}
{{- end }}
{{- end }}

{{/* Takes a list: the state, and a use with its .row, .kind, .namespace and .name. An empty namespace or name means all. */}}
{{- define "hookwright.addUse" }}
{{- $use := last . }}
{{- $key := list $use.row.purpose $use.row.verbs $use.kind.group $use.kind.resource $use.namespace $use.name | toJson }}
{{- $_ := set (first .).uses $key $use }}
{{- end }}
