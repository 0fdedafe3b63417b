# yaml-language-server: $schema=values.schema.json

# defaults.yaml lists every other value, such as `image` and `tolerations`. Set those like the ones in this file.

# A plan that stands alone, as `hookwright schema` describes it. It is never passed through tpl. A parent chart leaves
# this empty, and calls the hookwright.render template instead.
plan: {}
# Changes to a chart's plan: `certificates` and `secrets` by the Secret's name, `crds`, and `stages` to append.
overrides: {}

# Each Job also takes the values for each Job, such as `resources`. Maps are merged, and the Job's own values win.
jobs:
  pre: {}
  post: {}
  # Here null means "as the plan needs".
  cleanup:
    enabled: null
  postCleanup:
    enabled: null
  renew:
    enabled: null
    schedule: null
    # After renewing, fail if `hookwright status` would need attention. Default: as prometheusRule.enabled.
    check: null

# The rest are values for each Job. Set a key in one of these maps to null to remove it.

# Restricted Pod Security, with no fixed UID. `enabled: false` leaves a context out.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
# The limit covers ten times the Prometheus CRDs: see docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 32Mi
  limits:
    memory: 128Mi
# A mesh's sidecar would keep a finished Job alive. To run in the mesh, undo these and set shutdownSidecar.
podLabels:
  sidecar.istio.io/inject: "false"
podAnnotations:
  linkerd.io/inject: disabled
