//! The checks of a patch's `merge` and `remove` that need no cluster.

use serde_json::Value;

use crate::{
    failure::Result,
    input::Place,
    k8s::{Fields, ValuePath},
    warning::Warning,
};

/// The top-level fields that are maps or lists in every kind that has them.
const CONTAINERS: [&str; 7] = ["spec", "data", "stringData", "binaryData", "rules", "subjects", "webhooks"];
pub const NAME_WHAT_TO_REMOVE: &str = "name each key to remove, or list the whole field under `remove`";

pub fn check(merge: &Value, place: &Place) -> Result<()> {
    if let Some(expression) = place.helm_expression_in(merge) {
        expression.warn(Warning::PlanAdvice, "this looks like an unrendered Helm expression; it is applied as written");
    }
    let metadata = ["labels", "annotations"].map(|key| (key, &merge["metadata"], place.key("metadata")));
    for (key, parent, place) in CONTAINERS.map(|key| (key, merge, place.clone())).into_iter().chain(metadata) {
        if parent.get(key).is_some_and(Value::is_null) {
            return Err(place
                .key(key)
                .fail(format!("`{key}` is empty, which would remove all of it"), NAME_WHAT_TO_REMOVE));
        }
    }
    check_reach(merge, place)
}

/// Sets the field to null in the patch, which removes that field from the object.
pub fn add_removal(patch: &mut Value, field: &ValuePath, place: &Place) -> Result<()> {
    let keys =
        field.keys().ok_or_else(|| place.fail("a path here cannot go through a list", "use `merge` for that"))?;
    let mut alone = Value::Null;
    alone.at(&keys);
    check_reach(&alone, place)?;
    *patch.at(&keys) = Value::Null;
    Ok(())
}

/// Within `metadata`, a patch may change only labels, annotations and owner references. So it cannot remove
/// finalizers, or use a patch directive to replace all of the metadata.
fn check_reach(patch: &Value, place: &Place) -> Result<()> {
    let is_fixed = |key: &&String| ["apiVersion", "kind", "status"].contains(&key.as_str()) || key.starts_with('$');
    if let Some(key) = patch.entries().map(|(key, _)| key).find(is_fixed) {
        return Err(place.key(key).fail(format!("a patch cannot have `{key}` at its top"), "remove it"));
    }
    let Some(metadata) = patch.get("metadata") else { return Ok(()) };
    let is_allowed = |key: &String| ["labels", "annotations", "ownerReferences"].contains(&key.as_str());
    if metadata.is_object() && metadata.entries().all(|(key, _)| is_allowed(key)) {
        return Ok(());
    }
    let cause = "of an object's metadata, a patch may change only labels, annotations and ownerReferences";
    Err(place.key("metadata").fail(cause, "remove the rest; finalizers go by name, under `removeFinalizers`"))
}
