# hookwright's own values go here. Its plan needs the release's name, so templates/plan.yaml builds it.
hookwright:
  jobs:
    cleanup:
      enabled: true
    # With the OIDC discovery provider on and `helm --wait`, Flux or Argo CD, set this to job or argocd:
    # that pod is not ready until its identity exists, and a post hook waits for that pod.
    post:
      mode: hook

spiffeIDTemplate: "spiffe://{{ .TrustDomain }}/ns/{{ .PodMeta.Namespace }}/sa/{{ .PodSpec.ServiceAccountName }}"

# The rest is for SPIRE's chart. It turns off what the plan replaces: three kubectl hooks and three identities.
global:
  installAndUpgradeHooks:
    enabled: false

spire:
  spire-server:
    controllerManager:
      identities:
        clusterSPIFFEIDs:
          default: {enabled: false}
          oidc-discovery-provider: {enabled: false}
          test-keys: {enabled: false}
    upstreamAuthority:
      disk:
        enabled: true
        secret: {create: false, name: spire-upstream-ca}
