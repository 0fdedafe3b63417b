{{/* The permissions that depend on what earlier revisions applied. The chart learns that from the plan's inventory. */}}

{{/*
Looks up the inventory of the plan .id, which is NAMESPACE/NAME. Sets .live to its ConfigMap, .listed to its entries, and
.dropped to those that the plan in .state no longer applies. Each entry has its .kind, .namespace, .name and .helm.
*/}}
{{- define "hookwright.readInventory" }}
{{- $applied := dict }}{{ $listed := dict }}{{ $dropped := dict }}
{{- range .state.entries.manifest }}
  {{- $namespace := "" }}
  {{- if (.kind).namespaced }}{{ $namespace = .namespace }}{{ end }}
  {{- $_ := set $applied (list .entry.kind $namespace .name | toJson) true }}
{{- end }}
{{- $live := lookup "v1" "ConfigMap" (dir .id) (print (base .id) .state.tables.inventorySuffix) }}
{{- /* A copy that was restored into another namespace lists the objects of its original, until a run has written it. */}}
{{- $home := $live | dig "metadata" "annotations" "hookwright/home" (dir .id) }}
{{- range $kind := ($live | dig "data" "inventory.json" "{}" | fromJson).kinds }}
  {{- range .objects }}
    {{- $entry := dict "kind" $kind "namespace" (.namespace | default "" | toString) "name" (toString .name) "helm" .helm }}
    {{- if ne $home (dir $.id) }}
      {{- if ne $entry.namespace $home }}{{ continue }}{{ end }}
      {{- $_ := set $entry "namespace" (dir $.id) }}
    {{- end }}
    {{- $key := list $kind.kind $entry.namespace $entry.name | toJson }}
    {{- $_ := set $listed $key $entry }}
    {{- if not (hasKey $applied $key) }}{{ $_ := set $dropped $key $entry }}{{ end }}
  {{- end }}
{{- end }}
{{- $original := ne $home (dir .id) | ternary $home ($live | dig "metadata" "annotations" "hookwright/copied-from" "") }}
{{- if $original }}{{ $_ := set .state "originalMark" (print $original "/" (base .id) .state.tables.inventorySuffix) }}{{ end }}
{{- include "hookwright.assign" (list . (dict
  "live" $live
  "listed" $listed
  "dropped" $dropped
  "isExact" (and (not $dropped) (eq (len $listed) (len $applied)))
)) }}
{{- end }}

{{/* Takes the state. */}}
{{- define "hookwright.grantFromInventory" }}
{{- $state := . }}{{ $release := .release }}{{ $needsRecord := not (empty .leaving) }}
{{- if and .values.rbac.create .isLive (or .entries.manifest .checked.prune) }}
  {{- $needsRecord = or $needsRecord (ne (len .inventories) 1) }}
  {{- range .inventories }}
    {{- $inventory := dict "state" $state "id" . }}{{ include "hookwright.readInventory" $inventory }}
    {{- /* An inventory without both of these annotations does not say which objects have Helm's marks. */}}
    {{- $annotations := dig "metadata" "annotations" dict $inventory.live }}
    {{- $isComplete := and (get $annotations "hookwright/release") (get $annotations "hookwright/uid") }}
    {{- $needsRecord = or $needsRecord (not $isComplete) (not $inventory.isExact) }}
    {{- range $inventory.listed }}{{ if .helm }}{{ $needsRecord = true }}{{ end }}{{ end }}
    {{- if $state.checked.prune }}{{ include "hookwright.grantPruneByName" (list $state $inventory.dropped) }}{{ end }}
  {{- end }}
{{- end }}

{{- /*
Only Helm's record of this revision tells whether the chart renders an object that the plan applies or prunes. So the post
Job may read that Secret, unless the inventory lists exactly what the plan applies and none of that has Helm's marks.
*/}}
{{- if and $needsRecord .values.rbac.create }}
  {{- include "hookwright.tell" (list . "post" (print "--revision=" $release.Revision)) }}
  {{- /* Every install is rendered as revision 1. If there is a record 2, Helm has given this install a later number. */}}
  {{- $revisions := list (int $release.Revision) }}
  {{- if eq (int $release.Revision) 1 }}{{ $revisions = list 1 2 }}{{ end }}
  {{- range $revisions }}
    {{- $name := printf "sh.helm.release.v1.%s.v%d" $release.Name . }}
    {{- include "hookwright.useReleaseRow" (dict "state" $state "purpose" "ReadHelmRecord" "namespace" $release.Namespace "name" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Lets the Jobs prune objects of a kind, or in a namespace, that the plan no longer has. Anyone who can write a ConfigMap can
add to an inventory, so `delete` is granted only on an object that itself has the plan's mark. Takes a list: the state,
and the dropped entries.
*/}}
{{- define "hookwright.grantPruneByName" }}
{{- $state := first . }}{{ $covered := dict }}{{ $namespaces := dict "" true $state.release.Namespace true }}
{{- $future := dict "state" $state "valuesKey" "post" }}{{ include "hookwright.readFutureNamespaces" $future }}
{{- range $state.uses }}
  {{- if and (eq .row.purpose "Prune") (not (hasKey $future.futureNamespaces .namespace)) }}
    {{- $_ := set $covered (list .kind.resource .kind.group .namespace | toJson) true }}
  {{- end }}
{{- end }}
{{- range last . }}
  {{- $group := .kind.group | default "" | toString }}{{ $isNamespaced := ne .namespace "" }}
  {{- $asListed := dict "group" $group "kind" (toString .kind.kind) "resource" (toString .kind.plural) "namespaced" $isNamespaced }}
  {{- $kind := get $state.kinds (print (lower $asListed.kind) "." $group) | default $asListed }}
  {{- $entry := dict "state" $state "place" "the inventory" "entry" dict "kind" $kind "namespace" .namespace "name" .name }}
  {{- $version := include "hookwright.servedVersion" (list $state $group $kind.kind) }}
  {{- $isWellFormed := regexMatch `^[a-z0-9-]+ ([a-z0-9][-a-z0-9]*)? [^/%\s]+$` (print $kind.resource " " .namespace " " .name) }}
  {{- if not (and $version $isWellFormed (eq $kind.namespaced $isNamespaced)) }}{{ continue }}{{ end }}
  {{- if hasKey $covered (list $kind.resource $group .namespace | toJson) }}{{ continue }}{{ end }}
  {{- if eq (include "hookwright.test" (list (dict "kind" $state.tables.holdData) $entry)) "true" }}{{ continue }}{{ end }}
  {{- if not (hasKey $namespaces .namespace) }}
    {{- $_ := set $namespaces .namespace (include "hookwright.namespaceExists" (list $state .namespace)) }}
  {{- end }}
  {{- $object := dict "state" $state "kind" $kind "namespace" .namespace "name" .name }}
  {{- if not (get $namespaces .namespace) }}
    {{- include "hookwright.useReleaseRow" (dict "state" $state "purpose" "ConfirmNamespaceGone" "name" .namespace) }}
  {{- else if include "hookwright.hasPlansMark" (list $state (lookup $version $kind.kind .namespace .name)) }}
    {{- include "hookwright.useReleaseRow" (set $object "purpose" "PruneListed") }}
    {{- include "hookwright.grantDataGuard" $entry }}
  {{- else }}
    {{- include "hookwright.useReleaseRow" (set $object "purpose" "ReadListed") }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints true if the plan owns or shares an object, under any of its names. Takes a list: the state, and the live object. */}}
{{- define "hookwright.hasPlansMark" }}
{{- $state := first . }}{{ $annotations := (last .).metadata | default dict | dig "annotations" dict }}
{{- range $state.inventories }}
  {{- $mark := get $annotations "hookwright/inventory" }}
  {{- $isCopy := and $mark (eq $mark ($state.originalMark | default "")) (eq (dir .) ((last $).metadata.namespace | default "")) }}
  {{- $isOwner := or $isCopy (eq $mark (print . $state.tables.inventorySuffix)) }}
  {{- if or $isOwner (hasKey $annotations (print "hookwright/shared-" (sha256sum . | trunc 8))) }}true{{ break }}{{ end }}
{{- end }}
{{- end }}

{{/* Adds the reads with which prune finds the data that one object would take along. Takes that object's entry. */}}
{{- define "hookwright.grantDataGuard" }}
{{- $limits := pick .state.tables.releaseRows.GuardListed "purpose" "onRollback" "isInLiveNamespace" }}
{{- range $row := .state.tables.retiredKindRows }}
  {{- if and (ne $row.purpose "Prune") (include "hookwright.passes" (list $row $)) }}
    {{- include "hookwright.use" (list (merge dict $limits $row) $) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints true if a Role can be created in the namespace. Takes a list: the state, and the namespace. */}}
{{- define "hookwright.namespaceExists" }}
{{- if (first .).values.rbac.uninstallWithRoles }}
  {{- /* Such an installer may not read namespaces. */}}
  {{- if lookup "v1" "ConfigMap" (last .) "kube-root-ca.crt" }}true{{ end }}
{{- else }}
  {{- with lookup "v1" "Namespace" "" (last .) }}{{ if not .metadata.deletionTimestamp }}true{{ end }}{{ end }}
{{- end }}
{{- end }}

{{/* Prints an apiVersion at which a kind is served, since `lookup` fails on any other. Takes a list: the state, a group and a kind. */}}
{{- define "hookwright.servedVersion" }}
{{- $state := first . }}
{{- if not (hasKey $state "servedVersions") }}
  {{- $served := dict }}
  {{- range $state.context.Capabilities.APIVersions }}
    {{- $_ := set $served (print (dir . | dir | trimPrefix ".") " " (base .)) (dir .) }}
  {{- end }}
  {{- $_ := set $state "servedVersions" $served }}
{{- end }}
{{- get $state.servedVersions (rest . | join " ") }}
{{- end }}
