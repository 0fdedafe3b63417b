//! The set of fields in one `managedFields` entry.

use std::{
    collections::BTreeSet,
    ops::Bound::{Excluded, Unbounded},
};

use serde_json::{Map, Value, json};

use super::Fields;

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

    /// Whether it has a field inside the one at this path.
    pub fn has_any_below(&self, path: &FieldPath) -> bool {
        // A path sorts directly before those below it.
        self.0.range::<FieldPath, _>((Excluded(path), Unbounded)).next().is_some_and(|next| next.starts_with(path))
    }

    /// The fields that are owned as a whole: scalars, and atomic lists and maps.
    pub fn leaves(&self) -> impl Iterator<Item = &FieldPath> {
        self.0.iter().filter(|path| !self.has_any_below(path))
    }

    /// Whether the manifest gives a value to any of these fields.
    pub fn overlaps(&self, manifest: &Value) -> bool {
        self.0.iter().filter_map(|path| Self::value_at(manifest, path)).any(|value| !value.is_object())
    }

    pub fn value_at<'a>(object: &'a Value, path: &FieldPath) -> Option<&'a Value> {
        path.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
            Some(key) => value.get(key),
            None => value.get(position(value, step)?),
        })
    }

    /// Gives `target` the value that `source` has at the path. Returns false if `source` has none.
    pub fn copy_value(source: &Value, path: &FieldPath, mut target: &mut Value) -> bool {
        let Some(value) = Self::value_at(source, path) else { return false };
        for step in path {
            if let Some(key) = step.strip_prefix("f:") {
                target = target.at(&[key]);
                continue;
            }
            let index = position(target, step).unwrap_or_else(|| {
                let mut items = target.items().to_vec();
                items.extend(item_keys(step));
                *target = items.into();
                target.items().len().saturating_sub(1)
            });
            let Some(item) = target.get_mut(index) else { return false };
            target = item;
        }
        *target = value.clone();
        true
    }

    /// The path as a message shows it, such as `.spec.ports[{"port":80}].name`.
    pub fn dotted(path: &FieldPath) -> String {
        let shown = |step: &String| match step.split_once(':') {
            Some(("f", key)) => format!(".{key}"),
            Some((_, keys)) => format!("[{keys}]"),
            None => step.clone(),
        };
        path.iter().map(shown).collect()
    }
}

/// The keys of the list item that a `k:` step names, or the whole item for a `v:` step.
fn item_keys(step: &str) -> Option<Value> {
    serde_json::from_str(step.split_once(':')?.1).ok()
}

/// Where the list has the item that the step names. A manifest may leave a key to its default, as with a port's protocol.
fn position(list: &Value, step: &str) -> Option<usize> {
    let wanted = item_keys(step)?;
    let fits = |item: &Value| {
        item.is_object() && wanted.entries().all(|(key, value)| item.get(key).is_none_or(|own| own == value))
    };
    list.items().iter().position(|item| *item == wanted || step.starts_with("k:") && fits(item))
}

/// The path of the field at these keys.
pub fn field_path(keys: &[&str]) -> FieldPath {
    keys.iter().map(|key| format!("f:{key}")).collect()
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

    #[test]
    fn a_value_is_copied_into_the_list_item_that_has_the_same_keys() {
        let path = [field_path(&["ports"]), vec![r#"k:{"port":80,"protocol":"TCP"}"#.into()], field_path(&["name"])];
        let source = json!({"ports": [{"port": 443, "name": "tls"}, {"port": 80, "protocol": "TCP", "name": "web"}]});
        for (mut target, expected) in [
            (json!({"ports": [{"port": 80}]}), json!([{"port": 80, "name": "web"}])),
            (json!({}), json!([{"port": 80, "protocol": "TCP", "name": "web"}])),
        ] {
            assert!(FieldSet::copy_value(&source, &path.concat(), &mut target));
            assert_eq!(target["ports"], expected);
        }
        assert!(!FieldSet::copy_value(&json!({}), &path.concat(), &mut json!({})));
    }
}
