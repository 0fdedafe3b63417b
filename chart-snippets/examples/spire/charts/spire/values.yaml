standIn:
  image: localhost/standin:test
  # Seconds before the server mints its certificate and answers.
  delay: 0

global:
  spire:
    recommendations: {enabled: false}
    namespaces:
      create: false
      server: {name: spire-server}
      system: {name: spire-system}
  installAndUpgradeHooks: {enabled: true}
  deleteHooks: {enabled: true}

spiffe-oidc-discovery-provider: {enabled: true}
spike-nexus: {enabled: false}
