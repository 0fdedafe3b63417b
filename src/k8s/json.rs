//! Helpers for raw JSON. Objects are written as raw JSON, because typed structs drop the fields that they do not know.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

/// Reads of JSON in which an absent or mistyped field is simply empty.
pub trait Fields {
    fn text(&self) -> &str;
    fn number(&self) -> i64;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The value at `path`, which is created if it is absent. A value on the way that is not a map is replaced.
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

/// The JSON pointer to a key of the map at `parent`.
pub fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Roughly how many bytes of memory each JSON map takes as a tree, however few keys it has.
pub const BYTES_PER_MAP: usize = 700;

/// Roughly how many bytes of memory the value takes.
pub fn memory_of(value: &Value) -> usize {
    let children = value.entries().map(|(_, child)| child).chain(value.items()).map(memory_of).sum::<usize>();
    children + if value.is_object() { BYTES_PER_MAP } else { 64 + value.text().len() }
}

/// Decodes a base64 field, such as a Secret's value or a `caBundle`.
pub fn decode_bytes(field: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(field.text()).unwrap_or_default()
}

pub fn encode_bytes(bytes: impl AsRef<[u8]>) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}
