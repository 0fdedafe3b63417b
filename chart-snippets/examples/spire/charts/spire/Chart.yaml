apiVersion: v2
name: spire
description: A stand-in for SPIRE's chart, with its layout, its template names and its traps. It issues no identities.
version: 0.30.0
dependencies:
  - {name: spire-server, version: 0.1.0}
  - {name: spiffe-oidc-discovery-provider, version: 0.1.0, condition: spiffe-oidc-discovery-provider.enabled}
  - {name: spike-nexus, version: 0.1.0, condition: spike-nexus.enabled}
