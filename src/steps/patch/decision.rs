//! Works out the JSON patch that one entry of `patch` makes of one object. No I/O.
//!
//! The API server's dry run merges the entry's patch. On a busy object, the write is then a JSON patch of the
//! fields that the entry names, because only that can require some fields to be unchanged while others keep changing.

use serde_json::{Map, Value, json};

use crate::{
    k8s::{Fields, Object, Which, pointer_to},
    plan::Target,
};

/// The fields that a strategic merge patch names, as a tree in which a null stands for a field with all that it holds.
pub fn named_fields(patch: &Value) -> Value {
    if !patch.is_object() || ["$patch", "$retainKeys"].iter().any(|directive| patch.get(directive).is_some()) {
        return Value::Null;
    }
    // A directive such as `$setElementOrder/ports` is about the list that its name ends with.
    let field = |(key, child): (&String, &Value)| match key.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
        Some((_, list)) => (list.to_owned(), Value::Null),
        None => (key.clone(), named_fields(child)),
    };
    patch.entries().map(field).collect()
}

/// Drops all but the metadata and the named fields, since a large object takes tens of megabytes as a tree.
pub fn trim(live: &mut Object, named: &Value) {
    fn retain(value: &mut Value, named: &Value) {
        if let (Value::Object(map), Value::Object(named)) = (value, named) {
            map.retain(|key, child| named.get(key).inspect(|named| retain(child, named)).is_some());
        }
    }
    let mut kept = named.clone();
    for key in ["apiVersion", "kind", "metadata"] {
        *kept.at(&[key]) = Value::Null;
    }
    retain(&mut live.0, &kept);
}

/// The path of a map or a list with content that `merge` would wipe, as an unset Helm value in its place does.
pub fn wiped_field(merge: &Value, live: &Value) -> Option<String> {
    let has_content = live.entries().next().is_some() || !live.items().is_empty();
    match (merge, live) {
        (Value::Object(map), Value::Object(_)) => map.iter().find_map(|(key, child)| {
            // The API server requires that `rollingUpdate` goes when the strategy has another type.
            let is_obsolete = key == "rollingUpdate" && !["", "RollingUpdate"].contains(&merge["type"].text());
            if is_obsolete { None } else { Some(format!(".{key}{}", wiped_field(child, &live[key])?)) }
        }),
        (Value::Array(items), Value::Array(live_items)) => items.iter().find_map(|item| {
            let is_same =
                |other: &&Value| item.is_object() && item.get("name").is_none_or(|name| other["name"] == *name);
            Some(format!("[]{}", live_items.iter().filter(is_same).find_map(|other| wiped_field(item, other))?))
        }),
        _ => has_content.then(String::new),
    }
}

/// The operations that give `live` the values that `wanted` has in the named fields.
#[derive(Default)]
pub struct Operations {
    pub changes: Vec<Value>,
    /// The tests that each map or list that is replaced as a whole is still as it was read.
    pub tests: Vec<Value>,
}

impl Operations {
    pub fn add(&mut self, named: &Map<String, Value>, live: &Value, wanted: &Value, parent: &str) {
        for (key, named) in named {
            let path = pointer_to(parent, key);
            let before = &live[key];
            let after = &wanted[key];
            match named.as_object() {
                Some(named) if before.is_object() && (after.is_object() || after.is_null()) => {
                    self.add(named, before, after, &path);
                }
                _ if before == after && live.get(key).is_some() == wanted.get(key).is_some() => {}
                _ => {
                    if [before, after].iter().any(|value| value.is_object() || value.is_array()) {
                        self.tests.push(test(&path, before));
                    }
                    self.changes.push(match wanted.get(key) {
                        Some(value) => json!({"op": "add", "path": path, "value": value}),
                        None => json!({"op": "remove", "path": path}),
                    });
                }
            }
        }
    }

    pub fn remove_finalizers(&mut self, live: &Object, names: &[String]) {
        let all = live.finalizers();
        let left: Vec<_> = all.iter().filter(|finalizer| !names.iter().any(|name| *finalizer == name)).collect();
        if left.len() < all.len() {
            self.tests.push(test("/metadata/finalizers", &all.into()));
            self.changes.push(json!({"op": "add", "path": "/metadata/finalizers", "value": left}));
        }
    }
}

/// The tests that the object is the same one, and that nothing has changed in the fields by which it was selected.
pub fn still_selected(target: &Target, live: &Object) -> Vec<Value> {
    let mut tests = vec![test("/metadata/uid", &live.uid().into())];
    if let Which::Labelled(_) = target.selection.which {
        tests.push(test("/metadata/labels", &live["metadata"]["labels"]));
    }
    let evidence = target.tests.iter().map(|own| own.field.evidence(live));
    tests.extend(evidence.map(|(path, value)| test(&path, value)));
    tests
}

fn test(path: &str, value: &Value) -> Value {
    json!({"op": "test", "path": path, "value": value})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_or_a_scalar_may_replace_one_value_but_no_map_or_list_with_content() {
        let live = json!({"spec": {
            "size": 1, "none": {}, "selector": {"a": "b"}, "strategy": {"rollingUpdate": {"maxSurge": 1}},
            "containers": [{"name": "a", "env": [1]}, {"name": "b"}],
        }});
        for (spec, expected) in [
            (json!({"size": null, "none": null, "absent": null, "selector": {"a": null}}), None),
            (json!({"selector": {}, "containers": []}), None),
            (json!({"selector": null}), Some(".spec.selector")),
            (json!({"selector": ""}), Some(".spec.selector")),
            (json!({"selector": []}), Some(".spec.selector")),
            (json!({"containers": null}), Some(".spec.containers")),
            (json!({"containers": {}}), Some(".spec.containers")),
            (json!({"containers": [{"name": "a", "env": null}]}), Some(".spec.containers[].env")),
            (json!({"containers": [{"name": "b", "env": null}]}), None),
            (json!({"strategy": {"rollingUpdate": null}}), Some(".spec.strategy.rollingUpdate")),
            (json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}), None),
        ] {
            assert_eq!(wiped_field(&json!({"spec": spec}), &live).as_deref(), expected, "{spec}");
        }
    }

    #[test]
    fn only_the_named_fields_are_taken_from_the_dry_run() {
        let patch =
            json!({"a": {"set": 2, "gone": null, "same": 1, "$setElementOrder/list": []}, "b": {"$patch": "replace"}});
        let live = json!({"a": {"set": 1, "gone": 1, "same": 1, "list": [1, 2], "busy": 1}, "b": {"x": 1}});
        let predicted = json!({"a": {"set": 2, "same": 1, "list": [2, 1], "busy": 2}, "b": {"y": 1}});
        let mut operations = Operations::default();
        operations.add(named_fields(&patch).as_object().unwrap(), &live, &predicted, "");
        assert_eq!(operations.tests, [test("/a/list", &json!([1, 2])), test("/b", &json!({"x": 1}))]);

        let (mut patched, changes): (_, json_patch::Patch) =
            (live, serde_json::from_value(operations.changes.into()).unwrap());
        json_patch::patch(&mut patched, &changes).unwrap();
        assert_eq!(patched, json!({"a": {"set": 2, "same": 1, "list": [2, 1], "busy": 1}, "b": {"y": 1}}));
    }
}
