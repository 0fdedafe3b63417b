//! Decides which fields of an existing object change their field manager before the object is applied. No I/O.
//!
//! An apply removes only the fields that its field manager alone owns. So adopting an object means taking its
//! installer's `managedFields`, as `kubectl apply --server-side` does for an object that was applied client-side.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    managers::{self, ADOPTED, LEGACY_SHARED},
    owner::{Evidence, Grounds, Origin, Owner},
    signature,
};
use crate::{
    cluster::Write,
    k8s::{
        FIELD_MANAGER, FieldPath, FieldStep, Fields, ManagedFields, ManagerEntry, Object, ObjectRef, kinds, managed,
        ownership, release,
    },
};

/// A change of field ownership that must be written before the apply.
pub struct OwnershipTransfer {
    pub write: Write,
    pub is_adoption: bool,
}

/// Whether the plan applies the object as its owner, with the field manager `hookwright`, or only shares the object.
pub fn applies_as_owner(owner: &Owner, origin: &Origin) -> bool {
    origin.is_own() || matches!(owner, Owner::Plan | Owner::Adoptable(_))
}

pub fn ownership_transfer(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    owner: &Owner,
) -> Option<OwnershipTransfer> {
    let (live, signature, origin) = (evidence.live, evidence.signature, evidence.origin());
    let (mut patch, mut is_adoption) = (json!({}), false);
    let mut annotate = |key: &str, value: Value| {
        if live["metadata"]["annotations"][key] != value {
            *patch.at(&["metadata", "annotations", key]) = value;
        }
    };
    let as_owner = applies_as_owner(owner, &origin);
    let entries = if as_owner {
        let installers = match owner {
            Owner::Adoptable(grounds) => installers(live, manifest, *grounds, &origin),
            _ => Vec::new(),
        };
        // Helm's marks stay, so that a chart can take the object back without a flag. Flux restores its own marks.
        let keeps_marks =
            evidence.identity.is_helm_release_of(live) && live.label(release::FLUX_HELM_RELEASE).is_none();
        let is_installers = |entry: &ManagerEntry, path: &FieldPath| {
            installers.contains(entry) && !(keeps_marks && release::leads_to_helm_mark(path))
        };
        let has_installer = |entry: &ManagerEntry| entry.fields.paths().iter().any(|path| is_installers(entry, path));
        is_adoption = !origin.is_own() || installers.iter().any(has_installer);
        if is_adoption {
            annotate(ADOPTED, "true".into());
            // Record the plan now, so that a run that is killed before its apply still shows who adopted the object.
            annotate(ownership::INVENTORY, signature.inventory_mark().into());
        }
        signature.ids().for_each(|id| annotate(&id.sharing_annotation(), Value::Null));
        owners_entries(object, manifest, evidence, is_adoption, is_installers)
    } else {
        // hookwright 1e27c09 and 69eef30 shared objects under the owner's field manager, and with the owner's mark.
        let has_legacy_fields = match signature::owning_plan(live) {
            Some(id) => signature.is_own(&id),
            None => !signature.has_inventory,
        };
        if has_legacy_fields {
            annotate(ownership::INVENTORY, Value::Null);
            annotate(LEGACY_SHARED, Value::Null);
        }
        let manager = signature.id.sharing_manager();
        let is_ours = |entry: &ManagerEntry| {
            let is_legacy = entry.is_apply_by(FIELD_MANAGER) && !managers::is_generator_write(entry);
            is_legacy && has_legacy_fields || entry.manager != manager && signature.is_sharing_manager(&entry.manager)
        };
        let obsolete = obsolete_strategy(object, live, manifest);
        managed::transfer_fields(live, &manager, obsolete.clone(), |entry, fields| {
            map_string_data_paths(object, fields.split_off(|path| is_ours(entry) || obsolete.contains(path)))
        })
    };
    if let Some(entries) = entries {
        json_patch::merge(&mut patch, &entries.to_patch());
    }
    (patch != json!({})).then(|| OwnershipTransfer { write: Write::merge(patch, live), is_adoption })
}

/// The `managedFields` with which the owner's apply removes the right fields, or `None` if no change is needed.
fn owners_entries(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    is_adoption: bool,
    is_installers: impl Fn(&ManagerEntry, &FieldPath) -> bool,
) -> Option<ManagedFields> {
    let (mut live, signature) = (Cow::Borrowed(evidence.live), evidence.signature);
    let is_ours = |entry: &ManagerEntry| entry.is_apply_by(FIELD_MANAGER);
    let mut spared = None;
    if is_adoption && object.resource.is(&kinds::SECRET) {
        // Earlier versions generated keys under the stages' field manager, whose next apply would remove them.
        spared = managed::transfer_fields(&live, ownership::SECRETS_MANAGER, Vec::new(), |entry, fields| {
            let is_generated = managers::is_generator_write(entry);
            fields.split_off(|_| is_generated)
        });
        if let Some(entries) = &spared {
            json_patch::merge(&mut live.to_mut().0, &entries.to_patch());
        }
    }

    // After a restore, only the manifest and the plan's own record say which fields are the plan's.
    let entries = live.managed_fields();
    let is_reclaiming = (is_adoption || !entries.iter().any(is_ours)) && signature.others_contents(&live).is_empty();
    let mut gained = obsolete_strategy(object, &live, manifest);
    let mut seized = gained.clone();
    if is_reclaiming {
        let keys = signature.own_contents(&live).map(|contents| contents.keys).unwrap_or_default();
        let paths = keys.iter().flat_map(|key| ["data", "binaryData"].map(|map| FieldPath::of(&[map, key])));
        let is_unattributed = |path: &FieldPath| entries.owners(path).into_iter().all(is_of_unknown_writer);
        seized.extend(paths.filter(|path| path.value_in(&live).is_some() && is_unattributed(path)));
        gained.extend(seized.clone());
        // With no entry at all, the next apply would give every field to the manager `before-first-apply`.
        if entries.is_empty() && signature.has_inventory {
            gained.push(FieldPath::of(&["metadata", "annotations", ownership::INVENTORY]));
        }
    }
    let transferred = managed::transfer_fields(&live, FIELD_MANAGER, gained, |entry, fields| {
        let is_reclaimed = is_reclaiming && is_of_unknown_writer(entry);
        let taken = fields.split_off(|path| {
            is_installers(entry, path)
                || seized.contains(path)
                || signature.is_sharing_manager(&entry.manager)
                || is_reclaimed && sets_field(manifest, path)
                || is_ours(entry) && path.is_under(&["stringData"]) && object.resource.is(&kinds::SECRET)
        });
        map_string_data_paths(object, taken)
    });
    transferred.or(spared)
}

/// Whether the entry may hold the fields of several writers, since it comes from a copy of the object.
pub fn is_of_unknown_writer(entry: &ManagerEntry) -> bool {
    managers::is_restore(entry)
        || entry.manager == managers::UNKNOWN_MANAGER
        || managers::owns_an_installers_mark(entry) && !managers::is_release_tool(entry)
}

/// Keys that were applied as a Secret's `stringData` are stored under `data`, and only there can they be removed.
fn map_string_data_paths(object: &ObjectRef, mut paths: Vec<FieldPath>) -> Vec<FieldPath> {
    if object.resource.is(&kinds::SECRET) {
        paths.retain(|path| *path != FieldPath::of(&["stringData"]));
        for path in paths.iter_mut().filter(|path| path.is_under(&["stringData"])) {
            path.0.splice(..1, [FieldStep::Key("data".into())]);
        }
    }
    paths
}

/// Whether the manifest gives this field a value. A map does not count, because many writers share one.
fn sets_field(manifest: &Value, path: &FieldPath) -> bool {
    path.value_in(manifest).is_some_and(|value| !value.is_object())
}

/// The `managedFields` entries of the tool that installed the object, without those of controllers or manual edits.
fn installers(live: &Object, manifest: &Value, grounds: Grounds, origin: &Origin) -> Vec<ManagerEntry> {
    let entries = live.managed_fields();
    let candidates = || entries.iter().filter(|entry| managers::is_foreign(entry) && !managers::is_restore(entry));
    let is_first_request = grounds == Grounds::Requested && *origin == Origin::Found;
    let is_installer = |entry: &&ManagerEntry| {
        let is_by_hand = entry.manager.starts_with("kubectl");
        let is_likely =
            entry.manager == managers::UNKNOWN_MANAGER || !is_by_hand && managers::owns_an_installers_mark(entry);
        managers::is_release_tool(entry)
            || grounds == Grounds::Requested && managers::is_kubectl_apply(entry)
            || is_first_request && is_likely
    };
    let mut found: Vec<_> = candidates().filter(is_installer).cloned().collect();
    if found.is_empty() && is_first_request {
        // An unknown installer is recognized by owning a field that the manifest sets.
        let overlaps = |entry: &&ManagerEntry| entry.fields.paths().iter().any(|path| sets_field(manifest, path));
        found.extend(candidates().filter(overlaps).cloned());
    }
    found
}

/// The API server defaults `rollingUpdate`, so nobody owns that field, and then rejects any other strategy with it.
fn obsolete_strategy(object: &ObjectRef, live: &Object, manifest: &Value) -> Vec<FieldPath> {
    let key = match &object.resource {
        resource if resource.is(&kinds::DEPLOYMENT) => "strategy",
        resource if resource.is(&kinds::STATEFUL_SET) => "updateStrategy",
        _ => return Vec::new(),
    };
    let (wanted, filled_in) = (&manifest["spec"][key], &live["spec"][key]["rollingUpdate"]);
    if matches!(wanted["type"].text(), "" | "RollingUpdate") || filled_in.is_null() {
        return Vec::new();
    }
    let children = filled_in.entries().map(|(child, _)| FieldPath::of(&["spec", key, "rollingUpdate", child]));
    children.chain([FieldPath::of(&["spec", key, "rollingUpdate"])]).collect()
}
