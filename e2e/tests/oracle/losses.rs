//! CRD safety against its oracle: for generated pairs of schemas, the verdict is what the API server then does.

use super::{
    PAIRS_PER_CRD, count_of_pairs,
    schemas::{EMBEDDED, Generator, PRESERVE, crd_of_fields, has_lost, is_readable, numbers, repair},
};
use crate::support::{
    Value, World, api, eventually,
    fixtures::{self, CRD, WITH_CRD},
    items, json, text,
};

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

/// Returns how many pairs lost a value, how many had one retyped, and each disagreement.
fn try_out(world: &World, pairs: &[Pair]) -> (usize, usize, Vec<String>) {
    let crd = |step: &str, schema: fn(&Pair) -> &Value| crd_of_fields(step, pairs.iter().map(schema));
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
    let verdict = world.hookwright("diff --take-over --on-unsafe keep -o json", WITH_CRD).json();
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
    let count = count_of_pairs();
    let mut generator = Generator::new(14);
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
        world.hookwright("diff --take-over --on-unsafe keep", WITH_CRD).says("it drops .spec.inner.");
        let before = world.get("widgets/a")["spec"].clone();
        world.apply(&schema(true));
        eventually("the value cannot be read", || {
            api::send("GET", &world.path("widgets/a"), api::JSON, &Value::Null).1["spec"] != before
        });
        world.apply(&schema(false));
    }
}
