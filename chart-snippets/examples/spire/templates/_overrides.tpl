{{/*
Two of SPIRE's templates that no value can correct. Helm lets a parent chart replace a subchart's
template by defining one of the same name, and a file's name is its path.
*/}}

{{/*
The server's namespace must hold the CA before the server starts, and must not take the CA's key along
at uninstall. So the plan makes it, from SPIRE's own template, and SPIRE's chart renders only the agents'.
*/}}
{{- define "spire-lib.namespaces" }}
{{- include "spire-lib.namespace.system" . }}
{{- end }}

{{/*
SPIRE's chart fixes `failurePolicy: Ignore` for ClusterSPIFFEIDs, and has a kubectl hook patch it
afterwards. Without that hook it would stay open, and a patch of ours would be drift.
*/}}
{{- define "spire-example/charts/spire/charts/spire-server/templates/controller-manager-webhook.yaml" }}
{{- $manager := .Values.controllerManager }}
{{- $isServed := and (eq (toString $manager.enabled) "true") (eq $manager.staticManifestMode "off") (not .Values.externalServer) }}
{{- if and $isServed $manager.validatingWebhookConfiguration.enabled }}
{{- $service := print (include "spire-controller-manager.fullname" .) "-webhook" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-{{ $service }}
webhooks:
  {{- range $kind := list "clusterfederatedtrustdomain" "clusterspiffeid" }}
  - name: v{{ $kind }}.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $manager.validatingWebhookConfiguration.failurePolicy }}
    clientConfig:
      service:
        name: {{ $service }}
        namespace: {{ include "spire-server.namespace" $ | quote }}
        path: /validate-spire-spiffe-io-v1alpha1-{{ $kind }}
    rules:
      - {apiGroups: [spire.spiffe.io], apiVersions: [v1alpha1], resources: [{{ $kind }}s], operations: [CREATE, UPDATE], scope: "*"}
  {{- end }}
{{- end }}
{{- end }}

{{/* The webhook configuration as it will be rendered, in a list that is empty if there is none. */}}
{{- define "spire-example.webhooks" }}
{{- $server := index .Subcharts.spire.Subcharts "spire-server" }}
{{- $file := print (include "spire-example.templates" (list . "spire-server")) "/controller-manager-webhook.yaml" }}
{{- $configurations := include "hookwright.manifests" (include $file $server) }}
{{- range fromJsonArray $configurations }}
  {{- range .webhooks }}
    {{- if ne .failurePolicy $server.Values.controllerManager.validatingWebhookConfiguration.failurePolicy }}
      {{- fail (printf "SPIRE's webhook would fail open, because this chart was renamed or nested. In templates/_overrides.tpl, define %q" $file) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $configurations }}
{{- end }}

{{/* Takes a list: this chart's context, and the name of one of SPIRE's subcharts. Gives the folder of its templates. */}}
{{- define "spire-example.templates" }}{{ dir (first .).Template.BasePath }}/charts/spire/charts/{{ last . }}/templates{{ end }}
