//! A write as a value: what is changed, by which field manager, and under which precondition.

use std::borrow::Cow;

use serde_json::Value;

use crate::k8s::{FIELD_MANAGER, FieldSet, FieldStep, Fields, Object, ObjectRef, contains, kinds};

/// Whether to request a whole object or only its metadata, which for a large CRD is under 1% of its size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Whole,
    Metadata,
}

/// The state that a write expects the object to be in. Otherwise the write fails with a conflict.
#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    None,
    Absent,
    Version(String),
    /// The object may have changed, but it has not been replaced by another one of the same name.
    Uid(String),
}

impl Precondition {
    /// The precondition that the object is unchanged since it was read, or is still absent.
    pub fn of(read: Option<&Object>) -> Self {
        read.map_or(Self::Absent, |object| Self::Version(object.resource_version().into()))
    }
}

/// A delete is not among these, because any of them can be sent as a dry run. The API server ignores the `dryRun`
/// parameter of a DELETE that has a body, and really deletes.
#[derive(Clone)]
pub enum Action {
    /// A forced server-side apply. Unlike a POST, RBAC can limit its `create` by name.
    Apply(Value),
    Merge(Value),
    MergeStatus(Value),
    /// A strategic merge patch, or a JSON merge patch for a custom resource. An unknown field is an error.
    Strategic(Value),
    /// A JSON patch, which changes one field of a list item without making hookwright an owner of the whole item.
    Patch(Vec<Value>),
    Post(Value),
    Put(Value),
}

#[derive(Clone)]
pub struct Write {
    pub action: Action,
    pub precondition: Precondition,
    pub manager: Cow<'static, str>,
    pub reply: Extent,
}

impl Write {
    pub fn new(action: Action, precondition: Precondition) -> Self {
        Self { action, precondition, manager: FIELD_MANAGER.into(), reply: Extent::Whole }
    }

    /// A merge patch that fails with a conflict if the object has changed since it was read.
    pub fn merge(patch: Value, read: &Object) -> Self {
        Self::new(Action::Merge(patch), Precondition::of(Some(read)))
    }

    /// Merges `content` into the object that was read, or creates the object if it was absent.
    pub fn upsert(content: Value, read: Option<&Object>) -> Self {
        Self::new(if read.is_some() { Action::Merge(content) } else { Action::Apply(content) }, Precondition::of(read))
    }

    /// Converts the write into a POST or a PUT of the whole object, for roles that lack the `patch` permission.
    pub fn without_patch(self, object: &ObjectRef, read: Option<&Object>) -> Self {
        let whole = self.estimate(object, read).0;
        Self { action: if read.is_some() { Action::Put(whole) } else { Action::Post(whole) }, ..self }
    }

    pub fn with_manager(self, manager: impl Into<Cow<'static, str>>) -> Self {
        Self { manager: manager.into(), ..self }
    }

    pub fn with_reply(self, reply: Extent) -> Self {
        Self { reply, ..self }
    }

    /// Works out without a server what this write would make of `live`.
    ///
    /// For an apply or a strategic patch, the result lacks the server's defaults, and a changed list is replaced whole
    /// where the server might merge it by key.
    pub fn estimate(&self, object: &ObjectRef, live: Option<&Object>) -> Object {
        let mut result = live.map(|live| live.0.clone()).unwrap_or_default();
        match &self.action {
            Action::Merge(patch) | Action::MergeStatus(patch) | Action::Strategic(patch) => {
                json_patch::merge(&mut result, patch);
            }
            Action::Put(body) => result = body.clone(),
            Action::Patch(operations) => {
                for operation in operations.iter().filter_map(|json| serde_json::from_value(json.clone()).ok()) {
                    // The operations were built from this same object, so they cannot fail.
                    let _ = json_patch::patch(&mut result, &[operation]);
                }
            }
            Action::Apply(body) | Action::Post(body) => {
                let body = with_identity(body.clone(), object);
                if let Some(ours) = live.map(Object::managed_fields).unwrap_or_default().apply_by(&self.manager) {
                    remove_fields_not_sent(&mut result, &body, &ours.fields);
                }
                if object.resource.is(&kinds::CRD) {
                    // The list of versions is atomic, and has no defaults to keep.
                    result.unset(&["spec", "versions"]);
                }
                merge_keeping_defaults(&mut result, &body);
            }
        }
        Object(result)
    }
}

/// Adds the object's `apiVersion`, kind, name and namespace to the body of a request.
pub fn with_identity(mut body: Value, object: &ObjectRef) -> Value {
    *body.at(&["apiVersion"]) = object.resource.api_version().into();
    *body.at(&["kind"]) = object.resource.kind.as_ref().into();
    *body.at(&["metadata", "name"]) = (*object.name).into();
    if let Some(namespace) = &object.namespace {
        *body.at(&["metadata", "namespace"]) = (**namespace).into();
    }
    body
}

/// Removes the fields that the field manager owns and no longer sends, as a server-side apply does.
fn remove_fields_not_sent(live: &mut Value, sent: &Value, owned: &FieldSet) {
    for (step, inside) in &owned.children {
        if let FieldStep::Key(key) = step {
            if sent.get(key).is_none() && (inside.is_empty() || live[key].is_array()) {
                live.unset(&[key]);
            } else if let Some(child) = live.get_mut(key) {
                remove_fields_not_sent(child, &sent[key], inside);
            }
        } else if let Some(items) = live.as_array_mut() {
            let Some(sent) = sent.items().iter().find(|item| step.names(item)) else {
                items.retain(|item| !step.names(item));
                continue;
            };
            for item in items.iter_mut().filter(|item| step.names(item)) {
                remove_fields_not_sent(item, sent, inside);
            }
        }
    }
}

pub fn merge_keeping_defaults(live: &mut Value, sent: &Value) {
    // If the live value contains the sent one, its extra fields are probably defaults, so they are kept.
    if contains(live, sent) {
        return;
    }
    if live.is_object() && sent.is_object() {
        for (key, value) in sent.entries().filter(|(_, value)| !value.is_null()) {
            merge_keeping_defaults(live.at(&[key]), value);
        }
    } else {
        *live = sent.clone();
    }
}
