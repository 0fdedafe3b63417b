//! What a workload's spec says about the objects that it owns.

use super::object::Object;
use crate::k8s::{Fields, Resource, kinds};

/// Whether this is a StatefulSet whose claims Kubernetes deletes together with it.
pub fn takes_its_claims(resource: &Resource, live: &Object) -> bool {
    resource.is(&kinds::STATEFUL_SET)
        && live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !live["spec"]["volumeClaimTemplates"].items().is_empty()
}
