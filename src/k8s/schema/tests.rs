use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::k8s::Object;

fn with_spec(spec: &Value) -> Value {
    json!({"type": "object", "properties": {"spec": spec}})
}

fn lost(spec: &Value, owned: &Value, old: &Value, new: &Value) -> Vec<String> {
    let object = Object(json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": owned}}]}, "spec": spec}));
    effects(&object, &with_spec(old), &with_spec(new)).iter().map(ToString::to_string).collect()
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

#[test]
fn a_changed_default_concerns_only_the_objects_that_may_have_got_it() {
    let with = |default: Value| {
        let mut mode = json!({"type": "string"});
        json_patch::merge(&mut mode, &json!({"default": default}));
        json!({"type": "object", "properties": {"mode": mode}})
    };
    let (none, auto, manual) = (with(Value::Null), with("auto".into()), with("manual".into()));
    let changed = ["changes the default of .spec.mode"];
    assert_eq!(lost(&json!({"mode": "auto"}), &json!({}), &auto, &manual), changed);
    assert_eq!(lost(&json!({"mode": "auto"}), &json!({}), &auto, &none), changed);
    assert_eq!(lost(&json!({}), &json!({}), &none, &auto), changed);
    assert_eq!(lost(&json!({"mode": "other"}), &json!({}), &auto, &manual), [""; 0]);
}

const KEYS: &str = "(a|b|\\*|kind|metadata|labels)";

fn schemas() -> impl Strategy<Value = Value> {
    let flags = ["nullable", "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"];
    let flagged = move |(mut schema, set): (Value, [bool; 3])| {
        flags.iter().zip(set).filter(|(_, is_set)| *is_set).for_each(|(flag, _)| schema[flag] = true.into());
        schema
    };
    let some = || prop::array::uniform3(prop::bool::weighted(0.25));
    let scalar = prop_oneof![
        "(string|integer|number)".prop_map(|name| json!({"type": name})),
        Just(json!({"x-kubernetes-int-or-string": true})),
        Just(json!({"type": "object", "additionalProperties": true})),
        Just(json!({"type": "string", "default": "s"})),
    ];
    (scalar, some()).prop_map(flagged).prop_recursive(3, 12, 3, move |inner| {
        let fields = prop::collection::btree_map(KEYS, inner.clone(), 0..3);
        let shapes = prop_oneof![
            3 => fields.prop_map(|fields| json!({"type": "object", "properties": fields})),
            1 => inner.clone().prop_map(|values| json!({"type": "object", "additionalProperties": values})),
            1 => inner.prop_map(|items| json!({"type": "array", "items": items})),
        ];
        (shapes, some()).prop_map(flagged)
    })
}

fn values() -> impl Strategy<Value = Value> {
    prop::sample::select(vec![Value::Null, json!(1), json!(1.5), json!("s")]).prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            3 => prop::collection::btree_map(KEYS, inner.clone(), 0..5).prop_map(|map| json!(map)),
            1 => prop::collection::vec(inner, 0..3).prop_map(Value::Array),
        ]
    })
}

/// The value as the server would serve it from this slot.
fn served(value: &Value, slot: slot::Slot, is_item: bool) -> Option<Value> {
    slot.keeps(slot::JsonType::of(value), is_item).then(|| match value {
        Value::Object(map) => {
            map.iter().filter_map(|(k, it)| Some((k, served(it, slot.field(Some(k)), false)?))).collect()
        }
        Value::Array(items) => items.iter().filter_map(|it| served(it, slot.item(), true)).collect(),
        _ => value.clone(),
    })
}

/// The schema with one of its keywords, at any depth, taken out.
fn without_one(schema: &Value, index: prop::sample::Index) -> Value {
    fn keywords(value: &Value, path: &str, into: &mut Vec<(String, String)>) {
        for (key, child) in value.as_object().into_iter().flatten() {
            into.push((path.into(), key.clone()));
            keywords(child, &format!("{path}/{key}"), into);
        }
    }
    let (mut all, mut schema) = (Vec::new(), schema.clone());
    keywords(&schema, "", &mut all);
    let (path, key) = index.get(&all);
    schema.pointer_mut(path).unwrap().as_object_mut().unwrap().remove(key);
    schema
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    /// Objects are read only if the schemas foretell a loss, so they must foretell every one.
    #[test]
    fn the_schemas_alone_foretell_every_loss(one in schemas(), other in schemas(), value in values(), index: prop::sample::Index) {
        let near = without_one(&one, index);
        for (old, new) in [(&one, &other), (&one, &near), (&near, &one)] {
            let (old, new) = (with_spec(old), with_spec(new));
            let object = Object(served(&json!({"spec": value}), slot::Slot::root(&old), false).unwrap());
            let found = effects(&object, &old, &new);
            prop_assert!(!found.iter().any(Effect::is_loss) || !compare(&old, &new).losses.is_empty(), "{:?}", found);
        }
        let same = compare(&one, &one);
        prop_assert!(same.losses.is_empty() && same.tightened.is_empty() && same.changed_defaults.is_empty());
    }
}
