{{/*
In a converted chart, the next three templates take the place of Helm's functions that generate certificates. Each takes
the function's arguments as a list, and prints JSON in which Cert and Key are placeholders that describe the certificate.
The Secrets and CA bundles that those placeholders end up in become the plan's certificates and injection targets.

The two that make a root first take a label, which tells apart two roots that have the same common name.
*/}}
{{- define "hookwright.ca" }}
{{- include "hookwright.placeholders" (dict "isCA" true "commonName" (index . 1) "issuer" (slice . 0 2 | toJson)) }}
{{- end }}

{{- define "hookwright.selfSigned" }}
{{- include "hookwright.placeholders" (dict "commonName" (index . 1) "ipAddresses" (index . 2) "dnsNames" (index . 3) "issuer" (slice . 0 2 | toJson | print "self-signed ")) }}
{{- end }}

{{- define "hookwright.signed" }}
{{- if kindIs "map" (last .) }}
  {{- include "hookwright.placeholders" (dict "commonName" (first .) "ipAddresses" (index . 1) "dnsNames" (index . 2) "issuer" (last .).issuer) }}
{{- else }}
  {{- /* The user has brought a CA, so this certificate is not the plan's. */}}
  {{- genSignedCert (first .) (index . 1) (index . 2) (index . 3) (last .) | toJson }}
{{- end }}
{{- end }}

{{- define "hookwright.placeholders" }}
{{- $result := dict "issuer" .issuer }}
{{- range $part := list "Cert" "Key" }}
  {{- $_ := set $result $part (print (include "hookwright.placeholderMark" .) (dict "part" $part "of" $ | toJson | b64enc)) }}
{{- end }}
{{- toJson $result }}
{{- end }}

{{- define "hookwright.placeholderMark" }}hookwright-stands-in-for{{ end }}

{{/* Prints true if the text has a placeholder, either plain or at any offset in base64. */}}
{{- define "hookwright.hasPlaceholder" }}
{{- $mark := include "hookwright.placeholderMark" . }}{{ $isFound := contains $mark . }}
{{- range list "" "x" "xx" }}{{ $isFound = or $isFound (contains (print . $mark | b64enc | substr 4 28) $) }}{{ end }}
{{- if $isFound }}true{{ end }}
{{- end }}

{{/* Prints the JSON of the placeholder that the text consists of, or an empty map. */}}
{{- define "hookwright.readPlaceholder" }}
{{- $mark := include "hookwright.placeholderMark" . }}{{ $rest := trim . | trimPrefix $mark }}
{{- if and (hasPrefix $mark (trim .)) (regexMatch `^[A-Za-z0-9+/=]+$` $rest) }}{{ b64dec $rest }}{{ else }}{}{{ end }}
{{- end }}

{{/*
Takes the place of a `lookup` with which a chart kept its generated certificate, since the plan now keeps that. It prints
the object as JSON, unless that is a Secret which a release has made and which holds only PEM. Takes the arguments of `lookup`.
*/}}
{{- define "hookwright.lookupUnlessCertificate" }}
{{- $live := lookup (first .) (index . 1) (index . 2) (last .) }}
{{- $isHidden := and (eq (index . 1) "Secret") (pick (($live.metadata).annotations | default dict) "meta.helm.sh/release-name" "helm.sh/hook" "hookwright/state") }}
{{- range empty $isHidden | ternary dict $live.data }}{{ $isHidden = and $isHidden (b64dec . | hasPrefix "-----BEGIN") }}{{ end }}
{{- empty $isHidden | ternary $live dict | toJson }}
{{- end }}

{{/* Takes the place of common.secrets.lookup, from Bitnami's library chart, for the same reason. */}}
{{- define "hookwright.defaultValue" }}
{{- if include "hookwright.hasPlaceholder" (toString .defaultValue) }}{{ b64enc .defaultValue }}{{ else }}{{ include "common.secrets.lookup" . }}{{ end }}
{{- end }}

{{/* Removes each caBundle that is a placeholder from a document that is not a Secret, and sets the document's .issuer. */}}
{{- define "hookwright.removeCaBundles" }}
{{- $document := . }}
{{- if and (has "certificates" .takes) (include "hookwright.hasPlaceholder" .text) }}
  {{- $body := fromYaml .text }}{{ $clients := list (eq .kind "APIService" | ternary $body.spec ((($body.spec).conversion).webhook).clientConfig) }}
  {{- range $body.webhooks }}{{ $clients = append $clients .clientConfig }}{{ end }}
  {{- range $client := compact $clients }}
    {{- with include "hookwright.readPlaceholder" (toString .caBundle | b64dec) | fromJson }}
      {{- $_ := set (set $document "issuer" .of.issuer) "host" (print ($client.service).name "." ($client.service).namespace ".svc") }}
      {{- $_ := unset $client "caBundle" }}
    {{- end }}
  {{- end }}
  {{- $_ := set (set . "body" $body) "text" (include "hookwright.json" $body) }}
  {{- if include "hookwright.hasPlaceholder" .text }}
    {{- fail (printf "hookwright: %s puts a generated certificate into %s/%s, where no plan can write it" .place (lower .kind) .name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Adds a certificate for each Secret among .documents that has placeholders, and sets that document's .certificate. Takes the work. */}}
{{- define "hookwright.convertCertificates" }}
{{- $work := . }}{{ $families := dict }}
{{- range $secret := .documents }}
  {{- if ne .fate "secret" }}{{ continue }}{{ end }}
  {{- include "hookwright.readSecretValues" . }}
  {{- if not (include "hookwright.hasPlaceholder" .text) }}{{ continue }}{{ end }}
  {{- include "hookwright.readCertificateKeys" . }}
  {{- $entry := dict "secret" .name "namespace" .namespace "keys" (set .keyNames "type" (.body.type | default "Opaque")) "secretTemplate" .template "inject" list }}
  {{- /* These are the key and the usages that Helm's functions make. */}}
  {{- $_ := set $entry "privateKey" (dict "algorithm" "RSA" "encoding" "PKCS1") }}
  {{- if .of.isCA }}{{ $_ := set $entry "isCA" true }}{{ else }}{{ $_ := set $entry "usages" (list "server auth" "client auth") }}{{ end }}
  {{- if le (len .of.commonName) 64 }}{{ $_ := set $entry "commonName" .of.commonName }}{{ end }}
  {{- range list "dnsNames" "ipAddresses" }}{{ $_ := set $entry . (get $secret.of . | default list | compact | uniq) }}{{ end }}
  {{- include "hookwright.findReaders" (set . "work" $work) }}
  {{- $_ := set . "certificate" (set $entry "restart" .workloads) }}
  {{- $family := get $families .of.issuer | default list }}
  {{- $_ := set $families .of.issuer (empty .of.isCA | ternary (append $family $entry) (prepend $family $entry)) }}
{{- end }}
{{- range $family := $families }}
  {{- /* If no Secret has the CA's key, all share the implied CA of the first. Their certificates are then adopted as they are. */}}
  {{- $first := first $family }}
  {{- range rest $family }}{{ $_ := set . "issuer" (empty $first.isCA | ternary (print $first.secret "-ca") $first.secret) }}{{ end }}
  {{- $_ := set $work "certificates" (concat $work.certificates $family) }}
{{- end }}
{{- range $target := .documents }}
  {{- if not .issuer }}{{ continue }}{{ end }}
  {{- $entry := get $families .issuer | default list | last }}
  {{- if not $entry }}{{ fail (printf "hookwright: %s/%s trusts a generated CA, but no Secret has a certificate from that CA" (lower .kind) .name) }}{{ end }}
  {{- range get $families .issuer }}{{ if has $target.host .dnsNames }}{{ $entry = . }}{{ end }}{{ end }}
  {{- $_ := set $entry "inject" (append $entry.inject (print (lower .kind) "/" .name)) }}
{{- end }}
{{- end }}

{{/* Sets a Secret's .of to its certificate's description, and its .keyNames. Removes those keys from its .values. */}}
{{- define "hookwright.readCertificateKeys" }}
{{- $secret := . }}{{ $found := dict }}{{ $names := dict }}
{{- $failure := printf "hookwright: the Secret %s in %s must have one generated key, its certificate and perhaps its CA's, each as a whole value" .name .place }}
{{- range $key, $value := .values }}
  {{- if not (include "hookwright.hasPlaceholder" $value) }}{{ continue }}{{ end }}
  {{- $placeholder := include "hookwright.readPlaceholder" $value | fromJson }}
  {{- if or (not $placeholder) (and $names.key (eq (toString $placeholder.part) "Key")) }}{{ fail $failure }}{{ end }}
  {{- if eq $placeholder.part "Key" }}{{ $_ := set $names "key" $key }}{{ $_ := set $secret "of" $placeholder.of }}{{ else }}{{ $_ := set $found $key $placeholder.of }}{{ end }}
  {{- $_ := unset $secret.values $key }}
{{- end }}
{{- /* A self-signed certificate may also be there as its own CA. Its key for that comes first in the alphabet, as in ca.crt. */}}
{{- range $key := keys $found | sortAlpha | reverse }}
  {{- $of := get $found $key }}{{ $part := and (deepEqual $of $secret.of) (not $names.cert) | ternary "cert" "ca" }}
  {{- if or (hasKey $names $part) (ne $of.issuer (toString ($secret.of).issuer)) (not (or $of.isCA (deepEqual $of $secret.of))) }}{{ fail $failure }}{{ end }}
  {{- $_ := set $names $part $key }}
{{- end }}
{{- if not (and $names.key $names.cert) }}{{ fail $failure }}{{ end }}
{{- if and (not $names.ca) (or (eq $names.cert "ca.crt") (hasKey .values "ca.crt")) }}{{ $_ := set $names "ca" "hookwright-ca.crt" }}{{ end }}
{{- $_ := set . "keyNames" $names }}
{{- end }}
