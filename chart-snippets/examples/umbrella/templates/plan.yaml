{{- include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "umbrella-example.plan" . | fromYaml)) }}

{{- define "umbrella-example.plan" }}
name: linkerd-identity
prune: true
createNamespaces: [linkerd]
certificates:
  # Linkerd's pods load this root only at start, so rotate it in three releases, and restart them all after each:
  #   1. rotation: "2027" and rotateUntil: published
  #   2. rotateUntil: switched; then have cert-manager renew linkerd-identity-issuer
  #   3. an hour or more later, no rotateUntil
  - secret: linkerd-trust-anchor
    namespace: linkerd
    isCA: true
    commonName: root.linkerd.cluster.local
    privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS1}
    inject:
      - {target: configmap/linkerd-identity-trust-roots, key: ca-bundle.crt}
stages:
  - wait:
      - crd/issuers.cert-manager.io
      - crd/certificates.cert-manager.io
      - target: validatingwebhookconfiguration/cert-manager-webhook
        # It has no name to be valid for, which only the webhook objects to.
        probe:
          apiVersion: cert-manager.io/v1
          kind: Certificate
          spec: {secretName: none, issuerRef: {name: none}}
    apply:
      - apiVersion: cert-manager.io/v1
        kind: Issuer
        metadata: {name: linkerd-trust-anchor, namespace: linkerd}
        spec:
          ca: {secretName: linkerd-trust-anchor}
  - wait:
      - {target: issuer/linkerd-trust-anchor, namespace: linkerd}
    apply:
      - apiVersion: cert-manager.io/v1
        kind: Certificate
        metadata: {name: linkerd-identity-issuer, namespace: linkerd}
        spec:
          secretName: linkerd-identity-issuer
          issuerRef: {name: linkerd-trust-anchor, kind: Issuer}
          isCA: true
          commonName: identity.linkerd.cluster.local
          dnsNames: [identity.linkerd.cluster.local]
          duration: 48h
          renewBefore: 25h
          privateKey: {algorithm: ECDSA}
  - wait:
      - {target: certificate/linkerd-identity-issuer, namespace: linkerd}
{{- end }}
