upstreamAuthority:
  disk:
    enabled: false
    secret:
      create: true
      data: {bundle: ""}

controllerManager:
  enabled: true
  staticManifestMode: "off"
  validatingWebhookConfiguration: {enabled: true, failurePolicy: Fail}
  identities:
    clusterSPIFFEIDs:
      default:
        enabled: true
        fallback: true
        spiffeIDTemplate: "spiffe://{{ .TrustDomain }}/ns/{{ .PodMeta.Namespace }}/sa/{{ .PodSpec.ServiceAccountName }}"
      oidc-discovery-provider:
        enabled: true
        type: oidc-discovery-provider
        dnsNameTemplates: ["oidc-discovery.{{ .TrustDomain }}"]
      test-keys: {enabled: true, type: test-keys}
    clusterStaticEntries: {}
    clusterFederatedTrustDomains: {}
