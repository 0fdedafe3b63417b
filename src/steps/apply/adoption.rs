//! Which of an existing object's fields change hands before it is applied. No I/O.
//!
//! An apply removes only the fields that its field manager alone owns. So adopting an object means taking its
//! installer's `managedFields`, as `kubectl apply --server-side` does for an object that was applied client-side.

use serde_json::{Value, json};

use super::{
    managers,
    managers::{ADOPTED, LEGACY_SHARED},
    owner::{Evidence, Grounds, Origin, Owner},
    signature,
};
use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{
        FIELD_MANAGER, FieldPath, FieldStep, Fields, ManagedFields, ManagerEntry, Object, ObjectRef, kinds, managed,
        ownership, release,
    },
};

/// A write that must come before the apply.
pub struct Claim {
    pub write: Write,
    pub is_adoption: bool,
}

/// Whether the plan applies the object as its owner, with the field manager `hookwright`. Otherwise it only shares it.
pub fn applies_as_owner(owner: &Owner, origin: &Origin) -> bool {
    origin.is_own() || matches!(owner, Owner::Plan | Owner::Adoptable(_))
}

pub fn claim(object: &ObjectRef, manifest: &Value, evidence: &Evidence, owner: &Owner) -> Option<Claim> {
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
        // With its marks in place, a chart can take the object back with no flag. Flux puts them back by itself.
        let keeps_marks =
            evidence.identity.is_helm_release_of(live) && live.label(release::FLUX_HELM_RELEASE).is_none();
        let is_installers = |entry: &ManagerEntry, path: &FieldPath| {
            installers.contains(entry) && !(keeps_marks && release::leads_to_helm_mark(path))
        };
        let has_installer = |entry: &ManagerEntry| entry.fields.paths().iter().any(|path| is_installers(entry, path));
        is_adoption = !origin.is_own() || installers.iter().any(has_installer);
        if is_adoption {
            annotate(ADOPTED, "true".into());
            // If the run is killed before its apply, the next one must know whose adoption this was.
            annotate(ownership::INVENTORY, signature.inventory_mark().into());
        }
        signature.ids().for_each(|id| annotate(&id.sharing_annotation(), Value::Null));
        owners_entries(object, manifest, evidence, is_adoption, is_installers)
    } else {
        // Releases 1e27c09 and 69eef30 shared objects under the owner's field manager, and with the owner's mark.
        let has_legacy_fields = match signature::owning_plan(live) {
            Some(id) => signature.is_own(&id),
            None => !signature.has_inventory(),
        };
        if has_legacy_fields {
            annotate(ownership::INVENTORY, Value::Null);
            annotate(LEGACY_SHARED, Value::Null);
        }
        let manager = signature.id.sharing_manager();
        let is_ours = |entry: &ManagerEntry| {
            let is_legacy = entry.is_apply_by(FIELD_MANAGER) && !managers::is_generators(entry);
            is_legacy && has_legacy_fields || entry.manager != manager && signature.is_sharing_manager(&entry.manager)
        };
        let obsolete = obsolete_strategy(object, live, manifest);
        managed::transferred(live, &manager, obsolete.clone(), |entry, fields| {
            under_data(object, fields.split_off(|path| is_ours(entry) || obsolete.contains(path)))
        })
    };
    if let Some(entries) = entries {
        json_patch::merge(&mut patch, &entries.to_patch());
    }
    (patch != json!({}))
        .then(|| Claim { write: Write::new(Action::Merge(patch), Precondition::of(Some(live))), is_adoption })
}

/// The `managedFields` with which an apply as `hookwright` removes what it should, or `None` if they are so already.
fn owners_entries(
    object: &ObjectRef,
    manifest: &Value,
    evidence: &Evidence,
    is_adoption: bool,
    is_installers: impl Fn(&ManagerEntry, &FieldPath) -> bool,
) -> Option<ManagedFields> {
    let (mut live, signature) = (evidence.live.clone(), evidence.signature);
    let is_ours = |entry: &ManagerEntry| entry.is_apply_by(FIELD_MANAGER);
    let mut spared = None;
    if is_adoption && object.resource.is(&kinds::SECRET) {
        // Earlier releases generated keys under the stages' field manager, whose next apply would remove them.
        spared = managed::transferred(&live, ownership::SECRETS_MANAGER, Vec::new(), |entry, fields| {
            let is_generated = managers::is_generators(entry);
            fields.split_off(|_| is_generated)
        });
        if let Some(entries) = &spared {
            json_patch::merge(&mut live.0, &entries.to_patch());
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
        // Without any entry, the next apply would give every field to the manager `before-first-apply`.
        if entries.is_empty() && signature.has_inventory() {
            gained.push(FieldPath::of(&["metadata", "annotations", ownership::INVENTORY]));
        }
    }
    let transferred = managed::transferred(&live, FIELD_MANAGER, gained, |entry, fields| {
        let is_reclaimed = is_reclaiming && is_of_unknown_writer(entry);
        let taken = fields.split_off(|path| {
            is_installers(entry, path)
                || seized.contains(path)
                || signature.is_sharing_manager(&entry.manager)
                || is_reclaimed && sets(manifest, path)
                || is_ours(entry) && path.is_under(&["stringData"]) && object.resource.is(&kinds::SECRET)
        });
        under_data(object, taken)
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
fn under_data(object: &ObjectRef, mut paths: Vec<FieldPath>) -> Vec<FieldPath> {
    if object.resource.is(&kinds::SECRET) {
        paths.retain(|path| *path != FieldPath::of(&["stringData"]));
        for path in paths.iter_mut().filter(|path| path.is_under(&["stringData"])) {
            path.0.splice(..1, [FieldStep::Key("data".into())]);
        }
    }
    paths
}

/// Whether the manifest gives this field a value. A map does not count, because many writers share one.
fn sets(manifest: &Value, path: &FieldPath) -> bool {
    path.value_in(manifest).is_some_and(|value| !value.is_object())
}

/// The entries of whatever installed the object. Those of controllers, and of edits by hand, are not among them.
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
    let known: Vec<_> = candidates().filter(is_installer).cloned().collect();
    if known.is_empty() && is_first_request {
        // An installer of any other name is known by having set what the manifest sets.
        return candidates()
            .filter(|entry| entry.fields.paths().iter().any(|path| sets(manifest, path)))
            .cloned()
            .collect();
    }
    known
}

/// The server fills `rollingUpdate` in, so nobody owns it, and then refuses any other strategy beside it.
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
