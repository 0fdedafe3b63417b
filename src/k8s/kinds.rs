//! Kubernetes kinds, and the table of well-known kinds that need no discovery request.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fields;

/// A kind at one version, with what is needed to address it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resource {
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    const fn new(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        use Cow::Borrowed as Text;
        Self { group: Text(group), version: Text(version), kind: Text(kind), plural: Text(plural), namespaced: true }
    }

    pub fn named(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let [group, version, kind, plural] = [group, version, kind, plural].map(|text| text.to_owned().into());
        Self { group, version, kind, plural, namespaced }
    }

    const fn cluster_wide(mut self) -> Self {
        self.namespaced = false;
        self
    }

    pub fn at(&self, version: &str) -> Self {
        Self { version: version.to_owned().into(), ..self.clone() }
    }

    /// Whether both resources are the same kind. The API version is ignored.
    pub fn is(&self, other: &Self) -> bool {
        self.group == other.group && self.plural == other.plural
    }

    pub fn is_any(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.is(other))
    }

    /// Whether the manifest is of this kind. The API version is ignored.
    pub fn describes(&self, manifest: &Value) -> bool {
        KindQuery::of(manifest).matching(self).is_some()
    }

    /// Whether the kind could come from a CRD. This is false only for the built-in kinds in [`well_known`].
    pub fn may_be_custom(&self) -> bool {
        !(self.may_be_built_in() && well_known().any(|(known, _)| known.is(self)))
    }

    /// Whether the supported versions of Kubernetes serve this built-in kind at different API versions.
    pub fn has_unsettled_version(&self) -> bool {
        UNSETTLED.iter().any(|(known, _)| known.is(self))
    }

    /// Whether the kind could be built in. This is false only for API groups that certainly come from a CRD.
    pub fn may_be_built_in(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }

    /// The API group is ignored, because a Secret with a mistyped `apiVersion` still holds secret values.
    pub fn is_called_secret(&self) -> bool {
        self.kind.eq_ignore_ascii_case(&SECRET.kind)
    }

    pub fn holds_data(&self) -> bool {
        self.is_any(&HOLD_DATA)
    }

    /// Whether this kind is only configuration, for which neither Kubernetes nor SPIRE creates dependent objects.
    pub fn normally_owns_nothing(&self) -> bool {
        [RBAC, ADMISSION, SPIRE].contains(&&*self.group)
            || self.is_any(&[CONFIG_MAP, SECRET, SERVICE_ACCOUNT, API_SERVICE])
    }

    /// Whether the API server accepts any name that fits into a URL for this kind, such as one with a `*`.
    pub fn allows_any_name(&self) -> bool {
        self.group == RBAC
            || self.is(&EVENT)
            || ["certificatesigningrequests", "poddisruptionbudgets"].contains(&&*self.plural) && !self.may_be_custom()
    }

    pub fn query(&self) -> KindQuery {
        let group = Some(self.group.to_string());
        let version = Some(self.version.to_string());
        KindQuery { name: self.plural.to_string(), group, version }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }
}

/// A kind that a plan names.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Known(Resource),
    /// The kind is not built in or defined by the plan, so only the cluster's discovery can resolve it.
    Unresolved(KindQuery),
}

impl Kind {
    pub fn known(&self) -> Option<&Resource> {
        if let Self::Known(resource) = self { Some(resource) } else { None }
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.known().is_some_and(|known| known.is(resource))
    }

    pub fn is_built_in(&self) -> bool {
        self.query().well_known().is_some_and(|resource| !resource.may_be_custom())
    }

    /// Returns the resource. `lookup` is called only if the kind is not resolved yet.
    pub fn resolve(&self, lookup: impl FnOnce(&KindQuery) -> Option<Resource>) -> Option<Resource> {
        self.known().cloned().or_else(|| lookup(&self.query()))
    }

    pub fn query(&self) -> KindQuery {
        match self {
            Self::Known(resource) => resource.query(),
            Self::Unresolved(query) => query.clone(),
        }
    }
}

/// A resource with the other names that kubectl accepts for it.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceNames {
    pub resource: Resource,
    pub aliases: Vec<String>,
}

/// A kind as a user or a manifest spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}", format!("{name}.{}", group.as_deref().unwrap_or_default()).trim_end_matches('.'))]
pub struct KindQuery {
    /// The kind, its plural or a short name.
    pub name: String,
    pub group: Option<String>,
    pub version: Option<String>,
}

impl KindQuery {
    /// The kind that a manifest states in `apiVersion` and `kind`.
    pub fn of(manifest: &Value) -> Self {
        let api_version = manifest["apiVersion"].text();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { name: manifest["kind"].text().into(), group: Some(group.into()), version: Some(version.into()) }
    }

    /// Returns `resource`, at the version that this query asks for, if the query names its kind or its plural.
    pub fn matching(&self, resource: &Resource) -> Option<Resource> {
        self.test(resource, &[""; 0])
    }

    pub fn find<'a>(&self, listings: impl IntoIterator<Item = &'a ResourceNames>) -> Option<Resource> {
        listings.into_iter().find_map(|listing| self.test(&listing.resource, &listing.aliases))
    }

    pub fn well_known(&self) -> Option<Resource> {
        well_known().find_map(|(resource, aliases)| self.test(resource, aliases))
    }

    /// Guesses the resource of a kind that no CRD defines yet, using English rules for the plural.
    pub fn guess(&self) -> Resource {
        let singular = self.name.to_ascii_lowercase();
        let plural = match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if singular.ends_with('s') => format!("{singular}es"),
            _ => format!("{singular}s"),
        };
        let [group, version] = [&self.group, &self.version].map(|part| part.as_deref().unwrap_or_default());
        Resource::named(group, version, &self.name, &plural, true)
    }

    fn test(&self, resource: &Resource, aliases: &[impl AsRef<str>]) -> Option<Resource> {
        let named = resource.kind.eq_ignore_ascii_case(&self.name)
            || resource.plural == self.name
            || aliases.iter().any(|alias| alias.as_ref() == self.name);
        (named && self.group.as_ref().is_none_or(|group| *group == resource.group))
            .then(|| resource.at(self.version.as_deref().unwrap_or(&resource.version)))
    }
}

pub const ADMISSION: &str = "admissionregistration.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";
pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const SPIRE: &str = "spire.spiffe.io";

pub const SECRET: Resource = Resource::new("", "v1", "Secret", "secrets");
pub const CONFIG_MAP: Resource = Resource::new("", "v1", "ConfigMap", "configmaps");
pub const SERVICE: Resource = Resource::new("", "v1", "Service", "services");
pub const POD: Resource = Resource::new("", "v1", "Pod", "pods");
pub const SERVICE_ACCOUNT: Resource = Resource::new("", "v1", "ServiceAccount", "serviceaccounts");
pub const EVENT: Resource = Resource::new("", "v1", "Event", "events");
pub const NAMESPACE: Resource = Resource::new("", "v1", "Namespace", "namespaces").cluster_wide();
pub const VOLUME_CLAIM: Resource = Resource::new("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const VOLUME: Resource = Resource::new("", "v1", "PersistentVolume", "persistentvolumes").cluster_wide();
pub const DEPLOYMENT: Resource = Resource::new("apps", "v1", "Deployment", "deployments");
pub const STATEFUL_SET: Resource = Resource::new("apps", "v1", "StatefulSet", "statefulsets");
pub const DAEMON_SET: Resource = Resource::new("apps", "v1", "DaemonSet", "daemonsets");
pub const JOB: Resource = Resource::new("batch", "v1", "Job", "jobs");
pub const ENDPOINT_SLICE: Resource = Resource::new("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");
pub const ROLE: Resource = Resource::new(RBAC, "v1", "Role", "roles");
pub const CLUSTER_ROLE: Resource = Resource::new(RBAC, "v1", "ClusterRole", "clusterroles").cluster_wide();
pub const CRD: Resource =
    Resource::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions").cluster_wide();
pub const API_SERVICE: Resource =
    Resource::new("apiregistration.k8s.io", "v1", "APIService", "apiservices").cluster_wide();
pub const VALIDATING_WEBHOOKS: Resource =
    Resource::new(ADMISSION, "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations").cluster_wide();
pub const MUTATING_WEBHOOKS: Resource =
    Resource::new(ADMISSION, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations").cluster_wide();
pub const CLUSTER_SPIFFE_ID: Resource =
    Resource::new(SPIRE, "v1alpha1", "ClusterSPIFFEID", "clusterspiffeids").cluster_wide();
pub const ROLE_BINDING: Resource = Resource::new(RBAC, "v1", "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE_BINDING: Resource =
    Resource::new(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings").cluster_wide();
pub const CERTIFICATE: Resource = Resource::new("cert-manager.io", "v1", "Certificate", "certificates");
pub const ISSUER: Resource = Resource::new("cert-manager.io", "v1", "Issuer", "issuers");

pub const PRIORITY_CLASS: Resource =
    Resource::new("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses").cluster_wide();
pub const RUNTIME_CLASS: Resource = Resource::new("node.k8s.io", "v1", "RuntimeClass", "runtimeclasses").cluster_wide();

pub const WEBHOOK_CONFIGURATIONS: [Resource; 2] = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS];
/// The kinds into which a CA bundle can be injected, apart from ConfigMaps.
pub const HAVE_CA_BUNDLE: [Resource; 4] = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS, CRD, API_SERVICE];
pub const WORKLOADS: [Resource; 3] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET];
pub const HAVE_PODS: [Resource; 4] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB];
/// Deleting one of these deletes data that no manifest can bring back.
pub const HOLD_DATA: [Resource; 4] = [CRD, NAMESPACE, VOLUME_CLAIM, VOLUME];

/// Every kind that Kubernetes stores, and the common kinds of SPIRE and cert-manager, each with its short names. The
/// chart's table of kinds is generated from this list, and a test compares it with the API server's discovery.
pub fn well_known() -> impl Iterator<Item = &'static (Resource, &'static [&'static str])> {
    SETTLED.iter().chain(UNSETTLED)
}

#[rustfmt::skip]
static SETTLED: &[(Resource, &[&str])] = &[
    (SECRET, &[]),
    (EVENT, &["ev"]),
    (Resource::new("", "v1", "Endpoints", "endpoints"), &["ep"]),
    (Resource::new("", "v1", "PodTemplate", "podtemplates"), &[]),
    (Resource::new("", "v1", "ReplicationController", "replicationcontrollers"), &["rc"]),
    (Resource::new("apps", "v1", "ControllerRevision", "controllerrevisions"), &[]),
    (Resource::new("events.k8s.io", "v1", "Event", "events"), &["ev"]),
    (Resource::new("certificates.k8s.io", "v1", "CertificateSigningRequest", "certificatesigningrequests").cluster_wide(), &["csr"]),
    (Resource::new(FLOW_CONTROL, "v1", "FlowSchema", "flowschemas").cluster_wide(), &[]),
    (Resource::new(FLOW_CONTROL, "v1", "PriorityLevelConfiguration", "prioritylevelconfigurations").cluster_wide(), &[]),
    (RUNTIME_CLASS, &[]),
    (Resource::new("storage.k8s.io", "v1", "CSINode", "csinodes").cluster_wide(), &[]),
    (Resource::new("storage.k8s.io", "v1", "CSIStorageCapacity", "csistoragecapacities"), &[]),
    (Resource::new("storage.k8s.io", "v1", "VolumeAttachment", "volumeattachments").cluster_wide(), &[]),
    (CONFIG_MAP, &["cm"]),
    (SERVICE, &["svc"]),
    (NAMESPACE, &["ns"]),
    (VOLUME_CLAIM, &["pvc"]),
    (VOLUME, &["pv"]),
    (POD, &["po"]),
    (Resource::new("", "v1", "Node", "nodes").cluster_wide(), &["no"]),
    (SERVICE_ACCOUNT, &["sa"]),
    (Resource::new("", "v1", "LimitRange", "limitranges"), &["limits"]),
    (Resource::new("", "v1", "ResourceQuota", "resourcequotas"), &["quota"]),
    (DEPLOYMENT, &["deploy"]),
    (STATEFUL_SET, &["sts"]),
    (DAEMON_SET, &["ds"]),
    (Resource::new("apps", "v1", "ReplicaSet", "replicasets"), &["rs"]),
    (JOB, &[]),
    (Resource::new("batch", "v1", "CronJob", "cronjobs"), &["cj"]),
    (Resource::new("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"), &["hpa"]),
    (Resource::new("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"), &["pdb"]),
    (Resource::new("coordination.k8s.io", "v1", "Lease", "leases"), &[]),
    (ENDPOINT_SLICE, &[]),
    (Resource::new("networking.k8s.io", "v1", "Ingress", "ingresses"), &["ing"]),
    (Resource::new("networking.k8s.io", "v1", "IngressClass", "ingressclasses").cluster_wide(), &[]),
    (Resource::new("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies"), &["netpol"]),
    (PRIORITY_CLASS, &["pc"]),
    (Resource::new("storage.k8s.io", "v1", "StorageClass", "storageclasses").cluster_wide(), &["sc"]),
    (Resource::new("storage.k8s.io", "v1", "CSIDriver", "csidrivers").cluster_wide(), &[]),
    (ROLE, &[]),
    (CLUSTER_ROLE, &[]),
    (ROLE_BINDING, &[]),
    (CLUSTER_ROLE_BINDING, &[]),
    (CRD, &["crd", "crds"]),
    (API_SERVICE, &[]),
    (VALIDATING_WEBHOOKS, &[]),
    (MUTATING_WEBHOOKS, &[]),
    (Resource::new(ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies").cluster_wide(), &[]),
    (Resource::new(ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings").cluster_wide(), &[]),
    (CLUSTER_SPIFFE_ID, &[]),
    (Resource::new(SPIRE, "v1alpha1", "ClusterFederatedTrustDomain", "clusterfederatedtrustdomains").cluster_wide(), &[]),
    (Resource::new(SPIRE, "v1alpha1", "ClusterStaticEntry", "clusterstaticentries").cluster_wide(), &[]),
    (CERTIFICATE, &["cert", "certs"]),
    (ISSUER, &[]),
    (Resource::new("cert-manager.io", "v1", "ClusterIssuer", "clusterissuers").cluster_wide(), &[]),
];

/// The version of each of these kinds is only an example, so a target without a version is resolved by discovery.
#[rustfmt::skip]
static UNSETTLED: &[(Resource, &[&str])] = &[
    (Resource::new(ADMISSION, "v1beta1", "MutatingAdmissionPolicy", "mutatingadmissionpolicies").cluster_wide(), &[]),
    (Resource::new(ADMISSION, "v1beta1", "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings").cluster_wide(), &[]),
    (Resource::new("certificates.k8s.io", "v1beta1", "ClusterTrustBundle", "clustertrustbundles").cluster_wide(), &[]),
    (Resource::new("certificates.k8s.io", "v1", "PodCertificateRequest", "podcertificaterequests"), &[]),
    (Resource::new("coordination.k8s.io", "v1beta1", "LeaseCandidate", "leasecandidates"), &[]),
    (Resource::new("networking.k8s.io", "v1", "IPAddress", "ipaddresses").cluster_wide(), &["ip"]),
    (Resource::new("networking.k8s.io", "v1", "ServiceCIDR", "servicecidrs").cluster_wide(), &[]),
    (Resource::new("resource.k8s.io", "v1", "DeviceClass", "deviceclasses").cluster_wide(), &[]),
    (Resource::new("resource.k8s.io", "v1", "DeviceTaintRule", "devicetaintrules").cluster_wide(), &[]),
    (Resource::new("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims"), &[]),
    (Resource::new("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates"), &[]),
    (Resource::new("resource.k8s.io", "v1", "ResourceSlice", "resourceslices").cluster_wide(), &[]),
    (Resource::new("storage.k8s.io", "v1", "VolumeAttributesClass", "volumeattributesclasses").cluster_wide(), &["vac"]),
    (Resource::new("storagemigration.k8s.io", "v1", "StorageVersionMigration", "storageversionmigrations").cluster_wide(), &[]),
];
