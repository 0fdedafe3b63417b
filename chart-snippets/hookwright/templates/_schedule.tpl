{{/* Whether a plan needs the renewal CronJob, and how often that must run. */}}

{{/*
Sets the state's .needsRenewal, and its .renewalWindow to the fewest seconds for which any certificate is due before it
expires. .liveRenewalWindow is the same for the certificates that exist now. Upgrades alone renew a certificate whose
window is as long as the default one. Takes the state.
*/}}
{{- define "hookwright.readLifetimes" }}
{{- $usual := div .tables.defaultLifetimeSeconds 3 }}{{ $window := $usual }}{{ $liveWindow := $usual }}{{ $needsRenewal := false }}
{{- range .entries.certificates }}
  {{- if .entry.external }}{{ continue }}{{ end }}
  {{- $own := $usual }}
  {{- with .entry.duration }}{{ $own = div (include "hookwright.seconds" .) 3 }}{{ end }}
  {{- $needsRenewal = or $needsRenewal (lt $own $usual) (hasKey .entry "rotation") }}
  {{- with .entry.renewBefore }}{{ $own = include "hookwright.seconds" . | int64 }}{{ end }}
  {{- $window = min $window $own }}
  {{- $lifetime := include "hookwright.shortLiveLifetime" . }}
  {{- if $lifetime }}
    {{- $liveWindow = min $liveWindow (and .entry.renewBefore $own | default (div $lifetime 3)) }}
    {{- $needsRenewal = true }}
  {{- end }}
{{- end }}
{{- include "hookwright.assign" (list . (dict
  "needsRenewal" (or $needsRenewal (lt $window $usual))
  "renewalWindow" $window
  "liveRenewalWindow" $liveWindow
)) }}
{{- end }}

{{/*
Prints the lifetime in seconds of the certificate in the entry's Secret, such as an adopted one, if that is under nine
years. The first two times in a certificate's DER form are its start and its end, and they are plain text.
*/}}
{{- define "hookwright.shortLiveLifetime" }}
{{- $state := .state }}
{{- if and $state.isLive (not .entry.isCA) (or $state.values.rbac.create (eq .namespace $state.release.Namespace)) }}
  {{- $pem := lookup "v1" "Secret" .namespace .entry.secret | dig "data" ((.entry.keys).cert | default "tls.crt") "" | b64dec }}
  {{- $der := regexFind `-----BEGIN CERTIFICATE-----[^-]+` $pem | trimPrefix "-----BEGIN CERTIFICATE-----" | nospace | b64dec }}
  {{- $times := list }}
  {{- range regexFindAll `\x17\r[0-9]{12}Z|\x18\x0f[0-9]{14}Z` $der 2 }}
    {{- $times = append $times (substr 2 -1 . | print "20" | trunc -15 | toDate "20060102150405Z" | unixEpoch) }}
  {{- end }}
  {{- $lifetime := eq (len $times) 2 | ternary (sub (last $times) (first $times)) 0 }}
  {{- if and (gt $lifetime 0) (lt $lifetime (mul 9 365 86400)) }}{{ $lifetime }}{{ end }}
{{- end }}
{{- end }}

{{/* Prints a duration such as 1h30m or 90d as a whole number of seconds. */}}
{{- define "hookwright.seconds" }}
{{- $units := dict "d" 86400 "h" 3600 "m" 60 "s" 1 }}{{ $total := 0 }}
{{- range regexFindAll `[0-9.]+[a-zµ]+` (toString .) -1 }}
  {{- $total = regexFind `[0-9.]+` . | float64 | mulf (regexFind `[a-zµ]+` . | get $units | default 0) | int64 | add $total }}
{{- end }}
{{- $total }}
{{- end }}

{{/* Prints the CronJob's schedule. Unless the user gives one, at least four runs fall into the shortest window. Takes the state. */}}
{{- define "hookwright.schedule" }}
{{- $window := .renewalWindow }}{{ $fitting := "* * * * *" }}
{{- $periods := list
  (list 300 "*/5 * * * *")
  (list 900 "*/15 * * * *")
  (list 3600 "17 * * * *")
  (list 21600 "17 */6 * * *")
  (list 86400 "17 3 * * *")
}}
{{- range $periods }}
  {{- if le (mul 4 (first .)) (min $window $.liveRenewalWindow) }}{{ $fitting = last . }}{{ end }}
{{- end }}
{{- with .values.jobs.renew.schedule }}
  {{- $gaps := dict "schedule" . }}{{ include "hookwright.readGaps" $gaps }}
  {{- if gt ($gaps.atLeast | default 0 | int64) $window }}
    {{- fail (cat
      (printf "hookwright: jobs.renew.schedule is %q, so a certificate that is due for only %s" . (toString $window | duration))
      (printf "would expire between two runs. Remove the value to get %q" $fitting)
    ) }}
  {{- end }}
{{- end }}
{{- .values.jobs.renew.schedule | default $fitting }}
{{- end }}

{{/* If the cron .schedule has five fields, sets .atLeast and .atMost to bounds, in seconds, of the longest gap between two runs. */}}
{{- define "hookwright.readGaps" }}
{{- $named := dict
  "@hourly" "0 * * * *"
  "@daily" "0 0 * * *"
  "@midnight" "0 0 * * *"
  "@weekly" "0 0 * * 0"
  "@monthly" "0 0 1 * *"
  "@yearly" "0 0 1 1 *"
  "@annually" "0 0 1 1 *"
}}
{{- $fields := regexSplit `\s+` (get $named (trim .schedule) | default (trim .schedule) | replace "?" "*") -1 }}
{{- if eq (len $fields) 5 }}
  {{- $most := 60 }}{{ $least := 60 }}{{ $span := 0 }}
  {{- /* With both a day of the month and a day of the week, a run needs to match only one of them. */}}
  {{- $hasTwoDays := and (ne (index $fields 2) "*") (ne (index $fields 4) "*") }}
  {{- /* Each item is a field's index, its unit and its cycle in seconds. The field with the longest cycle decides. */}}
  {{- range list (list 0 60 3600) (list 1 3600 86400) (list 4 86400 604800) (list 2 86400 2678400) (list 3 2678400 31622400) }}
    {{- $field := index $fields (first .) }}{{ $unit := index . 1 }}{{ $cycle := last . }}{{ $gap := 0 }}
    {{- if regexMatch `^\*/[0-9]+$` $field }}
      {{- $most = min $cycle (mul $unit (trimPrefix "*/" $field | atoi)) }}{{ $gap = $most }}
    {{- else if ne $field "*" }}
      {{- $most = and (eq (first .) 2) (regexMatch `^(29|30|31)` $field) | ternary (mul 2 $cycle) $cycle }}
      {{- if regexMatch `^\w+(,\w+)*$` $field }}{{ $gap = div $cycle (splitList "," $field | len) }}{{ end }}
    {{- end }}
    {{- /* The runs within one unit of this field may span nearly all of it, unless every finer field has a single value. */}}
    {{- if not (and $hasTwoDays (has (first .) (list 2 4))) }}{{ $least = max $least (sub $gap (min $span $unit)) }}{{ end }}
    {{- if not (or (regexMatch `^\w+$` $field) (and (eq (first .) 4) (eq $field "*"))) }}{{ $span = $cycle }}{{ end }}
  {{- end }}
  {{- include "hookwright.assign" (list . (dict "atLeast" $least "atMost" $most)) }}
{{- end }}
{{- end }}
