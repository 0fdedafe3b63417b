//! CRD safety against its oracle: for generated pairs of schemas, the verdict is what the API server then does.
//!
//! `E2E_ORACLE_PAIRS` asks for more pairs.

use std::collections::BTreeSet;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::{
    Value, World, api, eventually,
    fixtures::{self, CRD, WITH_CRD},
    items, json, text,
};

/// Each is one field of one CRD, and of its one object.
const PAIRS_PER_CRD: usize = 100;
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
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

struct Generator(TestRng);

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.random_range(0..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())].clone()
    }

    fn schema(&mut self, depth: u32) -> Value {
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

    fn changed(&mut self, schema: &Value) -> Value {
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
    fn value(&mut self, schema: &Value) -> Value {
        match text(&schema["type"]) {
            _ if schema["nullable"] == true && self.chance(25) => Value::Null,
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
fn repair(mut schema: Value, has_defaults: bool) -> Value {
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

struct Pair {
    /// What the object was written under. If that is not `old`, the object may hold anything.
    first: Value,
    old: Value,
    new: Value,
    value: Value,
}

impl Pair {
    fn new(generator: &mut Generator) -> Self {
        let has_past = generator.chance(35);
        let old = repair(generator.schema(3), !has_past);
        let (new, earlier) = (repair(generator.changed(&old), true), repair(generator.changed(&old), false));
        if has_past {
            Self { first: json!({PRESERVE: true, "nullable": true}), value: generator.value(&earlier), old, new }
        } else {
            Self { first: old.clone(), value: generator.value(&old), old, new }
        }
    }
}

/// A malformed header in an embedded object can make the whole object unreadable, and every other pair in it too.
/// That has a test of its own.
fn is_readable(value: &Value, schema: &Value) -> bool {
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
fn has_lost(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            before.iter().any(|(key, value)| after.get(key).is_none_or(|it| has_lost(value, it)))
        }
        (Value::Array(before), Value::Array(after)) => before.iter().zip(after).any(|(a, b)| has_lost(a, b)),
        _ => before != after,
    }
}

/// The pairs that any of the texts is about, where `lead` comes just before the pair's number.
fn numbers<'a>(texts: impl Iterator<Item = &'a str>, lead: &str) -> BTreeSet<usize> {
    let number = |text: &str| text.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    texts.filter_map(number).collect()
}

/// Returns how many pairs lost a value, how many had one retyped, and each disagreement.
fn try_out(world: &World, pairs: &[Pair]) -> (usize, usize, Vec<String>) {
    let crd = |step: &str, schema: fn(&Pair) -> &Value| {
        let fields: Value =
            pairs.iter().enumerate().map(|(at, pair)| (format!("p{at}"), schema(pair).clone())).collect();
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
    };
    let read_under = |step: &str, schema| {
        world.apply(&crd(step, schema));
        eventually("the schema is in force", || world.get("widgets/a")[step] == step);
        world.get("widgets/a")["spec"].clone()
    };
    let widget = |name, spec: &Value| json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "metadata": {"name": name}, "spec": spec});

    world.apply(&crd("first", |pair| &pair.first));
    let spec = pairs.iter().enumerate().map(|(at, pair)| (format!("p{at}"), pair.value.clone())).collect();
    eventually("the kind is served", || world.has("widgets"));
    api::must("POST", &world.path("widgets"), api::JSON, &widget("a", &spec));
    let before = read_under("old", |pair| &pair.old);

    world.file("crd.yaml", &crd("new", |pair| &pair.new));
    let verdict = world.hookwright("diff --on-unsafe keep -o json", WITH_CRD).json();
    assert!(verdict["failure"].is_null(), "{verdict}");
    let notes = || items(&verdict["results"][0]["notes"]).iter().map(text).filter(|note| note.contains(", used by "));
    let (dropped, retyped) = (numbers(notes(), "it drops .spec.p"), numbers(notes(), "it retypes .spec.p"));

    let after = read_under("new", |pair| &pair.new);
    let (code, reply) = api::send("POST", &world.path("widgets?dryRun=All"), api::JSON, &widget("b", &after));
    assert!([201, 422].contains(&code), "{reply}");
    let causes =
        items(&reply["details"]["causes"]).iter().filter(|it| text(&it["message"]).contains("must be of type"));
    let mistyped = numbers(causes.map(|it| text(&it["field"])), "spec.p");

    let (mut pruned, mut disagreements) = (0, Vec::new());
    for (at, Pair { first, old, new, .. }) in pairs.iter().enumerate() {
        let key = format!("p{at}");
        let is_pruned = before.get(&key).is_some_and(|value| after.get(&key).is_none_or(|it| has_lost(value, it)));
        pruned += usize::from(is_pruned);
        let said = (dropped.contains(&at), retyped.contains(&at));
        // A value that was already invalid tells nothing about the new schema's types.
        let happened = (is_pruned, if first == old { mistyped.contains(&at) } else { said.1 });
        if said != happened {
            disagreements.push(format!(
                "(drops, retypes) was said to be {said:?}, and was {happened:?}\n  old: {old}\n  new: {new}\n  {} became {}",
                before[&key], after[&key]
            ));
        }
    }
    world.delete(CRD);
    (pruned, retyped.len(), disagreements)
}

#[test]
#[ignore = "needs the test cluster"]
fn the_verdict_on_generated_schemas_is_what_the_server_then_prunes_and_rejects() {
    let count = std::env::var("E2E_ORACLE_PAIRS").map_or(400, |it| it.parse().unwrap());
    let mut generator = Generator(TestRng::from_seed(RngAlgorithm::ChaCha, &[14; 32]));
    let is_fit = |pair: &Pair| is_readable(&pair.value, &pair.old) && is_readable(&pair.value, &pair.new);
    let pairs: Vec<_> = std::iter::repeat_with(|| Pair::new(&mut generator)).filter(is_fit).take(count).collect();
    let (mut pruned, mut retyped, mut disagreements) = (0, 0, Vec::new());
    for (number, pairs) in pairs.chunks(PAIRS_PER_CRD).enumerate() {
        let result = try_out(&World::new(&format!("oracle-{number}")), pairs);
        (pruned, retyped) = (pruned + result.0, retyped + result.1);
        disagreements.extend(result.2);
    }
    eprintln!("{count} pairs: {pruned} lost a value, {retyped} had one retyped, {} disagree", disagreements.len());
    disagreements.sort_by_key(String::len);
    assert!(disagreements.is_empty(), "{:.8000}", disagreements.join("\n"));
    assert!((count / 10..count * 3 / 4).contains(&pruned) && retyped > count / 20, "the pairs are too much alike");
}

#[test]
#[ignore = "needs the test cluster"]
fn embedding_that_would_cost_a_malformed_header_is_refused() {
    for (number, header) in ["kind: 1", "metadata: text", "metadata: {labels: {a: 1}}"].into_iter().enumerate() {
        let world = World::new(&format!("oracle-header-{number}"));
        let schema = |is_embedded| {
            fixtures::crd(&format!("inner: {{type: object, {PRESERVE}: true, {EMBEDDED}: {is_embedded}}}"))
        };
        world.apply(&schema(false));
        world.apply(&fixtures::widget("a", &format!("inner: {{{header}}}")));
        world.file("crd.yaml", &schema(true));
        world.hookwright("diff --on-unsafe keep", WITH_CRD).says("it drops .spec.inner.");
        let before = world.get("widgets/a")["spec"].clone();
        world.apply(&schema(true));
        eventually("the value cannot be read", || {
            api::send("GET", &world.path("widgets/a"), api::JSON, &Value::Null).1["spec"] != before
        });
        world.apply(&schema(false));
    }
}
