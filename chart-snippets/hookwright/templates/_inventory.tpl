{{/* The permissions that depend on what earlier revisions applied. The chart learns that from the plan's inventory. */}}

{{/*
Looks up the inventory of the plan .id, which is NAMESPACE/NAME. Sets .live to its ConfigMap, .listed to its entries, and
.dropped to those that the plan in .state no longer applies. Each entry has its .kind, .namespace, .name and .helm.
*/}}
{{- define "hookwright.readInventory" }}
{{- $applied := dict }}{{ $listed := dict }}{{ $dropped := dict }}
{{- range .state.entries.manifest }}{{ $_ := set $applied (list .entry.kind ((.kind).namespaced | empty | ternary "" .namespace) .name | toJson) true }}{{ end }}
{{- $live := lookup "v1" "ConfigMap" (dir .id) (print (base .id) .state.tables.inventorySuffix) }}
{{- range $kind := ($live | dig "data" "inventory.json" "{}" | fromJson).kinds }}
  {{- range .objects }}
    {{- $entry := dict "kind" $kind "namespace" (.namespace | default "" | toString) "name" (toString .name) "helm" .helm }}
    {{- $key := list $kind.kind $entry.namespace $entry.name | toJson }}
    {{- $_ := set $listed $key $entry }}
    {{- if not (hasKey $applied $key) }}{{ $_ := set $dropped $key $entry }}{{ end }}
  {{- end }}
{{- end }}
{{- $_ := set (set (set (set . "live" $live) "listed" $listed) "dropped" $dropped) "isExact" (and (not $dropped) (eq (len $listed) (len $applied))) }}
{{- end }}

{{/* Takes the state. */}}
{{- define "hookwright.grantFromInventory" }}
{{- $state := . }}{{ $release := .release }}{{ $needsRecord := not (empty .leaving) }}
{{- if and .values.rbac.create .isLive (or .entries.manifest .checked.prune) }}
  {{- $needsRecord = or $needsRecord (ne (len .inventories) 1) }}
  {{- range .inventories }}
    {{- $inventory := dict "state" $state "id" . }}{{ include "hookwright.readInventory" $inventory }}
    {{- /* An inventory without both of these annotations does not say which objects have Helm's marks. */}}
    {{- $isComplete := and (dig "metadata" "annotations" "hookwright/release" "" $inventory.live) (dig "metadata" "annotations" "hookwright/uid" "" $inventory.live) }}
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
  {{- range eq (int $release.Revision) 1 | ternary (list 1 2) (list (int $release.Revision)) }}
    {{- include "hookwright.useForRelease" (list $state "ReadHelmRecord" (dict "post" (list "get")) (get $state.kinds "secret") $release.Namespace (printf "sh.helm.release.v1.%s.v%d" $release.Name .)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Lets the Jobs prune objects of a kind, or in a namespace, that the plan no longer has. Anyone who can write a ConfigMap can
add to an inventory, so `delete` is granted only on an object that itself has the plan's mark. Takes a list: the state,
and the dropped entries.
*/}}
{{- define "hookwright.grantPruneByName" }}
{{- $state := first . }}{{ $marks := list }}{{ $sharings := list }}{{ $covered := dict }}{{ $namespaces := dict "" true $state.release.Namespace true }}
{{- range $state.inventories }}
  {{- $marks = append $marks (print . $state.tables.inventorySuffix) }}{{ $sharings = append $sharings (print "hookwright/shared-" (sha256sum . | trunc 8)) }}
{{- end }}
{{- $future := dict "state" $state "valuesKey" "post" }}{{ include "hookwright.readFutureNamespaces" $future }}
{{- range $state.uses }}
  {{- if and (eq .row.purpose "Prune") .isEvery (not (hasKey $future.futureNamespaces .namespace)) }}{{ $_ := set $covered (list .kind.resource .kind.group .namespace | toJson) true }}{{ end }}
{{- end }}
{{- range last . }}
  {{- $group := .kind.group | default "" | toString }}{{ $spelling := print (lower (toString .kind.kind)) "." $group }}
  {{- $kind := get $state.kinds $spelling | default (dict "group" $group "kind" (toString .kind.kind) "resource" (toString .kind.plural) "namespaced" (ne .namespace "")) }}
  {{- $entry := dict "state" $state "place" "the inventory" "entry" dict "kind" $kind "namespace" .namespace "name" .name }}
  {{- $version := include "hookwright.servedVersion" (list $state $group $kind.kind) }}
  {{- $isWellFormed := regexMatch `^[a-z0-9-]+ ([a-z0-9][-a-z0-9]*)? [^/%\s]+$` (print $kind.resource " " .namespace " " .name) }}
  {{- if or (not $version) (not $isWellFormed) (ne $kind.namespaced (ne .namespace "")) (hasKey $covered (list $kind.resource $group .namespace | toJson)) }}{{ continue }}{{ end }}
  {{- if eq (include "hookwright.test" (list (dict "kind" $state.tables.holdData) $entry)) "true" }}{{ continue }}{{ end }}
  {{- if not (hasKey $namespaces .namespace) }}{{ $_ := set $namespaces .namespace (include "hookwright.namespaceExists" (list $state .namespace)) }}{{ end }}
  {{- if not (get $namespaces .namespace) }}
    {{- include "hookwright.useForRelease" (list $state "ConfirmNamespaceGone" (dict "post" (list "get")) (get $state.kinds "namespace") "" .namespace) }}
    {{- continue }}
  {{- end }}
  {{- $annotations := (lookup $version $kind.kind .namespace .name).metadata | default dict | dig "annotations" dict }}
  {{- $isOurs := has (get $annotations "hookwright/inventory") $marks }}
  {{- range $sharings }}{{ $isOurs = or $isOurs (hasKey $annotations .) }}{{ end }}
  {{- range $row := $state.tables.retiredKindRows }}
    {{- /* By the time of a rollback to this revision, the object has been pruned, and its namespace may be gone. */}}
    {{- $row = set (set (omit $row) "onRollback" "skipped") "isInLiveNamespace" true }}
    {{- if eq $row.purpose "Prune" }}
      {{- $_ := set $row "subject" "target" }}
      {{- if not $isOurs }}{{ $_ := set $row "verbs" (dict "post" (list "get") "cleanup" (list "get")) }}{{ end }}
    {{- end }}
    {{- if and (or $isOurs (eq $row.purpose "Prune")) (include "hookwright.passes" (list $row $entry)) }}
      {{- include "hookwright.use" (list (set $row "purpose" (print $row.purpose " by name")) $entry) }}
    {{- end }}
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

{{/* Prints an apiVersion at which a kind is served, since `lookup` fails on any other. Takes a list: the state, the group and the kind. */}}
{{- define "hookwright.servedVersion" }}
{{- $state := first . }}
{{- if not (hasKey $state "servedVersions") }}
  {{- $served := dict }}
  {{- range $state.context.Capabilities.APIVersions }}{{ $_ := set $served (print (dir . | dir | trimPrefix ".") " " (base .)) (dir .) }}{{ end }}
  {{- $_ := set $state "servedVersions" $served }}
{{- end }}
{{- get $state.servedVersions (rest . | join " ") }}
{{- end }}
