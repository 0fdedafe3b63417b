//! Predicts the result of a previewed write: by a dry run where the API server can make one, and else by an estimate.

use serde_json::Value;

use super::{Preview, Previewed};
use crate::{
    cluster::{
        Action, ApiError, Extent, Fault, Precondition, RetryPolicy, Write,
        api::{Api, Written},
    },
    failure::joined,
    k8s::{Fields, Object, ObjectRef, kinds, merge_patch, view::policy},
    warning::Warning,
};

impl Preview {
    pub async fn write(&self, api: &Api, object: &ObjectRef, write: Write) -> Result<Written, ApiError> {
        let live = self.current(api, object).await?;
        let after = match &write.action {
            Action::Apply(_) | Action::Strategic(_) => {
                self.predict(api, object, live.as_ref(), write.with_reply(Extent::Whole)).await?
            }
            _ => write.estimate(object, live.as_ref()),
        };
        let created = live.is_none();
        self.store(object, live, Some(after.clone()));
        Ok(Written { object: after, created })
    }

    pub async fn delete(&self, api: &Api, object: &ObjectRef) -> Result<(), ApiError> {
        let Some(live) = self.current(api, object).await? else { return Ok(()) };
        if let Some(note) = self.describe_cascade(api, object, &live).await {
            self.add_note(object.clone(), note);
        }
        if !live.finalizers().is_empty() {
            let finalizers = joined(live.finalizers(), ", ");
            let note = format!("a run would wait for finalizer {finalizers}; the diff assumes that it finishes");
            self.add_note(object.clone(), note);
        }
        self.store(object, Some(live), None);
        Ok(())
    }

    async fn current(&self, api: &Api, object: &ObjectRef) -> Result<Option<Object>, ApiError> {
        match self.previewed(object) {
            Some(previewed) => Ok(previewed.after),
            None => api.get(object, Extent::Whole).await,
        }
    }

    pub fn store(&self, object: &ObjectRef, before: Option<Object>, after: Option<Object>) {
        self.objects.borrow_mut().entry(object.clone()).or_insert(Previewed { before, after: None }).after = after;
    }

    pub async fn predict(
        &self,
        api: &Api,
        object: &ObjectRef,
        live: Option<&Object>,
        write: Write,
    ) -> Result<Object, ApiError> {
        let estimate = write.estimate(object, live);
        // If the preview has already changed the object, this is the copy that the API server still has.
        let on_server = match self.before_helm.borrow().get(object) {
            Some(None) => return Ok(estimate),
            Some(copy) => Some(copy.clone()),
            None => self.previewed(object).map(|previewed| previewed.before),
        };
        let is_server_behind = on_server.is_some() || self.has_previewed_definition_of(object, &estimate);
        let write = match (&on_server, live) {
            // An apply would go by the field owners that the server knows, so send a patch with the same effect.
            (Some(Some(on_server)), Some(live))
                if matches!(write.action, Action::Apply(_)) && on_server.managed_fields() != live.managed_fields() =>
            {
                Write::new(Action::Merge(merge_patch(&on_server.content(), &estimate.content())), Precondition::None)
            }
            // The preview may hold a `resourceVersion` that the server has never had.
            (Some(_), _) => Write { precondition: Precondition::None, ..write },
            _ => write,
        };
        let patch = if let Action::Strategic(patch) = &write.action { patch.clone() } else { Value::Null };
        let error = match (api.with(RetryPolicy::Never).dry_run(object, write).await, on_server.flatten(), live) {
            (Ok(answer), Some(on_server), Some(live)) => {
                let mut combined = live.clone();
                json_patch::merge(&mut combined.0, &merge_patch(&on_server, &answer));
                self.copy_patched_values(object, &mut combined.0, &patch, &answer);
                return Ok(combined);
            }
            (Ok(answer), ..) => return Ok(answer),
            (Err(error), ..) => error,
        };
        match error.fault {
            Fault::Invalid | Fault::UnknownField if is_server_behind => {}
            Fault::Forbidden(_) => api.connection.warn_once(
                Warning::PartialView,
                "diff",
                "without permission for a dry run, changes are estimated: no admission, defaults or normalised quantities".into(),
            ),
            Fault::NoNamespace | Fault::Transient | Fault::ConversionFailed | Fault::Lagging | Fault::Unserved | Fault::Conflict => {}
            _ => return Err(error),
        }
        tracing::debug!("{object} is compared without the server's dry run: {}", error.cause);
        Ok(estimate)
    }

    /// Whether the preview has written what the API server judges this object by: its CRD, or a binding's policy.
    fn has_previewed_definition_of(&self, object: &ObjectRef, content: &Object) -> bool {
        let is_its_policy =
            |other: &ObjectRef| other.resource.group == kinds::ADMISSION && *other.name == *policy::bound_name(content);
        self.previewed(&ObjectRef::definition_of(&object.resource)).is_some()
            || self.objects.borrow().keys().any(is_its_policy)
    }

    /// Copies from the dry run's `answer` each value that `patch` sets, even one that the server had all along.
    fn copy_patched_values(&self, object: &ObjectRef, into: &mut Value, patch: &Value, answer: &Value) {
        for (key, value) in patch.entries() {
            match (value, answer.get(key)) {
                // Only the server knows how to merge a list.
                (Value::Array(_), _) => {
                    let note = "it is written more than once, so a patched list may show only the last change";
                    self.add_note(object.clone(), note.into());
                }
                (Value::Object(_), answer) => {
                    if let Some(into) = into.get_mut(key) {
                        self.copy_patched_values(object, into, value, answer.unwrap_or(&Value::Null));
                    }
                }
                (_, Some(answer)) => *into.at(&[key]) = answer.clone(),
                (_, None) => drop(into.unset(&[key])),
            }
        }
    }
}
