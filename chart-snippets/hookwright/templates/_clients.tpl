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
  {{- $isFound := include "hookwright.grantCurrentRecords" (dict "state" $state "namespace" (dir $release) "name" (base $release)) }}
  {{- if and (not $isFound) (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` $fluxNamespace) }}
    {{- $isFound = include "hookwright.grantCurrentRecords" (dict "state" $state "namespace" $fluxNamespace "name" (base $release)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Prints true if a CRD's file does not serve one of the live versions. Takes a list: the CRD's source, and the live versions
as GROUP/VERSION/KIND.
*/}}
{{- define "hookwright.withdrawsVersion" }}
{{- $source := first . }}{{ $text := $source.text | default "" }}{{ $names := list }}{{ $isInDoubt := false }}
{{- range last . }}
  {{- $names = append $names (dir . | base) }}
  {{- $isInDoubt = or $isInDoubt (not (contains (print "name: " (last $names) "\n") $text)) (contains "served: false" $text) }}
{{- end }}
{{- /* Parsing a large CRD is slow, and its text usually settles the question. */}}
{{- if $isInDoubt }}
  {{- $crd := $source.entry }}
  {{- if $text }}{{ $crd = print $text "\n" | fromYaml }}{{ end }}
  {{- range $crd.spec.versions }}
    {{- if .served }}{{ $names = without $names .name }}{{ end }}
  {{- end }}
  {{- if $names }}true{{ end }}
{{- end }}
{{- end }}

{{/*
Tells the Jobs the deployed and the latest revision of the release .name in .namespace, and lets them read those. Prints
true if that namespace has a record of the release.
*/}}
{{- define "hookwright.grantCurrentRecords" }}
{{- $state := .state }}{{ $deployed := 0 }}{{ $latest := 0 }}
{{- range (lookup "v1" "Secret" .namespace "").items }}
  {{- $labels := .metadata.labels | default dict }}
  {{- if and (deepEqual $labels.owner "helm") (deepEqual $labels.name $.name) }}
    {{- $latest = max $latest $labels.version }}
    {{- if deepEqual $labels.status "deployed" }}{{ $deployed = max $deployed $labels.version }}{{ end }}
  {{- end }}
{{- end }}
{{- $isFound := gt $latest 0 }}{{ $phases := list "pre" }}
{{- $isOwn := and $isFound (eq .namespace $state.release.Namespace) (eq .name $state.release.Name) }}
{{- if $isOwn }}{{ $latest = $state.release.Revision }}{{ end }}
{{- if or $state.checked.crds.migrate $state.installsCrdsInPost (not $state.values.hooks) }}{{ $phases = list "pre" "post" }}{{ end }}
{{- range $revision := list $deployed $latest | toStrings | uniq }}
  {{- range $phases }}
    {{- include "hookwright.tell" (list $state . (printf "--client-revision=%s/%s@%s" $.namespace $.name $revision)) }}
  {{- end }}
  {{- if ne $revision "0" }}
    {{- include "hookwright.useReleaseRow" (dict
      "state" $state
      "purpose" "ReadClientRecord"
      "phases" $phases
      "namespace" $.namespace
      "name" (printf "sh.helm.release.v1.%s.v%s" $.name $revision)
    ) }}
  {{- end }}
{{- end }}
{{- if $isFound }}true{{ end }}
{{- end }}
