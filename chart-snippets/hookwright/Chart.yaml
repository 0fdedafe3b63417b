apiVersion: v2
name: hookwright
description: Hook Jobs that apply CRDs, make certificates, wait for webhooks and apply what depends on them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [hooks, crds, certificates, webhooks, spiffe]
