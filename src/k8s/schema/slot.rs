//! How the API server treats the value at one place in an object.
//!
//! It prunes by the shape of the value, and never looks at `type`. So a value of a field's earlier type stays
//! until its field goes: <https://github.com/kubernetes/apiextensions-apiserver/tree/master/pkg/apiserver/schema>

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::k8s::Fields;

/// The API server keeps these keys in every object and embedded resource, whatever the schema says.
const ALWAYS_KEPT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The fields of `apiVersion`, `kind` and `metadata` that survive pruning in an embedded resource.
static EMBEDDED: LazyLock<Value> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let number = json!({"type": "integer"});
    let map = json!({"type": "object", "additionalProperties": text});
    let list = json!({"type": "array", "x-kubernetes-preserve-unknown-fields": true});
    let metadata = json!({
        "name": text, "generateName": text, "namespace": text, "selfLink": text, "uid": text, "resourceVersion": text,
        "generation": number, "creationTimestamp": text, "deletionTimestamp": text, "deletionGracePeriodSeconds": number,
        "labels": map, "annotations": map, "ownerReferences": list, "finalizers": list, "managedFields": list,
    });
    json!({"apiVersion": text, "kind": text, "metadata": {"type": "object", "properties": metadata}})
});

#[derive(Clone, Copy)]
pub enum Slot<'a> {
    Pruned,
    /// The value is kept, whatever it holds.
    Free,
    /// The value is kept, but every map inside it is emptied. This is the effect of `additionalProperties: true`.
    Bare,
    Typed {
        schema: &'a Value,
        /// Whether `x-kubernetes-preserve-unknown-fields` is set on this schema, or on the list that contains it.
        keeps_unknown: bool,
        is_root: bool,
    },
    /// Part of an embedded resource's `apiVersion`, `kind` or `metadata`, where a value of the wrong type is dropped.
    Header(&'a Value),
}

impl<'a> Slot<'a> {
    pub fn root(schema: &'a Value) -> Self {
        Self::Typed { schema, keeps_unknown: keeps_unknown(schema), is_root: true }
    }

    fn typed(schema: &'a Value) -> Self {
        Self::Typed { schema, keeps_unknown: keeps_unknown(schema), is_root: false }
    }

    /// The slot of one key of a map. `None` stands for any key that the schema does not list.
    pub fn field(self, key: Option<&str>) -> Self {
        let listed = key.and_then(|key| self.schema()["properties"].get(key));
        let header = key.filter(|key| ALWAYS_KEPT.contains(key));
        match (self, header, listed.or(self.schema().get("additionalProperties"))) {
            (Self::Typed { is_root: true, .. }, Some(_), _) | (Self::Free, ..) => Self::Free,
            (Self::Typed { schema, .. }, Some(key), _) if schema["x-kubernetes-embedded-resource"] == true => {
                Self::Header(&EMBEDDED[key])
            }
            (Self::Header(_), _, Some(child)) => Self::Header(child),
            (_, _, Some(Value::Bool(_))) => Self::Bare,
            (_, _, Some(child)) => Self::typed(child),
            (Self::Typed { keeps_unknown: true, .. }, ..) => Self::Free,
            _ => Self::Pruned,
        }
    }

    /// Like [`Self::field`], but also `Pruned` for a key that `additionalProperties: false` makes invalid.
    pub fn valid_field(self, key: Option<&str>) -> Self {
        match self.field(key) {
            Self::Bare if self.schema()["additionalProperties"] == false => Self::Pruned,
            slot => slot,
        }
    }

    /// The keys that the schema names, and those that an embedded resource always has.
    pub fn listed_keys(self) -> impl Iterator<Item = &'a str> {
        let is_embedded = self.schema()["x-kubernetes-embedded-resource"] == true;
        let header = ALWAYS_KEPT.into_iter().filter(move |_| is_embedded);
        self.schema()["properties"].entries().map(|(key, _)| key.as_str()).chain(header)
    }

    pub fn item(self) -> Self {
        match (self, self.schema().get("items")) {
            (Self::Typed { keeps_unknown: inherited, .. }, Some(schema)) => {
                Self::Typed { schema, keeps_unknown: inherited || keeps_unknown(schema), is_root: false }
            }
            (Self::Typed { keeps_unknown: true, .. } | Self::Header(_), _) => Self::Free,
            (Self::Typed { .. }, _) => Self::Bare,
            (other, _) => other,
        }
    }

    pub fn schema(self) -> &'a Value {
        match self {
            Self::Typed { schema, .. } | Self::Header(schema) => schema,
            _ => &Value::Null,
        }
    }

    pub fn default(self) -> Option<&'a Value> {
        self.schema().get("default")
    }

    /// Whether pruning keeps a value of this type here. A null is dropped unless it is nullable or a list item.
    pub fn keeps(self, kind: JsonType, is_item: bool) -> bool {
        match self {
            Self::Pruned => false,
            Self::Header(_) => self.accepts(kind),
            _ => kind != JsonType::Null || self.accepts(kind) || is_item && self.default().is_none(),
        }
    }

    /// Whether a value of this type is valid here.
    pub fn accepts(self, kind: JsonType) -> bool {
        let schema = self.schema();
        match (self, kind, schema["type"].text()) {
            (Self::Pruned, ..) => false,
            (Self::Free | Self::Bare, ..) => true,
            (_, JsonType::Null, _) => schema["nullable"] == true,
            _ if schema["x-kubernetes-int-or-string"] == true => matches!(kind, JsonType::Integer | JsonType::String),
            (_, _, "") | (_, JsonType::Integer, "number") => true,
            (_, _, name) => name == kind.name(),
        }
    }
}

fn keeps_unknown(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

#[derive(Clone, Copy, PartialEq)]
pub enum JsonType {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl JsonType {
    pub const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::Integer, Self::Number, Self::String, Self::Array, Self::Object];

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    pub fn name(self) -> &'static str {
        ["null", "boolean", "integer", "number", "string", "array", "object"][self as usize]
    }
}
