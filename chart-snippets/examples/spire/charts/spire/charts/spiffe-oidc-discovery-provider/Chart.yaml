apiVersion: v2
name: spiffe-oidc-discovery-provider
description: The OIDC provider's delete hook, as a stand-in
version: 0.1.0
