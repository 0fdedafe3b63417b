{{/* Finds out what the Jobs must know of their release. `lookup` finds nothing under `helm template` and Argo CD. Takes the state. */}}
{{- define "hookwright.readRelease" }}
{{- $release := .release }}
{{- $arguments := list (printf "--release=%s/%s" $release.Namespace $release.Name) }}
{{- with .values.application }}{{ $arguments = append $arguments (print "--application=" .) }}{{ end }}
{{- with .parents }}{{ $arguments = append $arguments (print "--subchart=" .) }}{{ end }}
{{- $inventories := list }}
{{- with .checked.name }}{{ $inventories = list (print $.namespace "/" .) }}{{ end }}
{{- /* Every namespace has kube-root-ca.crt. If the release's own is yet to be created, its installer can read namespaces. */}}
{{- $signOfCluster := or (lookup "v1" "ConfigMap" $release.Namespace "kube-root-ca.crt") (lookup "v1" "Namespace" "" "default") }}
{{- include "hookwright.assign" (list . (dict
  "identityArguments" $arguments
  "preArguments" list
  "postArguments" list
  "isLive" (not (empty $signOfCluster))
  "installed" (lookup "v1" "ConfigMap" $release.Namespace (print .name "-plan"))
  "inventories" $inventories
)) }}
{{- /* Roles that the chart has not made may not allow reading the record that tells a lost Secret from a new one. */}}
{{- if and .entries.secrets $release.IsInstall (not .values.rbac.create) }}
  {{- include "hookwright.tell" (list . "pre" "--first-install") }}
{{- end }}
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

{{/*
Finds what a nested copy stored before its chart was wrapped, or before names included parents. Another copy may have
those names, so they count as this one's only if the stored plan has this plan's name. Takes the state.
*/}}
{{- define "hookwright.readUnnested" }}
{{- $release := .release }}{{ $prefix := include "hookwright.unnestedName" .context }}{{ $suffix := .tables.inventorySuffix }}
{{- $id := printf "release/%s/%s" $release.Namespace $release.Name }}
{{- with .writtenName }}{{ $id = print $.namespace "/" . }}{{ end }}
{{- $stored := lookup "v1" "ConfigMap" $release.Namespace (print $prefix "-plan") }}
{{- $storedName := (dig "data" "plan.yaml" "{}" $stored | fromYaml).name | default "" }}
{{- $isNamesake := and $stored (eq (toString $storedName) .writtenName) }}
{{- $succeedsIt := and $isNamesake (not .installed) }}
{{- if $succeedsIt }}
  {{- $_ := set . "installed" $stored }}
  {{- if and .entries.secrets (ne $prefix .name) }}
    {{- include "hookwright.tell" (list . (.values.hooks | ternary "pre" "post") (print "--former-record=" $prefix "-last-run")) }}
    {{- range list (print $prefix "-last-run") (print $prefix "-secrets") }}
      {{- include "hookwright.useReleaseRow" (dict "state" $ "purpose" "ReadFormerRecord" "namespace" $release.Namespace "name" .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $mayHaveMarks := or (not .isLive) $succeedsIt }}
{{- if and .writtenName .isLive (not $isNamesake) (or .values.rbac.create (eq .namespace $release.Namespace)) }}
  {{- $mayHaveMarks = lookup "v1" "ConfigMap" .namespace (print .writtenName $suffix) }}
{{- end }}
{{- if and $mayHaveMarks .entries.manifest }}
  {{- include "hookwright.tell" (list . "post" (print "--unnested-plan=" $id)) }}
  {{- if .writtenName }}
    {{- $name := print .writtenName $suffix }}
    {{- include "hookwright.useReleaseRow" (dict "state" . "purpose" "TakeOverEntries" "namespace" .namespace "name" $name) }}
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
  {{- /* A stored plan that was restored from another namespace names the inventory of the release that it came from. */}}
  {{- $owner := dig "metadata" "annotations" "hookwright/release" "" ($inventory.live | default dict) }}
  {{- if and $isOurs (has $owner (list "" (print .release.Namespace "/" .release.Name))) }}
    {{- with include "hookwright.rival" (list . (print "plan " $id)) }}
      {{- fail (cat
        (printf "hookwright: the inventory %s/%s could be that of %s or of %s." $namespace $name . (dir $.context.Template.BasePath))
        "Upgrade once without the chart that is new to the release, and add that chart afterwards"
      ) }}
    {{- end }}
    {{- include "hookwright.tell" (list . "post" (print "--former-plan=" $id)) }}
    {{- if .checked.name }}
      {{- $_ := set . "inventories" (append .inventories $id) }}
      {{- include "hookwright.useReleaseRow" (dict "state" . "purpose" "TakeOverInventory" "namespace" $namespace "name" $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
