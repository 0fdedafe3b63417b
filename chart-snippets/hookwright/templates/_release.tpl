{{/* Finds out what the Jobs must know of their release. `lookup` finds nothing under `helm template` and Argo CD. Takes the state. */}}
{{- define "hookwright.readRelease" }}
{{- $release := .release }}
{{- $arguments := list (printf "--release=%s/%s" $release.Namespace $release.Name) }}
{{- with .values.application }}{{ $arguments = append $arguments (print "--application=" .) }}{{ end }}
{{- with .parents }}{{ $arguments = append $arguments (print "--subchart=" .) }}{{ end }}
{{- $_ := set (set (set . "identityArguments" $arguments) "preArguments" list) "postArguments" list }}
{{- /* Roles that the chart has not made may not allow reading the record that tells a lost Secret from a new one. */}}
{{- if and .entries.secrets $release.IsInstall (not .values.rbac.create) }}{{ include "hookwright.tell" (list . "pre" "--first-install") }}{{ end }}

{{- /* Every namespace has kube-root-ca.crt. If the release's own is yet to be created, its installer can read namespaces. */}}
{{- $_ := set . "isLive" (not (empty (or (lookup "v1" "ConfigMap" $release.Namespace "kube-root-ca.crt") (lookup "v1" "Namespace" "" "default")))) }}
{{- $_ := set . "installed" (lookup "v1" "ConfigMap" $release.Namespace (print .name "-plan")) }}
{{- $_ := set . "inventories" (empty .checked.name | ternary list (list (print .namespace "/" .checked.name))) }}
{{- if .parents }}{{ include "hookwright.readUnnested" . }}{{ end }}
{{- /* Helm creates the ordinary plan only after the pre hooks. */}}
{{- $_ := set . "hasPassedPre" (and $release.IsUpgrade (not (empty .installed))) }}
{{- include "hookwright.readFormerPlan" . }}
{{- end }}

{{/* Adds an argument to the Jobs of a phase. Takes a list: the state, pre or post, and the argument. */}}
{{- define "hookwright.tell" }}
{{- $key := print (index . 1) "Arguments" }}
{{- $_ := set (first .) $key (append (get (first .) $key) (last .)) }}
{{- end }}

{{/* Gives the Jobs permissions that follow from the release's state. Takes a list: the state, a purpose, verbs by phase, a kind, a namespace and a name. */}}
{{- define "hookwright.useForRelease" }}
{{- $row := dict "purpose" (index . 1) "verbs" (index . 2) "isNeverClusterWide" true }}
{{- $_ := set (first .).uses (rest . | toJson) (dict "row" $row "kind" (index . 3) "namespace" (index . 4) "name" (last .)) }}
{{- end }}

{{/*
Finds what a nested copy stored before its chart was wrapped, or before names included parents. Another copy may have
those names, so they count as this one's only if the stored plan has this plan's name. Takes the state.
*/}}
{{- define "hookwright.readUnnested" }}
{{- $release := .release }}{{ $prefix := include "hookwright.unnestedName" .context }}{{ $suffix := .tables.inventorySuffix }}
{{- $id := empty .writtenName | ternary (printf "release/%s/%s" $release.Namespace $release.Name) (print .namespace "/" .writtenName) }}
{{- $stored := lookup "v1" "ConfigMap" $release.Namespace (print $prefix "-plan") }}
{{- $storedName := (dig "data" "plan.yaml" "{}" $stored | fromYaml).name | default "" }}
{{- $isNamesake := and $stored (eq (toString $storedName) .writtenName) }}
{{- $succeedsIt := and $isNamesake (not .installed) }}
{{- if $succeedsIt }}
  {{- $_ := set . "installed" $stored }}
  {{- range and .entries.secrets (ne $prefix .name) | empty | ternary list (list "-last-run" "-secrets") }}
    {{- include "hookwright.useForRelease" (list $ "ReadFormerRecord" (dict "pre" (list "get")) (get $.kinds "configmap.") $release.Namespace (print $prefix .)) }}
    {{- if eq . "-last-run" }}{{ include "hookwright.tell" (list $ ($.values.hooks | ternary "pre" "post") (print "--former-record=" $prefix .)) }}{{ end }}
  {{- end }}
{{- end }}
{{- $mayHaveMarks := or (not .isLive) $succeedsIt }}
{{- if and .writtenName .isLive (not $isNamesake) (or .values.rbac.create (eq .namespace $release.Namespace)) }}
  {{- $mayHaveMarks = lookup "v1" "ConfigMap" .namespace (print .writtenName $suffix) }}
{{- end }}
{{- if and $mayHaveMarks .entries.manifest }}
  {{- include "hookwright.tell" (list . "post" (print "--unnested-plan=" $id)) }}
  {{- if .writtenName }}
    {{- include "hookwright.useForRelease" (list . "TakeOverEntries" (dict "post" (list "get" "patch" "delete")) (get .kinds "configmap.") .namespace (print .writtenName $suffix)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Lets a plan whose name or namespace has changed take over its former inventory. Takes the state. */}}
{{- define "hookwright.readFormerPlan" }}
{{- $former := dig "data" "plan.yaml" "{}" .installed | fromYaml }}
{{- $namespace := $former.namespace | default .release.Namespace }}{{ $id := print $namespace "/" $former.name }}
{{- /* If the `post` of the renaming revision has not run, the former inventory is still there. */}}
{{- if has $id .inventories }}{{ $id = .installed.data | dig "former-plan" $id }}{{ $namespace = dir $id }}{{ end }}
{{- if and $former.name (not (has $id .inventories)) }}
  {{- $name := print (base $id) .tables.inventorySuffix }}
  {{- /* A user who may not create roles may also be unable to read another namespace, and `lookup` would then fail. */}}
  {{- $isReadable := or .values.rbac.create (eq $namespace .release.Namespace) }}
  {{- $inventory := dict "state" . "id" $id }}{{ if $isReadable }}{{ include "hookwright.readInventory" $inventory }}{{ end }}
  {{- $isOurs := or $inventory.live (and (not $isReadable) (ne $id (dig "former-plan" "" .installed.data))) }}
  {{- if ne .installed.metadata.name (print .name "-plan") }}
    {{- /* Under a name without parents, the inventory may be that of a namesake, such as the same chart under another alias. */}}
    {{- $isOurs = and $inventory.live (or (lt (len $inventory.dropped) (len $inventory.listed)) (not .entries.manifest)) }}
  {{- end }}
  {{- if $isOurs }}
    {{- with include "hookwright.rival" (list . (print "plan " $id)) }}
      {{- fail (printf "hookwright: the inventory %s/%s could be that of %s or of %s. Upgrade once without the chart that is new to the release, and add that chart afterwards" $namespace $name . (dir $.context.Template.BasePath)) }}
    {{- end }}
    {{- include "hookwright.tell" (list . "post" (print "--former-plan=" $id)) }}
    {{- if .checked.name }}
      {{- $_ := set . "inventories" (append .inventories $id) }}
      {{- include "hookwright.useForRelease" (list . "TakeOverInventory" (dict "post" (list "get" "delete")) (get .kinds "configmap.") $namespace $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
