//! Keeps the nulls in a custom resource that its schema allows, and drops the other nulls.
//!
//! In a free-form field a null is stored, and often unsets a default. Elsewhere a null is an unset Helm value, and an
//! apply fails on it. A run may lack permission to read the CRD, so dry runs tell the two cases apart.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use crate::{
    cluster::{Action, ApiError, Cluster, Precondition, Write},
    k8s::{Object, ObjectRef},
    plan::Manifest,
};

/// A hash of a kind and of a field path within objects of that kind.
type FieldHash = u64;

/// Remembers for each kind and field path whether the API server accepts a null there.
#[derive(Default)]
pub struct Nulls(RefCell<BTreeMap<FieldHash, bool>>);

impl Nulls {
    pub async fn body(
        &self,
        cluster: &Cluster,
        manifest: &Manifest,
        object: &ObjectRef,
        live: Option<&Object>,
    ) -> Result<Value, ApiError> {
        let root = child_hash(0, (object.resource.api_version(), &object.resource.kind));
        let keeping = |keeps: &mut dyn FnMut(FieldHash) -> bool| {
            let mut body = manifest.body.value();
            retain_nulls(&mut body, root, keeps);
            body
        };
        let mut unknown = Vec::new();
        let mut by_verdict = |place| {
            let verdict = self.0.borrow().get(&place).copied();
            if verdict.is_none() {
                unknown.push(place);
            }
            verdict == Some(true)
        };
        let body = keeping(&mut by_verdict);
        if unknown.is_empty() {
            return Ok(body);
        }
        unknown.sort_unstable();
        unknown.dedup();
        let mut groups = vec![unknown.as_slice()];
        while let Some(group) = groups.pop() {
            let trial = keeping(&mut |place| group.binary_search(&place).is_ok());
            let trial = Write::new(Action::Apply(trial), Precondition::None);
            let is_taken = match cluster.predict(object, live, trial).await {
                // A rejection counts as one of the null. If the cause is something else, the real apply reports it.
                Err(error) if error.fault.is_rejection() => false,
                result => result.map(|_| true)?,
            };
            if is_taken || group.len() == 1 {
                self.0.borrow_mut().extend(group.iter().map(|place| (*place, is_taken)));
            } else {
                groups.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
        Ok(keeping(&mut |place| self.0.borrow().get(&place) == Some(&true)))
    }
}

fn retain_nulls(value: &mut Value, place: FieldHash, keeps: &mut dyn FnMut(FieldHash) -> bool) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            retain_nulls(child, child_hash(place, key), keeps);
            !child.is_null() || keeps(child_hash(place, key))
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| retain_nulls(item, place, keeps)),
        _ => {}
    }
}

fn child_hash(place: FieldHash, step: impl Hash) -> FieldHash {
    let mut hasher = DefaultHasher::new();
    (place, step).hash(&mut hasher);
    hasher.finish()
}
