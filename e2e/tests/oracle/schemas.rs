//! Generates structural schemas and values for them, and reads what the API server has made of those.

use std::collections::BTreeSet;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::{Value, items, json, text};

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const NAMES: [&str; 14] = [
    "a",
    "b",
    "*",
    "a.b",
    "a[]",
    "f:a",
    "\u{e9} /~",
    "kind",
    "apiVersion",
    "metadata",
    "labels",
    "properties",
    "default",
    PRESERVE,
];

pub struct Generator(TestRng);

impl Generator {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.random_range(0..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())].clone()
    }

    pub fn schema(&mut self, depth: u32) -> Value {
        let fields = |it: &mut Self| (0..3).map(|_| (it.pick(&NAMES), it.schema(depth - 1))).collect::<Value>();
        let mut schema = match self.0.random_range(if depth == 0 { 0..5 } else { 0..16 }) {
            0 | 1 => json!({"type": self.pick(&["string", "integer", "number", "boolean"])}),
            2 => json!({INT_OR_STRING: true}),
            3 => json!({PRESERVE: true}),
            4 => json!({"type": "object", "additionalProperties": self.chance(70)}),
            5..=9 => json!({"type": "object", "properties": fields(self)}),
            10 => json!({"type": "object", "properties": fields(self), "additionalProperties": true}),
            11 => json!({"type": "object", "additionalProperties": self.schema(depth - 1)}),
            _ => json!({"type": "array", "items": self.schema(depth - 1)}),
        };
        for _ in 0..2 {
            self.toggle(&mut schema);
        }
        schema
    }

    /// Sets or takes off one keyword. `repair` takes it off again where it may not stand.
    fn toggle(&mut self, schema: &mut Value) {
        let (key, value) = self.pick(&[
            (PRESERVE, json!(true)),
            (PRESERVE, json!(true)),
            (PRESERVE, json!(true)),
            (EMBEDDED, json!(true)),
            (EMBEDDED, json!(true)),
            ("nullable", json!(true)),
            ("nullable", json!(true)),
            ("default", json!("filled")),
            (LIST_TYPE, json!("set")),
            (LIST_TYPE, json!("map")),
            (LIST_TYPE, json!("atomic")),
            ("x-kubernetes-map-type", json!("atomic")),
            ("x-kubernetes-validations", json!([{"rule": "true"}])),
            ("allOf", json!([{"maxProperties": 99}])),
            ("anyOf", json!([{"maxLength": 99}])),
            ("oneOf", json!([{"maxItems": 99}])),
            ("not", json!({"enum": ["never"]})),
        ]);
        if schema.as_object_mut().unwrap().remove(key).is_none() {
            schema[key] = value;
        }
    }

    pub fn changed(&mut self, schema: &Value) -> Value {
        if self.chance(10) {
            return self.schema(1);
        }
        let mut schema = schema.clone();
        for key in [PRESERVE, EMBEDDED, "nullable", "additionalProperties"] {
            if self.chance(15) {
                schema.as_object_mut().unwrap().remove(key);
            }
        }
        if self.chance(30) {
            self.toggle(&mut schema);
        }
        if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            fields.retain(|_, _| self.chance(90));
            fields.values_mut().for_each(|field| *field = self.changed(field));
            if self.chance(25) {
                fields.insert(self.pick(&NAMES).into(), self.schema(1));
            }
        }
        for key in ["items", "additionalProperties"] {
            if schema[key].is_object() {
                schema[key] = self.changed(&schema[key]);
            }
        }
        schema
    }

    fn anything(&mut self, depth: u32) -> Value {
        match self.0.random_range(if depth == 0 { 0..1 } else { 0..4 }) {
            0 => self.pick(&[Value::Null, json!("s"), json!(1), json!(1.5), json!(true)]),
            1 => json!([self.anything(depth - 1)]),
            _ => (0..2).map(|_| (self.pick(&NAMES), self.anything(depth - 1))).collect(),
        }
    }

    /// A value that the schema takes, with keys that it may or may not keep.
    pub fn value(&mut self, schema: &Value) -> Value {
        match text(&schema["type"]) {
            _ if schema["nullable"] == true && self.chance(25) => Value::Null,
            "string" if schema["enum"].is_array() => self.pick(items(&schema["enum"])),
            "string" => json!("s"),
            "integer" => json!(1),
            "number" => self.pick(&[json!(1), json!(1.5)]),
            "boolean" => json!(true),
            "array" => json!([self.value(&schema["items"])]),
            "object" => {
                let mut map = json!({});
                match &schema["additionalProperties"] {
                    Value::Bool(false) => {}
                    others @ Value::Object(_) => map[self.pick(&NAMES)] = self.value(others),
                    _ => map[self.pick(&NAMES)] = self.anything(2),
                }
                for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                    map[key] = self.value(field);
                }
                if schema[EMBEDDED] == true {
                    (map["apiVersion"], map["kind"]) = (json!("v1"), json!("K"));
                    map["metadata"] = json!({"name": "n", "labels": {"a": "b"}});
                }
                map
            }
            _ if schema[INT_OR_STRING] == true => self.pick(&[json!(1), json!("s")]),
            _ => std::iter::repeat_with(|| self.anything(2)).find(|it| !it.is_null()).unwrap(),
        }
    }
}

/// Takes off what the server would refuse, so that every generated schema is structural.
pub fn repair(mut schema: Value, has_defaults: bool) -> Value {
    for key in ["items", "additionalProperties"] {
        if schema[key].is_object() {
            schema[key] = repair(schema[key].take(), has_defaults);
        }
    }
    for field in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut())
    {
        *field = repair(field.take(), has_defaults);
    }
    let kind = text(&schema["type"]).to_owned();
    if kind.is_empty() && schema[INT_OR_STRING] != true {
        schema[PRESERVE] = true.into();
    }
    let (item, has_fields) =
        (schema["items"].clone(), schema["properties"].as_object().is_some_and(|it| !it.is_empty()));
    let is_list_type_valid = match text(&schema[LIST_TYPE]) {
        "set" => item["nullable"] != true && ["string", "integer"].contains(&text(&item["type"])),
        "map" => item["nullable"] != true && item["properties"].is_object(),
        _ => true,
    };
    let can_embed =
        kind == "object" && schema["additionalProperties"].is_null() && (has_fields || schema[PRESERVE] == true);
    for (key, is_valid) in [
        (PRESERVE, schema[INT_OR_STRING] != true),
        (EMBEDDED, can_embed),
        ("default", has_defaults && kind == "string"),
        (LIST_TYPE, kind == "array" && is_list_type_valid),
        ("x-kubernetes-list-map-keys", false),
        ("required", false),
        ("x-kubernetes-map-type", kind == "object"),
        ("x-kubernetes-validations", ["string", "integer", "boolean"].contains(&&*kind)),
    ] {
        if !is_valid {
            schema.as_object_mut().unwrap().remove(key);
        }
    }
    if schema[LIST_TYPE] == "map" {
        schema["x-kubernetes-list-map-keys"] = json!(["a"]);
        (schema["items"]["required"], schema["items"]["properties"]["a"]) = (json!(["a"]), json!({"type": "string"}));
    }
    if schema[EMBEDDED] == true {
        for (key, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            if let Some(field) = schema.pointer_mut(&format!("/properties/{key}")) {
                *field = json!({"type": kind});
            }
        }
    }
    schema
}

/// A malformed header in an embedded object can make the whole object unreadable, and every other pair in it too.
/// That has a test of its own.
pub fn is_readable(value: &Value, schema: &Value) -> bool {
    let has_header = || {
        let are_texts = |map: &Value| map.as_object().is_some_and(|it| it.values().all(Value::is_string));
        ["apiVersion", "kind"].iter().all(|key| value.get(key).is_none_or(Value::is_string))
            && value.get("metadata").is_none_or(|it| it.is_object() && it.get("labels").is_none_or(are_texts))
    };
    let below = |key| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
    (schema[EMBEDDED] != true || has_header())
        && value.as_object().into_iter().flatten().all(|(key, child)| is_readable(child, below(key)))
        && items(value).iter().all(|item| is_readable(item, &schema["items"]))
}

/// Whether anything that `before` has is missing from `after`, or is different there.
pub fn has_lost(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            before.iter().any(|(key, value)| after.get(key).is_none_or(|it| has_lost(value, it)))
        }
        (Value::Array(before), Value::Array(after)) => before.iter().zip(after).any(|(a, b)| has_lost(a, b)),
        _ => before != after,
    }
}

/// The pairs that any of the texts is about, where `lead` comes just before the pair's number.
pub fn numbers<'a>(texts: impl Iterator<Item = &'a str>, lead: &str) -> BTreeSet<usize> {
    let number = |text: &str| text.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    texts.filter_map(number).collect()
}

/// A CRD whose `spec` has a field for each schema.
pub fn crd_of_fields<'a>(step: &str, schemas: impl Iterator<Item = &'a Value>) -> String {
    let fields: Value = schemas.enumerate().map(|(at, schema)| (format!("p{at}"), schema.clone())).collect();
    // A default shows on every read, and so tells which schema the server is going by.
    let marker = json!({"type": "string", "default": step});
    let root =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, step: marker}});
    json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.$GROUP"},
            "spec": {"group": "$GROUP", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                     "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": root}}]},
        })
        .to_string()
}
