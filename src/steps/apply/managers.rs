//! What each entry of an object's `managedFields` says about who wrote the object. No I/O.

use super::signature;
use crate::k8s::{FIELD_MANAGER, FieldPath, ManagerEntry, Object, ownership, release};

/// This annotation marks an object that a plan has adopted.
pub const ADOPTED: &str = "hookwright/adopted";
/// hookwright 69eef30 put this annotation on an object that a plan with a `name` only added fields to.
pub const LEGACY_SHARED: &str = "hookwright/shared";

const KUBECTL_MANAGERS: [&str; 5] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied"];
/// The API server gives this field manager the fields that were set before it began to track ownership.
pub const UNKNOWN_MANAGER: &str = "before-first-apply";

const INSTALLER_MARKS: [[&str; 3]; 3] = [
    ["metadata", "annotations", release::HELM_NAME],
    ["metadata", "annotations", release::ARGO_CD_ID],
    ["metadata", "labels", release::FLUX_KUSTOMIZATION],
];

/// Whether someone other than hookwright wrote the object itself, as opposed to its status.
pub fn is_foreign(entry: &ManagerEntry) -> bool {
    entry.subresource.is_none() && !entry.manager.starts_with(FIELD_MANAGER)
}

pub fn is_release_tool(entry: &ManagerEntry) -> bool {
    is_foreign(entry) && entry.is_deployers() && !is_restore(entry)
}

pub fn is_kubectl_apply(entry: &ManagerEntry) -> bool {
    is_foreign(entry) && KUBECTL_MANAGERS.contains(&entry.manager.as_str())
}

pub fn owns_an_installers_mark(entry: &ManagerEntry) -> bool {
    is_foreign(entry) && INSTALLER_MARKS.iter().any(|mark| entry.fields.reaches(mark))
}

/// Whether the entry comes from a copy of the whole object, as in a restore. Only a copy owns hookwright's annotations.
///
/// Such an entry owns every field, whoever first set it, so it shows nothing about a field's real owner.
pub fn is_restore(entry: &ManagerEntry) -> bool {
    let is_a_record = |key: &str| {
        [ownership::INVENTORY, ownership::PROTECTED, signature::CONTENTS, ADOPTED].contains(&key)
            || key.starts_with(signature::SHARED_PREFIX)
    };
    let annotations = entry.fields.get(&FieldPath::of(&["metadata", "annotations"]));
    is_foreign(entry)
        && annotations.is_some_and(|set| set.leaves().any(|path| path.last_key().is_some_and(is_a_record)))
}

/// Whether the entry is from the write in which `secrets`, `certificates` or `inject` created the object.
///
/// That write may have the same field manager and operation as a stage's, but not the same annotations.
pub fn is_generator_write(entry: &ManagerEntry) -> bool {
    let has = |key: &str| entry.owns_annotation(key);
    entry.is_apply_by(FIELD_MANAGER)
        && !has(ownership::INVENTORY)
        && !has(signature::CONTENTS)
        && (has(ownership::INJECTED) || ownership::KEEP.iter().all(|(key, _)| has(key)))
}

/// Whether `kubectl apply` has written the object since a plan adopted it.
pub fn has_kubectl_applied_since_adoption(live: &Object) -> bool {
    let entries = live.managed_fields();
    let adoption = entries.iter().find(|entry| !is_foreign(entry) && entry.owns_annotation(ADOPTED));
    let is_later = |entry: &ManagerEntry| match adoption {
        // A server-side apply that changed no value has no timestamp, so it may have come after the adoption.
        Some(adoption) => entry.time.is_none() || entry.time >= adoption.time,
        None => !entry.owns_annotation(ADOPTED),
    };
    entries.iter().any(|entry| is_kubectl_apply(entry) && is_later(entry))
}
