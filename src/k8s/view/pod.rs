//! Pods: the status of a live one, and the template that a workload, a Job or a hook has for its own.

use k8s_openapi::{
    api::core::v1::{EnvVar, KeyToPath, PodStatus, VolumeMount},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::Selector;
use serde_json::Value;

use super::{
    object::{Labels, Object, labels_of},
    parse::{typed, typed_items},
};
use crate::k8s::{Fields, Resource, kinds};

pub fn status(pod: &Object) -> PodStatus {
    typed(&pod["status"])
}

/// Whether the pod has completed, failed or been evicted. Its controller replaces such a pod, and may never delete it.
pub fn has_ended(pod: &Object) -> bool {
    matches!(status(pod).phase.as_deref(), Some("Succeeded" | "Failed"))
}

/// The selector in one field of an object's `spec`. It is `None` if the field is absent or invalid.
pub fn selector(object: &Object, field: &str) -> Option<Selector> {
    typed::<Option<LabelSelector>>(&object["spec"][field])?.try_into().ok()
}

/// The fields of a Job's pod that decide whether the pod can start, under the names that the chart's values give them too.
pub const SCHEDULING: [&str; 9] = [
    "imagePullSecrets",
    "nodeSelector",
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "runtimeClassName",
    "hostNetwork",
    "dnsPolicy",
];

/// Those fields of [`SCHEDULING`] that a Job or a pod has set.
pub fn scheduling(job: &Object) -> Value {
    let is_set = |value: &Value| {
        *value == true || !value.text().is_empty() || !value.items().is_empty() || value.entries().next().is_some()
    };
    let fields = job["spec"].get("template").unwrap_or(job)["spec"]
        .entries()
        .filter(|(field, value)| SCHEDULING.contains(&field.as_str()) && is_set(value));
    fields.map(|(field, value)| (field, value.clone())).collect()
}

/// The parts of a pod's spec that refer to other objects. All of `PodSpec` would add too much to the binary's size.
pub struct PodTemplate {
    pub labels: Labels,
    pub service_account: String,
    pub priority_class: String,
    pub runtime_class: String,
    pub pull_secrets: Vec<String>,
    /// The ordinary containers come first, and then the init containers.
    pub containers: Vec<Container>,
    ordinary_containers: usize,
    pub mounts: Vec<Mount>,
    pub volume_claims: Vec<String>,
    pub csi_drivers: Vec<String>,
}

pub struct Container {
    pub image: String,
    /// The container's `command`, followed by its `args`.
    pub arguments: Vec<String>,
    pub env: Vec<EnvVar>,
    pub env_sources: Vec<EnvSource>,
    /// Whether the kubelet refuses to start the container, because it has both `runAsNonRoot` and the user ID 0.
    pub is_refused_as_root: bool,
}

/// A Secret or a ConfigMap from which a container takes environment variables.
pub struct EnvSource {
    pub resource: Resource,
    pub name: String,
    /// This is `None` for `envFrom`, which takes every key.
    pub key: Option<String>,
    pub is_optional: bool,
}

/// A Secret or a ConfigMap in one of a pod's volumes.
pub struct Mount {
    pub resource: Resource,
    pub name: String,
    pub is_optional: bool,
    /// If this is empty, each key becomes a file of the same name.
    pub items: Vec<KeyToPath>,
    /// Where the containers mount the volume.
    pub places: Vec<VolumeMount>,
}

impl PodTemplate {
    /// The init containers, and then the ordinary ones.
    pub fn containers_in_order(&self) -> impl Iterator<Item = &Container> {
        let (ordinary, init) = self.containers.split_at(self.ordinary_containers);
        init.iter().chain(ordinary)
    }

    /// Returns `None` for a kind that has no pods.
    pub fn of(resource: &Resource, object: &Value) -> Option<Self> {
        let template = match (&*resource.group, &*resource.kind) {
            ("", "Pod") => object,
            ("batch", "CronJob") => &object["spec"]["jobTemplate"]["spec"]["template"],
            ("apps" | "batch", _) => object["spec"].get("template")?,
            _ => return None,
        };
        let spec = &template["spec"];
        let volumes = spec["volumes"].items();
        let containers = || spec["containers"].items().iter().chain(spec["initContainers"].items());
        let places: Vec<VolumeMount> = containers().flat_map(|own| typed_items(&own["volumeMounts"])).collect();
        let in_volumes = |source: &str, field: &str| -> Vec<String> {
            volumes.iter().filter_map(|volume| typed(&volume[source][field])).collect()
        };
        Some(Self {
            labels: labels_of(template),
            service_account: spec["serviceAccountName"].text().into(),
            priority_class: spec["priorityClassName"].text().into(),
            runtime_class: spec["runtimeClassName"].text().into(),
            pull_secrets: spec["imagePullSecrets"].items().iter().filter_map(|secret| typed(&secret["name"])).collect(),
            containers: containers().map(|own| container(own, &spec["securityContext"])).collect(),
            ordinary_containers: spec["containers"].items().len(),
            mounts: volumes.iter().flat_map(|volume| mounts(volume, &places)).collect(),
            volume_claims: in_volumes("persistentVolumeClaim", "claimName"),
            csi_drivers: in_volumes("csi", "driver"),
        })
    }
}

fn container(spec: &Value, pods_security: &Value) -> Container {
    let security = |key: &str| spec["securityContext"].get(key).unwrap_or(&pods_security[key]);
    let arguments = spec["command"].items().iter().chain(spec["args"].items());
    let mut env_sources = Vec::new();
    for holder in spec["env"].items().iter().map(|variable| &variable["valueFrom"]).chain(spec["envFrom"].items()) {
        for (field, source) in holder.entries() {
            let resource = match field.as_str() {
                "secretKeyRef" | "secretRef" => kinds::SECRET,
                "configMapKeyRef" | "configMapRef" => kinds::CONFIG_MAP,
                _ => continue,
            };
            let name = typed(&source["name"]);
            let key = typed(&source["key"]);
            env_sources.push(EnvSource { resource, name, key, is_optional: source["optional"] == true });
        }
    }
    Container {
        image: spec["image"].text().into(),
        arguments: arguments.map(|argument| argument.text().into()).collect(),
        env: typed_items(&spec["env"]),
        env_sources,
        is_refused_as_root: *security("runAsNonRoot") == true && *security("runAsUser") == 0,
    }
}

fn mounts(volume: &Value, places: &[VolumeMount]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for holder in volume["projected"]["sources"].items().iter().chain([volume]) {
        for (resource, source) in [(kinds::SECRET, &holder["secret"]), (kinds::CONFIG_MAP, &holder["configMap"])] {
            let Some(name) = typed(source.get("secretName").unwrap_or(&source["name"])) else { continue };
            let places = places.iter().filter(|place| volume["name"] == place.name).cloned().collect();
            let is_optional = source["optional"] == true;
            let items = typed_items(&source["items"]);
            mounts.push(Mount { resource, name, is_optional, items, places });
        }
    }
    mounts
}
