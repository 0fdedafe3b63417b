//! An object as raw JSON, because typed structs drop the fields that they do not know.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{kinds::Resource, reference::ObjectRef};

/// The field manager of every write but the keep annotations. Stored in clusters: never rename it.
pub const FIELD_MANAGER: &str = "hookwright";

/// Reads of JSON in which an absent or mistyped field is simply empty.
pub trait Fields {
    fn text(&self) -> &str;
    fn number(&self) -> i64;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The value at `path`, made where it is absent. Anything in the way that is not a map is replaced.
    fn at(&mut self, path: &[&str]) -> &mut Value;
    fn unset(&mut self, path: &[&str]) -> Option<Value>;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn number(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn at(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(self, |value, key| {
            if !value.is_object() {
                *value = Map::new().into();
            }
            &mut value[key]
        })
    }

    fn unset(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        parents.iter().try_fold(self, |value, key| value.get_mut(key))?.as_object_mut()?.remove(*last)
    }
}

/// An object as the API server returned it. It may be a Secret, so `Debug` shows only its name.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Object(pub Value);

impl Object {
    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    pub fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].number()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn managed_fields(&self) -> &[Value] {
        self["metadata"]["managedFields"].items()
    }

    /// When one of the accepted field managers last changed it.
    pub fn last_written(&self, by: impl Fn(&str) -> bool) -> Option<Timestamp> {
        let entries = self.managed_fields().iter().filter(|entry| by(entry["manager"].text()));
        entries.filter_map(|entry| entry["time"].text().parse().ok()).max()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        let conditions = self["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"].text().eq_ignore_ascii_case(kind))
    }

    /// The address of an object that came from a list of `resource`.
    pub fn reference(&self, resource: &Resource) -> Option<ObjectRef> {
        let namespace = self["metadata"]["namespace"].text().parse().ok();
        Some(ObjectRef { resource: resource.clone(), namespace, name: self.name().parse().ok()? })
    }

    /// What a user would call its content: everything but status and the server's bookkeeping.
    pub fn content(&self) -> Value {
        let mut content = self.0.clone();
        strip_server_fields(&mut content);
        content
    }

    /// Whether sending `sent` would change nothing, where `predicted` is what a dry run of it gave.
    pub fn is_unchanged_by(&self, sent: &Value, predicted: &Self) -> bool {
        let (before, mut after) = (self.content(), predicted.content());
        // A webhook that stamps every write stamps the dry run too, which is no reason for a write.
        for map in ["labels", "annotations"] {
            for (key, value) in
                before["metadata"][map].entries().filter(|(key, _)| sent["metadata"][map][key].is_null())
            {
                if !after["metadata"][map][key].is_null() {
                    after["metadata"][map][key] = value.clone();
                }
            }
        }
        after == before
    }
}

impl std::ops::Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({})", self.name())
    }
}

/// Removes what `kubectl get -o yaml` adds to a manifest.
pub fn strip_server_fields(object: &mut Value) {
    object.unset(&["status"]);
    for key in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
        object.unset(&["metadata", key]);
    }
    // It holds a whole copy of the object, a Secret's values included.
    object.unset(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
    for key in ["annotations", "labels"] {
        let value = &object["metadata"][key];
        if value.is_null() || value.as_object().is_some_and(Map::is_empty) {
            object.unset(&["metadata", key]);
        }
    }
}

/// Whether `whole` has everything that `part` has. Lists must match item for item.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(part) => part.iter().all(|(key, value)| contains(&whole[key], value)),
        Value::Array(part) => {
            whole.items().len() == part.len() && whole.items().iter().zip(part).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let removed = from.entries().filter(|(key, _)| to.get(key).is_none()).map(|(key, _)| (key.clone(), Value::Null));
    let changed = to.entries().filter(|(key, value)| from.get(key) != Some(value));
    removed.chain(changed.map(|(key, value)| (key.clone(), merge_patch(&from[key], value)))).collect()
}

/// A `[]byte` field, such as a Secret's value or a `caBundle`.
pub fn decode_bytes(field: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(field.text()).unwrap_or_default()
}

pub fn encode_bytes(bytes: impl AsRef<[u8]>) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}
