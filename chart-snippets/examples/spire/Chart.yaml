apiVersion: v2
name: spire-example
description: SPIRE with its CRDs, upstream CA and identities managed by hookwright
version: 0.1.0
dependencies:
  - name: hookwright
    version: 0.1.0
    repository: file://../../hookwright
  # A stand-in. For the real thing, delete charts/spire and give this the SPIFFE project's repository.
  - name: spire
    version: 0.30.x
