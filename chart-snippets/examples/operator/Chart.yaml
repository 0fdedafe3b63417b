apiVersion: v2
name: operator-example
description: An operator with validating, mutating and conversion webhooks and a default resource
version: 0.1.0
dependencies:
  - name: hookwright
    version: 0.1.0
    repository: file://../../hookwright
