//! What each entry of an object's `managedFields` says about who wrote the object. No I/O.

use super::{
    FIELD_MANAGER, ManagerEntry, Object,
    ownership::{self, ADOPTED, is_restore},
    release,
};

const KUBECTL_MANAGERS: [&str; 5] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied"];
/// The API server gives this field manager the fields that were set before it began to track ownership.
pub const UNKNOWN_MANAGER: &str = "before-first-apply";

const INSTALLER_MARKS: [[&str; 3]; 3] = [
    ["metadata", "annotations", release::HELM_NAME],
    ["metadata", "annotations", release::ARGO_CD_ID],
    ["metadata", "labels", release::FLUX_KUSTOMIZATION],
];

pub fn is_release_tool(entry: &ManagerEntry) -> bool {
    entry.is_foreign() && entry.is_deployers() && !is_restore(entry)
}

pub fn is_kubectl_apply(entry: &ManagerEntry) -> bool {
    entry.is_foreign() && KUBECTL_MANAGERS.contains(&entry.manager.as_str())
}

pub fn owns_an_installers_mark(entry: &ManagerEntry) -> bool {
    entry.is_foreign() && INSTALLER_MARKS.iter().any(|mark| entry.fields.reaches(mark))
}

/// Whether the entry may hold the fields of several writers, since it comes from a copy of the object.
pub fn is_of_unknown_writer(entry: &ManagerEntry) -> bool {
    is_restore(entry) || entry.manager == UNKNOWN_MANAGER || owns_an_installers_mark(entry) && !is_release_tool(entry)
}

/// Whether the entry is from the write in which `certificates` or `inject` created the object.
///
/// That write may have the same field manager and operation as a stage's, but not the same annotations.
pub fn is_generator_write(entry: &ManagerEntry) -> bool {
    let has = |key: &str| entry.owns_annotation(key);
    entry.is_apply_by(FIELD_MANAGER)
        && !has(ownership::INVENTORY)
        && !has(ownership::CONTENTS)
        && (has(ownership::INJECTED) || ownership::KEEP.iter().all(|(key, _)| has(key)))
}

/// Whether `kubectl apply` has written the object since a plan adopted it.
pub fn has_kubectl_applied_since_adoption(live: &Object) -> bool {
    let entries = live.managed_fields();
    let adoption = entries.iter().find(|entry| !entry.is_foreign() && entry.owns_annotation(ADOPTED));
    let is_later = |entry: &ManagerEntry| match adoption {
        // A server-side apply that changed no value has no timestamp, so it may have come after the adoption.
        Some(adoption) => entry.time.is_none() || entry.time >= adoption.time,
        None => !entry.owns_annotation(ADOPTED),
    };
    entries.iter().any(|entry| is_kubectl_apply(entry) && is_later(entry))
}
