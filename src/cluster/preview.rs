//! The cluster as it would be after the writes that `diff` does not make.

use std::{cell::RefCell, collections::BTreeMap};

use super::{Action, ApiError, Cluster, Extent, Fault, Patience, Write, Written, local::outcome_of};
use crate::object::{Object, ObjectRef, merge_patch};

#[derive(Default)]
pub struct Overlay(RefCell<BTreeMap<ObjectRef, Previewed>>);

#[derive(Clone)]
pub struct Previewed {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Cluster {
    /// `None` if nothing would be written to the object.
    pub fn previewed(&self, object: &ObjectRef) -> Option<Previewed> {
        self.shared.preview.as_ref()?.0.borrow().get(object).cloned()
    }

    /// What `write` would make of `live`: the server's dry run, or in a preview that cannot have one, an estimate.
    pub async fn predict(&self, object: &ObjectRef, live: Option<&Object>, write: Write) -> Result<Object, ApiError> {
        let Some(overlay) = &self.shared.preview else { return self.dry_run(object, write).await };
        let estimate = outcome_of(&write.action, object, live);
        let estimate = estimate.unwrap_or(Object(serde_json::Value::Null));
        // The server has not seen the earlier previewed writes: to this object, or to its CRD.
        let before = self.previewed(object).map(|previewed| previewed.before);
        let crd = format!("{}.{}", object.resource.plural, object.resource.group);
        let is_ahead = before.is_some() || overlay.0.borrow().keys().any(|other| *other.name == crd);

        let error = match self.with(Patience::Estimating).dry_run(object, write).await {
            Ok(answer) => {
                return Ok(match (before, live) {
                    (Some(Some(before)), Some(live)) => {
                        let mut combined = live.clone();
                        json_patch::merge(&mut combined.0, &merge_patch(&before, &answer));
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
            Fault::NoNamespace | Fault::Passing | Fault::Conflict => {}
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
            Action::Apply(_) => Some(self.predict(object, live.as_ref(), write.replying(Extent::Whole)).await?),
            action => outcome_of(action, object, live.as_ref()),
        };
        let created = live.is_none();
        let mut objects = overlay.0.borrow_mut();
        objects.entry(object.clone()).or_insert(Previewed { before: live, after: None }).after.clone_from(&after);
        Ok(Written { object: after, created })
    }
}
