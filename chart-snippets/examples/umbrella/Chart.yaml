apiVersion: v2
name: umbrella-example
description: cert-manager, then Linkerd's trust anchor and issuer, in one release
version: 0.1.0
dependencies:
  - name: hookwright
    version: 0.1.0
    repository: file://../../hookwright
  # A stand-in. For the real thing, delete charts/cert-manager and give this cert-manager's repository.
  - name: cert-manager
    version: 1.x
