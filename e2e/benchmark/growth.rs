//! Each kind of work at its usual size and at ten times that. One run each, unless a row says otherwise.

use std::thread;

use crate::{
    CRDS, identities,
    measure::{ROUNDS, Sample, cells, differing, hookwright, quiet, refused, summary},
    remove_crds, spire_webhook,
    support::{Value, World, api, fixtures, json},
    tenfold,
};

fn row(work: &str, [usual, large]: [Sample; 2]) {
    println!("| {work} | {} | {} | {:.1} |", cells(usual), cells(large), large.seconds / usual.seconds);
}

/// A row for the first run of each plan, and one for the second.
fn twice(world: &World, work: &str, plans: [String; 2], reset: impl Fn()) {
    let [usual, large] = plans.map(|plan| {
        reset();
        [(); 2].map(|()| {
            quiet();
            hookwright(world, "run", &plan)
        })
    });
    row(work, [usual[0], large[0]]);
    row("The same, unchanged", [usual[1], large[1]]);
}

pub fn all(world: &World) {
    println!("| Work | Usual | Peak memory | Tenfold | Peak memory | Times longer |\n|---|---|---|---|---|---|");
    let certificates = |count| {
        let each = (0..count).map(|n| format!("{{secret: of{count}-{n}, service: a, inject: [cm/of{count}-{n}]}}"));
        format!("certificates: [{}]", each.collect::<Vec<_>>().join(", "))
    };
    twice(world, "10 and 100 certificates, each with its CA and a target", [10, 100].map(certificates), || ());

    let validation = |count| summary(&[(); ROUNDS].map(|()| hookwright(world, "validate", &certificates(count))));
    row("`validate` of 1,000 and 10,000 certificates (median)", [1_000, 10_000].map(validation));

    let hashes = |count| {
        let keys: Value = (0..count).map(|n| (format!("h{n}"), json!({"bcrypt": "password"}))).collect();
        let mut plan = json!({"secrets": [{"secret": format!("hashes{count}"), "keys": keys}]});
        plan["secrets"][0]["keys"]["password"] = json!({"random": 16});
        plan.to_string()
    };
    twice(world, "4 and 40 bcrypt hashes of one password", [4, 40].map(hashes), || ());

    let (webhook, tls) = spire_webhook(world);
    webhook.serve(&tls.cert, &tls.key);
    twice(world, "100 and 1,000 ClusterSPIFFEIDs", [100, 1_000].map(|count| identities(count, "a")), || {
        remove_crds(world);
        world.delete("configmaps/spire-hookwright-inventory");
        world.hookwright("run", "").ok();
    });

    let spire = format!("crds: {{embedded: true}}\n{}", identities(3, "a"));
    let unchanged = || {
        quiet();
        summary(&[(); ROUNDS * 3].map(|()| hookwright(world, "run", &spire)))
    };
    world.delete("configmaps/spire-hookwright-inventory");
    let alone = unchanged();
    let others =
        (0..500).map(|n| format!("---\n{}", fixtures::crd("").replace("$GROUP", &format!("g{n}.example.com"))));
    world.file("others.yaml", &others.collect::<String>());
    hookwright(world, "run", "crds: {paths: [others.yaml]}");
    row("The SPIRE plan, unchanged, beside 0 and 500 unrelated CRDs (median)", [alone, unchanged()]);

    tenfold(world);
    twice(world, "4.5 and 45 MB of CRDs", [CRDS.into(), "crds: {paths: [tenfold]}".into()], || remove_crds(world));
    remove_crds(world);
    row("A migration of 5,000 and 50,000 objects", [5_000, 50_000].map(migration));
    selections();
    limits(world);
    large_input();
}

/// Input just within each limit that docs/troubleshooting.md states.
fn limits(world: &World) {
    let object = |n: usize, body: &str| {
        format!("---\n{{apiVersion: a.example/v1, kind: A, metadata: {{name: a{n}}}, spec: {body}}}\n")
    };
    let text = "x".repeat(1_000_000);
    println!("\n| `validate` at a limit | Time | Peak memory |\n|---|---|---|");
    for (limit, content) in [
        ("One file of 64 MiB", (0..67).map(|n| object(n, &text)).collect::<String>()),
        ("50,000 objects", (0..50_000).map(|n| object(n, "a")).collect()),
        ("70,000 maps in one document", object(0, &format!("[{}]", "{a: b},".repeat(69_990)))),
        ("300,000 nodes in one document", object(0, &format!("[{}]", "a,".repeat(299_980)))),
        ("150,000 nodes under an anchor", object(0, &format!("&a [{}]", "a,".repeat(150_000)))),
    ] {
        world.file("limit.yaml", &content);
        println!("| {limit} | {} |", cells(hookwright(world, "validate", "stages: [{apply: [limit.yaml]}]")));
    }
}

/// The two kinds of input that take the most memory for their size.
pub fn large_input() {
    let world = &World::new("large");
    println!("\n| Large input | Time | Peak memory |\n|---|---|---|");
    world.apply(&fixtures::crd(
        "results: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
    ));
    let result = |n| json!({"rule": format!("rule{n}"), "result": "pass", "time": {"s": 1}, "labels": {"a": "b"}});
    let report = json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "spec": {"results": (0..9_000).map(result).collect::<Value>()}});
    create(world, "widgets", 10, |_| report.clone());
    let target = "target: widgets.$GROUP, all: true, where: {field: .spec.results, exists: true}";
    for (verb, more) in [("patch", "merge: {metadata: {labels: {a: b}}}"), ("delete", "")] {
        let sample = hookwright(world, "run", &format!("stages: [{{{verb}: [{{{target}, {more}}}]}}]"));
        println!("| `{verb}` of ten custom resources of 650 kB, each with 27,000 maps | {} |", cells(sample));
    }
    let named =
        |n| format!("---\n{}\n", report.to_string().replacen('{', &format!(r#"{{"metadata":{{"name":"w{n}"}},"#), 1));
    world.file("reports.yaml", &(0..10).map(named).collect::<String>());
    for work in ["`apply` of the same", "The same, unchanged"] {
        println!("| {work} | {} |", cells(hookwright(world, "run", "stages: [{apply: [reports.yaml]}]")));
    }

    println!("| Injecting a CA into fifty CRDs of 450 kB | {} |", cells(injection(world)));

    world.file("packed/0.yaml", &"\n".repeat(80 << 20));
    world.tool("gzip", "packed/0.yaml").ok();
    for n in 1..4 {
        world.tool("cp", &format!("packed/0.yaml.gz packed/{n}.yaml.gz")).ok();
    }
    println!(
        "| Refusing four packed files that each exceed 64 MiB | {} |",
        cells(refused(world, "crds: {paths: [packed]}"))
    );
}

fn injection(world: &World) -> Sample {
    let field = |n| format!("f{n}: {{type: string, description: {}}}", "x".repeat(100));
    let versions = [fixtures::version("v1", true, &(0..3_200).map(field).collect::<Vec<_>>().join(", "))];
    let client = "clientConfig: {service: {name: a, namespace: $NS}}";
    let conversion =
        format!("conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], {client}}}}},");
    let mut targets = Vec::new();
    for n in 0..50 {
        world.apply(&fixtures::crd_of(&versions, &conversion).replace("$GROUP", &format!("g{n}.$GROUP")));
        targets.push(format!("crd/widgets.g{n}.$GROUP"));
    }
    quiet();
    hookwright(world, "run", &format!("certificates: [{{secret: tls, service: a, inject: [{}]}}]", targets.join(", ")))
}

/// Each object has 2 kB of data, and `where` is on that, so all of each is read. One in a hundred matches.
fn selections() {
    let worlds = [1_000, 10_000].map(|count| {
        let world = World::new(&format!("select{count}"));
        create(
            &world,
            "configmaps",
            count,
            |n| json!({"data": {"group": (n % 100).to_string(), "fill": "x".repeat(2_000)}}),
        );
        world
    });
    let target = |group| format!("target: cm, all: true, where: {{field: .data.group, equals: {group}}}");
    for (verb, entry) in [
        ("refuse", target("none")),
        ("wait", target("none") + ", for: absent"),
        ("patch", target("1") + ", merge: {data: {seen: 'yes'}}"),
        ("delete", target("1")),
    ] {
        let plan = format!("stages: [{{{verb}: [{{{entry}}}]}}]");
        let samples = worlds.each_ref().map(|world| hookwright(world, "run", &plan));
        row(&format!("`{verb}` among 1,000 and 10,000 ConfigMaps"), samples);
    }
    let plan = "stages: [{phase: cleanup, delete: [{target: cm, all: true}]}]";
    row("`diff` of deleting them all", worlds.each_ref().map(|world| differing(world, "--phase cleanup", plan)));
    row("Deleting them all", worlds.each_ref().map(|world| hookwright(world, "cleanup", plan)));
}

fn create(world: &World, plural: &str, count: usize, object: impl Fn(usize) -> Value + Sync) {
    let lane = |first| {
        for n in (first..count).step_by(8) {
            let mut object = object(n);
            object["metadata"] = json!({"name": format!("w{n}")});
            api::must("POST", &world.path(plural), api::JSON, &object);
        }
    };
    thread::scope(|scope| (0..8).for_each(|first| drop(scope.spawn(move || lane(first)))));
}

fn migration(count: usize) -> Sample {
    let (world, size) = (&World::new(&format!("migrate{count}")), "size: {type: integer}");
    world.apply(&fixtures::crd(size));
    create(
        world,
        "widgets",
        count,
        |n| json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "spec": {"size": n}}),
    );
    world.file("crd.yaml", &fixtures::crd_of(&[fixtures::version("v2", true, size)], ""));
    quiet();
    hookwright(world, "run", "crds: {paths: [crd.yaml], migrate: true}")
}

/// CRDs with no objects, so that only the fixed cost of a migration shows.
pub fn many_migrations() {
    let world = &World::new("migrations");
    let [one, forty] = [1, 40].map(|count| {
        let write = |version: &str| {
            let crd = fixtures::crd_of(&[fixtures::version(version, true, "size: {type: integer}")], "");
            let crds = (0..count).map(|n| format!("---\n{}", crd.replace("$GROUP", &format!("g{n}.$GROUP"))));
            world.file("crds.yaml", &crds.collect::<String>());
        };
        summary(&[(); 3].map(|()| {
            remove_crds(world);
            write("v1");
            hookwright(world, "run", "crds: {paths: [crds.yaml]}");
            write("v2");
            quiet();
            hookwright(world, "run", "crds: {paths: [crds.yaml], migrate: true}")
        }))
    });
    println!("\n| Work | One | Peak memory | Forty | Peak memory | Times longer |\n|---|---|---|---|---|---|");
    row("A migration of empty CRDs (median of three)", [one, forty]);
}
