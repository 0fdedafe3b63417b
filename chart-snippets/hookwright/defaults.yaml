# The defaults of the values that values.yaml does not list. Helm merges that file into the user's values, after which no
# template can tell the two apart. These are kept out of it, so that a parent chart's defaults can come between.

# For a parent chart that upgrades the CRDs under crds/ with hookwright: leave those alone. Set it if you pass --skip-crds.
skipCRDs: false

image:
  # global.imageRegistry takes the place of this. So does global.image.registry, unless the user has set this.
  registry: localhost
  # For a parent chart whose own values set global.image.registry: that default, which is no mirror of this image.
  ignoredGlobalRegistry: ""
  repository: hookwright
  # Default: the chart's appVersion. A published chart adds its digest, while these three name its own image.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# Those in global.imagePullSecrets are added.
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# The Argo CD Application, as NAME or NAMESPACE/NAME, if it is not named as the release is.
# What it tracks and the plan applies is adopted.
application: ""

# False renders one ordinary Job that runs both phases, and no hook.
hooks: true

# In the upgrade that moves an object from a chart's templates into its plan, render that object once more, so that
# neither --no-hooks nor a rollback loses it. Turn this off only if that revision is too large, or a lookup is forbidden.
renderLeavingObjects: true

# From here to `prometheusRule`, each key is a default for every Job.

# On the Job itself. Argo CD's sync wave is an annotation.
labels: {}
annotations: {}
# Orders a hook among the chart's other hooks. Its ServiceAccount, RBAC and plan get 10 less.
hookWeight: 0
# Asks Helm to print each hook's log. That crashes Flux's helm-controller 1.4 and later, so never set it
# in a HelmRelease or as a published chart's default. It has no effect on a cluster that has Flux.
hookLogs: false
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
runtimeClassName: ""
# For a chart that brings the pod network, which is not there before it or after it. It needs a privileged
# namespace, and a toleration of nodes that are not ready.
hostNetwork: false
dnsPolicy: ""
# Also removes a failed Job, and its log with it, after a minute at the least.
ttlSecondsAfterFinished: null
# istio or linkerd.
shutdownSidecar: ""
# Keep it under Helm's --timeout, so that a failure can explain itself.
timeout: 4m
logLevel: info
logFormat: text
backoffLimit: 2
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# An alert for a renewal CronJob that has not succeeded in two periods. This also turns that CronJob on.
prometheusRule:
  enabled: false
  # On the PrometheusRule, so that your Prometheus selects it.
  labels: {}
  # The longest time between two renewals. By default it is estimated from the schedule.
  periodSeconds: null

rbac:
  create: true
  # Added to the ClusterRole of every Job.
  extraRules: []
  # Kinds that the chart does not know, as {group, kind, resource, namespaced, shortNames}.
  kinds: []
  # The CRDs under crds.paths that the chart cannot read: those in the image, and compressed ones.
  crdNames: []
  # For an image that was built with other CRDs than SPIRE's: their names. crds.embedded then grants only these.
  embeddedCrdNames: []
  # Only where `lookup` finds nothing, as under Argo CD: kinds that the plan no longer applies, so that prune may still
  # delete them. Each is KIND or NAMESPACE/KIND.
  retiredKinds: []
  # For an installer that may not create ClusterRoles: the uninstall Jobs get a Role in each other namespace instead.
  # An uninstall then fails if one of those namespaces is gone.
  uninstallWithRoles: false

serviceAccount:
  # If false, every Job runs as `name`, which must exist before the release does.
  create: true
  # By default each Job has its own account. With a name, they share NAME-pre and NAME.
  name: ""
  annotations: {}

networkPolicy:
  enabled: false
  # The API server's address is not known to a chart, so the default allows all egress.
  egress:
    - {}
