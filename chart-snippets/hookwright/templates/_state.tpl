{{/*
Go templates cannot return values, so the templates of one render share a dict, called the state, and each adds its
results to that dict. These are its keys, under the template that sets them.

  hookwright.readArguments
    context, values, release   this chart's context, its values with every default filled in, and its .Release
    plan, files                the plan as the Jobs receive it, and the files that the caller gave, by path
    name, parents              the prefix of every object's name, and the path that _names.tpl describes
    tables                     the tables that are generated from the binary's source, in _tables.tpl
    jobValues                  for each phase, the default values with those under jobs.PHASE laid over them
    revoking                   the Secrets that have left the plan and still hold a value that it gave
    hasMounts                  whether a value mounts a volume beside the plan, where a relative path may lead
  hookwright.readPlan
    givenFiles, textFiles      the `given` values and the texts, by the paths of the files that they have become
    checked, namespace         the plan without empty values and short forms, and the plan's namespace
    writtenName                the plan's name without its parents
    entries                    the plan's entries, grouped by the `each` of the table's rows
    kinds                      every kind that the chart can resolve, by each of its spellings
    ownMeanings                for each spelling, the kinds of the plan's CRDs and of rbac.kinds that it could mean
    stageFiles, crdFiles       the files that the stages use, and those that `crds` uses
    secretFiles, binaryFiles   the paths of the files that must not go into a ConfigMap, and of those that are not text
    crdSources, hasUnreadCrds  the file and text of each CRD by its name, and whether `crds` has a file that the chart cannot read
    excludedCrds               the names of the CRDs that `crds.exclude` leaves out of .entries and .crdSources
  hookwright.footprint
    uses                       each object or kind that the plan uses, with the table row that says what for
    certificateSecrets         the certificates' Secrets, both as NAME and as NAMESPACE/NAME
    phases                     the phases that have work to do
    rollback                   the phases in which a rollback .hasWork, .differs from an upgrade, or .skips a change
  hookwright.readRelease
    isLive                     whether Helm is rendering for a cluster that it can read
    hasPassedPre               whether an earlier revision of this release got through `pre`
    installed, inventories     the plan's live ConfigMap, and the plan's name and any former one, each as NAMESPACE/NAME
    identityArguments          the arguments that name the release; preArguments and postArguments are for one phase each
  hookwright.readLeaving
    candidates, leaving        the objects that could be leaving the chart, and the manifests of those that are
    objectLists                the lists of both for the plan's ConfigMap
    crdsLeftToHelm             the leaving CRDs that Helm applies; installsCrdsInPost is true if there are others
    renderedBundles            for each target whose caBundle Helm is about to remove, the arguments that put it back
  hookwright.readLifetimes
    needsRenewal               whether the plan needs the CronJob, which must run within renewalWindow and liveRenewalWindow seconds
  hookwright.render
    checksum, salt             as _digests.tpl describes
    jobs                       the Jobs that _jobs.tpl describes
    sharedAccounts             the names of the accounts that several Jobs use, and that have been rendered
    receipt                    if there is an uninstall Job, the ConfigMap that _uninstall.tpl describes
*/}}

{{/* Checks the argument of hookwright.render. Takes a list: the empty state, and that argument. */}}
{{- define "hookwright.readArguments" }}
{{- $state := first . }}{{ $given := last . }}
{{- $usage := `call it as: include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" $plan)` }}
{{- $found := dict "root" $given "field" "context.Values.jobs.postCleanup" }}
{{- include "hookwright.field" $found }}
{{- if not (kindIs "map" $found.value) }}
  {{- fail (printf "hookwright.render needs hookwright's own context, under the dependency's name or alias; %s" $usage) }}
{{- end }}
{{- with omit $given "context" "plan" "files" "values" }}
  {{- fail (printf "hookwright.render takes context, plan, files and values, but got %q" (keys . | sortAlpha | first)) }}
{{- end }}
{{- $tables := include "hookwright.tables" . | mustFromJson }}
{{- $read := dict "context" $given.context "defaults" $given.values "tables" $tables }}{{ include "hookwright.readValues" $read }}
{{- $values := $read.values }}{{ $context := set (omit $given.context) "Values" $values }}
{{- if and $values.plan (omit $given "context") }}
  {{- $cause := "this chart builds a plan, and hookwright's value `plan` is set too." }}
  {{- fail (cat "hookwright:" $cause (include "hookwright.howToOverride" $values.plan)) }}
{{- end }}
{{- $plan := $given.plan | default $values.plan | default dict }}
{{- if not (kindIs "map" $plan) }}{{ fail "hookwright: the plan must be a map; pipe text through fromYaml" }}{{ end }}
{{- with $plan.Error }}{{ fail (print "hookwright: the plan is not valid YAML: " .) }}{{ end }}
{{- if and $given.files (not (kindIs "map" $given.files)) }}
  {{- fail `hookwright: files must be a map from path to content, such as (.Files.Glob "definitions/*")` }}
{{- end }}

{{- include "hookwright.assign" (list $state (dict
  "context" $context
  "values" $values
  "release" $context.Release
  "plan" (deepCopy $plan)
  "files" dict
  "name" (include "hookwright.fullname" $context)
  "parents" (include "hookwright.parents" $context)
  "tables" $tables
  "jobValues" dict
)) }}
{{- range $path, $content := $given.files | default dict }}{{ $_ := set $state.files $path (toString $content) }}{{ end }}
{{- include "hookwright.applyOverrides" $state }}
{{- include "hookwright.revokeDroppedSecrets" $state }}
{{- range $job := $state.tables.phases }}
  {{- $jobValues := omit $values "plan" "overrides" "jobs" "global" | deepCopy }}
  {{- include "hookwright.overlay" (list $jobValues (get $values.jobs $job | default dict)) }}
  {{- $_ := set $state.jobValues $job $jobValues }}
  {{- /* A relative path in the plan may lead into one of the Job's extra volumes. */}}
  {{- range $jobValues.extraVolumeMounts }}
    {{- if hasPrefix "/etc/hookwright/" (toString .mountPath) }}{{ $_ := set $state "hasMounts" true }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
