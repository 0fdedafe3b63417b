//! The Go types that SPIRE's controller manager gives to its templates, as of Kubernetes 1.36.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Struct(&'static Struct),
    List(&'static Type),
    /// A map from strings to strings.
    Map,
    /// A number, a boolean, or a string that Kubernetes keeps free of `/` and `:`, such as a name.
    Word,
    /// Any other string.
    Text,
    /// A type that this table does not describe, so any field of it is accepted.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub struct Struct {
    pub name: &'static str,
    /// Each type, with the space-separated names of the fields and methods that return that type.
    members: &'static [(Type, &'static str)],
}

impl Struct {
    pub fn members(&self) -> impl Iterator<Item = (&'static str, Type)> {
        self.members.iter().flat_map(|(kind, names)| names.split_whitespace().map(|name| (name, *kind)))
    }
}

pub const ROOT: Type = Type::Struct(&Struct {
    name: "the data of SPIRE's templates",
    members: &[
        (Type::Word, "TrustDomain ClusterDomain"),
        (Type::Text, "ClusterName"),
        (OBJECT_META, "PodMeta NodeMeta"),
        (POD_SPEC, "PodSpec"),
        (NODE_SPEC, "NodeSpec"),
    ],
});

/// The methods that Kubernetes generates for every type, and that a template can call.
const GENERATED: (Type, &str) = (Type::Unknown, "String Size DeepCopy Marshal OpenAPIModelName SwaggerDoc");
const OTHER_LIST: Type = Type::List(&Type::Unknown);

const OBJECT_META: Type = Type::Struct(&Struct {
    name: "ObjectMeta",
    members: &[
        (Type::Word, "Name GenerateName Namespace UID ResourceVersion Generation DeletionGracePeriodSeconds"),
        (Type::Word, "GetName GetGenerateName GetNamespace GetUID GetResourceVersion GetGeneration"),
        (Type::Text, "SelfLink GetSelfLink"),
        (Type::Map, "Labels Annotations GetLabels GetAnnotations"),
        (Type::List(&OWNER_REFERENCE), "OwnerReferences GetOwnerReferences"),
        (OTHER_LIST, "Finalizers ManagedFields GetFinalizers GetManagedFields"),
        (Type::Unknown, "CreationTimestamp DeletionTimestamp GetCreationTimestamp GetDeletionTimestamp"),
        (Type::Unknown, "GetDeletionGracePeriodSeconds GetObjectMeta"),
        GENERATED,
    ],
});

const OWNER_REFERENCE: Type = Type::Struct(&Struct {
    name: "OwnerReference",
    members: &[(Type::Word, "Kind UID Controller BlockOwnerDeletion"), (Type::Text, "APIVersion Name"), GENERATED],
});

const POD_SPEC: Type = Type::Struct(&Struct {
    name: "PodSpec",
    members: &[
        (Type::Word, "ServiceAccountName DeprecatedServiceAccount NodeName Hostname HostnameOverride Subdomain"),
        (Type::Word, "PriorityClassName RuntimeClassName RestartPolicy DNSPolicy PreemptionPolicy Priority"),
        (Type::Word, "TerminationGracePeriodSeconds ActiveDeadlineSeconds AutomountServiceAccountToken HostUsers"),
        (Type::Word, "HostNetwork HostPID HostIPC ShareProcessNamespace EnableServiceLinks SetHostnameAsFQDN"),
        (Type::Text, "SchedulerName"),
        (Type::Map, "NodeSelector"),
        (Type::List(&CONTAINER), "Containers InitContainers"),
        (OTHER_LIST, "Volumes EphemeralContainers ImagePullSecrets Tolerations HostAliases ReadinessGates"),
        (OTHER_LIST, "TopologySpreadConstraints SchedulingGates ResourceClaims"),
        (Type::Unknown, "SecurityContext Affinity DNSConfig Overhead OS Resources SchedulingGroup WorkloadRef"),
        GENERATED,
    ],
});

const CONTAINER: Type = Type::Struct(&Struct {
    name: "Container",
    members: &[
        (Type::Word, "Name RestartPolicy TerminationMessagePolicy ImagePullPolicy Stdin StdinOnce TTY"),
        (Type::Text, "Image WorkingDir TerminationMessagePath"),
        (OTHER_LIST, "Command Args Ports EnvFrom Env ResizePolicy RestartPolicyRules VolumeMounts VolumeDevices"),
        (Type::Unknown, "Resources LivenessProbe ReadinessProbe StartupProbe Lifecycle SecurityContext"),
        GENERATED,
    ],
});

const NODE_SPEC: Type = Type::Struct(&Struct {
    name: "NodeSpec",
    members: &[
        (Type::Word, "Unschedulable"),
        (Type::Text, "PodCIDR ProviderID DoNotUseExternalID"),
        (OTHER_LIST, "PodCIDRs Taints"),
        (Type::Unknown, "ConfigSource"),
        GENERATED,
    ],
});
