use proptest::prelude::*;
use serde_json::json;

use super::*;

fn with_spec(spec: &Value) -> Value {
    json!({"type": "object", "properties": {"spec": spec}})
}

fn lost(spec: &Value, owned: &Value, old: &Value, new: &Value) -> Vec<String> {
    let object = Object(json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": owned}}]}, "spec": spec}));
    losses(&object, &with_spec(old), &with_spec(new)).iter().map(ToString::to_string).collect()
}

#[test]
fn widening_a_type_loses_nothing_and_narrowing_loses_only_what_does_not_fit() {
    let [integer, number, either] =
        [json!({"type": "integer"}), json!({"type": "number"}), json!({"x-kubernetes-int-or-string": true})];
    assert!(compare(&with_spec(&integer), &with_spec(&number)).losses.is_empty());
    assert!(compare(&with_spec(&integer), &with_spec(&either)).losses.is_empty());
    assert_eq!(lost(&json!(1), &json!({}), &either, &integer), [""; 0]);
    assert_eq!(lost(&json!("1"), &json!({}), &either, &integer), ["retypes .spec"]);
}

#[test]
fn a_default_in_a_keyed_list_is_use_only_if_someone_owns_it() {
    let list = |fields: Value| json!({"type": "array", "items": {"type": "object", "properties": fields}});
    let old = list(json!({"name": {"type": "string"}, "mode": {"type": "string", "default": "auto"}}));
    let new = list(json!({"name": {"type": "string"}}));
    let (spec, dropped) = (json!([{"name": "a", "mode": "auto"}]), ["drops .spec[].mode"]);
    assert_eq!(lost(&spec, &json!({r#"k:{"name":"a"}"#: {".": {}, "f:name": {}}}), &old, &new), [""; 0]);
    assert_eq!(lost(&spec, &json!({r#"k:{"name":"a"}"#: {"f:mode": {}}}), &old, &new), dropped);
    assert_eq!(lost(&spec, &json!({}), &old, &new), dropped, "an atomic list is owned whole");
}

#[test]
fn additional_properties_true_does_not_keep_what_is_nested() {
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let open = json!({"type": "object", "additionalProperties": true});
    assert_eq!(lost(&json!({"flat": 1}), &json!({}), &free, &open), [""; 0]);
    assert_eq!(lost(&json!({"a": {"deep": 1}}), &json!({}), &free, &open), ["drops .spec.*.*"]);
}

#[test]
fn only_tighter_validation_is_a_warning() {
    let loose = with_spec(&json!({"type": "string", "maxLength": 9, "enum": ["a", "b"]}));
    let mut tight = with_spec(
        &json!({"type": "string", "maxLength": 5, "enum": ["a"], "x-kubernetes-validations": [{"rule": "true"}]}),
    );
    tight["required"] = json!(["spec"]);
    let expected = [
        "the object: spec is now required",
        ".spec: new rule \"true\"",
        ".spec: stricter enum",
        ".spec: stricter maxLength",
    ];
    assert_eq!(compare(&loose, &tight).tightened, expected);
    assert_eq!(compare(&tight, &loose).tightened, [""; 0]);
}

fn schemas() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        "(string|integer|number)".prop_map(|name| json!({"type": name})),
        Just(json!({"x-kubernetes-int-or-string": true})),
        Just(json!({"x-kubernetes-preserve-unknown-fields": true})),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        let fields = (prop::collection::btree_map("[ab]", inner.clone(), 0..3), any::<bool>());
        prop_oneof![
            3 => fields.prop_map(|(fields, keeps)| json!({"type": "object", "properties": fields, "x-kubernetes-preserve-unknown-fields": keeps})),
            1 => inner.clone().prop_map(|values| json!({"type": "object", "additionalProperties": values})),
            1 => inner.prop_map(|items| json!({"type": "array", "items": items})),
        ]
    })
}

/// An object that `schema` accepts and keeps whole. `choices` picks among the possibilities.
fn example(schema: &Value, choices: &mut impl Iterator<Item = bool>) -> Value {
    let mut choose = || choices.next().unwrap_or_default();
    match schema["type"].text() {
        "integer" => json!(1),
        "number" => {
            if choose() {
                json!(1.5)
            } else {
                json!(1)
            }
        }
        "string" => json!("s"),
        "array" => json!([example(&schema["items"], choices)]),
        "object" => {
            let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
            let others = schema
                .get("additionalProperties")
                .or((schema["x-kubernetes-preserve-unknown-fields"] == true).then_some(&anything));
            let keys: Vec<_> = ["a", "b", "c"].into_iter().filter(|_| choose()).collect();
            keys.into_iter()
                .filter_map(|key| Some((key, example(schema["properties"].get(key).or(others)?, choices))))
                .collect()
        }
        _ if schema["x-kubernetes-int-or-string"] != true && choose() => json!({"a": [1]}),
        _ => {
            if choose() {
                json!(1)
            } else {
                json!("s")
            }
        }
    }
}

/// Written apart from the code under test: whether the server would store `value` under `schema` unchanged.
fn survives(value: &Value, schema: &Value) -> bool {
    let keeps = schema["x-kubernetes-preserve-unknown-fields"] == true;
    match (value, schema["type"].text()) {
        (_, "") => keeps || value.is_i64() || value.is_string(),
        (Value::Object(map), "object") => map.iter().all(|(key, child)| {
            schema["properties"].get(key).or(schema.get("additionalProperties")).map_or(keeps, |it| survives(child, it))
        }),
        (Value::Array(items), "array") => items.iter().all(|item| survives(item, &schema["items"])),
        (Value::String(_), "string") | (Value::Number(_), "number") => true,
        (_, name) => name == "integer" && value.is_i64(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    #[test]
    fn a_loss_is_found_exactly_when_there_is_one_and_the_schemas_alone_foretell_it(
        old in schemas(), new in schemas(), choices in prop::collection::vec(any::<bool>(), 40),
    ) {
        let spec = example(&old, &mut choices.into_iter());
        let found = lost(&spec, &json!({}), &old, &new);
        prop_assert_eq!(found.is_empty(), survives(&spec, &new), "{} {:?}", spec, found);
        prop_assert!(found.is_empty() || !compare(&with_spec(&old), &with_spec(&new)).losses.is_empty());
        let same = compare(&old, &old);
        prop_assert!(same.losses.is_empty() && same.tightened.is_empty());
    }
}
