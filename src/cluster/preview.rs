//! The cluster as it would be after the writes that `diff` does not make.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Action, ApiError, Cluster, Extent, Fault, Mode, Precondition, RetryPolicy, Write, Written,
    local::{outcome_of, released, restore_patched},
};
use crate::{
    failure::joined,
    k8s::{Fields, Object, ObjectRef, Resource, kinds, merge_patch},
};

#[derive(Default)]
pub struct Overlay {
    objects: RefCell<BTreeMap<ObjectRef, Previewed>>,
    /// What the server has of each object that a release is taken to have written.
    assumed: RefCell<BTreeMap<ObjectRef, Option<Object>>>,
    /// The CRDs whose objects a run would have rewritten by now.
    rewritten: RefCell<BTreeSet<ObjectRef>>,
    undone: RefCell<Vec<(ObjectRef, String)>>,
    /// The time that has been jumped over instead of slept.
    pub skipped: Cell<Duration>,
}

impl Overlay {
    pub fn rewrite(&self, resource: &Resource) {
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
        let namespace = object.namespace.clone().map(|it| ObjectRef::cluster_wide(kinds::NAMESPACE, it));
        let mut holders = namespace.into_iter().chain([ObjectRef::definition_of(&object.resource)]);
        objects.contains_key(object) || holders.any(|holder| objects.get(&holder).is_some_and(|it| it.after.is_none()))
    }

    pub fn leave_undone(&self, object: ObjectRef, note: String) {
        self.undone.borrow_mut().push((object, note));
    }
}

#[derive(Clone)]
pub struct Previewed {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Cluster {
    pub fn mode(&self) -> Mode {
        if self.shared.preview.is_some() { Mode::Preview } else { Mode::Persist }
    }

    /// What a run would have done and a preview could not, for its reader to know.
    pub fn left_undone(&self) -> Vec<(ObjectRef, String)> {
        self.shared.preview.as_ref().map(|overlay| overlay.undone.take()).unwrap_or_default()
    }

    /// `None` if nothing would be written to the object.
    pub fn previewed(&self, object: &ObjectRef) -> Option<Previewed> {
        self.shared.preview.as_ref()?.objects.borrow().get(object).cloned()
    }

    /// Takes it that Helm has applied `manifest`. Later reads see that, and no diff shows it, since it is not ours.
    pub async fn assume(&self, object: &ObjectRef, manifest: &Object) -> Result<(), ApiError> {
        let Some(overlay) = &self.shared.preview else { return Ok(()) };
        let live = self.get(object, Extent::Whole).await?;
        let mut objects = overlay.objects.borrow_mut();
        let previewed = objects.entry(object.clone()).or_insert(Previewed { before: live.clone(), after: live });
        overlay.assumed.borrow_mut().insert(object.clone(), previewed.before.clone());
        let is_deleted = previewed.before.is_some() && previewed.after.is_none();
        previewed.after = Some(released(manifest, object, previewed.after.as_ref()));
        // What `pre` deleted still shows as deleted, and as made anew.
        if !is_deleted {
            previewed.before = Some(released(manifest, object, previewed.before.as_ref()));
        }
        Ok(())
    }

    /// What `write` would make of `live`: the server's dry run, or in a preview that cannot have one, an estimate.
    pub async fn predict(&self, object: &ObjectRef, live: Option<&Object>, write: Write) -> Result<Object, ApiError> {
        if self.mode() == Mode::Persist {
            return self.dry_run(object, write).await;
        }
        let estimate = outcome_of(&write, object, live);
        let estimate = estimate.unwrap_or(Object(serde_json::Value::Null));
        // The server has not seen the earlier previewed writes: to this object, or to its CRD.
        let assumed = self.shared.preview.as_ref().and_then(|overlay| overlay.assumed.borrow().get(object).cloned());
        if let Some(None) = assumed {
            return Ok(estimate);
        }
        let before = assumed.or_else(|| self.previewed(object).map(|previewed| previewed.before));
        // An apply would go by the owners that the server knows. A patch to the same effect gets its defaults too.
        let write = match (&before, live) {
            (Some(Some(before)), Some(live))
                if matches!(write.action, Action::Apply(_)) && before.managed_fields() != live.managed_fields() =>
            {
                Write::new(Action::Merge(merge_patch(&before.content(), &estimate.content())), Precondition::None)
            }
            // The version that a preview holds may be one that the server has never had.
            (Some(_), _) => Write { precondition: Precondition::None, ..write },
            _ => write,
        };
        let is_ahead = before.is_some() || self.previewed(&ObjectRef::definition_of(&object.resource)).is_some();

        let patch = if let Action::Strategic(patch) = &write.action { patch.clone() } else { serde_json::Value::Null };
        let error = match self.with(RetryPolicy::Never).dry_run(object, write).await {
            Ok(answer) => {
                return Ok(match (before, live) {
                    (Some(Some(before)), Some(live)) => {
                        let mut combined = live.clone();
                        json_patch::merge(&mut combined.0, &merge_patch(&before, &answer));
                        if restore_patched(&mut combined.0, &patch, &answer) {
                            let note = "it is written more than once, so a patched list may show only the last change";
                            self.shared.preview.iter().for_each(|it| it.leave_undone(object.clone(), note.into()));
                        }
                        combined
                    }
                    _ => answer,
                });
            }
            Err(error) => error,
        };
        match error.fault {
            Fault::Invalid | Fault::UnknownField if is_ahead => {}
            Fault::Forbidden(_) => self.warn_once(
                "diff",
                "without the right to a dry run, changes are estimated: no admission, defaults or normalised quantities".into(),
            ),
            Fault::NoNamespace | Fault::Transient | Fault::Lagging | Fault::Unserved | Fault::Conflict => {}
            _ => return Err(error),
        }
        tracing::debug!("{object} is compared without the server's dry run: {}", error.cause);
        Ok(estimate)
    }

    pub(super) async fn preview(
        &self,
        overlay: &Overlay,
        object: &ObjectRef,
        write: Write,
    ) -> Result<Written, ApiError> {
        let live = self.get(object, Extent::Whole).await?;
        let after = match &write.action {
            Action::Apply(_) | Action::Strategic(_) => {
                Some(self.predict(object, live.as_ref(), write.replying(Extent::Whole)).await?)
            }
            _ => outcome_of(&write, object, live.as_ref()),
        };
        if let (Some(live), None) = (&live, &after) {
            if let Some(note) = self.taken_along(object, live).await {
                overlay.leave_undone(object.clone(), note);
            }
            if let finalizers @ [_, ..] = live["metadata"]["finalizers"].items() {
                let note =
                    format!("a run would wait for finalizer {}; this takes it to finish", joined(finalizers, ", "));
                overlay.leave_undone(object.clone(), note);
            }
        }
        let created = live.is_none();
        let mut objects = overlay.objects.borrow_mut();
        objects.entry(object.clone()).or_insert(Previewed { before: live, after: None }).after.clone_from(&after);
        Ok(Written { object: after, created })
    }
}
