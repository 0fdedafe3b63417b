apiVersion: v2
name: spire-example
description: SPIRE with its CRDs, upstream CA and identities managed by hookwright
version: 0.1.0
dependencies:
  - name: hookwright
    version: 0.1.0
    repository: file://../../hookwright
  # charts/spire is a stand-in. For the real chart, delete that folder and uncomment the last line.
  - name: spire
    version: 0.30.x
    # repository: https://spiffe.github.io/helm-charts-hardened/
