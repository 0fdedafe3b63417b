# What SPIRE's chart takes under spire-server.controllerManager.identities: clusterSPIFFEIDs,
# clusterStaticEntries and clusterFederatedTrustDomains. Its defaults apply here too.
identities: {}

# The short form of identities.clusterSPIFFEIDs.default.spiffeIDTemplate.
spiffeIDTemplate: ""

# The CA that SPIRE signs under. Any key of a certificate in a plan may be added, such as duration.
upstreamCA:
  # Any new value replaces the CA. SPIRE takes it up when it next prepares an authority.
  rotation: ""
  # A CA Secret of yours in the server's namespace, to make this an intermediate under it.
  # Then also set `bundle` at the end of this file.
  issuer: ""

# The rest is for SPIRE's chart.
global:
  # The plan replaces all these hooks but SPIKE's, which templates/spire-hooks.yaml renders.
  installAndUpgradeHooks:
    enabled: false
  deleteHooks:
    enabled: false

spire:
  spiffe-oidc-discovery-provider:
    # Argo CD deletes later waves first. This pod can end only while the CSI driver that it mounts is running.
    annotations: {argocd.argoproj.io/sync-wave: "1"}
  spire-server:
    controllerManager:
      # Leave this block as it is, and put your own under `identities` above. SPIRE's chart renders an
      # identity only if `enabled` is true, so `in-plan` stops it, and cannot be mistaken for your `false`.
      identities:
        clusterSPIFFEIDs:
          default: {enabled: in-plan}
          oidc-discovery-provider: {enabled: in-plan}
          test-keys: {enabled: in-plan}
          spike-bootstrap: {enabled: in-plan}
          spike-keeper: {enabled: in-plan}
          spike-nexus: {enabled: in-plan}
          spike-pilot: {enabled: in-plan}
          spire-identity-exchange-agent: {enabled: in-plan}
          spire-identity-exchange-service: {enabled: in-plan}
          spire-identity-exchange-trustbundle: {enabled: in-plan}
        clusterStaticEntries:
          spire-identity-exchange: {enabled: in-plan}
          spire-identity-exchange-agent: {enabled: in-plan}
    upstreamAuthority:
      disk:
        enabled: true
        secret:
          create: false
          name: spire-upstream-ca
          data:
            # Any text here makes SPIRE read bundle.crt, which an intermediate needs. Leave it empty
            # for a root, which would otherwise travel in every SVID's chain.
            bundle: ""
