{{/* Generated from src/plan by `UPDATE_GENERATED=1 cargo test --lib generated`. Do not edit. */}}
{{- define "hookwright.tables" }}
{
"edition": "90adb5dc124477a03b66c383a63ed838",
"listedValues": {"containerSecurityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"jobs":{"cleanup":{"enabled":null},"post":{},"postCleanup":{"enabled":null},"pre":{},"renew":{"check":null,"enabled":null,"schedule":null}},"overrides":{},"plan":{},"podAnnotations":{"linkerd.io/inject":"disabled"},"podLabels":{"sidecar.istio.io/inject":"false"},"podSecurityContext":{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}},"resources":{"limits":{"memory":"128Mi"},"requests":{"cpu":"50m","memory":"32Mi"}}},
"rows": [
  {"each":"crd","isSpared":true,"onRollback":"same","purpose":"InstallCrd","subject":"target","verbs":{"pre":["get","create","patch"]},"when":[]},
  {"each":"crd","isEarly":true,"onRollback":"lenient","purpose":"CheckCrdSafety","subject":"definedKind","verbs":{"pre":["list"]},"when":[]},
  {"each":"crd","isIncidental":true,"onRollback":"skipped","purpose":"TryRewrite","subject":"definedKind","verbs":{"pre":["patch"]},"when":[{"set":"plan.crds.migrate"}]},
  {"each":"crd","onRollback":"lenient","purpose":"MigrateCrd","subject":"target","verbs":{"post":["get","patch"]},"when":[{"set":"plan.crds.migrate"}]},
  {"each":"crd","onRollback":"same","purpose":"TrimStoredVersions","subject":{"named":{"name":{"field":"entry.metadata.name","suffix":""},"resource":{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions/status"}}},"verbs":{"post":["patch"]},"when":[{"set":"plan.crds.migrate"}]},
  {"each":"crd","onRollback":"same","purpose":"RewriteObjects","subject":"definedKind","verbs":{"post":["get","list","patch"]},"when":[{"set":"plan.crds.migrate"}]},
  {"each":"certificates","isEarly":true,"isSpared":true,"onRollback":"lenient","purpose":"Issue","subject":{"named":{"name":{"field":"entry.secret","suffix":"-ca"},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get","create","patch"],"pre":["get","create","patch"],"renew":["get","create","patch"]},"when":[{"not":{"set":"entry.external"}},{"not":{"set":"entry.isCA"}},{"not":{"set":"entry.issuer"}},{"not":{"listed":{"anywhere":false,"name":{"field":"entry.secret","suffix":"-ca"}}}}]},
  {"each":"certificates","isEarly":true,"isSpared":true,"onRollback":"same","purpose":"BorrowIssuer","subject":{"named":{"name":{"field":"entry.issuer","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get"],"pre":["get","patch"],"renew":["get"]},"when":[{"not":{"set":"entry.external"}},{"set":"entry.issuer"},{"not":{"listed":{"anywhere":true,"name":{"field":"entry.issuer","suffix":""}}}}]},
  {"each":"certificates","isEarly":true,"isSpared":true,"onRollback":"lenient","purpose":"Issue","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get","create","patch"],"pre":["get","create","patch"],"renew":["get","create","patch"]},"when":[{"not":{"set":"entry.external"}},{"not":{"equals":["entry.create",false]}}]},
  {"each":"certificates","isEarly":true,"isSpared":true,"onRollback":"lenient","purpose":"Fill","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get","patch"],"pre":["get","patch"],"renew":["get","patch"]},"when":[{"not":{"set":"entry.external"}},{"equals":["entry.create",false]}]},
  {"each":"certificates","isEarly":true,"isSpared":true,"onRollback":"same","purpose":"ReadCertificate","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get"],"pre":["get"],"renew":["get"]},"when":[{"set":"entry.external"}]},
  {"each":"certificates.inject","isEarly":true,"isSpared":true,"onRollback":"lenient","purpose":"Inject","subject":"target","verbs":{"post":["get","patch"],"pre":["get","patch"],"renew":["get","patch"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"},{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"apiregistration.k8s.io","namespaced":false,"resource":"apiservices"}]}]},
  {"each":"certificates.inject","isIncidental":true,"isNeverClusterWide":true,"onRollback":"same","purpose":"FindServersService","subject":{"every":{"group":"","namespaced":true,"resource":"services"}},"verbs":{"post":["get"],"renew":["get"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"},{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"apiregistration.k8s.io","namespaced":false,"resource":"apiservices"}]}]},
  {"each":"certificates.inject","isIncidental":true,"isNeverClusterWide":true,"onRollback":"same","purpose":"FindServersEndpoints","subject":{"every":{"group":"discovery.k8s.io","namespaced":true,"resource":"endpointslices"}},"verbs":{"post":["list"],"renew":["list"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"},{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"apiregistration.k8s.io","namespaced":false,"resource":"apiservices"}]}]},
  {"each":"certificates.inject","isEarly":true,"isSpared":true,"onRollback":"same","purpose":"Publish","subject":"target","verbs":{"post":["get","create","patch"],"pre":["get","create","patch"],"renew":["get","create","patch"]},"when":[{"kind":[{"group":"","namespaced":true,"resource":"configmaps"}]}]},
  {"each":"certificates.restart","isEarly":true,"onRollback":"same","purpose":"Restart","subject":"target","verbs":{"post":["get","patch"],"pre":["get","patch"],"renew":["get","patch"]},"when":[{"not":{"set":"parent.external"}},{"kind":[{"group":"apps","namespaced":true,"resource":"deployments"},{"group":"apps","namespaced":true,"resource":"statefulsets"},{"group":"apps","namespaced":true,"resource":"daemonsets"}]}]},
  {"each":"certificates.restart","isEarly":true,"onRollback":"same","purpose":"Restart","subject":"nothing","verbs":{"post":["get","patch"],"pre":["get","patch"],"renew":["get","patch"]},"when":[{"set":"parent.external"}]},
  {"each":"secrets","isSpared":true,"onRollback":"lenient","purpose":"MakeSecret","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"pre":["get","create","patch"]},"when":[]},
  {"each":"secretSource","isSpared":true,"onRollback":"same","purpose":"Compose","subject":{"named":{"name":{"field":"entry.source","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"pre":["get"]},"when":[]},
  {"each":"secretSource","isSpared":true,"onRollback":"lenient","purpose":"MakeSecret","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get","create","patch"],"pre":["get","patch"],"renew":["get","create","patch"]},"when":[{"set":"entry.followsCertificate"}]},
  {"each":"secretSource","isSpared":true,"onRollback":"same","purpose":"Compose","subject":{"named":{"name":{"field":"entry.source","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get"],"renew":["get"]},"when":[{"set":"entry.followsCertificate"}]},
  {"each":"secrets","isEarly":true,"onRollback":"same","purpose":"Restart","subject":{"named":{"name":{"field":"entry.secret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"post":["get","patch"]},"when":[{"set":"entry.restart"}]},
  {"each":"secrets.restart","isEarly":true,"onRollback":"same","purpose":"Restart","subject":"target","verbs":{"post":["get","patch"]},"when":[{"kind":[{"group":"apps","namespaced":true,"resource":"deployments"},{"group":"apps","namespaced":true,"resource":"statefulsets"},{"group":"apps","namespaced":true,"resource":"daemonsets"}]}]},
  {"each":"followerRestart","isEarly":true,"onRollback":"same","purpose":"Restart","subject":"target","verbs":{"renew":["get","patch"]},"when":[]},
  {"each":"createNamespaces","isSpared":true,"onRollback":"same","purpose":"CreateNamespace","subject":{"named":{"name":{"field":"entry.name","suffix":""},"resource":{"group":"","namespaced":false,"resource":"namespaces"}}},"verbs":{"pre":["get","create","patch"]},"when":[]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Await","subject":"nothing","verbs":{"stage":["get"]},"when":[{"url":true}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Await","subject":{"named":{"name":{"field":"entry.caSecret","suffix":""},"resource":{"group":"","namespaced":true,"resource":"secrets"}}},"verbs":{"stage":["get"]},"when":[{"url":true},{"set":"entry.caSecret"}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Await","subject":"target","verbs":{"stage":["get"]},"when":[{"url":false},{"single":true}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Select","subject":"target","verbs":{"stage":["list"]},"when":[{"url":false},{"single":false}]},
  {"each":"stages.wait","isEarly":true,"isNeverClusterWide":true,"onRollback":"same","purpose":"ExplainWait","subject":{"every":{"group":"","namespaced":true,"resource":"pods"}},"verbs":{"stage":["list"]},"when":[{"kind":[{"group":"apps","namespaced":true,"resource":"deployments"},{"group":"apps","namespaced":true,"resource":"statefulsets"},{"group":"apps","namespaced":true,"resource":"daemonsets"},{"group":"batch","namespaced":true,"resource":"jobs"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"not":{"equals":["entry.namespace","*"]}}]},
  {"each":"stages.wait","isEarly":true,"isNeverClusterWide":true,"onRollback":"same","purpose":"ExplainWait","subject":{"every":{"group":"","namespaced":true,"resource":"events"}},"verbs":{"stage":["list"]},"when":[{"kind":[{"group":"apps","namespaced":true,"resource":"deployments"},{"group":"apps","namespaced":true,"resource":"statefulsets"},{"group":"apps","namespaced":true,"resource":"daemonsets"},{"group":"batch","namespaced":true,"resource":"jobs"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"not":{"equals":["entry.namespace","*"]}}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"RecallJob","subject":"target","verbs":{"stage":["watch"]},"when":[{"kind":[{"group":"batch","namespaced":true,"resource":"jobs"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"single":true}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"FindEndpoints","subject":{"every":{"group":"discovery.k8s.io","namespaced":true,"resource":"endpointslices"}},"verbs":{"stage":["list"]},"when":[{"kind":[{"group":"","namespaced":true,"resource":"services"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"single":true},{"not":{"set":"entry.condition"}}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"FindService","subject":{"every":{"group":"","namespaced":true,"resource":"services"}},"verbs":{"stage":["get"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"single":true},{"not":{"set":"entry.condition"}},{"not":{"set":"entry.probe"}},{"not":{"nameEndsWith":"spire-controller-manager-webhook"}}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"FindEndpoints","subject":{"every":{"group":"discovery.k8s.io","namespaced":true,"resource":"endpointslices"}},"verbs":{"stage":["list"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"single":true},{"not":{"set":"entry.condition"}},{"not":{"set":"entry.probe"}},{"not":{"nameEndsWith":"spire-controller-manager-webhook"}}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Probe","subject":{"named":{"name":{"field":null,"suffix":"hookwright-probe"},"resource":{"group":"spire.spiffe.io","namespaced":false,"resource":"clusterspiffeids"}}},"verbs":{"stage":["create","patch"]},"when":[{"kind":[{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"validatingwebhookconfigurations"},{"group":"admissionregistration.k8s.io","namespaced":false,"resource":"mutatingwebhookconfigurations"}]},{"not":{"set":"entry.for"}},{"not":{"set":"entry.where"}},{"single":true},{"not":{"set":"entry.condition"}},{"not":{"set":"entry.probe"}},{"nameContains":"spire"}]},
  {"each":"stages.wait","isEarly":true,"onRollback":"same","purpose":"Probe","subject":{"named":{"name":{"field":null,"suffix":"hookwright-probe"},"resource":{"group":"spire.spiffe.io","namespaced":false,"resource":"clusterspiffeids"}}},"verbs":{"stage":["create","patch"]},"when":[{"equals":["entry.probe","spire"]}]},
  {"each":"probe","isEarly":true,"onRollback":"same","purpose":"Probe","subject":"target","verbs":{"stage":["create","patch"]},"when":[]},
  {"each":"stages.refuse","isEarly":true,"onRollback":"lenient","purpose":"ReadToRefuse","subject":"target","verbs":{"stage":["get"]},"when":[{"single":true}]},
  {"each":"stages.refuse","isEarly":true,"onRollback":"lenient","purpose":"SelectToRefuse","subject":"target","verbs":{"stage":["list"]},"when":[{"single":false}]},
  {"each":"stages.patch","onRollback":"skipped","purpose":"ReadToChange","subject":"target","verbs":{"stage":["get"]},"when":[{"single":true}]},
  {"each":"stages.patch","onRollback":"skipped","purpose":"SelectToChange","subject":"target","verbs":{"stage":["list"]},"when":[{"single":false}]},
  {"each":"stages.patch","onRollback":"skipped","purpose":"Patch","subject":"target","verbs":{"stage":["patch"]},"when":[]},
  {"each":"stages.patch","onRollback":"skipped","purpose":"PatchRole","subject":"target","verbs":{"stage":["escalate"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"roles"},{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterroles"}]},{"set":"entry.merge"}]},
  {"each":"stages.patch","onRollback":"skipped","purpose":"PatchRole","subject":"target","verbs":{"stage":["escalate"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"roles"},{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterroles"}]},{"set":"entry.remove"}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"ReadToChange","subject":"target","verbs":{"stage":["get"]},"when":[{"single":true}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"SelectToChange","subject":"target","verbs":{"stage":["list"]},"when":[{"single":false}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"Delete","subject":"target","verbs":{"stage":["delete"]},"when":[]},
  {"each":"manifest","isEarly":true,"onRollback":"lenient","purpose":"Apply","subject":"target","verbs":{"post":["get","create","patch"],"pre":["get","patch"]},"when":[]},
  {"each":"manifest","isEarly":true,"onRollback":"lenient","purpose":"CheckCrdSafety","subject":"definedKind","verbs":{"post":["list"]},"when":[{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"}]}]},
  {"each":"manifest","isEarly":true,"onRollback":"same","purpose":"Escalate","subject":"target","verbs":{"post":["escalate"],"pre":["escalate"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"roles"},{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterroles"}]}]},
  {"each":"manifest","isEarly":true,"onRollback":"same","purpose":"Bind","subject":{"named":{"name":{"field":"entry.roleRef.name","suffix":""},"resource":{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"roles"}}},"verbs":{"post":["bind"],"pre":["bind"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"rolebindings"}]},{"set":"entry.roleRef.name"},{"equals":["entry.roleRef.kind","Role"]}]},
  {"each":"manifest","isEarly":true,"onRollback":"same","purpose":"Bind","subject":{"named":{"name":{"field":"entry.roleRef.name","suffix":""},"resource":{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"clusterroles"}}},"verbs":{"post":["bind"],"pre":["bind"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"rolebindings"}]},{"set":"entry.roleRef.name"},{"equals":["entry.roleRef.kind","ClusterRole"]}]},
  {"each":"manifest","isEarly":true,"onRollback":"same","purpose":"Bind","subject":{"named":{"name":{"field":"entry.roleRef.name","suffix":""},"resource":{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterroles"}}},"verbs":{"post":["bind"],"pre":["bind"]},"when":[{"kind":[{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterrolebindings"}]},{"set":"entry.roleRef.name"},{"equals":["entry.roleRef.kind","ClusterRole"]}]},
  {"each":"policyParameter","isEarly":true,"onRollback":"same","purpose":"ReadParameter","subject":"target","verbs":{"post":["get"],"pre":["get"]},"when":[{"set":"entry.name"}]},
  {"each":"policyParameter","isEarly":true,"onRollback":"same","purpose":"SelectParameters","subject":"target","verbs":{"post":["list"],"pre":["list"]},"when":[{"not":{"set":"entry.name"}}]},
  {"each":"manifest","onRollback":"same","purpose":"Remove","subject":"target","verbs":{"cleanup":["get","delete"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"CheckKept","subject":"target","verbs":{"cleanup":["get"]},"when":[{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]},{"set":"plan.name"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"Prune","subject":"targetsKind","verbs":{"cleanup":["get","delete"],"post":["get","delete"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FindData(Delete)","subject":{"ownable":{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"}},"verbs":{"stage":["list"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FindData(Delete)","subject":{"ownable":{"group":"","namespaced":false,"resource":"namespaces"}},"verbs":{"stage":["list"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FindData(Delete)","subject":{"ownable":{"group":"","namespaced":true,"resource":"persistentvolumeclaims"}},"verbs":{"stage":["list"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FindData(Delete)","subject":{"ownable":{"group":"","namespaced":false,"resource":"persistentvolumes"}},"verbs":{"stage":["list"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FollowOwners(Delete)","subject":{"ownable":{"group":"apps","namespaced":true,"resource":"statefulsets"}},"verbs":{"stage":["get"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}}]},
  {"each":"stages.delete","onRollback":"skipped","purpose":"FollowOwners(Delete)","subject":"targetsKind","verbs":{"stage":["get"]},"when":[{"not":{"set":"entry.withData"}},{"not":{"equals":["entry.cascade","orphan"]}},{"builtIn":false}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":false,"resource":"namespaces"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":true,"resource":"persistentvolumeclaims"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":false,"resource":"persistentvolumes"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FollowOwners(Prune)","subject":{"ownable":{"group":"apps","namespaced":true,"resource":"statefulsets"}},"verbs":{"cleanup":["get"],"post":["get"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"}]},
  {"each":"manifest","isNeverClusterWide":true,"onRollback":"same","purpose":"FollowOwners(Prune)","subject":"targetsKind","verbs":{"cleanup":["get"],"post":["get"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.prune"},{"builtIn":false}]},
  {"each":"manifest","onRollback":"same","purpose":"FindData(Cleanup)","subject":{"ownable":{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"}},"verbs":{"cleanup":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"FindData(Cleanup)","subject":{"ownable":{"group":"","namespaced":false,"resource":"namespaces"}},"verbs":{"cleanup":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"FindData(Cleanup)","subject":{"ownable":{"group":"","namespaced":true,"resource":"persistentvolumeclaims"}},"verbs":{"cleanup":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"FindData(Cleanup)","subject":{"ownable":{"group":"","namespaced":false,"resource":"persistentvolumes"}},"verbs":{"cleanup":["list"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"FollowOwners(Cleanup)","subject":{"ownable":{"group":"apps","namespaced":true,"resource":"statefulsets"}},"verbs":{"cleanup":["get"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"}]},
  {"each":"manifest","onRollback":"same","purpose":"FollowOwners(Cleanup)","subject":"targetsKind","verbs":{"cleanup":["get"]},"when":[{"not":{"kind":[{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}]}},{"set":"plan.name"},{"builtIn":false}]},
  {"each":"manifest","isIncidental":true,"onRollback":"skipped","purpose":"CheckInventory","subject":{"named":{"name":{"field":"plan.name","suffix":"-hookwright-inventory"},"resource":{"group":"","namespaced":true,"resource":"configmaps"}}},"verbs":{"pre":["get"]},"when":[{"set":"plan.name"}]},
  {"each":"plan","isIncidental":true,"onRollback":"skipped","purpose":"CheckInventory","subject":{"named":{"name":{"field":"plan.name","suffix":"-hookwright-inventory"},"resource":{"group":"","namespaced":true,"resource":"configmaps"}}},"verbs":{"postCleanup":["get"]},"when":[{"set":"plan.name"}]},
  {"each":"manifest","isEarly":true,"onRollback":"same","purpose":"RecordInventory","subject":{"named":{"name":{"field":"plan.name","suffix":"-hookwright-inventory"},"resource":{"group":"","namespaced":true,"resource":"configmaps"}}},"verbs":{"post":["get","create","patch"]},"when":[{"set":"plan.name"}]},
  {"each":"plan","onRollback":"lenient","purpose":"UpdateInventory","subject":{"named":{"name":{"field":"plan.name","suffix":"-hookwright-inventory"},"resource":{"group":"","namespaced":true,"resource":"configmaps"}}},"verbs":{"post":["get","patch"]},"when":[{"set":"plan.prune"}]},
  {"each":"plan","onRollback":"same","purpose":"RemoveInventory","subject":{"named":{"name":{"field":"plan.name","suffix":"-hookwright-inventory"},"resource":{"group":"","namespaced":true,"resource":"configmaps"}}},"verbs":{"cleanup":["get","patch","delete"]},"when":[{"set":"plan.name"}]}
],
"phases": ["pre","post","renew","cleanup","postCleanup"],
"uninstallPhases": ["cleanup","postCleanup"],
"targetVerbs": ["delete","patch","refuse","wait"],
"retiredKindRows": [
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"Prune","subject":"targetsKind","verbs":{"cleanup":["get","delete"],"post":["get","delete"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":false,"resource":"namespaces"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":true,"resource":"persistentvolumeclaims"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FindData(Prune)","subject":{"ownable":{"group":"","namespaced":false,"resource":"persistentvolumes"}},"verbs":{"cleanup":["list"],"post":["list"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FollowOwners(Prune)","subject":{"ownable":{"group":"apps","namespaced":true,"resource":"statefulsets"}},"verbs":{"cleanup":["get"],"post":["get"]},"when":[]},
  {"each":"plan","isNeverClusterWide":true,"onRollback":"same","purpose":"FollowOwners(Prune)","subject":"targetsKind","verbs":{"cleanup":["get"],"post":["get"]},"when":[{"builtIn":false}]}
],
"releaseRows": {
  "RecordEvent": {"isEarly":true,"isNeverClusterWide":true,"isUnconditional":true,"kind":{"group":"","namespaced":true,"resource":"events"},"onRollback":"same","purpose":"RecordEvent","verbs":{"cleanup":["get","create","patch"],"post":["get","create","patch"],"postCleanup":["get","create","patch"],"pre":["get","create","patch"],"renew":["get","create","patch"]}},
  "RecordLastRun": {"isEarly":true,"isNeverClusterWide":true,"isUnconditional":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"needsSecrets":false,"onRollback":"same","purpose":"RecordLastRun","suffix":"-last-run","verbs":{"cleanup":["get","patch"],"post":["get","patch"],"postCleanup":["get","patch"],"pre":["get","patch"],"renew":["get","patch"]}},
  "RecordSecrets": {"isEarly":false,"isNeverClusterWide":true,"isUnconditional":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"needsSecrets":true,"onRollback":"same","purpose":"RecordSecrets","suffix":"-secrets","verbs":{"pre":["get","create","patch"]}},
  "ReadSecretRecord": {"isEarly":false,"isNeverClusterWide":true,"isUnconditional":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"needsSecrets":true,"onRollback":"same","purpose":"ReadSecretRecord","suffix":"-secrets","verbs":{"post":["get"]}},
  "ReadFormerRecord": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"onRollback":"same","purpose":"ReadFormerRecord","verbs":{"pre":["get"]}},
  "ReadHelmRecord": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"secrets"},"onRollback":"same","purpose":"ReadHelmRecord","verbs":{"post":["get"]}},
  "ReadClientRecord": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"secrets"},"onRollback":"skipped","purpose":"ReadClientRecord","verbs":{"post":["get"],"pre":["get"]}},
  "TakeOverEntries": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"onRollback":"same","purpose":"TakeOverEntries","verbs":{"post":["get","patch","delete"]}},
  "TakeOverInventory": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"onRollback":"same","purpose":"TakeOverInventory","verbs":{"post":["get","delete"]}},
  "ReadListed": {"each":"plan","isEarly":false,"isInLiveNamespace":true,"isNeverClusterWide":true,"onRollback":"skipped","purpose":"ReadListed","verbs":{"cleanup":["get"],"post":["get"]}},
  "PruneListed": {"each":"plan","isEarly":false,"isInLiveNamespace":true,"isNeverClusterWide":true,"onRollback":"skipped","purpose":"PruneListed","verbs":{"cleanup":["get","delete"],"post":["get","delete"]}},
  "GuardListed": {"each":"plan","isEarly":false,"isInLiveNamespace":true,"isNeverClusterWide":true,"onRollback":"skipped","purpose":"GuardListed","verbs":{"cleanup":["get","list"],"post":["get","list"]}},
  "ConfirmNamespaceGone": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":false,"resource":"namespaces"},"onRollback":"same","purpose":"ConfirmNamespaceGone","verbs":{"cleanup":["get"],"post":["get"]}},
  "FinishObject": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"FinishObject","usedFor":["CreateNamespace","Issue","Publish"],"verbs":{"post":["get","create","patch"]}},
  "FinishCrd": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"FinishCrd","usedFor":["InstallCrd","CheckCrdSafety"],"verbs":{"post":["get","list","create","patch"]}},
  "FinishSecret": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"FinishSecret","usedFor":["MakeSecret","Compose"],"verbs":{"post":["get","create","patch"]}},
  "ReadNewWebhooks": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"secrets"},"onRollback":"skipped","purpose":"ReadNewWebhooks","verbs":{"pre":["get"]}},
  "ReadNamespaceLabels": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":false,"resource":"namespaces"},"onRollback":"skipped","purpose":"ReadNamespaceLabels","verbs":{"pre":["get"]}},
  "RestartEarlyJob": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"batch","namespaced":true,"resource":"jobs"},"onRollback":"same","purpose":"RestartEarlyJob","verbs":{"pre":["get","delete"]}},
  "MakeWayForEarly": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"MakeWayForEarly","verbs":{"pre":["get","delete"]}},
  "RevokeEarlyRole": {"isEarly":true,"isNeverClusterWide":true,"onRollback":"same","purpose":"RevokeEarlyRole","verbs":{"post":["get","delete"]}},
  "RestoreBundle": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"RestoreBundle","usedFor":["Inject"],"verbs":{"post":["get","patch"]}},
  "EndOwnBinding": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"rbac.authorization.k8s.io","namespaced":false,"resource":"clusterrolebindings"},"onRollback":"same","purpose":"EndOwnBinding","verbs":{"post":["patch"]}},
  "CheckHealth": {"isEarly":false,"isNeverClusterWide":true,"onRollback":"same","purpose":"CheckHealth","usedFor":["MakeSecret","Compose","RecordInventory","Apply"],"verbs":{"renew":["get"]}},
  "RemoveReceipt": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":true,"resource":"configmaps"},"onRollback":"same","purpose":"RemoveReceipt","verbs":{"cleanup":["get","delete"],"postCleanup":["get","delete"]}},
  "RemoveOwnBinding": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"rbac.authorization.k8s.io","namespaced":true,"resource":"rolebindings"},"onRollback":"same","purpose":"RemoveOwnBinding","verbs":{"cleanup":["get","delete"],"postCleanup":["get","delete"]}},
  "FindNamespace": {"isEarly":false,"isNeverClusterWide":true,"kind":{"group":"","namespaced":false,"resource":"namespaces"},"onRollback":"same","purpose":"FindNamespace","verbs":{"cleanup":["get"],"postCleanup":["get"]}}
},
"holdData": [{"group":"apiextensions.k8s.io","namespaced":false,"resource":"customresourcedefinitions"},{"group":"","namespaced":false,"resource":"namespaces"},{"group":"","namespaced":true,"resource":"persistentvolumeclaims"},{"group":"","namespaced":false,"resource":"persistentvolumes"}],
"builtInKinds": [
  {"group":"","kind":"Secret","namespaced":true,"resource":"secrets","shortNames":[]},
  {"group":"","kind":"Event","namespaced":true,"resource":"events","shortNames":["ev"]},
  {"group":"","kind":"Endpoints","namespaced":true,"resource":"endpoints","shortNames":["ep"]},
  {"group":"","kind":"PodTemplate","namespaced":true,"resource":"podtemplates","shortNames":[]},
  {"group":"","kind":"ReplicationController","namespaced":true,"resource":"replicationcontrollers","shortNames":["rc"]},
  {"group":"apps","kind":"ControllerRevision","namespaced":true,"resource":"controllerrevisions","shortNames":[]},
  {"group":"events.k8s.io","kind":"Event","namespaced":true,"resource":"events","shortNames":["ev"]},
  {"group":"certificates.k8s.io","kind":"CertificateSigningRequest","namespaced":false,"resource":"certificatesigningrequests","shortNames":["csr"]},
  {"group":"flowcontrol.apiserver.k8s.io","kind":"FlowSchema","namespaced":false,"resource":"flowschemas","shortNames":[]},
  {"group":"flowcontrol.apiserver.k8s.io","kind":"PriorityLevelConfiguration","namespaced":false,"resource":"prioritylevelconfigurations","shortNames":[]},
  {"group":"node.k8s.io","kind":"RuntimeClass","namespaced":false,"resource":"runtimeclasses","shortNames":[]},
  {"group":"storage.k8s.io","kind":"CSINode","namespaced":false,"resource":"csinodes","shortNames":[]},
  {"group":"storage.k8s.io","kind":"CSIStorageCapacity","namespaced":true,"resource":"csistoragecapacities","shortNames":[]},
  {"group":"storage.k8s.io","kind":"VolumeAttachment","namespaced":false,"resource":"volumeattachments","shortNames":[]},
  {"group":"","kind":"ConfigMap","namespaced":true,"resource":"configmaps","shortNames":["cm"]},
  {"group":"","kind":"Service","namespaced":true,"resource":"services","shortNames":["svc"]},
  {"group":"","kind":"Namespace","namespaced":false,"resource":"namespaces","shortNames":["ns"]},
  {"group":"","kind":"PersistentVolumeClaim","namespaced":true,"resource":"persistentvolumeclaims","shortNames":["pvc"]},
  {"group":"","kind":"PersistentVolume","namespaced":false,"resource":"persistentvolumes","shortNames":["pv"]},
  {"group":"","kind":"Pod","namespaced":true,"resource":"pods","shortNames":["po"]},
  {"group":"","kind":"Node","namespaced":false,"resource":"nodes","shortNames":["no"]},
  {"group":"","kind":"ServiceAccount","namespaced":true,"resource":"serviceaccounts","shortNames":["sa"]},
  {"group":"","kind":"LimitRange","namespaced":true,"resource":"limitranges","shortNames":["limits"]},
  {"group":"","kind":"ResourceQuota","namespaced":true,"resource":"resourcequotas","shortNames":["quota"]},
  {"group":"apps","kind":"Deployment","namespaced":true,"resource":"deployments","shortNames":["deploy"]},
  {"group":"apps","kind":"StatefulSet","namespaced":true,"resource":"statefulsets","shortNames":["sts"]},
  {"group":"apps","kind":"DaemonSet","namespaced":true,"resource":"daemonsets","shortNames":["ds"]},
  {"group":"apps","kind":"ReplicaSet","namespaced":true,"resource":"replicasets","shortNames":["rs"]},
  {"group":"batch","kind":"Job","namespaced":true,"resource":"jobs","shortNames":[]},
  {"group":"batch","kind":"CronJob","namespaced":true,"resource":"cronjobs","shortNames":["cj"]},
  {"group":"autoscaling","kind":"HorizontalPodAutoscaler","namespaced":true,"resource":"horizontalpodautoscalers","shortNames":["hpa"]},
  {"group":"policy","kind":"PodDisruptionBudget","namespaced":true,"resource":"poddisruptionbudgets","shortNames":["pdb"]},
  {"group":"coordination.k8s.io","kind":"Lease","namespaced":true,"resource":"leases","shortNames":[]},
  {"group":"discovery.k8s.io","kind":"EndpointSlice","namespaced":true,"resource":"endpointslices","shortNames":[]},
  {"group":"networking.k8s.io","kind":"Ingress","namespaced":true,"resource":"ingresses","shortNames":["ing"]},
  {"group":"networking.k8s.io","kind":"IngressClass","namespaced":false,"resource":"ingressclasses","shortNames":[]},
  {"group":"networking.k8s.io","kind":"NetworkPolicy","namespaced":true,"resource":"networkpolicies","shortNames":["netpol"]},
  {"group":"scheduling.k8s.io","kind":"PriorityClass","namespaced":false,"resource":"priorityclasses","shortNames":["pc"]},
  {"group":"storage.k8s.io","kind":"StorageClass","namespaced":false,"resource":"storageclasses","shortNames":["sc"]},
  {"group":"storage.k8s.io","kind":"CSIDriver","namespaced":false,"resource":"csidrivers","shortNames":[]},
  {"group":"rbac.authorization.k8s.io","kind":"Role","namespaced":true,"resource":"roles","shortNames":[]},
  {"group":"rbac.authorization.k8s.io","kind":"ClusterRole","namespaced":false,"resource":"clusterroles","shortNames":[]},
  {"group":"rbac.authorization.k8s.io","kind":"RoleBinding","namespaced":true,"resource":"rolebindings","shortNames":[]},
  {"group":"rbac.authorization.k8s.io","kind":"ClusterRoleBinding","namespaced":false,"resource":"clusterrolebindings","shortNames":[]},
  {"group":"apiextensions.k8s.io","kind":"CustomResourceDefinition","namespaced":false,"resource":"customresourcedefinitions","shortNames":["crd","crds"]},
  {"group":"apiregistration.k8s.io","kind":"APIService","namespaced":false,"resource":"apiservices","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"ValidatingWebhookConfiguration","namespaced":false,"resource":"validatingwebhookconfigurations","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"MutatingWebhookConfiguration","namespaced":false,"resource":"mutatingwebhookconfigurations","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"ValidatingAdmissionPolicy","namespaced":false,"resource":"validatingadmissionpolicies","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"ValidatingAdmissionPolicyBinding","namespaced":false,"resource":"validatingadmissionpolicybindings","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"MutatingAdmissionPolicy","namespaced":false,"resource":"mutatingadmissionpolicies","shortNames":[]},
  {"group":"admissionregistration.k8s.io","kind":"MutatingAdmissionPolicyBinding","namespaced":false,"resource":"mutatingadmissionpolicybindings","shortNames":[]},
  {"group":"certificates.k8s.io","kind":"ClusterTrustBundle","namespaced":false,"resource":"clustertrustbundles","shortNames":[]},
  {"group":"certificates.k8s.io","kind":"PodCertificateRequest","namespaced":true,"resource":"podcertificaterequests","shortNames":[]},
  {"group":"coordination.k8s.io","kind":"LeaseCandidate","namespaced":true,"resource":"leasecandidates","shortNames":[]},
  {"group":"networking.k8s.io","kind":"IPAddress","namespaced":false,"resource":"ipaddresses","shortNames":["ip"]},
  {"group":"networking.k8s.io","kind":"ServiceCIDR","namespaced":false,"resource":"servicecidrs","shortNames":[]},
  {"group":"resource.k8s.io","kind":"DeviceClass","namespaced":false,"resource":"deviceclasses","shortNames":[]},
  {"group":"resource.k8s.io","kind":"DeviceTaintRule","namespaced":false,"resource":"devicetaintrules","shortNames":[]},
  {"group":"resource.k8s.io","kind":"ResourceClaim","namespaced":true,"resource":"resourceclaims","shortNames":[]},
  {"group":"resource.k8s.io","kind":"ResourceClaimTemplate","namespaced":true,"resource":"resourceclaimtemplates","shortNames":[]},
  {"group":"resource.k8s.io","kind":"ResourceSlice","namespaced":false,"resource":"resourceslices","shortNames":[]},
  {"group":"storage.k8s.io","kind":"VolumeAttributesClass","namespaced":false,"resource":"volumeattributesclasses","shortNames":["vac"]},
  {"group":"storagemigration.k8s.io","kind":"StorageVersionMigration","namespaced":false,"resource":"storageversionmigrations","shortNames":[]}
],
"addOnKinds": [
  {"group":"spire.spiffe.io","kind":"ClusterSPIFFEID","namespaced":false,"resource":"clusterspiffeids","shortNames":[]},
  {"group":"spire.spiffe.io","kind":"ClusterFederatedTrustDomain","namespaced":false,"resource":"clusterfederatedtrustdomains","shortNames":[]},
  {"group":"spire.spiffe.io","kind":"ClusterStaticEntry","namespaced":false,"resource":"clusterstaticentries","shortNames":[]},
  {"group":"cert-manager.io","kind":"Certificate","namespaced":true,"resource":"certificates","shortNames":["cert","certs"]},
  {"group":"cert-manager.io","kind":"Issuer","namespaced":true,"resource":"issuers","shortNames":[]},
  {"group":"cert-manager.io","kind":"ClusterIssuer","namespaced":false,"resource":"clusterissuers","shortNames":[]}
],
"embeddedCrds": ["clusterfederatedtrustdomains.spire.spiffe.io","clusterspiffeids.spire.spiffe.io","clusterstaticentries.spire.spiffe.io"],
"inventorySuffix": "-hookwright-inventory",
"leavingAnnotation": "hookwright/leaving",
"exemption": {"expression":"!(object != null && has(object.metadata) && request.resource.resource in ['pods', 'jobs', 'serviceaccounts', 'roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'] && ((has(request.namespace) ? request.namespace : '') + '/' + (has(object.metadata.name) ? object.metadata.name : has(object.metadata.generateName) ? object.metadata.generateName : '')).matches('^(NAMESPACE/|[^/]*/NAMESPACE:)PREFIX-(pre|rollback|early|post|post-rollback|bundles|all|cleanup)((-[0-9]+)?-[0-9a-f]{0,8})?(-|-?[a-z0-9]{5})?$'))","name":"not-hookwright"},
"saltFile": "digest-salt",
"textFolder": "text-values",
"defaultLifetimeSeconds": 315360000,
"probeName": "hookwright-probe",
"plan": {
  "keys": {
    "certificates": {
      "items": {
        "keys": {
          "commonName": {
            "types": "string"
          },
          "create": {
            "types": "boolean"
          },
          "dnsNames": {
            "items": {
              "types": "string"
            },
            "types": "array"
          },
          "duration": {
            "pattern": "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$",
            "types": "string number"
          },
          "external": {
            "types": "boolean"
          },
          "grace": {
            "pattern": "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$",
            "types": "string number"
          },
          "inject": {
            "items": {
              "keys": {
                "deferred": {
                  "types": "boolean"
                },
                "key": {
                  "maxLength": 253,
                  "pattern": "^[-._a-zA-Z0-9]*$",
                  "types": "string",
                  "x-rule": "use letters, digits, `-`, `_` and `.`"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
                },
                "target": {
                  "types": "string"
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "ipAddresses": {
            "items": {
              "types": "string"
            },
            "types": "array"
          },
          "isCA": {
            "types": "boolean"
          },
          "issuer": {
            "maxLength": 253,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
            "types": "string",
            "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
          },
          "keys": {
            "keys": {
              "ca": {
                "maxLength": 253,
                "pattern": "^[-._a-zA-Z0-9]*$",
                "types": "string",
                "x-rule": "use letters, digits, `-`, `_` and `.`"
              },
              "cert": {
                "maxLength": 253,
                "pattern": "^[-._a-zA-Z0-9]*$",
                "types": "string",
                "x-rule": "use letters, digits, `-`, `_` and `.`"
              },
              "key": {
                "maxLength": 253,
                "pattern": "^[-._a-zA-Z0-9]*$",
                "types": "string",
                "x-rule": "use letters, digits, `-`, `_` and `.`"
              },
              "type": {
                "types": "string"
              }
            },
            "types": "object"
          },
          "namespace": {
            "maxLength": 63,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
            "types": "string",
            "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
          },
          "privateKey": {
            "keys": {
              "algorithm": {
                "enum": [
                  "ECDSA",
                  "RSA"
                ],
                "types": "string"
              },
              "encoding": {
                "enum": [
                  "PKCS8",
                  "PKCS1"
                ],
                "types": "string"
              },
              "size": {
                "types": "integer"
              }
            },
            "types": "object"
          },
          "renewBefore": {
            "pattern": "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$",
            "types": "string number"
          },
          "restart": {
            "items": {
              "keys": {
                "deferred": {
                  "types": "boolean"
                },
                "key": {
                  "maxLength": 253,
                  "pattern": "^[-._a-zA-Z0-9]*$",
                  "types": "string",
                  "x-rule": "use letters, digits, `-`, `_` and `.`"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
                },
                "target": {
                  "types": "string"
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "rotateUntil": {
            "enum": [
              "published",
              "switched",
              "done"
            ],
            "types": "string"
          },
          "rotation": {
            "types": "string number"
          },
          "secret": {
            "maxLength": 253,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
            "types": "string",
            "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
          },
          "secretTemplate": {
            "keys": {
              "annotations": {
                "items": {
                  "types": "string"
                },
                "types": "object"
              },
              "labels": {
                "items": {
                  "types": "string"
                },
                "types": "object"
              }
            },
            "types": "object"
          },
          "service": {
            "maxLength": 253,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
            "types": "string",
            "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
          },
          "settle": {
            "pattern": "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$",
            "types": "string number"
          },
          "subject": {
            "keys": {
              "countries": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              },
              "localities": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              },
              "organizationalUnits": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              },
              "organizations": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              },
              "postalCodes": {
                "items": {
                  "types": "string number"
                },
                "types": "array"
              },
              "provinces": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              },
              "serialNumber": {
                "types": "string number"
              },
              "streetAddresses": {
                "items": {
                  "types": "string"
                },
                "types": "array"
              }
            },
            "types": "object"
          },
          "type": {
            "types": "string"
          },
          "uris": {
            "items": {
              "types": "string"
            },
            "types": "array"
          },
          "usages": {
            "items": {
              "enum": [
                "digital signature",
                "key encipherment",
                "key agreement",
                "cert sign",
                "crl sign",
                "server auth",
                "client auth",
                "code signing"
              ],
              "types": "string"
            },
            "types": "array"
          }
        },
        "types": "object"
      },
      "types": "array"
    },
    "crds": {
      "keys": {
        "annotations": {
          "items": {
            "types": "string"
          },
          "types": "object"
        },
        "embedded": {
          "types": "boolean"
        },
        "exclude": {
          "items": {
            "maxLength": 253,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
            "types": "string",
            "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
          },
          "types": "array"
        },
        "labels": {
          "items": {
            "types": "string"
          },
          "types": "object"
        },
        "migrate": {
          "types": "boolean"
        },
        "onUnsafe": {
          "enum": [
            "refuse",
            "keep",
            "apply"
          ],
          "types": "string"
        },
        "patches": {
          "items": {
            "items": {},
            "types": "object"
          },
          "types": "object"
        },
        "paths": {
          "items": {
            "types": "string"
          },
          "types": "array"
        },
        "remove": {
          "items": {
            "items": {
              "types": "string number"
            },
            "types": "array"
          },
          "types": "object"
        },
        "takeOver": {
          "types": "boolean"
        }
      },
      "types": "object"
    },
    "createNamespaces": {
      "items": {
        "keys": {
          "annotations": {
            "items": {
              "types": "string"
            },
            "types": "object"
          },
          "labels": {
            "items": {
              "types": "string"
            },
            "types": "object"
          },
          "name": {
            "maxLength": 63,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
            "types": "string",
            "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
          }
        },
        "required": [
          "name"
        ],
        "types": "object",
        "x-main-key": "name"
      },
      "types": "array"
    },
    "name": {
      "maxLength": 253,
      "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
      "types": "string",
      "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
    },
    "namespace": {
      "maxLength": 63,
      "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
      "types": "string",
      "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
    },
    "prune": {
      "types": "boolean"
    },
    "secrets": {
      "items": {
        "keys": {
          "keys": {
            "items": {
              "keys": {
                "as": {
                  "enum": [
                    "alnum",
                    "hex",
                    "base64",
                    "bytes"
                  ],
                  "types": "string"
                },
                "bcrypt": {
                  "types": "string number"
                },
                "given": {},
                "privateKey": {
                  "keys": {
                    "algorithm": {
                      "enum": [
                        "ECDSA",
                        "RSA",
                        "Ed25519"
                      ],
                      "types": "string"
                    },
                    "encoding": {
                      "enum": [
                        "PKCS8",
                        "PKCS1",
                        "SEC1",
                        "OpenSSH"
                      ],
                      "types": "string"
                    },
                    "size": {
                      "types": "integer"
                    }
                  },
                  "types": "object"
                },
                "publicKey": {
                  "maxLength": 253,
                  "pattern": "^[-._a-zA-Z0-9]*$",
                  "types": "string",
                  "x-rule": "use letters, digits, `-`, `_` and `.`"
                },
                "random": {
                  "types": "integer"
                },
                "replace": {
                  "types": "boolean"
                },
                "text": {},
                "uuid": {
                  "keys": {
                    "version": {
                      "enum": [
                        4
                      ],
                      "types": "integer"
                    }
                  },
                  "types": "object"
                },
                "with": {
                  "items": {
                    "keys": {
                      "as": {
                        "enum": [
                          "alnum",
                          "hex",
                          "base64",
                          "bytes"
                        ],
                        "types": "string"
                      },
                      "bcrypt": {
                        "types": "string number"
                      },
                      "privateKey": {
                        "keys": {
                          "algorithm": {
                            "enum": [
                              "ECDSA",
                              "RSA",
                              "Ed25519"
                            ],
                            "types": "string"
                          },
                          "encoding": {
                            "enum": [
                              "PKCS8",
                              "PKCS1",
                              "SEC1",
                              "OpenSSH"
                            ],
                            "types": "string"
                          },
                          "size": {
                            "types": "integer"
                          }
                        },
                        "types": "object"
                      },
                      "publicKey": {
                        "maxLength": 253,
                        "pattern": "^[-._a-zA-Z0-9]*$",
                        "types": "string",
                        "x-rule": "use letters, digits, `-`, `_` and `.`"
                      },
                      "random": {
                        "types": "integer"
                      },
                      "uuid": {
                        "keys": {
                          "version": {
                            "enum": [
                              4
                            ],
                            "types": "integer"
                          }
                        },
                        "types": "object"
                      }
                    },
                    "types": "object"
                  },
                  "types": "object"
                }
              },
              "types": "object"
            },
            "types": "object"
          },
          "namespace": {
            "maxLength": 63,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
            "types": "string",
            "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
          },
          "restart": {
            "items": {
              "keys": {
                "deferred": {
                  "types": "boolean"
                },
                "key": {
                  "maxLength": 253,
                  "pattern": "^[-._a-zA-Z0-9]*$",
                  "types": "string",
                  "x-rule": "use letters, digits, `-`, `_` and `.`"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end"
                },
                "target": {
                  "types": "string"
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "secret": {
            "maxLength": 253,
            "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
            "types": "string",
            "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
          },
          "secretTemplate": {
            "keys": {
              "annotations": {
                "items": {
                  "types": "string"
                },
                "types": "object"
              },
              "labels": {
                "items": {
                  "types": "string"
                },
                "types": "object"
              }
            },
            "types": "object"
          },
          "type": {
            "types": "string"
          }
        },
        "required": [
          "secret",
          "keys"
        ],
        "types": "object"
      },
      "types": "array"
    },
    "stages": {
      "items": {
        "keys": {
          "apply": {
            "items": {},
            "types": "array"
          },
          "delete": {
            "items": {
              "keys": {
                "all": {
                  "types": "boolean"
                },
                "cascade": {
                  "enum": [
                    "background",
                    "foreground",
                    "orphan"
                  ],
                  "types": "string"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^(\\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, or \"*\" for every namespace"
                },
                "selector": {
                  "pattern": "^( *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *,)* *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *$",
                  "types": "string",
                  "x-never-empty": true,
                  "x-rule": "write a label selector, such as app=web"
                },
                "target": {
                  "types": "string"
                },
                "where": {
                  "items": {
                    "keys": {
                      "below": {},
                      "empty": {
                        "types": "boolean"
                      },
                      "equals": {},
                      "exists": {
                        "types": "boolean"
                      },
                      "field": {
                        "pattern": "^(\\.([^.\\[\\]/*\\s\\\\]+|[^.\\[\\]*\\s\\\\]*(\\\\\\.[^.\\[\\]*\\s\\\\]*)+)|\\[(\\+?\\d+|'[^\\]]+'|\"[^\\]]+\")\\])+$",
                        "types": "string",
                        "x-rule": "write a path, such as .status.phase or .metadata.labels['a.b/c']"
                      },
                      "matches": {
                        "types": "string"
                      },
                      "not": {}
                    },
                    "required": [
                      "field"
                    ],
                    "types": "object"
                  },
                  "types": "array",
                  "x-never-empty": true,
                  "x-or-one": true
                },
                "withData": {
                  "types": "boolean"
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "giveUpAfter": {
            "pattern": "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$",
            "types": "string number"
          },
          "patch": {
            "items": {
              "keys": {
                "all": {
                  "types": "boolean"
                },
                "merge": {},
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^(\\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, or \"*\" for every namespace"
                },
                "remove": {
                  "items": {
                    "types": "string number"
                  },
                  "types": "array"
                },
                "removeFinalizers": {
                  "items": {
                    "types": "string"
                  },
                  "types": "array"
                },
                "selector": {
                  "pattern": "^( *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *,)* *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *$",
                  "types": "string",
                  "x-never-empty": true,
                  "x-rule": "write a label selector, such as app=web"
                },
                "target": {
                  "types": "string"
                },
                "where": {
                  "items": {
                    "keys": {
                      "below": {},
                      "empty": {
                        "types": "boolean"
                      },
                      "equals": {},
                      "exists": {
                        "types": "boolean"
                      },
                      "field": {
                        "pattern": "^(\\.([^.\\[\\]/*\\s\\\\]+|[^.\\[\\]*\\s\\\\]*(\\\\\\.[^.\\[\\]*\\s\\\\]*)+)|\\[(\\+?\\d+|'[^\\]]+'|\"[^\\]]+\")\\])+$",
                        "types": "string",
                        "x-rule": "write a path, such as .status.phase or .metadata.labels['a.b/c']"
                      },
                      "matches": {
                        "types": "string"
                      },
                      "not": {}
                    },
                    "required": [
                      "field"
                    ],
                    "types": "object"
                  },
                  "types": "array",
                  "x-never-empty": true,
                  "x-or-one": true
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "phase": {
            "enum": [
              "pre",
              "post",
              "cleanup",
              "postCleanup"
            ],
            "types": "string"
          },
          "refuse": {
            "items": {
              "keys": {
                "all": {
                  "types": "boolean"
                },
                "message": {
                  "types": "string"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^(\\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, or \"*\" for every namespace"
                },
                "selector": {
                  "pattern": "^( *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *,)* *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *$",
                  "types": "string",
                  "x-never-empty": true,
                  "x-rule": "write a label selector, such as app=web"
                },
                "target": {
                  "types": "string"
                },
                "where": {
                  "items": {
                    "keys": {
                      "below": {},
                      "empty": {
                        "types": "boolean"
                      },
                      "equals": {},
                      "exists": {
                        "types": "boolean"
                      },
                      "field": {
                        "pattern": "^(\\.([^.\\[\\]/*\\s\\\\]+|[^.\\[\\]*\\s\\\\]*(\\\\\\.[^.\\[\\]*\\s\\\\]*)+)|\\[(\\+?\\d+|'[^\\]]+'|\"[^\\]]+\")\\])+$",
                        "types": "string",
                        "x-rule": "write a path, such as .status.phase or .metadata.labels['a.b/c']"
                      },
                      "matches": {
                        "types": "string"
                      },
                      "not": {}
                    },
                    "required": [
                      "field"
                    ],
                    "types": "object"
                  },
                  "types": "array",
                  "x-never-empty": true,
                  "x-or-one": true
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          },
          "wait": {
            "items": {
              "keys": {
                "all": {
                  "types": "boolean"
                },
                "caSecret": {
                  "maxLength": 253,
                  "pattern": "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
                  "types": "string",
                  "x-rule": "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
                },
                "condition": {
                  "types": "string"
                },
                "for": {
                  "enum": [
                    "exists",
                    "absent"
                  ],
                  "types": "string"
                },
                "insecure": {
                  "types": "boolean"
                },
                "keys": {
                  "items": {
                    "maxLength": 253,
                    "pattern": "^[-._a-zA-Z0-9]*$",
                    "types": "string",
                    "x-rule": "use letters, digits, `-`, `_` and `.`"
                  },
                  "types": "array"
                },
                "namespace": {
                  "maxLength": 63,
                  "pattern": "^(\\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
                  "types": "string",
                  "x-rule": "use at most 63 lower-case letters, digits and `-`, or \"*\" for every namespace"
                },
                "probe": {},
                "selector": {
                  "pattern": "^( *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *,)* *!? *[-./\\w]+ *((==?|!=) *[-.\\w]+| (in|notin) *\\([-., \\w]+\\))? *$",
                  "types": "string",
                  "x-never-empty": true,
                  "x-rule": "write a label selector, such as app=web"
                },
                "target": {
                  "types": "string"
                },
                "where": {
                  "items": {
                    "keys": {
                      "below": {},
                      "empty": {
                        "types": "boolean"
                      },
                      "equals": {},
                      "exists": {
                        "types": "boolean"
                      },
                      "field": {
                        "pattern": "^(\\.([^.\\[\\]/*\\s\\\\]+|[^.\\[\\]*\\s\\\\]*(\\\\\\.[^.\\[\\]*\\s\\\\]*)+)|\\[(\\+?\\d+|'[^\\]]+'|\"[^\\]]+\")\\])+$",
                        "types": "string",
                        "x-rule": "write a path, such as .status.phase or .metadata.labels['a.b/c']"
                      },
                      "matches": {
                        "types": "string"
                      },
                      "not": {}
                    },
                    "required": [
                      "field"
                    ],
                    "types": "object"
                  },
                  "types": "array",
                  "x-never-empty": true,
                  "x-or-one": true
                }
              },
              "required": [
                "target"
              ],
              "types": "object",
              "x-main-key": "target"
            },
            "types": "array"
          }
        },
        "types": "object"
      },
      "types": "array"
    },
    "version": {
      "enum": [
        1
      ],
      "types": "integer"
    }
  },
  "types": "object"
}
}
{{- end }}
