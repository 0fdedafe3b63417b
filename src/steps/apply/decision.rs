//! Whether to write a stage's object, and whether to delete one. No I/O.

use serde_json::Value;

use super::{inventory, inventory::Entry};
use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{FIELD_MANAGER, Fields, Object, ObjectRef, kinds, ownership},
    plan::{Manifest, Plan},
};

#[derive(Debug, PartialEq)]
pub enum Apply {
    Create,
    /// The inventory has the UID of an object that is gone, and must forget it first.
    Recreate,
    Unchanged,
    Update,
    /// An update of what another plan has applied. With that plan's inventory.
    TakeOver(String),
}

/// The apply for a manifest. `None` for a Secret that cert-manager writes.
pub fn write(plan: &Plan, manifest: &Manifest, object: &ObjectRef, live: Option<&Object>) -> Option<Write> {
    if object.resource.is(&kinds::SECRET) && live.is_some_and(ownership::is_cert_managers) {
        return None;
    }
    let mut body = manifest.body.value();
    if let Some(at) = &plan.inventory {
        *body.at(&["metadata", "annotations", ownership::INVENTORY]) = inventory::mark(at).into();
    }
    ownership::keep_argo_cd_options(body.at(&["metadata"]), live);

    // A bundle that is injected into this ConfigMap is sent as it is, or the apply would remove or replace it.
    let mut precondition = Precondition::None;
    for key in plan.targets().filter(|target| target.object == *object).filter_map(|target| target.key.as_deref()) {
        precondition = Precondition::of(live);
        for path in [&["data", key][..], &["metadata", "annotations", ownership::INJECTED]] {
            if let Some(value) = live.and_then(|live| path.iter().try_fold(&live.0, |value, key| value.get(key))) {
                *body.at(path) = value.clone();
            }
        }
    }
    Some(Write::new(Action::Apply(body), precondition))
}

pub fn if_absent(listed: Option<&Entry>) -> Apply {
    if listed.is_some_and(|entry| entry.uid.is_some()) { Apply::Recreate } else { Apply::Create }
}

/// `predicted` is what the apply would make of `live`.
pub fn if_present(live: &Object, predicted: &Object, owner: Option<&str>) -> Apply {
    if predicted.content() == live.content() {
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

/// `owner` is this plan's mark. `is_in_plan`: a stage still applies it, so this is an uninstall.
pub fn removal(object: &ObjectRef, live: Option<&Object>, entry: &Entry, owner: &str, is_in_plan: bool) -> Remove {
    let Some(live) = live else { return Remove::Gone };
    let has_own_keys = |it: &&Value| {
        it["manager"] != FIELD_MANAGER && ["f:data", "f:stringData"].iter().any(|key| !it["fieldsV1"][key].is_null())
    };
    if entry.uid.as_ref().is_some_and(|uid| uid != live.uid()) {
        Remove::Release("someone else has made it anew".into())
    } else if live.annotation(ownership::INVENTORY) != Some(owner) {
        Remove::Release("it is not marked as this plan's; another plan or tool has it".into())
    } else if let Some(tool) = ownership::claimed_by(live).filter(|_| !is_in_plan) {
        // Helm 3 takes a custom resource back without writing to it, so its old marks must count too.
        Remove::Release(format!(
            "it is marked as {tool}'s, so a chart may have taken it back; delete it by hand if not"
        ))
    } else if object.resource.is(&kinds::SECRET) && ownership::is_cert_managers(live) {
        Remove::Release("cert-manager owns it now".into())
    } else if let Some(manager) =
        live.managed_fields().iter().find(has_own_keys).filter(|_| object.resource.is(&kinds::SECRET))
    {
        Remove::Keep(format!("field manager {} has keys of its own in it", manager["manager"]))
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
    use crate::plan::tests::parse;

    const OWNER: &str = "default/a";

    fn secret() -> (Plan, ObjectRef) {
        let plan = parse("stages: [{apply: [{apiVersion: v1, kind: Secret, metadata: {name: a}}]}]").unwrap();
        let object = plan.stages[0].apply[0].reference.guess();
        (plan, object)
    }

    /// An object that this plan applied, after `changes` to its metadata.
    fn live(changes: &Value) -> Object {
        let mut metadata = json!({"uid": "u", "annotations": {ownership::INVENTORY: OWNER}});
        json_patch::merge(&mut metadata, changes);
        Object(json!({"metadata": metadata}))
    }

    #[test]
    fn an_object_is_written_only_if_its_content_would_change() {
        let theirs = json!({"annotations": {ownership::INVENTORY: "other/b"}});
        for (before, after, expected) in [
            (json!({}), json!({"resourceVersion": "2", "managedFields": []}), Apply::Unchanged),
            (json!({}), json!({"labels": {"a": "b"}}), Apply::Update),
            (json!({"annotations": null}), json!({}), Apply::Update),
            (theirs, json!({}), Apply::TakeOver("other/b".into())),
        ] {
            assert_eq!(if_present(&live(&before), &live(&after), Some(OWNER)), expected, "{before} {after}");
        }
        let listed = |uid: Option<&str>| if_absent(Some(&Entry { stage: 0, uid: uid.map(Into::into) }));
        assert_eq!([if_absent(None), listed(None), listed(Some("u"))], [Apply::Create, Apply::Create, Apply::Recreate]);

        let (plan, object) = secret();
        let cert_managers = live(&json!({"annotations": {ownership::CERT_MANAGER: "a"}}));
        assert!(write(&plan, &plan.stages[0].apply[0], &object, Some(&cert_managers)).is_none());
    }

    #[test]
    fn an_object_is_deleted_only_while_it_is_the_plans_alone() {
        let (entry, (_, object)) = (Entry { stage: 0, uid: Some("u".into()) }, secret());
        let helms = json!({"annotations": {"meta.helm.sh/release-name": "a"}});
        for (changes, is_in_plan, expected) in [
            (json!({}), false, "Delete"),
            (json!({"uid": "another"}), true, "Release"),
            (json!({"annotations": {ownership::INVENTORY: "other/b"}}), true, "Release"),
            (helms.clone(), false, "Release"),
            (helms, true, "Delete"),
            (json!({"annotations": {ownership::CERT_MANAGER: "a"}}), true, "Release"),
            (json!({"annotations": {"hookwright/keep": "true"}}), true, "Keep"),
            (json!({"managedFields": [{"manager": "someone", "fieldsV1": {"f:data": {}}}]}), true, "Keep"),
        ] {
            let decision = removal(&object, Some(&live(&changes)), &entry, OWNER, is_in_plan);
            assert!(format!("{decision:?}").starts_with(expected), "{changes}: {decision:?}");
        }
        assert_eq!(removal(&object, None, &entry, OWNER, false), Remove::Gone);
    }
}
