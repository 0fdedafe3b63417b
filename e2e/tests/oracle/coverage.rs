//! One schema covers another if the API server takes and keeps every value of the other under it.

use std::collections::BTreeSet;

use super::{
    PAIRS_PER_CRD, count_of_pairs,
    schemas::{Generator, PRESERVE, crd_of_fields, has_lost, is_readable, numbers, repair},
};
use crate::support::{
    Value, World, api, eventually,
    fixtures::{CRD, WITH_CRD},
    items, json, text,
};

/// A gap may show in only some of the values that a schema takes.
const VALUES_PER_PAIR: usize = 40;
/// The API server now and then closes the connection on one of these objects, which then gives no verdict.
const DROPPED: u16 = 0;

/// Gives strings a new list of enum values: some of them in a new schema, and in a changed one, some that have a list.
fn vary_enums(generator: &mut Generator, schema: &mut Value, is_new: bool) {
    if schema["type"] == "string" && (is_new || schema["enum"].is_array()) && generator.chance(50) {
        schema["enum"] = generator.pick(&[json!(["s"]), json!(["s", "t"]), json!(["u", "s"])]);
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    for (key, child) in keywords {
        match key.as_str() {
            "items" | "additionalProperties" => vary_enums(generator, child, is_new),
            "properties" => {
                let is_ordinary = |(name, _): &(&String, &mut Value)| !["apiVersion", "kind"].contains(&name.as_str());
                for (_, field) in child.as_object_mut().unwrap().iter_mut().filter(is_ordinary) {
                    vary_enums(generator, field, is_new);
                }
            }
            _ => {}
        }
    }
}

/// Where two maps keep unknown keys, coverage goes by the fields that they name, which the API server cannot judge.
fn names_other_open_keys([old, new]: [&Value; 2], mut are_open: [bool; 2]) -> bool {
    for (is_open, schema) in are_open.iter_mut().zip([old, new]) {
        *is_open |= schema[PRESERVE] == true;
    }
    let names =
        |schema: &Value| schema["properties"].as_object().map(|it| it.keys().cloned().collect()).unwrap_or_default();
    let [old_names, new_names]: [BTreeSet<String>; 2] = [old, new].map(names);
    let in_both = |key: &str| old[key].is_object() && new[key].is_object();
    are_open == [true; 2] && old_names != new_names
        || in_both("items") && names_other_open_keys([&old["items"], &new["items"]], are_open)
        || old_names.union(&new_names).map(Some).chain([None]).any(|name| {
            let below = [old, new]
                .map(|it| name.and_then(|name| it["properties"].get(name)).unwrap_or(&it["additionalProperties"]));
            below.iter().all(|it| it.is_object()) && names_other_open_keys(below, [false; 2])
        })
}

/// Coverage does not count a null.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(list) => list.iter().filter(|it| !it.is_null()).map(without_nulls).collect(),
        _ => value.clone(),
    }
}

/// Returns the pairs in which hookwright finds a gap, and those in which the API server loses or rejects a value.
fn try_out(world: &World, generator: &mut Generator, pairs: &[[Value; 2]]) -> [BTreeSet<usize>; 2] {
    let crd = |step: &str, side: usize| crd_of_fields(step, pairs.iter().map(|pair| &pair[side]));
    let widget = |name: &str, spec: &Value| json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "metadata": {"name": name}, "spec": spec});
    let specs = || items(&world.get("widgets")["items"]).iter().map(|it| it["spec"].clone()).collect::<Vec<_>>();
    world.apply(&crd("old", 0));
    eventually("the kind is served", || world.has("widgets"));
    for number in 0..VALUES_PER_PAIR {
        let value = |(at, pair): (usize, &[Value; 2])| {
            let value = without_nulls(&generator.value(&pair[0]));
            (!value.is_null() && pair.iter().all(|schema| is_readable(&value, schema)))
                .then(|| (format!("p{at}"), value))
        };
        let spec: Value = pairs.iter().enumerate().filter_map(value).collect();
        let (code, reply) = api::send("POST", &world.path("widgets"), api::JSON, &widget(&format!("w{number}"), &spec));
        assert!([DROPPED, 201].contains(&code), "{reply}");
    }
    let before = specs();
    assert!(before.len() > VALUES_PER_PAIR / 2);

    world.file("crd.yaml", &crd("new", 1));
    let log = world.hookwright("diff --on-unsafe keep --log-level debug", WITH_CRD).stderr;
    let said = numbers(log.lines(), "only the cluster has .spec.p");

    world.apply(&crd("new", 1));
    eventually("the schema is in force", || world.get("widgets?limit=1")["items"][0]["new"] == "new");
    let mut happened = BTreeSet::new();
    for (before, after) in before.iter().zip(specs()) {
        let is_pruned =
            |at: &usize| before.get(format!("p{at}")).is_some_and(|value| has_lost(value, &after[format!("p{at}")]));
        happened.extend((0..pairs.len()).filter(is_pruned));
        let (code, reply) = api::send("POST", &world.path("widgets?dryRun=All"), api::JSON, &widget("again", &after));
        assert!([DROPPED, 201, 422].contains(&code), "{reply}");
        let is_a_gap = |cause: &&Value| {
            ["must be of type", "Unsupported value", "forbidden property"]
                .iter()
                .any(|it| text(&cause["message"]).contains(it))
        };
        happened.extend(numbers(
            items(&reply["details"]["causes"]).iter().filter(is_a_gap).map(|it| text(&it["field"])),
            "spec.p",
        ));
    }
    world.delete(CRD);
    [said, happened]
}

#[test]
#[ignore = "needs the test cluster"]
fn a_generated_schema_covers_another_exactly_if_the_server_keeps_and_accepts_its_values() {
    let (count, mut generator) = (count_of_pairs(), Generator::new(34));
    let (mut with_gap, mut missed, mut unconfirmed) = (0, Vec::new(), Vec::new());
    for number in 0..count / PAIRS_PER_CRD {
        let pair = || {
            let mut old = generator.schema(3);
            vary_enums(&mut generator, &mut old, true);
            let old = repair(old, false);
            let mut new = generator.changed(&old);
            vary_enums(&mut generator, &mut new, false);
            [old, repair(new, false)]
        };
        let pairs: Vec<_> = std::iter::repeat_with(pair)
            .filter(|pair| !names_other_open_keys(pair.each_ref(), [false; 2]))
            .take(PAIRS_PER_CRD)
            .collect();
        let [said, happened] = try_out(&World::new(&format!("covers-{number}")), &mut generator, &pairs);
        let describe = |at: &usize| format!("  old: {}\n  new: {}", pairs[*at][0], pairs[*at][1]);
        with_gap += happened.len();
        missed.extend(happened.difference(&said).map(describe));
        unconfirmed.extend(said.difference(&happened).map(describe));
    }
    eprintln!(
        "{count} pairs: {with_gap} have a gap, {} were missed, {} are unconfirmed",
        missed.len(),
        unconfirmed.len()
    );
    missed.sort_by_key(String::len);
    unconfirmed.sort_by_key(String::len);
    assert!(
        missed.is_empty(),
        "said to cover, but the server lost or rejected a value:\n{:.6000}",
        missed.join("\n\n")
    );
    // The generated values cannot reach every gap, such as one name among all that a free map takes.
    assert!(unconfirmed.len() <= count / 25, "no value showed the gap:\n{:.6000}", unconfirmed.join("\n\n"));
    assert!((count / 10..count * 3 / 4).contains(&with_gap), "the pairs are too much alike");
}
