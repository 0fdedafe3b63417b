//! Whose an existing object is, and which of its fields become ours before it is applied. No I/O.
//!
//! An apply removes only the fields that we alone own. So adopting an object means taking its installer's
//! `managedFields`, as `kubectl apply --server-side` does for an object that was applied client-side.

use serde_json::{Value, json};

use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{
        FIELD_MANAGER, FieldPath, FieldSet, Fields, Object, ObjectRef, is_under, kinds, managed, ownership, release,
        release::Identity,
    },
};

/// In a manifest: with "true", adopt the object whoever installed it, and with "false", never.
pub const ADOPT: &str = "hookwright/adopt";
/// On an object that a plan has adopted.
const ADOPTED: &str = "hookwright/adopted";
/// On an object that someone else made, and that a named plan only adds to.
pub const SHARED: &str = "hookwright/shared";

const RELEASE_MANAGERS: [&str; 5] =
    ["helm", "helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller"];
const KUBECTL_MANAGERS: [&str; 5] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied"];
/// The server's name for whoever set an object's fields before it tracked any.
const UNKNOWN_MANAGER: &str = "before-first-apply";

/// What Helm checks before it takes an existing object into a release.
const HELM_MARKS: [[&str; 3]; 3] = [
    ["metadata", "annotations", release::HELM_NAME],
    ["metadata", "annotations", release::HELM_NAMESPACE],
    ["metadata", "labels", release::HELM_LABEL],
];
/// Whoever owns one of these is the installer, under whatever name Terraform or Rancher gives it.
const INSTALLER_MARKS: [[&str; 3]; 3] = [
    ["metadata", "annotations", release::HELM_NAME],
    ["metadata", "annotations", release::ARGO_CD_ID],
    ["metadata", "labels", release::FLUX_KUSTOMIZATION],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Made,
    Adopted,
    Shared,
}

pub fn origin(live: &Object) -> Origin {
    let entries = live.managed_fields();
    let is_applied = live.annotation(ownership::INVENTORY).is_some() || entries.iter().any(managed::is_our_apply);
    // Format 1 had neither annotation. It gave the keep annotations only to what it found already there.
    let was_found =
        entries.iter().any(|entry| entry["manager"] == ownership::KEEP_MANAGER) && entries.iter().any(is_others);
    if live.annotation(ADOPTED).is_some() {
        Origin::Adopted
    } else if live.annotation(SHARED).is_some() || !is_applied || was_found {
        Origin::Shared
    } else {
        Origin::Made
    }
}

/// Whether `kubectl apply` has written the object since a plan adopted it.
pub fn is_back_with_kubectl(live: &Object) -> bool {
    let entries = || live.managed_fields().iter();
    let adoption = entries().find(|entry| FieldSet::of(entry).reaches(&["metadata", "annotations", ADOPTED]));
    // The times are all in UTC, so they compare as text. A server-side apply that changed no value has none.
    let is_later =
        |entry: &Value| entry["time"].is_null() || adoption.is_none_or(|it| entry["time"].text() >= it["time"].text());
    origin(live) == Origin::Adopted
        && entries().any(|it| is_others(it) && is_one_of(it, &KUBECTL_MANAGERS) && is_later(it))
}

/// Whether an installer has marked the object, as opposed to a manifest that brings marks along.
pub fn is_marked_by_another(live: &Object) -> bool {
    live.managed_fields().iter().any(|entry| is_others(entry) && owns_a_mark(entry))
}

/// Whether its marks alone are reason to adopt the object.
pub fn is_offered(live: &Object, manifest: &Value, identity: &Identity) -> bool {
    manifest["metadata"]["annotations"][ADOPT].is_null() && identity.has_marked(live)
}

/// A write that must come before the apply.
pub struct Claim {
    pub write: Write,
    pub is_adoption: bool,
}

pub fn claim(
    object: &ObjectRef,
    live: &Object,
    manifest: &Value,
    identity: &Identity,
    is_offered: bool,
) -> Option<Claim> {
    let is_asked = manifest["metadata"]["annotations"][ADOPT] == "true";
    let may_adopt = is_asked || is_offered;
    let installers = if may_adopt { installers(live, manifest, is_asked) } else { Vec::new() };
    // With its marks in place, a chart can take the object back with no flag.
    let stays_helms = |path: &FieldPath| {
        let is_on_the_way = |mark: &[&str; 3]| mark.get(..path.len()).is_some_and(|start| is_under(path, start));
        identity.is_recorded_by_helm(live) && HELM_MARKS.iter().any(is_on_the_way)
    };
    let is_taken = |entry: &Value, path: &FieldPath| installers.contains(&entry) && !stays_helms(path);
    let has_installer = installers.iter().any(|entry| FieldSet::of(entry).0.iter().any(|path| is_taken(entry, path)));
    let is_adoption = has_installer || may_adopt && origin(live) == Origin::Shared;

    let obsolete = obsolete_strategy(object, live, manifest);
    let entries = managed::transferred(live, obsolete.clone(), |entry, fields| {
        let mut taken = fields.split_off(|path| is_taken(entry, path) || obsolete.0.contains(path));
        if object.resource.is(&kinds::SECRET) {
            // Keys that were applied as `stringData` are stored under `data`, and only there can they be removed.
            let is_text = |path: &FieldPath| is_under(path, &["stringData"]);
            let mut keys = taken.split_off(is_text);
            if managed::is_our_apply(entry) {
                keys.0.extend(fields.split_off(is_text).0);
            }
            taken.0.extend(keys.0.iter().filter_map(|path| Some(vec!["f:data".into(), path.get(1)?.clone()])));
        }
        taken
    });
    if entries.is_none() && !is_adoption {
        return None;
    }
    let mut patch = json!({});
    if let Some(entries) = entries {
        *patch.at(&["metadata", "managedFields"]) = entries.into();
    }
    if is_adoption {
        *patch.at(&["metadata", "annotations", ADOPTED]) = "true".into();
    }
    Some(Claim { write: Write::new(Action::Merge(patch), Precondition::of(Some(live))), is_adoption })
}

/// The entries of whatever installed the object. Those of controllers, and of edits by hand, are not among them.
fn installers<'a>(live: &'a Object, manifest: &Value, is_asked: bool) -> Vec<&'a Value> {
    let others = || live.managed_fields().iter().filter(|entry| is_others(entry));
    let is_installer = |entry: &&Value| {
        let is_by_hand = entry["manager"].text().starts_with("kubectl");
        if entry["manager"] == UNKNOWN_MANAGER {
            return is_asked && origin(live) == Origin::Shared;
        }
        is_one_of(entry, &RELEASE_MANAGERS)
            || is_asked && is_one_of(entry, &KUBECTL_MANAGERS)
            || !is_by_hand && owns_a_mark(entry)
    };
    let known: Vec<_> = others().filter(is_installer).collect();
    if known.is_empty() && origin(live) == Origin::Shared {
        // An installer of any other name is known by having set what the manifest sets.
        return others().filter(|entry| FieldSet::of(entry).overlaps(manifest)).collect();
    }
    known
}

/// The server fills `rollingUpdate` in, so nobody owns it, and then refuses any other strategy beside it.
fn obsolete_strategy(object: &ObjectRef, live: &Object, manifest: &Value) -> FieldSet {
    let key = match &object.resource {
        resource if resource.is(&kinds::DEPLOYMENT) => "strategy",
        resource if resource.is(&kinds::STATEFUL_SET) => "updateStrategy",
        _ => return FieldSet::default(),
    };
    let (wanted, filled_in) = (&manifest["spec"][key], &live["spec"][key]["rollingUpdate"]);
    if matches!(wanted["type"].text(), "" | "RollingUpdate") || filled_in.is_null() {
        return FieldSet::default();
    }
    let parent: FieldPath = ["spec", key, "rollingUpdate"].map(|key| format!("f:{key}")).into();
    let children = filled_in.entries().map(|(key, _)| [parent.clone(), vec![format!("f:{key}")]].concat());
    FieldSet(children.chain([parent.clone()]).collect())
}

fn owns_a_mark(entry: &Value) -> bool {
    let fields = FieldSet::of(entry);
    INSTALLER_MARKS.iter().any(|mark| fields.reaches(mark))
}

fn is_others(entry: &Value) -> bool {
    entry["subresource"].is_null() && !is_one_of(entry, &[FIELD_MANAGER, ownership::KEEP_MANAGER])
}

fn is_one_of(entry: &Value, managers: &[&str]) -> bool {
    managers.contains(&entry["manager"].text())
}
