//! The fields that one field manager owns, which the API server stores as `fieldsV1`.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::k8s::Fields;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldStep {
    /// A key of a map.
    Key(String),
    /// An item of a list, as the API server spells it: `k:` and the item's keys, or `v:` and its whole value.
    Item(String),
}

impl FieldStep {
    /// Whether this step names the list item. A manifest may leave a key to its default, as with a port's protocol.
    pub fn names(&self, item: &Value) -> bool {
        let Some(wanted) = self.identity() else { return false };
        let has_keys = wanted.entries().all(|(key, value)| item.get(key).is_none_or(|own| own == value));
        *item == wanted || item.is_object() && wanted.is_object() && has_keys
    }

    /// The keys, or the value, that identify a list item.
    fn identity(&self) -> Option<Value> {
        let Self::Item(text) = self else { return None };
        serde_json::from_str(text.split_once(':')?.1).ok()
    }
}

/// The path from the root of an object to one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, derive_more::Deref)]
pub struct FieldPath(pub Vec<FieldStep>);

impl FieldPath {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| FieldStep::Key((*key).into())).collect())
    }

    pub fn join(&self, step: FieldStep) -> Self {
        Self(self.iter().cloned().chain([step]).collect())
    }

    /// Whether the path leads to the field at these keys, or to a field inside that one.
    pub fn is_under(&self, keys: &[&str]) -> bool {
        self.starts_with(&Self::of(keys))
    }

    pub fn last_key(&self) -> Option<&str> {
        if let Some(FieldStep::Key(key)) = self.last() { Some(key) } else { None }
    }

    pub fn value_in<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.iter().try_fold(object, |value, step| match step {
            FieldStep::Key(key) => value.get(key),
            FieldStep::Item(_) => value.items().iter().find(|item| step.names(item)),
        })
    }

    /// Gives `target` the value that `source` has at this path, if `source` has one.
    pub fn copy_value(&self, source: &Value, mut target: &mut Value) {
        let Some(value) = self.value_in(source) else { return };
        for step in self.iter() {
            if let FieldStep::Key(key) = step {
                target = target.at(&[key]);
                continue;
            }
            let mut items = target.items().to_vec();
            let index = items.iter().position(|item| step.names(item)).unwrap_or(items.len());
            if index == items.len() {
                items.push(step.identity().unwrap_or_default());
            }
            *target = items.into();
            target = &mut target[index];
        }
        *target = value.clone();
    }
}

/// A path is shown as `.spec.ports[{"port":80}].name`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|step| match step {
            FieldStep::Key(key) => write!(f, ".{key}"),
            FieldStep::Item(_) => write!(f, "[{}]", step.identity().unwrap_or_default()),
        })
    }
}

/// A tree of fields. A field without children is owned as a whole, as a scalar or an atomic list is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet {
    /// Whether this field itself is in the set, as opposed to only the fields inside it.
    is_member: bool,
    pub children: BTreeMap<FieldStep, FieldSet>,
}

impl FieldSet {
    pub(super) fn parse(node: &Value) -> Self {
        let mut children = BTreeMap::new();
        for (name, child) in node.entries().filter(|(name, _)| *name != ".") {
            let step = name.strip_prefix("f:").map_or(FieldStep::Item(name.clone()), |key| FieldStep::Key(key.into()));
            children.insert(step, Self::parse(child));
        }
        Self { is_member: children.is_empty() || node.get(".").is_some(), children }
    }

    pub(super) fn to_json(&self) -> Value {
        let mut node = if self.is_member && !self.is_empty() { json!({".": {}}) } else { json!({}) };
        for (step, child) in &self.children {
            match step {
                FieldStep::Key(key) => node[format!("f:{key}")] = child.to_json(),
                FieldStep::Item(name) => node[name] = child.to_json(),
            }
        }
        node
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// The part of the set at this path. It is `None` if the set has neither that field nor any field inside it.
    pub fn get(&self, path: &FieldPath) -> Option<&Self> {
        path.iter().try_fold(self, |node, step| node.children.get(step))
    }

    /// Whether the set has the field at these keys, or any field inside that one.
    pub fn reaches(&self, keys: &[&str]) -> bool {
        self.get(&FieldPath::of(keys)).is_some()
    }

    pub fn paths(&self) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        for (step, child) in &self.children {
            let itself = child.is_member.then(FieldPath::default);
            let below = itself.into_iter().chain(child.paths());
            paths.extend(below.map(|rest| FieldPath([vec![step.clone()], rest.0].concat())));
        }
        paths
    }

    /// The fields that are owned as a whole: scalars, and atomic lists and maps.
    pub fn leaves(&self) -> impl Iterator<Item = FieldPath> {
        self.paths().into_iter().filter(|path| self.get(path).is_some_and(Self::is_empty))
    }

    /// Removes the fields that pass the test, and returns them.
    pub fn split_off(&mut self, is_taken: impl Fn(&FieldPath) -> bool) -> Vec<FieldPath> {
        let (taken, kept): (Vec<_>, Vec<_>) = self.paths().into_iter().partition(is_taken);
        *self = Self::default();
        self.extend(kept);
        taken
    }

    pub fn extend(&mut self, paths: impl IntoIterator<Item = FieldPath>) {
        for path in paths {
            path.0.into_iter().fold(&mut *self, |node, step| node.children.entry(step).or_default()).is_member = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_written_back_as_it_was_read() {
        let ports = json!({".": {}, r#"k:{"port":80}"#: {".": {}, "f:name": {}}});
        let stored = json!({"f:data": {"f:a.b": {}}, "f:spec": {"f:ports": ports}});
        let mut set = FieldSet::parse(&stored);
        assert!(set.split_off(|_| false).is_empty());
        assert_eq!(set.to_json(), stored);
        assert!(set.reaches(&["data"]) && !set.reaches(&["data", "a"]));
        let leaves: Vec<_> = set.leaves().map(|path| path.to_string()).collect();
        assert_eq!(leaves, [".data.a.b", r#".spec.ports[{"port":80}].name"#]);
    }

    #[test]
    fn a_value_is_copied_into_the_list_item_that_has_the_same_keys() {
        let port = FieldStep::Item(r#"k:{"port":80,"protocol":"TCP"}"#.into());
        let path = FieldPath::of(&["ports"]).join(port).join(FieldStep::Key("name".into()));
        let source = json!({"ports": [{"port": 443, "name": "tls"}, {"port": 80, "protocol": "TCP", "name": "web"}]});
        for (mut target, expected) in [
            (json!({"ports": [{"port": 80}]}), json!([{"port": 80, "name": "web"}])),
            (json!({}), json!([{"port": 80, "protocol": "TCP", "name": "web"}])),
        ] {
            path.copy_value(&source, &mut target);
            assert_eq!(target["ports"], expected);
        }
    }
}
