//! Keeps the nulls in a custom resource that its schema allows, and drops the other nulls.
//!
//! In a free-form field a null is stored, and often unsets a default. Elsewhere a null is an unset Helm value, and an
//! apply fails on it. A run may lack permission to read the CRD, so a dry run tells the two cases apart. A null is
//! dropped only if the API server says that the schema has no place for that very null.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::Value;

use crate::{
    cluster::{Action, ApiError, Cluster, Precondition, Write},
    k8s::{Object, ObjectRef},
    plan::Manifest,
};

/// An API version, a kind, and the keys that lead to a field. All items of a list have one schema, so no index counts.
type SchemaField = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
enum NullVerdict {
    Allowed,
    Refused,
}

/// Remembers for each kind and field whether the API server accepts a null there.
#[derive(Default)]
pub struct Nulls(RefCell<BTreeMap<SchemaField, NullVerdict>>);

/// The place of a value in a manifest.
#[derive(Clone)]
struct ValuePlace {
    field: SchemaField,
    /// The path as the API server writes it in a message, such as `spec.ports[0].name`.
    path: String,
}

impl Nulls {
    pub async fn body(
        &self,
        cluster: &Cluster,
        manifest: &Manifest,
        object: &ObjectRef,
        live: Option<&Object>,
    ) -> Result<Value, ApiError> {
        let mut body = manifest.body.value();
        if !manifest.body.text().contains("null") {
            return Ok(body);
        }
        let field = vec![object.resource.api_version(), object.resource.kind.to_string()];
        let root = ValuePlace { field, path: String::new() };
        loop {
            let mut untried = Vec::new();
            self.drop_refused(&mut body, &root, &mut untried);
            if untried.is_empty() {
                return Ok(body);
            }
            let trial = Write::new(Action::Apply(body.clone()), Precondition::None);
            let verdict = match cluster.predict(object, live, trial).await {
                Ok(_) => NullVerdict::Allowed,
                Err(error) => {
                    untried.retain(|place| error.rejects_null_at(&place.path));
                    if untried.is_empty() {
                        // The real apply gets the same rejection and reports it, unless its cause has passed by then.
                        return if error.fault.is_rejection() { Ok(body) } else { Err(error) };
                    }
                    NullVerdict::Refused
                }
            };
            self.0.borrow_mut().extend(untried.into_iter().map(|place| (place.field, verdict)));
        }
    }

    /// Removes the nulls that are known to be refused, and collects those that have no verdict yet.
    fn drop_refused(&self, value: &mut Value, place: &ValuePlace, untried: &mut Vec<ValuePlace>) {
        match value {
            Value::Object(map) => map.retain(|key, child| {
                let place = place.below_key(key);
                if !child.is_null() {
                    self.drop_refused(child, &place, untried);
                    return true;
                }
                let verdict = self.0.borrow().get(&place.field).copied();
                if verdict.is_none() {
                    untried.push(place);
                }
                verdict != Some(NullVerdict::Refused)
            }),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let path = format!("{}[{index}]", place.path);
                    self.drop_refused(item, &ValuePlace { field: place.field.clone(), path }, untried);
                }
            }
            _ => {}
        }
    }
}

impl ValuePlace {
    fn below_key(&self, key: &str) -> Self {
        let field = self.field.iter().cloned().chain([key.into()]).collect();
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { field, path }
    }
}
