{{/*
The rights that a set's duties need, gathered in .grants. This follows `hookwright rbac`, and a
test fails if the two differ.
*/}}
{{- define "hookwright.rights" }}
{{- $set := . }}{{ $it := .it }}{{ $plan := $it.plan }}
{{- $isPre := has "pre" .duties }}{{ $isPost := has "post" .duties }}{{ $isCleanup := has "cleanup" .duties }}
{{- $_ := set . "grants" dict }}

{{- /* A namespace that is not there yet cannot hold a Role. */}}
{{- $_ := set . "future" dict }}
{{- range $it.manifests }}{{ if eq .kind "Namespace" }}{{ $_ := set $set.future .metadata.name true }}{{ end }}{{ end }}
{{- if $isPre }}
  {{- range compact ($plan.createNamespaces | default list) }}
    {{- $name := (kindIs "map" . | ternary . (dict "name" .)).name }}
    {{- $_ := set $set.future $name true }}
    {{- include "hookwright.grant" (list $set (dict "resource" "namespaces" "name" $name) "get create patch") }}
  {{- end }}
{{- end }}

{{- if or $isPre (and $isPost $it.crds.migrate) }}
  {{- range $name := empty $it.crdsAreOpen | ternary $it.crdNames (append $it.crdNames "") }}
    {{- include "hookwright.crdRights" (dict "set" $set "name" $name "installs" $isPre "migrates" (and $isPost $it.crds.migrate)) }}
  {{- end }}
{{- end }}
{{- if or $isPre $isPost (has "renew" .duties) }}
  {{- range $it.certificates }}{{ include "hookwright.certificateRights" (dict "set" $set "certificate" .) }}{{ end }}
{{- end }}
{{- if $isPost }}
  {{- range $it.waits }}{{ include "hookwright.waitRights" (dict "set" $set "wait" (kindIs "map" . | ternary . (dict "target" .))) }}{{ end }}
{{- end }}

{{- range $manifest := $it.manifests }}
  {{- $at := include "hookwright.address" (dict "it" $it "manifest" . "namespace" $it.namespace) | fromJson }}
  {{- if $isPre }}{{ include "hookwright.grant" (list $set $at "get patch") }}{{ end }}
  {{- if $isPost }}
    {{- include "hookwright.grant" (list $set $at "get create patch") }}
    {{- if eq $at.resource "customresourcedefinitions" }}
      {{- include "hookwright.crdRights" (dict "set" $set "name" $at.name "installs" true) }}
    {{- else if and (eq $at.group "rbac.authorization.k8s.io") .roleRef }}
      {{- include "hookwright.grant" (list $set (dict "group" $at.group "resource" (print (lower .roleRef.kind) "s") "name" .roleRef.name "namespace" $at.namespace) "bind") }}
    {{- else if eq $at.group "rbac.authorization.k8s.io" }}
      {{- include "hookwright.grant" (list $set $at "escalate") }}
    {{- end }}
  {{- end }}
  {{- $holdsData := has $at.resource (list "customresourcedefinitions" "namespaces" "persistentvolumeclaims" "persistentvolumes") }}
  {{- if and (or $isCleanup (and $isPost $plan.prune)) (not $holdsData) }}
    {{- $isByKind := and $plan.prune (not (hasKey $set.future $at.namespace)) }}
    {{- include "hookwright.grant" (list $set (empty $isByKind | ternary $at (omit $at "name")) "get delete") }}
  {{- end }}
{{- end }}

{{- with $plan.name }}
  {{- $inventory := dict "resource" "configmaps" "name" (print . "-hookwright-inventory") "namespace" $it.namespace }}
  {{- if and $isPost $it.appliesAny }}{{ include "hookwright.grant" (list $set $inventory "get create patch") }}{{ end }}
  {{- if and $isPost $plan.prune }}{{ include "hookwright.grant" (list $set $inventory "get patch") }}{{ end }}
  {{- if $isCleanup }}{{ include "hookwright.grant" (list $set $inventory "get patch delete") }}{{ end }}
{{- end }}
{{- end }}

{{/* An empty .name stands for every CRD. Their objects are then not listed, since that would take `*`. */}}
{{- define "hookwright.crdRights" }}
{{- $crd := dict "group" "apiextensions.k8s.io" "resource" "customresourcedefinitions" "name" .name }}
{{- $parts := splitn "." 2 .name }}
{{- $objects := dict "group" $parts._1 "resource" $parts._0 }}
{{- if .installs }}
  {{- include "hookwright.grant" (list .set $crd "get create patch") }}
  {{- if .name }}{{ include "hookwright.grant" (list .set $objects "list") }}{{ end }}
{{- end }}
{{- if .migrates }}
  {{- if not .name }}{{ fail "hookwright: crds.migrate needs the CRDs' names in rbac.crdNames" }}{{ end }}
  {{- include "hookwright.grant" (list .set $crd "get patch") }}
  {{- include "hookwright.grant" (list .set (set $crd "resource" "customresourcedefinitions/status") "patch") }}
  {{- include "hookwright.grant" (list .set $objects "get list patch") }}
{{- end }}
{{- end }}

{{- define "hookwright.certificateRights" }}
{{- $set := .set }}{{ $it := .set.it }}{{ $own := .certificate }}
{{- $namespace := $own.namespace | default $it.namespace }}
{{- $secret := dict "resource" "secrets" "namespace" $namespace "name" (required "hookwright: every certificate needs a secret" $own.secret) }}
{{- include "hookwright.grant" (list $set $secret "get") }}
{{- range compact ($own.inject | default list) }}
  {{- $at := include "hookwright.address" (dict "it" $it "target" . "namespace" $namespace) | fromJson }}
  {{- include "hookwright.grant" (list $set $at (eq $at.resource "configmaps" | ternary "get create patch" "get patch")) }}
{{- end }}
{{- if not $own.external }}
  {{- include "hookwright.grant" (list $set $secret (eq (toString $own.create) "false" | ternary "patch" "create patch")) }}
  {{- range compact ($own.restart | default list) }}
    {{- include "hookwright.grant" (list $set (include "hookwright.address" (dict "it" $it "target" . "namespace" $namespace) | fromJson) "get patch") }}
  {{- end }}
  {{- /* An issuer that the plan lists has its own rights. One that it implies is made; any other is read. */}}
  {{- $issuer := $own.issuer | default (print $own.secret "-ca") }}
  {{- $isListed := and $own.isCA (not $own.issuer) }}
  {{- range $it.certificates }}
    {{- $isListed = or $isListed (and (eq .secret $issuer) (or $own.issuer (eq (.namespace | default $it.namespace) $namespace))) }}
  {{- end }}
  {{- if not $isListed }}
    {{- include "hookwright.grant" (list $set (set $secret "name" $issuer) (empty $own.issuer | ternary "get create patch" "get")) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "hookwright.waitRights" }}
{{- $set := .set }}{{ $it := .set.it }}{{ $wait := .wait }}
{{- if contains "://" (toString $wait.target) }}
  {{- with $wait.caSecret }}
    {{- include "hookwright.grant" (list $set (dict "resource" "secrets" "name" . "namespace" ($wait.namespace | default $it.namespace)) "get") }}
  {{- end }}
{{- else }}
  {{- $at := include "hookwright.address" (dict "it" $it "target" $wait "namespace" $it.namespace) | fromJson }}
  {{- $slices := dict "group" "discovery.k8s.io" "resource" "endpointslices" "namespace" $at.home }}
  {{- $isUsual := not (or $wait.for $wait.condition) }}
  {{- if and $isUsual (eq $at.resource "services") (not $at.group) }}
    {{- include "hookwright.grant" (list $set $slices "list") }}
  {{- else }}
    {{- include "hookwright.grant" (list $set $at "get") }}
  {{- end }}
  {{- if and $isUsual (hasSuffix "webhookconfigurations" $at.resource) }}
    {{- if kindIs "map" $wait.probe }}
      {{- $probe := include "hookwright.address" (dict "it" $it "manifest" $wait.probe "namespace" $it.namespace) | fromJson }}
      {{- include "hookwright.grant" (list $set (set $probe "name" "hookwright-probe") "create patch") }}
    {{- else if or $wait.probe (contains "spire" $at.name) }}
      {{- include "hookwright.grant" (list $set (dict "group" "spire.spiffe.io" "resource" "clusterspiffeids" "name" "hookwright-probe") "create patch") }}
    {{- end }}
    {{- if not (or $wait.probe (hasSuffix "spire-controller-manager-webhook" $at.name)) }}
      {{- include "hookwright.grant" (list $set (dict "resource" "services" "namespace" $at.home) "get") }}
      {{- include "hookwright.grant" (list $set $slices "list") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: the set, an address, and verbs. Grants nest by namespace, `resource group`, name and verb. */}}
{{- define "hookwright.grant" }}
{{- $set := index . 0 }}{{ $at := index . 1 }}
{{- $namespace := $at.namespace | default "" }}
{{- $node := $set.grants }}
{{- range list (hasKey $set.future $namespace | ternary "" $namespace) (print $at.resource " " ($at.group | default "")) ($at.name | default "" | toString) }}
  {{- if not (hasKey $node .) }}{{ $_ := set $node . dict }}{{ end }}
  {{- $node = get $node . }}
{{- end }}
{{- range splitList " " (index . 2) }}{{ $_ := set $node . true }}{{ end }}
{{- end }}
