{{/* The kinds that need no entry in rbac.kinds. The binary has the same table, and a test holds the two together. */}}
{{- define "hookwright.kinds" }}
builtIn:
  - {group: "", kind: Secret, resource: secrets, namespaced: true}
  - {group: "", kind: ConfigMap, resource: configmaps, namespaced: true, shortNames: [cm]}
  - {group: "", kind: Service, resource: services, namespaced: true, shortNames: [svc]}
  - {group: "", kind: Namespace, resource: namespaces, namespaced: false, shortNames: [ns]}
  - {group: "", kind: PersistentVolumeClaim, resource: persistentvolumeclaims, namespaced: true, shortNames: [pvc]}
  - {group: "", kind: PersistentVolume, resource: persistentvolumes, namespaced: false, shortNames: [pv]}
  - {group: "", kind: Pod, resource: pods, namespaced: true, shortNames: [po]}
  - {group: "", kind: Node, resource: nodes, namespaced: false, shortNames: ["no"]}
  - {group: "", kind: ServiceAccount, resource: serviceaccounts, namespaced: true, shortNames: [sa]}
  - {group: "", kind: LimitRange, resource: limitranges, namespaced: true, shortNames: [limits]}
  - {group: "", kind: ResourceQuota, resource: resourcequotas, namespaced: true, shortNames: [quota]}
  - {group: apps, kind: Deployment, resource: deployments, namespaced: true, shortNames: [deploy]}
  - {group: apps, kind: StatefulSet, resource: statefulsets, namespaced: true, shortNames: [sts]}
  - {group: apps, kind: DaemonSet, resource: daemonsets, namespaced: true, shortNames: [ds]}
  - {group: batch, kind: Job, resource: jobs, namespaced: true}
  - {group: batch, kind: CronJob, resource: cronjobs, namespaced: true, shortNames: [cj]}
  - {group: autoscaling, kind: HorizontalPodAutoscaler, resource: horizontalpodautoscalers, namespaced: true, shortNames: [hpa]}
  - {group: policy, kind: PodDisruptionBudget, resource: poddisruptionbudgets, namespaced: true, shortNames: [pdb]}
  - {group: discovery.k8s.io, kind: EndpointSlice, resource: endpointslices, namespaced: true}
  - {group: networking.k8s.io, kind: Ingress, resource: ingresses, namespaced: true, shortNames: [ing]}
  - {group: networking.k8s.io, kind: IngressClass, resource: ingressclasses, namespaced: false}
  - {group: networking.k8s.io, kind: NetworkPolicy, resource: networkpolicies, namespaced: true, shortNames: [netpol]}
  - {group: scheduling.k8s.io, kind: PriorityClass, resource: priorityclasses, namespaced: false, shortNames: [pc]}
  - {group: storage.k8s.io, kind: StorageClass, resource: storageclasses, namespaced: false, shortNames: [sc]}
  - {group: storage.k8s.io, kind: CSIDriver, resource: csidrivers, namespaced: false}
  - {group: rbac.authorization.k8s.io, kind: Role, resource: roles, namespaced: true}
  - {group: rbac.authorization.k8s.io, kind: ClusterRole, resource: clusterroles, namespaced: false}
  - {group: rbac.authorization.k8s.io, kind: RoleBinding, resource: rolebindings, namespaced: true}
  - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding, resource: clusterrolebindings, namespaced: false}
  - {group: apiextensions.k8s.io, kind: CustomResourceDefinition, resource: customresourcedefinitions, namespaced: false, shortNames: [crd, crds]}
  - {group: apiregistration.k8s.io, kind: APIService, resource: apiservices, namespaced: false}
  - {group: admissionregistration.k8s.io, kind: ValidatingWebhookConfiguration, resource: validatingwebhookconfigurations, namespaced: false}
  - {group: admissionregistration.k8s.io, kind: MutatingWebhookConfiguration, resource: mutatingwebhookconfigurations, namespaced: false}
  - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicy, resource: validatingadmissionpolicies, namespaced: false}
  - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicyBinding, resource: validatingadmissionpolicybindings, namespaced: false}
addOns:
  - {group: spire.spiffe.io, kind: ClusterSPIFFEID, resource: clusterspiffeids, namespaced: false}
  - {group: spire.spiffe.io, kind: ClusterFederatedTrustDomain, resource: clusterfederatedtrustdomains, namespaced: false}
  - {group: spire.spiffe.io, kind: ClusterStaticEntry, resource: clusterstaticentries, namespaced: false}
  - {group: cert-manager.io, kind: Certificate, resource: certificates, namespaced: true, shortNames: [cert, certs]}
  - {group: cert-manager.io, kind: Issuer, resource: issuers, namespaced: true}
  - {group: cert-manager.io, kind: ClusterIssuer, resource: clusterissuers, namespaced: false}
{{- end }}
