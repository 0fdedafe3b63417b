//! hookwright's reading of selectors, quantities, versions and kinds, beside that of the API server and of Helm.

use std::collections::BTreeSet;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::{
    Value, World, api, documents, eventually,
    fixtures::{crd, crd_of, widget},
    helm::{self, Helm},
    items, json, text,
};

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[23; 32]))
    }

    /// Joins one alternative from each of the parts, in which `|` separates the alternatives.
    fn text(&mut self, parts: &[&str]) -> String {
        let pick = |part: &&str| {
            let choices: Vec<_> = part.split('|').collect();
            choices[self.0.random_range(0..choices.len())].to_owned()
        };
        parts.iter().map(pick).collect()
    }
}

/// hookwright's result of a test, such as `below`, for each pair of a field's text and an operand.
fn verdicts(world: &World, test: &str, pairs: &[[String; 2]]) -> Vec<Option<bool>> {
    let data: Value = pairs.iter().enumerate().map(|(n, [value, _])| (format!("v{n}"), value.as_str())).collect();
    world.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}).to_string());
    let refusal = |(n, [_, operand]): (usize, &[String; 2])| {
        let test = json!({"field": format!(".data.v{n}"), test: operand});
        json!({"target": "cm/a", "where": test, "message": format!("holds({n})")})
    };
    let plan = json!({"stages": [{"refuse": pairs.iter().enumerate().map(refusal).collect::<Value>()}]});
    let log = world.hookwright("run", &plan.to_string()).exits(3).all();
    let verdict = |n| (!log.contains(&format!(".data.v{n} is"))).then(|| log.contains(&format!("holds({n})")));
    (0..pairs.len()).map(verdict).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn the_api_server_orders_quantities_in_the_same_way() {
    let (world, mut dice) = (World::new("quantities"), Dice::new());
    let rule = |method| format!("{{rule: '!quantity(self.a).{method}(quantity(self.b))', message: {method}}}");
    let schema = format!(
        "{{type: object, properties: {{a: {{type: string, maxLength: 40}}, b: {{type: string, maxLength: 40}}}},
          x-kubernetes-validations: [{}, {}]}}",
        rule("isLessThan"),
        rule("isGreaterThan")
    );
    let schema = format!("{{openAPIV3Schema: {{type: object, properties: {{spec: {schema}}}}}}}");
    world.apply(&crd_of(&[format!("{{name: v1, served: true, storage: true, schema: {schema}}}")], ""));
    let order = |[a, b]: &[String; 2]| {
        let mut widget = json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "spec": {"a": a, "b": b}});
        widget["metadata"] = json!({"name": "a"});
        let (code, reply) = api::send("POST", &world.path("widgets?dryRun=All"), api::JSON, &widget);
        let says = |method| {
            text(&reply["message"]).matches("isLessThan").count()
                + text(&reply["message"]).matches("isGreaterThan").count()
                == 1
                && text(&reply["message"]).contains(method)
        };
        (code == 201 || says("isLessThan") || says("isGreaterThan")).then(|| (says("isLessThan"), code == 201))
    };
    eventually("widgets are served", || order(&["1".into(), "1".into()]).is_some());

    let number = "1|1|1000|1024|0.001|0.5|500|1.5|1536|.5|1.|001|1048576|1.048576|0|0.0000000001|9223372036854775807";
    let units = ["|m|k|Ki|M|Mi|e3|e+06|E-3", "n|u|G|Gi|Ti|P|E|Ei|e0|e18"];
    let mut quantity = |n: usize, may_be_bare: bool| loop {
        let text = dice.text(&["||||||+|-", number, units[usize::from(n.is_multiple_of(4))]]);
        if may_be_bare || text.contains(char::is_alphabetic) {
            break text;
        }
    };
    let mut pairs: Vec<_> = (0..400).map(|n| [quantity(n, n % 2 == 0), quantity(n, n % 2 == 1)]).collect();
    let same = [["1Ki", "1024"], ["1.5Ki", "1536"], ["500m", ".5"], ["1Mi", "1.048576e+06"], ["0.0000000001", "1n"]];
    pairs.extend(same.map(|pair| pair.map(String::from)));
    let ours = verdicts(&world, "below", &pairs).into_iter().zip(verdicts(&world, "equals", &pairs));
    let mut compared = 0;
    for (pair, (is_below, is_equal)) in pairs.iter().zip(ours) {
        let theirs = order(pair).unwrap_or_else(|| panic!("the API server cannot read {pair:?}"));
        if let Some(ours) = is_below.zip(is_equal) {
            assert_eq!(ours, theirs, "whether {pair:?} are (below, equal)");
            compared += 1;
        }
    }
    assert!(compared > pairs.len() * 9 / 10, "only {compared} pairs were compared");
}

#[test]
#[ignore = "needs the test cluster"]
fn helm_orders_semantic_versions_in_the_same_way() {
    let (world, mut dice) = (World::new("versions"), Dice::new());
    let prerelease =
        "||||-alpha|-alpha.1|-alpha.beta|-beta.2|-beta.11|-rc.1|-rc1|-RC.1|-rc2|-rc10|-0|-1|-0.3.7|-x.7|-dev";
    let mut version =
        || dice.text(&["||v", "1.|1.|1.|10.|2.", "9.|9.|9.|10.", "0|0|0|12", prerelease, "|||+build.5|+1.2.3"]);
    let pairs: Vec<_> = (0..600).map(|_| [version(), version()]).collect();
    // The first constraint has a prerelease, without which Helm leaves every prerelease out.
    let template = r#"{{- $all := list }}
{{- range .Values.pairs }}{{ $all = append $all (semverCompare (print ">=0.0.0-0, <" (last .)) (first .)) }}{{ end }}
below: {{ toJson $all }}"#;
    world.file("judge/Chart.yaml", "{apiVersion: v2, name: judge, version: 1.0.0}");
    world.file("judge/values.yaml", &json!({"pairs": pairs}).to_string());
    world.file("judge/templates/all.yaml", template);
    let theirs = Helm::V4.template(&world, "judge").remove(0);

    let mut compared = 0;
    for ((pair, ours), theirs) in pairs.iter().zip(verdicts(&world, "below", &pairs)).zip(items(&theirs["below"])) {
        assert!(ours.is_none_or(|ours| *theirs == ours), "{pair:?}: Helm says {theirs}");
        assert!(ours.is_some() || pair.concat().contains('-'), "{pair:?} were not compared");
        compared += usize::from(ours.is_some());
    }
    eprintln!("{compared} of {} pairs were compared", pairs.len());
    assert!(compared > pairs.len() * 9 / 10);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_api_server_selects_the_same_objects_by_label() {
    let (world, mut dice) = (World::new("selectors"), Dice::new());
    let object = |n| {
        let mut labels = dice.text(&["|a: x,|a: z,|a: in,|a: '',", "|b.example/c: x,|b.example/c: '1',", "|in: x,"]);
        labels += "set: all";
        documents(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: o{n}, labels: {{{labels}}}}}}}"))
            .remove(0)
    };
    let objects: Vec<_> = (0..8).map(object).collect();
    let mut expression = || {
        let operation = "||=x|==z|!=x| = x |=in|=1| in (x)| in (x, z)| notin (1,x)| in(z)| notin (in)|=| in ()| in (x,)|>1|=x=z| x| in x|=-x";
        dice.text(&["|||||||!|! | ", "a|a|a|b.example/c|b.example/c|in|none|A_b|B.example/c|", operation])
    };
    let selectors = (0..240).map(|n| if n % 3 == 0 { [expression(), expression()].join(",") } else { expression() });
    let plan = |apply: &[Value], selectors: &[String]| {
        let patch = |(n, selector)| json!({"target": "cm", "selector": selector, "where": {"field": ".metadata.labels.set", "exists": true}, "merge": {"data": {format!("s{n}"): "x"}}});
        json!({"stages": [{"apply": apply, "patch": selectors.iter().enumerate().map(patch).collect::<Value>()}]})
            .to_string()
    };
    let is_taken =
        |selector: &String| world.hookwright("validate", &plan(&[], std::slice::from_ref(selector))).code == Some(0);
    let selectors: Vec<_> = selectors.collect::<BTreeSet<_>>().into_iter().filter(is_taken).collect();
    assert!(selectors.len() > 40, "{selectors:?}");

    // A diff matches the objects that do not exist yet by itself, and a run leaves that to the API server.
    let diff = world.hookwright("diff -o json", &plan(&objects, &selectors)).exits(1).json();
    world.hookwright("run", &plan(&objects, &selectors)).ok();
    let stored = world.get("configmaps?labelSelector=set");
    for (n, selector) in selectors.iter().enumerate() {
        let encoded: Vec<_> = selector.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let listed = world.get(&format!("configmaps?labelSelector={},set", encoded.concat()));
        let name = |object: &Value| text(&object["metadata"]["name"]).to_owned();
        let theirs: BTreeSet<_> = items(&listed["items"]).iter().map(name).collect();
        let patched = items(&stored["items"]).iter().filter(|object| object["data"][format!("s{n}")] == "x");
        assert_eq!(patched.map(name).collect::<BTreeSet<_>>(), theirs, "a run, with {selector:?}");
        let predicted =
            items(&diff["results"]).iter().filter(|result| text(&result["diff"]).contains(&format!(" s{n}: ")));
        let predicted: BTreeSet<_> = predicted.map(|result| text(&result["name"]).to_owned()).collect();
        assert_eq!(predicted, theirs, "a diff, with {selector:?}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_table_of_built_in_kinds_has_all_that_the_api_server_stores() {
    let world = World::new("discovery");
    helm::parent(&world, "app", &[("templates/tables.yaml", r#"{{ include "hookwright.tables" . }}"#)]);
    let table = Helm::V4.template(&world, "app").remove(0)["builtInKinds"].take();

    let services = world.get("apiservices");
    let is_built_in =
        |service: &&Value| service["metadata"]["labels"]["kube-aggregator.kubernetes.io/automanaged"] == "onstart";
    let mut seen = 0;
    for spec in items(&services["items"]).iter().filter(is_built_in).map(|service| &service["spec"]) {
        let (group, version) = (text(&spec["group"]), text(&spec["version"]));
        let served = world.get(&if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/{version}") });
        for resource in
            items(&served["resources"]).iter().filter(|resource| items(&resource["verbs"]).contains(&"patch".into()))
        {
            if text(&resource["name"]).contains('/') {
                continue;
            }
            let ours = items(&table).iter().find(|kind| kind["group"] == group && kind["resource"] == resource["name"]);
            let ours = ours.unwrap_or_else(|| panic!("the table lacks {}.{group}", resource["name"]));
            let facts = |kind: &Value| json!([kind["kind"], kind["namespaced"], items(&kind["shortNames"])]);
            assert_eq!(facts(ours), facts(resource));
            seen += 1;
        }
    }
    assert!(seen > 45, "{seen}");
}

#[test]
#[ignore = "needs the test cluster"]
fn kubectl_reads_numbers_and_merge_keys_in_the_same_way() {
    let (world, mut dice) = (World::new("yaml"), Dice::new());
    world.apply(&crd("values: {x-kubernetes-preserve-unknown-fields: true}"));
    let mut values = vec!["one: &one {a: 1, b: 1}".to_owned(), "two: &two {b: 2, c: 2}".to_owned()];
    for n in 0..200 {
        let number = dice.text(&["||-|+", "4821|1|7|12.5|.5", "|e|e|E|e+|e-", "|3|903|309|1000"]);
        let merges = "<<: *one|<<: [*one, *two]|<<: [*two, *one]|<<: {a: 3}";
        let map = dice.text(&["|a: 0, |b: {d: 0}, ", merges, "|, c: 4|, e: 4"]);
        values.extend([format!("n{n}: {number}"), format!("m{n}: {{{map}}}")]);
    }
    let manifest = |name| format!("---\n{}", widget(name, &format!("values: {{{}}}", values.join(", "))));
    world.kubectl("apply --server-side --validate=false -f -", &manifest("theirs")).ok();
    world.file("ours.yaml", &manifest("ours"));
    world.hookwright("run", "stages: [{apply: [ours.yaml]}]").ok();
    let [ours, theirs] = ["ours", "theirs"].map(|name| world.get(&format!("widgets/{name}"))["spec"]["values"].take());
    for entry in &values {
        let key = entry.split(':').next().unwrap();
        assert!(ours[key] == theirs[key] && !ours[key].is_null(), "{entry} is {}, not {}", ours[key], theirs[key]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_star_in_a_name_is_refused_exactly_where_the_api_server_refuses_it() {
    let world = World::new("star-names");
    helm::parent(&world, "app", &[("templates/tables.yaml", r#"{{ include "hookwright.tables" . }}"#)]);
    let table = Helm::V4.template(&world, "app").remove(0)["builtInKinds"].take();
    let mut verdicts = BTreeSet::new();
    for kind in items(&table) {
        let (group, resource) = (text(&kind["group"]), text(&kind["resource"]));
        let api = if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/v1") };
        let path =
            format!("{api}/{}{resource}?dryRun=All", if kind["namespaced"] == true { "namespaces/$NS/" } else { "" });
        let (code, reply) = api::send("POST", &world.path(&path), api::JSON, &json!({"metadata": {"name": "a*"}}));
        if ![201, 422].contains(&code) {
            continue;
        }
        let is_refused = items(&reply["details"]["causes"]).iter().any(|cause| cause["field"] == "metadata.name");
        let plan = format!("stages: [{{refuse: ['{resource}.{group}/a*']}}]");
        let ours = world.hookwright("validate", &plan);
        assert_eq!(ours.code == Some(2), is_refused, "{resource}.{group}: {}\n{}", reply["message"], ours.all());
        verdicts.insert(is_refused);
    }
    assert_eq!(verdicts.len(), 2);
}
