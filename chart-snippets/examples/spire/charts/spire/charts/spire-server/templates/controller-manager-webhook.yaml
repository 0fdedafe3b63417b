# The real chart also leaves this open, whatever its values say. The example replaces the file.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}-{{ include "spire-controller-manager.fullname" . }}-webhook
webhooks:
  - {name: vclusterspiffeid.kb.io, failurePolicy: Ignore}
