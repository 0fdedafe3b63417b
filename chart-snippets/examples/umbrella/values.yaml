cert-manager:
  fullnameOverride: cert-manager
  crds:
    enabled: true
  # The plan's first stage proves the webhook instead.
  startupapicheck:
    enabled: false
