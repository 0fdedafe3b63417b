{{/* The objects of a plan that a chart may have rendered before. _leaving.tpl decides which of them are leaving. */}}

{{/*
Sets the state's .candidates to the objects that the plan makes, and to its injection targets. Each has its .group, .kind,
.namespace and .name, and in .wanted, the fields that the plan sets. Takes the state.
*/}}
{{- define "hookwright.readCandidates" }}
{{- $state := . }}{{ $found := dict }}{{ $add := "hookwright.addCandidate" }}
{{- range .entries.createNamespaces }}{{ include $add (list $found "" "Namespace" "" .entry.name dict) }}{{ end }}
{{- $crd := list $found "apiextensions.k8s.io" "CustomResourceDefinition" "" }}
{{- range .entries.crd }}{{ include $add (concat $crd (list .name (dict "isCrd" true))) }}{{ end }}
{{- /* No Job touches an excluded CRD, but Helm would still delete one that the chart used to render. */}}
{{- range .excludedCrds }}{{ include $add (concat $crd (list . (dict "isCrd" true "isExcluded" true))) }}{{ end }}
{{- range .entries.certificates }}
  {{- if or .entry.external (deepEqual .entry.create false) }}{{ continue }}{{ end }}
  {{- $names := merge (pick (.entry.keys | default dict) "ca" "cert" "key") (dict "ca" "ca.crt" "cert" "tls.crt" "key" "tls.key") }}
  {{- $wanted := dict "data" (dict $names.ca "" $names.cert "" $names.key "") }}
  {{- include $add (list $found "" "Secret" .namespace .entry.secret (dict "wanted" $wanted "template" .entry.secretTemplate)) }}
  {{- if not (or .entry.isCA .entry.issuer) }}
    {{- $wanted = dict "data" (dict "ca.crt" "" "tls.crt" "" "tls.key" "") }}
    {{- include $add (list $found "" "Secret" .namespace (print .entry.secret "-ca") (dict "wanted" $wanted)) }}
  {{- end }}
{{- end }}
{{- range .entries.secrets }}
  {{- if hasKey $state.revoking (print .namespace "/" .entry.secret) }}{{ continue }}{{ end }}
  {{- $keys := (index $state.plan.secrets .index).keys }}{{ $data := dict }}
  {{- range $key, $_ := $keys }}{{ $_ := set $data $key "" }}{{ end }}
  {{- $details := dict "wanted" (dict "data" $data) "keys" $keys "template" .entry.secretTemplate }}
  {{- include $add (list $found "" "Secret" .namespace .entry.secret $details) }}
{{- end }}
{{- range .entries.manifest }}
  {{- if not .name }}{{ continue }}{{ end }}
  {{- if eq (dig "hookwright/adopt" "" (.entry.metadata.annotations | default dict) | toString) "false" }}{{ continue }}{{ end }}
  {{- $wanted := omit .entry "apiVersion" "kind" "stringData" "status" }}
  {{- if kindIs "map" .entry.stringData }}
    {{- $_ := set $wanted "data" (merge dict .entry.stringData (.entry.data | default dict)) }}
  {{- end }}
  {{- $details := dict "wanted" $wanted "apiVersion" .entry.apiVersion "isStaged" true }}
  {{- include $add (list $found (dir .entry.apiVersion | trimPrefix ".") .entry.kind .namespace .name $details) }}
{{- end }}
{{- range get .entries "certificates.inject" }}
  {{- if eq .kind.kind "ConfigMap" }}
    {{- if or .entry.deferred .parent.external }}{{ continue }}{{ end }}
    {{- $wanted := dict "data" (dict (.entry.key | default "ca.crt") "") }}
    {{- include $add (list $found "" "ConfigMap" .namespace .name (dict "wanted" $wanted)) }}
  {{- else if ne .kind.kind "CustomResourceDefinition" }}
    {{- include $add (list $found .kind.group .kind.kind "" .name (dict "isTarget" true "isInjected" true)) }}
  {{- else if hasKey $found (print .kind.kind "." .kind.group "//" .name) }}
    {{- include $add (concat $crd (list .name (dict "isInjected" true))) }}
  {{- end }}
{{- end }}
{{- $_ := set . "candidates" $found }}
{{- end }}

{{/* Takes a list: the candidates, a group, a kind, a namespace, a name, and the details to add to that object's. */}}
{{- define "hookwright.addCandidate" }}
{{- $object := dict "group" (index . 1) "kind" (index . 2) "namespace" (index . 3) "name" (toString (index . 4)) }}
{{- $key := print $object.kind "." $object.group "/" $object.namespace "/" $object.name }}
{{- $object = get (first .) $key | default $object }}
{{- range $detail, $value := last . }}
  {{- if and (hasKey $object $detail) (kindIs "map" $value) }}{{ $value = merge dict $value (get $object $detail) }}{{ end }}
  {{- if $value }}{{ $_ := set $object $detail $value }}{{ end }}
{{- end }}
{{- $_ := set (first .) $key $object }}
{{- end }}
