//! Decides which fields of an existing object change their field manager before the object is applied. No I/O.
//!
//! An apply removes only the fields that its field manager alone owns. So adopting an object means taking its
//! installer's `managedFields`, as `kubectl apply --server-side` does for an object that was applied client-side.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    evidence::Evidence,
    owner::{Origin, Owner},
};
use crate::{
    cluster::Write,
    k8s::{
        FIELD_MANAGER, FieldPath, Fields, ManagedFields, ManagerEntry, Object, ObjectRef, kinds, managed, ownership,
        release, writers,
    },
};

/// A change of field ownership that must be written before the apply.
pub struct OwnershipTransfer {
    pub write: Write,
    pub is_adoption: bool,
}

/// Whether the plan applies the object as its owner, with the field manager `hookwright`, or only shares the object.
pub fn applies_as_owner(owner: &Owner, origin: &Origin) -> bool {
    origin.is_own() || owner.is_the_plan()
}

pub fn ownership_transfer(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    owner: &Owner,
) -> Option<OwnershipTransfer> {
    let origin = evidence.origin();
    if applies_as_owner(owner, &origin) {
        transfer_to_owner(object, manifest, evidence, &installers(evidence.live, manifest, owner, &origin))
    } else {
        transfer_to_sharer(object, manifest, evidence)
    }
}

fn transfer_to_owner(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    installers: &[ManagerEntry],
) -> Option<OwnershipTransfer> {
    let Evidence { live, signature, identity, .. } = evidence;
    // Helm's marks stay, so that a chart can take the object back without a flag. Flux restores its own marks.
    let keeps_marks = identity.is_helm_release_of(live) && live.label(release::FLUX_HELM_RELEASE).is_none();
    let is_installers = |entry: &ManagerEntry, path: &FieldPath| {
        installers.contains(entry) && !(keeps_marks && release::leads_to_helm_mark(path))
    };
    let has_installer = |entry: &ManagerEntry| entry.fields.paths().iter().any(|path| is_installers(entry, path));
    let is_adoption = !evidence.origin().is_own() || installers.iter().any(has_installer);

    let entries = owners_entries(object, manifest, evidence, is_adoption, is_installers);
    let mut patch = entries.map_or(json!({}), |entries| entries.to_patch());
    let mut annotate = |key: &str, value: Value| {
        if live["metadata"]["annotations"][key] != value {
            *patch.at(&["metadata", "annotations", key]) = value;
        }
    };
    if is_adoption {
        annotate(ownership::ADOPTED, "true".into());
        // Record the plan now, so that a run that is killed before its apply still shows who adopted the object.
        annotate(ownership::INVENTORY, signature.inventory_mark().into());
    }
    for id in signature.ids() {
        annotate(&id.sharing_annotation(), Value::Null);
    }
    (patch != json!({})).then(|| OwnershipTransfer { write: Write::merge(patch, live), is_adoption })
}

/// A plan that shares an object takes only the fields that it has set there under another name.
fn transfer_to_sharer(object: &ObjectRef, manifest: &Value, evidence: &Evidence) -> Option<OwnershipTransfer> {
    let Evidence { live, signature, .. } = evidence;
    let manager = signature.id.sharing_manager();
    let obsolete = obsolete_strategy(object, live, manifest);
    let entries = managed::transfer_fields(live, &manager, obsolete.clone(), |entry, fields| {
        let is_of_former_name = entry.manager != manager && signature.is_sharing_manager(&entry.manager);
        let taken = fields.split_off(|path| is_of_former_name || obsolete.contains(path));
        managed::map_string_data_paths(&object.resource, taken)
    })?;
    Some(OwnershipTransfer { write: Write::merge(entries.to_patch(), live), is_adoption: false })
}

/// The `managedFields` with which the owner's apply removes the right fields, or `None` if no change is needed.
fn owners_entries(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    is_adoption: bool,
    is_installers: impl Fn(&ManagerEntry, &FieldPath) -> bool,
) -> Option<ManagedFields> {
    let mut live = Cow::Borrowed(evidence.live);
    let signature = evidence.signature;
    let is_ours = |entry: &ManagerEntry| entry.is_apply_by(FIELD_MANAGER);
    let mut spared = None;
    if is_adoption && object.resource.is(&kinds::SECRET) {
        // A certificate's keys have the stages' field manager, whose next apply would remove them.
        spared = managed::transfer_fields(&live, ownership::SECRETS_MANAGER, Vec::new(), |entry, fields| {
            let is_generated = writers::is_generator_write(entry);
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
        let is_unattributed = |path: &FieldPath| entries.owners(path).into_iter().all(writers::is_of_unknown_writer);
        seized.extend(paths.filter(|path| path.value_in(&live).is_some() && is_unattributed(path)));
        gained.extend(seized.clone());
        // With no entry at all, the next apply would give every field to the manager `before-first-apply`.
        if entries.is_empty() && signature.has_inventory {
            gained.push(FieldPath::of(&["metadata", "annotations", ownership::INVENTORY]));
        }
    }
    let transferred = managed::transfer_fields(&live, FIELD_MANAGER, gained, |entry, fields| {
        let is_reclaimed = is_reclaiming && writers::is_of_unknown_writer(entry);
        let taken = fields.split_off(|path| {
            is_installers(entry, path)
                || seized.contains(path)
                || signature.is_sharing_manager(&entry.manager)
                || is_reclaimed && sets_field(manifest, path)
                || is_ours(entry) && path.is_under(&["stringData"]) && object.resource.is(&kinds::SECRET)
        });
        managed::map_string_data_paths(&object.resource, taken)
    });
    transferred.or(spared)
}

/// Whether the manifest gives this field a value. A map does not count, because many writers share one.
fn sets_field(manifest: &Value, path: &FieldPath) -> bool {
    path.value_in(manifest).is_some_and(|value| !value.is_object())
}

/// The `managedFields` entries of the tool that installed the object, without those of controllers or manual edits.
fn installers(live: &Object, manifest: &Value, owner: &Owner, origin: &Origin) -> Vec<ManagerEntry> {
    if !matches!(owner, Owner::PlanOnRequest | Owner::PlanAfterChart) {
        return Vec::new();
    }
    let is_requested = *owner == Owner::PlanOnRequest;
    let entries = live.managed_fields();
    let candidates = || entries.iter().filter(|entry| entry.is_foreign() && !ownership::is_restore(entry));
    let is_first_request = is_requested && *origin == Origin::Found;
    let is_by_hand = |entry: &ManagerEntry| entry.manager.starts_with("kubectl");
    let is_installer = |entry: &&ManagerEntry| {
        let is_likely =
            entry.manager == writers::UNKNOWN_MANAGER || !is_by_hand(entry) && writers::owns_an_installers_mark(entry);
        writers::is_release_tool(entry)
            || is_requested && writers::is_kubectl_apply(entry)
            || is_first_request && is_likely
    };
    let mut found: Vec<_> = candidates().filter(is_installer).cloned().collect();
    if found.is_empty() && is_first_request {
        // An unknown installer is recognized by owning a field that the manifest sets.
        let overlaps = |entry: &&ManagerEntry| entry.fields.paths().iter().any(|path| sets_field(manifest, path));
        found.extend(candidates().filter(|entry| !is_by_hand(entry)).filter(overlaps).cloned());
    }
    found
}

/// The API server defaults `rollingUpdate`, so nobody owns that field, and then rejects any other strategy with it.
pub fn obsolete_strategy(object: &ObjectRef, live: &Object, manifest: &Value) -> Vec<FieldPath> {
    let key = match &object.resource {
        resource if resource.is(&kinds::DEPLOYMENT) => "strategy",
        resource if resource.is(&kinds::STATEFUL_SET) => "updateStrategy",
        _ => return Vec::new(),
    };
    let wanted = &manifest["spec"][key];
    let filled_in = &live["spec"][key]["rollingUpdate"];
    if matches!(wanted["type"].text(), "" | "RollingUpdate") || filled_in.is_null() {
        return Vec::new();
    }
    let children = filled_in.entries().map(|(child, _)| FieldPath::of(&["spec", key, "rollingUpdate", child]));
    children.chain([FieldPath::of(&["spec", key, "rollingUpdate"])]).collect()
}
