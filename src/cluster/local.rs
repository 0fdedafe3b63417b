//! What a write would make of an object, worked out without a server.

use serde_json::Value;

use super::request::{Action, Write, identified};
use crate::k8s::{Fields, Object, ObjectRef, contains, kinds, managed};

/// `None` after a delete. For an apply or a strategic patch it lacks the server's defaults, and
/// replaces a changed list whole where the server might merge it by key.
pub fn outcome_of(write: &Write, object: &ObjectRef, live: Option<&Object>) -> Option<Object> {
    let mut result = live.map(|live| live.0.clone()).unwrap_or_default();
    match &write.action {
        Action::Delete { .. } => return None,
        Action::Merge(patch) | Action::MergeStatus(patch) | Action::Strategic(patch) => {
            json_patch::merge(&mut result, patch);
        }
        Action::Put(body) => result = body.clone(),
        Action::Patch(operations) => {
            for operation in operations.iter().filter_map(|it| serde_json::from_value(it.clone()).ok()) {
                // Each operation was written for this very object, so none fails.
                let _ = json_patch::patch(&mut result, &[operation]);
            }
        }
        Action::Apply(body) | Action::Post(body) => {
            let body = identified(body.clone(), object);
            let ours = live
                .map(Object::managed_fields)
                .unwrap_or_default()
                .iter()
                .find(|it| managed::is_apply_by(it, &write.manager));
            drop_abandoned(&mut result, &body, ours.map_or(&Value::Null, |entry| &entry["fieldsV1"]));
            if object.resource.is(&kinds::CRD) {
                // The list is atomic, and has no defaults to keep.
                result.unset(&["spec", "versions"]);
            }
            overlay(&mut result, &body);
        }
    }
    Some(Object(result))
}

/// What Helm would make of `live`. What it drops is not known, but for the entries of a list.
pub fn released(manifest: &Object, object: &ObjectRef, live: Option<&Object>) -> Object {
    let (mut result, mut sent) = (live.map(|live| live.0.clone()).unwrap_or_default(), manifest.0.clone());
    // The entries of a webhook configuration are merged by name, and so keep their bundles.
    for entry in sent.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(mut kept) = result["webhooks"].items().iter().find(|it| it["name"] == entry["name"]).cloned() {
            overlay(&mut kept, entry);
            *entry = kept;
        }
    }
    overlay(&mut result, &identified(sent, object));
    Object(result)
}

/// Gives each value that `patch` sets the server's `answer` for it, even if that is what the server had all along.
///
/// Returns whether the patch also has a list, which only the server knows how to merge.
pub fn restore_patched(object: &mut Value, patch: &Value, answer: &Value) -> bool {
    let mut has_list = false;
    for (key, value) in patch.entries() {
        match (value, answer.get(key)) {
            (Value::Array(_), _) => has_list = true,
            (Value::Object(_), answer) => {
                if let Some(object) = object.get_mut(key) {
                    has_list |= restore_patched(object, value, answer.unwrap_or(&Value::Null));
                }
            }
            (_, Some(answer)) => *object.at(&[key]) = answer.clone(),
            (_, None) => drop(object.unset(&[key])),
        }
    }
    has_list
}

/// Removes the fields that we applied before and no longer send.
fn drop_abandoned(live: &mut Value, sent: &Value, owned: &Value) {
    for (name, below) in owned.entries() {
        if let Some(key) = name.strip_prefix("f:") {
            let is_leaf = below.entries().next().is_none();
            if sent.get(key).is_none() && (is_leaf || live[key].is_array()) {
                live.unset(&[key]);
            } else if let Some(child) = live.get_mut(key) {
                drop_abandoned(child, &sent[key], below);
            }
        } else if let (Some(keys), Some(items)) = (name.strip_prefix("k:"), live.as_array_mut()) {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            // A key that was not sent, such as a port's protocol, is a default.
            let is_it = |item: &Value| keys.entries().all(|(key, value)| item.get(key).is_none_or(|it| it == value));
            match sent.items().iter().find(|item| is_it(item)) {
                Some(sent) => items.iter_mut().filter(|it| is_it(it)).for_each(|it| drop_abandoned(it, sent, below)),
                None => items.retain(|item| !is_it(item)),
            }
        }
    }
}

fn overlay(live: &mut Value, sent: &Value) {
    // What the live value has beyond the sent one is most likely the server's defaults.
    if contains(live, sent) {
        return;
    }
    if live.is_object() && sent.is_object() {
        sent.entries().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| overlay(live.at(&[key]), value));
    } else {
        *live = sent.clone();
    }
}
