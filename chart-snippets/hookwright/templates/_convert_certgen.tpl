{{/* Turns the kube-webhook-certgen Jobs among .documents into certificates, and gives hookwright's Jobs their scheduling. Takes the work. */}}
{{- define "hookwright.convertCertgen" }}
{{- $work := . }}{{ $made := dict }}{{ $patches := list }}{{ $values := .defaults }}
{{- include "hookwright.readCertgenCalls" . }}
{{- range $call := .calls }}
  {{- if .hosts }}
    {{- $entry := dict "secret" .name "namespace" .namespace "keys" .keys "dnsNames" list "ipAddresses" list "inject" list }}
    {{- range .hosts }}
      {{- $list := regexMatch `^[0-9.]+$|:` . | ternary "ipAddresses" "dnsNames" }}
      {{- $_ := set $entry $list (append (get $entry $list) . | uniq) }}
    {{- end }}
    {{- include "hookwright.findReaders" (set . "work" $work) }}
    {{- $_ := set $made (print .namespace "/" .name) (set $entry "restart" .workloads) }}
  {{- end }}
{{- end }}
{{- range $call := .calls }}
  {{- range $target := .targets }}
    {{- $entry := get $made (print $call.namespace "/" $call.name) }}{{ $rendered := dict }}
    {{- if not $entry }}{{ fail (printf "hookwright: %s injects the CA of the Secret %s, which no other certgen Job creates" $call.place $call.name) }}{{ end }}
    {{- range $work.documents }}{{ if eq $target (print (lower .kind) "/" .name) }}{{ $rendered = .body }}{{ end }}{{ end }}
    {{- $_ := set $entry "inject" (append $entry.inject (empty $rendered | ternary (dict "target" $target "deferred" true) $target) | uniq) }}
    {{- $changed := list }}
    {{- range empty $call.policy | ternary list $rendered.webhooks }}
      {{- if ne (.failurePolicy | default "Fail") $call.policy }}{{ $changed = append $changed (dict "name" .name "failurePolicy" $call.policy) }}{{ end }}
    {{- end }}
    {{- with $changed }}{{ $patches = append $patches (dict "target" $target "merge" (dict "webhooks" .)) }}{{ end }}
  {{- end }}
{{- end }}
{{- range $made }}{{ $_ := set $work "certificates" (append $work.certificates .) }}{{ end }}
{{- with $patches }}{{ $_ := set $work "stages" (prepend $work.stages (dict "patch" .)) }}{{ end }}

{{- range $call := .calls }}
  {{- range $key := list "tolerations" "nodeSelector" "affinity" "priorityClassName" "hostNetwork" "dnsPolicy" }}
    {{- if get $call.pod $key }}
      {{- $setting := pick $call.pod $key }}{{ $_ := merge $values (empty $call.hosts | ternary (dict "jobs" (dict "post" $setting)) $setting) }}
    {{- end }}
  {{- end }}
  {{- with .pod.imagePullSecrets }}
    {{- $own := $work.context.Values }}
    {{- $_ := set $work.context "Values" (set (omit $own) "imagePullSecrets" (concat ($own.imagePullSecrets | default list) . | uniq)) }}
  {{- end }}
{{- end }}
{{- range .documents }}
  {{- if and (eq .fate "certgenSupport") (hasSuffix "NetworkPolicy" .kind) }}{{ $_ := merge $values (dict "networkPolicy" (dict "enabled" true)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Sets .calls to what each container of the certgen Jobs among .documents does. A `create` has .hosts, and a `patch` has .targets. */}}
{{- define "hookwright.readCertgenCalls" }}
{{- $calls := list }}
{{- $known := list "host" "namespace" "secret-name" "ca-name" "cert-name" "key-name" "webhook-name" "apiservice-name" "patch-validating" "patch-mutating" "patch-failure-policy" "log-level" "log-format" "kubeconfig" }}
{{- range $job := .documents }}
  {{- if ne .fate "certgen" }}{{ continue }}{{ end }}
  {{- $pod := .body.spec.template.spec }}
  {{- range $container := concat ($pod.initContainers | default list) $pod.containers }}
    {{- $flags := dict }}{{ $open := "" }}{{ $words := list }}
    {{- range $argument := concat (.command | default list) (.args | default list) | toStrings }}
      {{- range $container.env | default list | reverse }}
        {{- $isNamespace := eq (toString ((.valueFrom).fieldRef).fieldPath) "metadata.namespace" }}
        {{- if or $isNamespace .value }}{{ $argument = replace (print "$(" .name ")") ($isNamespace | ternary $job.namespace (toString .value)) $argument }}{{ end }}
      {{- end }}
      {{- if hasPrefix "-" $argument }}
        {{- $parts := regexReplaceAll `^--?` $argument "" | splitn "=" 2 }}
        {{- $_ := set $flags $parts._0 ($parts._1 | default "") }}{{ $open = contains "=" $argument | ternary "" $parts._0 }}
      {{- else if $open }}
        {{- $_ := set $flags $open $argument }}{{ $open = "" }}
      {{- else }}
        {{- $words = append $words $argument }}
      {{- end }}
    {{- end }}
    {{- $unknown := list }}{{ range $flag, $_ := $flags }}{{ if not (has $flag $known) }}{{ $unknown = append $unknown $flag }}{{ end }}{{ end }}
    {{- if or $unknown (not (has (last $words) (list "create" "patch"))) }}
      {{- fail (printf "hookwright: the container %s in %s does more than kube-webhook-certgen's create or patch, so no plan can replace it. Unknown flags: %v" .name $job.place $unknown) }}
    {{- end }}
    {{- $call := dict "pod" $pod "place" $job.place "name" (get $flags "secret-name") "namespace" ($flags.namespace | default $job.namespace) "targets" list }}
    {{- if eq (last $words) "create" }}
      {{- $_ := set $call "hosts" (get $flags "host" | nospace | splitList "," | compact) }}
      {{- $_ := set $call "keys" dict }}
      {{- range list "ca" "cert" "key" }}{{ $_ := set $call.keys . (get $flags (print . "-name") | default .) }}{{ end }}
    {{- else }}
      {{- $_ := set $call "policy" (get $flags "patch-failure-policy") }}
      {{- range list "validating" "mutating" }}
        {{- if and (get $flags "webhook-name") (not (has (get $flags (print "patch-" .) | lower) (list "false" "f" "0"))) }}
          {{- $_ := set $call "targets" (append $call.targets (print . "webhookconfiguration/" (get $flags "webhook-name"))) }}
        {{- end }}
      {{- end }}
      {{- with get $flags "apiservice-name" }}{{ $_ := set $call "targets" (append $call.targets (print "apiservice/" .)) }}{{ end }}
    {{- end }}
    {{- $calls = append $calls $call }}
  {{- end }}
{{- end }}
{{- $_ := set . "calls" $calls }}
{{- end }}
