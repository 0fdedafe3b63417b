//! Decides what to send for a stage's object, and whether to delete an object that has left the plan. No I/O.

use serde_json::Value;

use super::{evidence::Evidence, owner::Owner};
use crate::{
    k8s::{FIELD_MANAGER, Fields, ManagedFields, ManagerEntry, Object, ObjectRef, kinds, ownership, writers},
    plan::Plan,
    stored::signature::{Contents, keys_of},
    warning::Warning,
};

/// Adds to `body` the fields that the apply must not remove. Returns whether the body's data depends on `live`.
pub fn add_preserved_fields(plan: &Plan, body: &mut Value, object: &ObjectRef, live: &Object, manager: &str) -> bool {
    ownership::keep_argo_cd_options(body.at(&["metadata"]), Some(live));
    let mut depends_on_live = false;
    // A CA bundle that is injected into this ConfigMap is sent unchanged, so that the apply does not replace it.
    for key in plan.targets().filter(|target| target.object == *object).filter_map(|target| target.key.as_deref()) {
        depends_on_live = true;
        for path in [&["data", key][..], &["metadata", "annotations", ownership::INJECTED]] {
            if let Some(value) = path.iter().try_fold(&live.0, |value, key| value.get(key)) {
                *body.at(path) = value.clone();
            }
        }
    }
    // A writer that applied a key as `stringData` does not own it under `data`, so our apply could remove that key.
    if object.resource.is(&kinds::SECRET) {
        let entries = live.managed_fields();
        for (key, value) in live["data"].entries().filter(|(key, _)| body["data"][key].is_null()).collect::<Vec<_>>() {
            let is_ours = entries.apply_by(manager).is_some_and(|entry| entry.fields.reaches(&["data", key]));
            if is_ours && entries.iter().any(|entry| entry.fields.reaches(&["stringData", key])) {
                *body.at(&["data", key]) = value.clone();
                depends_on_live = true;
            }
        }
    }
    depends_on_live
}

#[derive(Debug, PartialEq)]
pub enum Remove {
    Gone,
    /// The object is the plan's alone. It is deleted unless that would take data along.
    Delete,
    /// The object is no longer the plan's, so it is kept and is removed from the inventory.
    Forget(Warning, String),
    /// The object may still be the plan's, so it is kept and the next run decides again.
    Keep(Warning, String),
    /// The chart renders the object, but the keep annotations from `pre` would stop Helm from ever deleting it. So the
    /// object stays in the inventory, and is pruned once it has left the chart too.
    Watch,
}

/// Decides what prune or cleanup does with an object. A ConfigMap or a Secret must be read whole.
pub fn removal(object: &ObjectRef, evidence: &Evidence, owner: Owner, chart_keeps_it: bool) -> Remove {
    let Evidence { live, signature, .. } = evidence;
    let only_added = "the plan only added to it, and the fields that the plan set stay";
    let has_left_the_chart = match owner {
        Owner::Plan => false,
        Owner::PlanOnRequest | Owner::PlanAfterChart if signature.has_signed(live) => true,
        // Anyone who can write a ConfigMap can add an entry to the inventory.
        Owner::PlanOnRequest | Owner::PlanAfterChart => {
            return Remove::Forget(Warning::SomeoneElses, "nothing on it shows that the plan ever applied it".into());
        }
        Owner::Chart => {
            let blocks_helm =
                live.annotation(ownership::HELM_KEEP).is_some() && ownership::foreign_keep_annotation(live).is_none();
            if blocks_helm && !chart_keeps_it && evidence.needs_helm_record() {
                return Remove::Watch;
            }
            return Remove::Forget(Warning::SomeoneElses, RENDERED_AGAIN.into());
        }
        Owner::Other(evidence) if signature.has_shared(live) => {
            return Remove::Forget(Warning::SomeoneElses, format!("{evidence}; {only_added}"));
        }
        Owner::Other(evidence) => return Remove::Forget(Warning::SomeoneElses, evidence),
        Owner::Unknown(cause) => {
            return Remove::Keep(
                Warning::MarkedByHelm,
                format!("{MAY_BE_RENDERED}: {cause}. If the chart does not, delete it by hand"),
            );
        }
    };
    let entries = live.managed_fields();
    let foreign_key = |key: &String| why_not_ours(evidence, &entries, key, has_left_the_chart);
    if object.resource.is(&kinds::SECRET) && ownership::is_managed_by_cert_manager(live) {
        Remove::Forget(Warning::SomeoneElses, "cert-manager owns it now".into())
    } else if let Some(Contents { plan, .. }) = signature.others_contents(live).first() {
        Remove::Keep(
            Warning::SomeoneElses,
            format!("another plan, {plan:?}, has added to it. If that plan no longer needs it, delete it by hand"),
        )
    } else if let Some(reason) = keys_of(&object.resource, live).find_map(foreign_key) {
        Remove::Keep(Warning::SomeoneElses, reason)
    } else if let Some(mark) = ownership::foreign_keep_mark(live) {
        Remove::Keep(Warning::MarkedToKeep, format!("it has {mark}"))
    } else {
        Remove::Delete
    }
}

pub const RENDERED_AGAIN: &str = "the chart renders it again";
pub const MAY_BE_RENDERED: &str = "the chart may render it, and Helm's record cannot be read to tell";

/// Explains why one key of a ConfigMap or a Secret is not known to belong to this release, or returns `None`.
fn why_not_ours(evidence: &Evidence, entries: &ManagedFields, key: &str, has_left_the_chart: bool) -> Option<String> {
    let Evidence { live, signature, .. } = evidence;
    let mut owners = entries.owners_of_key(key);
    owners.retain(|entry| !writers::is_of_unknown_writer(entry));
    let is_ours = |entry: &ManagerEntry| {
        entry.is_apply_by(FIELD_MANAGER) && !writers::is_generator_write(entry)
            || signature.is_sharing_manager(&entry.manager)
            || has_left_the_chart && writers::is_release_tool(entry)
    };
    if let Some(entry) = owners.iter().find(|entry| !is_ours(entry)) {
        return Some(format!("field manager {:?} has keys of its own in it", entry.manager));
    }
    let is_recorded = signature.own_contents(live).is_some_and(|contents| contents.keys.contains(key));
    (owners.is_empty() && !is_recorded)
        .then(|| format!("nothing records who set its key {key}. If nobody needs it, delete it by hand"))
}
