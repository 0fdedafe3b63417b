//! What a workload's spec says about the objects that it owns, and how to roll its pods.

use serde_json::{Value, json};

use super::object::Object;
use crate::{
    k8s::{Fields, ObjectRef, Resource, kinds},
    pki::fingerprint,
};

/// The merge patch that rolls the pods for one version of a Secret. This is `None` if they have been rolled for it.
pub fn restart_patch(live: &Object, secret: &ObjectRef, version: &str) -> Option<Value> {
    let key = restart_annotation(secret);
    (live["spec"]["template"]["metadata"]["annotations"][&key] != version)
        .then(|| json!({"spec": {"template": {"metadata": {"annotations": {key: version}}}}}))
}

/// Whether a pod comes from the restart for this version of a Secret, and so has never seen an earlier version.
pub fn is_from_restart(pod: &Object, secret: &ObjectRef, version: &str) -> bool {
    pod.annotation(&restart_annotation(secret)) == Some(version)
}

fn restart_annotation(secret: &ObjectRef) -> String {
    format!("hookwright/restart-{:.8}", fingerprint(secret.to_string()))
}

/// Whether this is a StatefulSet whose claims Kubernetes deletes together with it.
pub fn takes_its_claims(resource: &Resource, live: &Object) -> bool {
    resource.is(&kinds::STATEFUL_SET)
        && live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !live["spec"]["volumeClaimTemplates"].items().is_empty()
}
