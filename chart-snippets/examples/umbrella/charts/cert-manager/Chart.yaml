apiVersion: v2
name: cert-manager
description: A stand-in for cert-manager's chart. It has Issuer and Certificate, a webhook, and CA issuers only.
version: 1.0.0
