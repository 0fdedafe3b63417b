# The plan that release 0.1.0 ran to make the samples beside it: first with `rotation: a`, and then as it stands.
name: app
prune: true
certificates:
  - {secret: ca, isCA: true, rotation: b, duration: 30000d, settle: 1s}
  - {secret: tls, issuer: ca, dnsNames: [hook.example], duration: 30000d, settle: 1s, inject: [configmap/roots]}
stages:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept}, data: {a: b}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}, data: {a: b}}
