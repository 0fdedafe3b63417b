//! The objects that a preview has written, which it keeps in memory. No I/O.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    cluster::write::{merge_keeping_defaults, with_identity},
    k8s::{Object, ObjectRef, Resource, kinds, view::webhook},
};

#[derive(Default)]
pub struct Preview {
    pub(super) objects: RefCell<BTreeMap<ObjectRef, Previewed>>,
    /// The API server's copy of each object that Helm is assumed to have applied.
    pub(super) before_helm: RefCell<BTreeMap<ObjectRef, Option<Object>>>,
    /// The CRDs whose objects a run would have rewritten by now.
    rewritten: RefCell<BTreeSet<ObjectRef>>,
    /// What a run would have done and the preview could not, for the reader of the diff.
    pub notes: RefCell<Vec<(ObjectRef, String)>>,
    /// The time that a run would have slept by now.
    pub skipped_time: Cell<Duration>,
}

#[derive(Clone)]
pub struct Previewed {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Preview {
    pub fn previewed(&self, object: &ObjectRef) -> Option<Previewed> {
        self.objects.borrow().get(object).cloned()
    }

    pub fn mark_rewritten(&self, resource: &Resource) {
        self.rewritten.borrow_mut().insert(ObjectRef::definition_of(resource));
    }

    pub fn has_rewritten(&self, resource: &Resource) -> bool {
        self.rewritten.borrow().contains(&ObjectRef::definition_of(resource))
    }

    /// The objects of a kind that the previewed writes have made or changed, as they would be.
    pub fn written(&self, resource: &Resource) -> Vec<(ObjectRef, Object)> {
        let objects = self.objects.borrow();
        let of_kind = objects.iter().filter(|(object, _)| object.resource.is(resource));
        of_kind.filter_map(|(object, previewed)| Some((object.clone(), previewed.after.clone()?))).collect()
    }

    /// Whether the server's copy is out of date: the object has been written, or its CRD or namespace deleted.
    pub fn supersedes(&self, object: &ObjectRef) -> bool {
        let objects = self.objects.borrow();
        let namespace = object.namespace.clone().map(|name| ObjectRef::cluster_wide(kinds::NAMESPACE, name));
        let mut holders = namespace.into_iter().chain([ObjectRef::definition_of(&object.resource)]);
        objects.contains_key(object)
            || holders.any(|holder| objects.get(&holder).is_some_and(|change| change.after.is_none()))
    }

    pub fn add_note(&self, object: ObjectRef, note: String) {
        self.notes.borrow_mut().push((object, note));
    }

    pub fn assume_applied_by_helm(&self, object: &ObjectRef, manifest: &Object, live: Option<Object>) {
        let mut objects = self.objects.borrow_mut();
        let previewed = objects.entry(object.clone()).or_insert(Previewed { before: live.clone(), after: live });
        self.before_helm.borrow_mut().insert(object.clone(), previewed.before.clone());
        let is_deleted = previewed.before.is_some() && previewed.after.is_none();
        previewed.after = Some(applied_by_helm(manifest, object, previewed.after.as_ref()));
        // An object that `pre` deleted and Helm recreates must still show in the diff as deleted and created.
        if !is_deleted {
            previewed.before = Some(applied_by_helm(manifest, object, previewed.before.as_ref()));
        }
    }
}

/// Estimates what Helm would make of `live`. Which fields Helm removes is not known, except for the entries of a list.
fn applied_by_helm(manifest: &Object, object: &ObjectRef, live: Option<&Object>) -> Object {
    let mut result = live.map(|live| live.0.clone()).unwrap_or_default();
    let mut sent = manifest.0.clone();
    // The entries of a webhook configuration are merged by name, so they keep their bundles.
    for entry in webhook::entries_mut(&mut sent) {
        if let Some(kept) = webhook::entries_mut(&mut result).find(|other| other["name"] == entry["name"]) {
            merge_keeping_defaults(kept, entry);
            entry.clone_from(kept);
        }
    }
    merge_keeping_defaults(&mut result, &with_identity(sent, object));
    Object(result)
}
