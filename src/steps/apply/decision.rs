//! Whether to write a stage's object, and whether to delete one. No I/O.

use serde_json::Value;

use super::{adoption, adoption::Origin, inventory, inventory::Entry};
use crate::{
    cluster::Precondition,
    k8s::{FIELD_MANAGER, Fields, Object, ObjectRef, kinds, managed, ownership, release::Identity},
    plan::Plan,
};

#[derive(Debug, PartialEq)]
pub enum Apply {
    Unchanged,
    Update,
    /// An update of what another plan has applied. With that plan's inventory.
    TakeOver(String),
}

/// A manifest's body with our own marks, and what its apply assumes.
pub fn completed(plan: &Plan, mut body: Value, object: &ObjectRef, live: Option<&Object>) -> (Value, Precondition) {
    if let Some(at) = &plan.inventory {
        *body.at(&["metadata", "annotations", ownership::INVENTORY]) = inventory::mark(at).into();
        if live.is_some_and(|live| adoption::origin(live) == Origin::Shared) {
            *body.at(&["metadata", "annotations", adoption::SHARED]) = "true".into();
        }
    }
    ownership::keep_argo_cd_options(body.at(&["metadata"]), live);

    // What someone else makes at this very moment must not pass for ours.
    let mut precondition = if live.is_none() { Precondition::Absent } else { Precondition::None };
    // A bundle that is injected into this ConfigMap is sent as it is, or the apply would remove or replace it.
    for key in plan.targets().filter(|target| target.object == *object).filter_map(|target| target.key.as_deref()) {
        precondition = Precondition::of(live);
        for path in [&["data", key][..], &["metadata", "annotations", ownership::INJECTED]] {
            if let Some(value) = live.and_then(|live| path.iter().try_fold(&live.0, |value, key| value.get(key))) {
                *body.at(path) = value.clone();
            }
        }
    }
    // Whoever applies a Secret's key as `stringData` does not own it under `data`, so the server would let it go.
    if let Some(live) = live.filter(|_| object.resource.is(&kinds::SECRET)) {
        let entries = || live.managed_fields().iter();
        for (key, value) in live["data"].entries() {
            let owns = |entry: &Value, map: &str| !entry["fieldsV1"][map][format!("f:{key}")].is_null();
            let is_ours = entries().any(|it| managed::is_our_apply(it) && owns(it, "f:data"));
            if is_ours && body["data"][key].is_null() && entries().any(|it| owns(it, "f:stringData")) {
                *body.at(&["data", key]) = value.clone();
                precondition = Precondition::of(Some(live));
            }
        }
    }
    (body, precondition)
}

/// `predicted` is what applying `sent` would make of `live`.
pub fn if_present(live: &Object, sent: &Value, predicted: &Object, owner: Option<&str>) -> Apply {
    if live.is_unchanged_by(sent, predicted) {
        return Apply::Unchanged;
    }
    match live.annotation(ownership::INVENTORY) {
        Some(other) if Some(other) != owner => Apply::TakeOver(other.into()),
        _ => Apply::Update,
    }
}

#[derive(Debug, PartialEq)]
pub enum Remove {
    Gone,
    Delete,
    /// No longer ours: left alone, and forgotten.
    Release(String),
    /// Still ours: left alone, and looked at again by the next run.
    Keep(String),
}

/// What is known of an inventory's entry, beside its live object.
pub struct Listed<'a> {
    pub entry: &'a Entry,
    /// This plan's mark.
    pub owner: &'a str,
    pub identity: &'a Identity,
    /// A stage still applies it, so this is an uninstall.
    pub is_in_plan: bool,
}

impl Listed<'_> {
    /// Whether [`removal`] must know if the chart renders the object.
    pub fn needs_helms_record(&self, live: &Object) -> bool {
        !self.is_in_plan && self.identity.is_recorded_by_helm(live)
    }
}

/// `is_rendered` is what Helm's record says, or why it cannot be read.
pub fn removal(object: &ObjectRef, live: &Object, listed: &Listed, is_rendered: Result<bool, &str>) -> Remove {
    let has_own_keys = |it: &&Value| {
        let owns = |key: &&str| it["fieldsV1"][key].entries().any(|(name, _)| name != ".");
        it["manager"] != FIELD_MANAGER && ["f:data", "f:stringData", "f:binaryData"].iter().any(owns)
    };
    let holds_keys = object.resource.is(&kinds::SECRET) || object.resource.is(&kinds::CONFIG_MAP);
    let is_the_releases = listed.identity.has_marked(live) && live.annotation(adoption::SHARED).is_none();
    let is_helms = listed.needs_helms_record(live);
    let is_taken = if listed.is_in_plan { !is_the_releases && adoption::is_marked_by_another(live) } else { !is_helms };
    if listed.entry.uid.as_ref().is_some_and(|uid| uid != live.uid()) {
        Remove::Release("someone else has made it anew".into())
    } else if live.annotation(ownership::INVENTORY) != Some(listed.owner) {
        Remove::Release("it is not marked as this plan's; another plan or tool has it".into())
    } else if is_helms && is_rendered == Ok(true) {
        Remove::Release("the chart renders it again".into())
    } else if let Some(tool) = ownership::claimed_by(live).filter(|_| is_taken) {
        Remove::Release(format!("it is marked as {tool}'s, which has taken it back; delete it by hand if not"))
    } else if adoption::origin(live) == Origin::Shared && !is_the_releases {
        Remove::Release("someone else made it, and the plan only added to it. The fields that the plan set stay".into())
    } else if adoption::is_back_with_kubectl(live) && !listed.is_in_plan {
        Remove::Release("kubectl has applied it since the plan adopted it".into())
    } else if object.resource.is(&kinds::SECRET) && ownership::is_cert_managers(live) {
        Remove::Release("cert-manager owns it now".into())
    } else if let Some(cause) = is_rendered.err().filter(|_| is_helms) {
        Remove::Keep(format!(
            "the chart may have taken it back, and Helm's record cannot be read to tell: {cause}. If it has not, delete it by hand"
        ))
    } else if let Some(entry) = live.managed_fields().iter().find(has_own_keys).filter(|_| holds_keys) {
        Remove::Keep(format!("field manager {} has keys of its own in it", entry["manager"]))
    } else if let Some(annotation) = ownership::kept_by(live) {
        Remove::Keep(format!("it has the annotation {annotation}"))
    } else {
        Remove::Delete
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::{Name, Namespace};

    const OWNER: &str = "default/a";

    /// An object that this plan applied, after `changes` to its metadata.
    fn live(changes: &Value) -> Object {
        let mut metadata = json!({"uid": "u", "annotations": {ownership::INVENTORY: OWNER}});
        json_patch::merge(&mut metadata, changes);
        Object(json!({"metadata": metadata}))
    }

    #[test]
    fn an_object_is_written_only_if_its_content_would_change() {
        let sent = json!({"metadata": {"labels": {"sent": "2"}, "annotations": {ownership::INVENTORY: OWNER}}});
        let theirs = json!({"annotations": {ownership::INVENTORY: "other/b"}});
        for (before, after, expected) in [
            (json!({}), json!({"resourceVersion": "2", "managedFields": []}), Apply::Unchanged),
            (json!({}), json!({"labels": {"a": "b"}}), Apply::Update),
            (json!({"annotations": null}), json!({}), Apply::Update),
            (json!({"labels": {"stamp": "1"}}), json!({"labels": {"stamp": "2"}}), Apply::Unchanged),
            (json!({"labels": {"sent": "1"}}), json!({"labels": {"sent": "2"}}), Apply::Update),
            (json!({"labels": {"dropped": "1"}}), json!({}), Apply::Update),
            (theirs, json!({}), Apply::TakeOver("other/b".into())),
        ] {
            assert_eq!(if_present(&live(&before), &sent, &live(&after), Some(OWNER)), expected, "{before} {after}");
        }
    }

    #[test]
    fn an_object_is_deleted_only_while_it_is_the_plans_alone() {
        let entry = Entry { stage: 0, uid: Some("u".into()) };
        let object = ObjectRef::new(kinds::SECRET, &Namespace::default(), Name::fixed("a"));
        let identity = Identity { release: "default/a".parse().ok(), is_stated: true, application: None };
        let helms = |name| json!({"annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "default"}});
        let managers = |names: &[&str]| names.iter().map(|name| json!({"manager": name})).collect::<Value>();
        let adopted = json!({"hookwright/adopted": "true"});
        for (changes, is_in_plan, is_rendered, expected) in [
            (json!({}), false, Err("no"), "Delete"),
            (json!({"uid": "another"}), true, Ok(false), "Release"),
            (json!({"annotations": {ownership::INVENTORY: "other/b"}}), true, Ok(false), "Release"),
            (helms("a"), false, Ok(false), "Delete"),
            (helms("a"), false, Ok(true), "Release"),
            (helms("a"), false, Err("no"), "Keep"),
            (helms("a"), true, Err("no"), "Delete"),
            (helms("other"), false, Ok(false), "Release"),
            (json!({"annotations": {adoption::SHARED: "true"}}), true, Ok(false), "Release"),
            (json!({"managedFields": managers(&["admin", ownership::KEEP_MANAGER])}), true, Ok(false), "Release"),
            (json!({"annotations": adopted, "managedFields": managers(&["kubectl"])}), false, Ok(false), "Release"),
            (json!({"managedFields": managers(&["kubectl"])}), false, Ok(false), "Delete"),
            (json!({"annotations": {ownership::CERT_MANAGER: "a"}}), true, Ok(false), "Release"),
            (json!({"annotations": {"hookwright/keep": "true"}}), true, Ok(false), "Keep"),
            (
                json!({"managedFields": [{"manager": "someone", "fieldsV1": {"f:data": {"f:a": {}}}}]}),
                true,
                Ok(false),
                "Keep",
            ),
        ] {
            let listed = Listed { entry: &entry, owner: OWNER, identity: &identity, is_in_plan };
            let decision = removal(&object, &live(&changes), &listed, is_rendered);
            assert!(format!("{decision:?}").starts_with(expected), "{changes}: {decision:?}");
        }
    }
}
