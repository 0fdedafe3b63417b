//! Gives up hookwright's ownership of a CRD's fields after a write, so that others can write them as they could before.
//!
//! Helm 4 and `kubectl apply --server-side` fail on a field that another field manager owns.

use crate::{
    cluster::{Extent, Write},
    failure::Result,
    k8s::{
        FIELD_MANAGER, FieldPath, Fields, ManagedFields, ManagerEntry, Object, ObjectRef, ownership,
        view::webhook::CRD_BUNDLE,
    },
    run::{Attempt, Run},
};

const VERSIONS: [&str; 2] = ["spec", "versions"];

pub async fn hand_over(run: &Run, crd: &ObjectRef) -> Result<()> {
    while let Some(live) = run.cluster.get(crd, Extent::Metadata).await?
        && let Some(entries) = entries_after(&live)
    {
        let mut patch = entries.to_patch();
        // Without an owner, the keep annotations would otherwise pass for a user's.
        *patch.at(&["metadata", "annotations", ownership::PROTECTED]) = ownership::own_keep_annotations(&live).into();
        let write = Write::merge(patch, &live).with_reply(Extent::Metadata);
        if let Attempt::Done(_) = run.write(crd, write).await? {
            break;
        }
    }
    Ok(())
}

/// The CRD's `managedFields` after the handover, or `None` if none is due.
pub fn entries_after(live: &Object) -> Option<ManagedFields> {
    let mut entries = live.managed_fields().0;
    let is_ours = |entry: &ManagerEntry| {
        [FIELD_MANAGER, ownership::KEEP_MANAGER].contains(&entry.manager.as_str()) && entry.subresource.is_none()
    };
    // Helm's only remaining write to a CRD that has moved into a plan is a rollback, which none of our checks precede.
    let must_stop_helm = entries.iter().any(ownership::is_of_leaving_object);
    if must_stop_helm || !entries.iter().any(|entry| is_ours(entry) && entry.fields.reaches(&VERSIONS)) {
        return None;
    }
    for entry in entries.iter_mut().filter(|entry| is_ours(entry)) {
        let is_injection = !entry.is_apply;
        entry.fields.split_off(|path| !(is_own_annotation(path) || is_injection && path.is_under(&CRD_BUNDLE)));
    }
    entries.retain(|entry| !entry.fields.is_empty());

    // An installer that applies server-side gets the versions back, so a third party still conflicts with that one.
    let is_unowned = !entries.iter().any(|entry| entry.fields.reaches(&VERSIONS));
    let mut installers = entries.iter_mut().filter(|entry| entry.is_apply && entry.is_crd_installers());
    if let (Some(only), None, true) = (installers.next(), installers.next(), is_unowned) {
        only.fields.extend([FieldPath::of(&VERSIONS)]);
    }
    Some(ManagedFields(entries))
}

fn is_own_annotation(path: &FieldPath) -> bool {
    path.is_under(&["metadata", "annotations"]) && path.last_key().is_some_and(|key| key.starts_with("hookwright/"))
}
