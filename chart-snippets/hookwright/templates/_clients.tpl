{{/*
A CRD may stop serving a version only if no Helm release still uses it, and only a release's records can show that. No Job
may list Secrets. So in the one upgrade that withdraws a version, the Jobs may read the current records of exactly those
releases that have objects of the CRD. Takes the state.
*/}}
{{- define "hookwright.grantClientRecords" }}
{{- $state := . }}{{ $releases := dict }}
{{- if and .isLive .values.rbac.create .crdSources }}
  {{- $served := join "\n" .context.Capabilities.APIVersions }}
  {{- range $name, $source := .crdSources }}
    {{- $spec := $source.entry.spec }}
    {{- $live := regexFindAll (printf "(?m)^%s/[^/\n]+/%s$" (regexQuoteMeta $spec.group) $spec.names.kind) $served -1 }}
    {{- if not (include "hookwright.withdrawsVersion" (list $source $live)) }}{{ continue }}{{ end }}
    {{- /* Any other version might need a conversion webhook, and a failed lookup fails the rendering. */}}
    {{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name).spec.versions }}
      {{- if not (and .storage .served) }}{{ continue }}{{ end }}
      {{- range (lookup (print $spec.group "/" .name) $spec.names.kind "" "").items }}
        {{- $marks := pick (.metadata.annotations | default dict) "meta.helm.sh/release-namespace" "meta.helm.sh/release-name" }}
        {{- $release := print (get $marks "meta.helm.sh/release-namespace") "/" (get $marks "meta.helm.sh/release-name") }}
        {{- if regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?$` $release }}
          {{- $_ := set $releases $release (dig "labels" "helm.toolkit.fluxcd.io/namespace" "" .metadata) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $release, $fluxNamespace := $releases }}
  {{- $search := dict "state" $state "namespace" (dir $release) "name" (base $release) }}
  {{- include "hookwright.grantCurrentRecords" $search }}
  {{- if and (not $search.isFound) (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` $fluxNamespace) }}
    {{- include "hookwright.grantCurrentRecords" (set $search "namespace" $fluxNamespace) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints true if a CRD's file does not serve one of the live versions. Takes a list: the CRD's source, and those as GROUP/VERSION/KIND. */}}
{{- define "hookwright.withdrawsVersion" }}
{{- $source := first . }}{{ $text := $source.text | default "" }}{{ $names := list }}{{ $isInDoubt := false }}
{{- range last . }}
  {{- $names = append $names (dir . | base) }}
  {{- $isInDoubt = or $isInDoubt (not (contains (print "name: " (last $names) "\n") $text)) (contains "served: false" $text) }}
{{- end }}
{{- /* Parsing a large CRD is slow, and its text usually settles the question. */}}
{{- if $isInDoubt }}
  {{- range (empty $text | ternary $source.entry (print $text "\n" | fromYaml)).spec.versions }}
    {{- if .served }}{{ $names = without $names .name }}{{ end }}
  {{- end }}
  {{- if $names }}true{{ end }}
{{- end }}
{{- end }}

{{/* Tells the Jobs the deployed and the latest revision of the release .name in .namespace, and lets them read those. Sets .isFound. */}}
{{- define "hookwright.grantCurrentRecords" }}
{{- $state := .state }}{{ $deployed := 0 }}{{ $latest := 0 }}
{{- range (lookup "v1" "Secret" .namespace "").items }}
  {{- $labels := .metadata.labels | default dict }}
  {{- if and (deepEqual $labels.owner "helm") (deepEqual $labels.name $.name) }}
    {{- $latest = max $latest $labels.version }}
    {{- if deepEqual $labels.status "deployed" }}{{ $deployed = max $deployed $labels.version }}{{ end }}
  {{- end }}
{{- end }}
{{- $_ := set . "isFound" (gt $latest 0) }}
{{- $isOwn := and .isFound (eq .namespace $state.release.Namespace) (eq .name $state.release.Name) }}
{{- $phases := or $state.checked.crds.migrate $state.installsCrdsInPost (not $state.values.hooks) | empty | ternary (list "pre") (list "pre" "post") }}
{{- range $revision := list $deployed ($isOwn | ternary $state.release.Revision $latest) | toStrings | uniq }}
  {{- range $phases }}
    {{- include "hookwright.tell" (list $state . (printf "--client-revision=%s/%s@%s" $.namespace $.name $revision)) }}
    {{- if ne $revision "0" }}
      {{- /* A rollback comes at any later time, when that namespace may be gone. */}}
      {{- $row := dict "purpose" "ReadClientRecord" "verbs" (dict . (list "get")) "isNeverClusterWide" true "onRollback" "skipped" }}
      {{- $use := dict "row" $row "kind" (get $state.kinds "secret.") "namespace" $.namespace "name" (printf "sh.helm.release.v1.%s.v%s" $.name $revision) }}
      {{- $_ := set $state.uses (toJson $use) $use }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
