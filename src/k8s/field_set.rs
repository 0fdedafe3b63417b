//! The set of fields in one `managedFields` entry.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Fields, contains};

/// From the object's root. A step is `f:NAME` in a map, and `k:KEYS` or `v:VALUE` in a list.
pub type FieldPath = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet(pub BTreeSet<FieldPath>);

impl FieldSet {
    pub fn of(entry: &Value) -> Self {
        fn collect(node: &Value, path: &FieldPath, into: &mut BTreeSet<FieldPath>) {
            for (step, below) in node.entries().filter(|(step, _)| *step != ".") {
                let path = [path.as_slice(), std::slice::from_ref(step)].concat();
                collect(below, &path, into);
                if below.get(".").is_some() || below.entries().next().is_none() {
                    into.insert(path);
                }
            }
        }
        let mut paths = BTreeSet::new();
        collect(&entry["fieldsV1"], &FieldPath::new(), &mut paths);
        Self(paths)
    }

    /// The entry, with these fields in place of its own.
    pub fn put_in(&self, entry: &Value) -> Value {
        let mut tree = Value::Object(Map::new());
        // Backwards, so that a path comes after all that is below it.
        for path in self.0.iter().rev() {
            let node = tree.at(&path.iter().map(String::as_str).collect::<Vec<_>>());
            if node.is_null() {
                *node = json!({});
            } else {
                *node.at(&["."]) = json!({});
            }
        }
        let mut entry = entry.clone();
        *entry.at(&["fieldsV1"]) = tree;
        entry
    }

    /// Whether it has the field at these keys, or any below that.
    pub fn reaches(&self, keys: &[&str]) -> bool {
        self.0.iter().any(|path| is_under(path, keys))
    }

    /// Takes out and returns the fields that pass the test.
    pub fn split_off(&mut self, is_taken: impl Fn(&FieldPath) -> bool) -> Self {
        Self(self.0.extract_if(.., is_taken).collect())
    }

    /// Whether the manifest gives a value to any of these fields.
    pub fn overlaps(&self, manifest: &Value) -> bool {
        fn follow<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
            if let Some(key) = step.strip_prefix("f:") {
                return value.get(key);
            }
            let wanted: Value = serde_json::from_str(step.split_once(':')?.1).ok()?;
            value.items().iter().find(|item| contains(item, &wanted))
        }
        let value_at = |path: &FieldPath| path.iter().try_fold(manifest, |value, step| follow(value, step));
        self.0.iter().filter_map(value_at).any(|value| !value.is_object())
    }
}

/// Whether the path leads to the field at these keys, or below it.
pub fn is_under(path: &FieldPath, keys: &[&str]) -> bool {
    path.len() >= keys.len() && path.iter().zip(keys).all(|(step, key)| step.strip_prefix("f:") == Some(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_written_back_as_it_was_read_and_knows_which_manifests_it_overlaps() {
        let ports = json!({".": {}, r#"k:{"port":80}"#: {".": {}, "f:name": {}}});
        let entry = json!({"manager": "a", "fieldsV1": {"f:data": {"f:a.b": {}}, "f:spec": {"f:ports": ports}}});
        let set = FieldSet::of(&entry);
        assert_eq!(set.put_in(&json!({"manager": "a"})), entry);
        assert!(set.reaches(&["data"]) && !set.reaches(&["data", "a"]));
        assert!(set.overlaps(&json!({"data": {"a.b": "c"}})) && !set.overlaps(&json!({"data": {"c": "d"}})));
    }
}
