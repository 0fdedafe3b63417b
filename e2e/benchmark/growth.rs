//! Each kind of work at its usual size and at ten times that. One run each, unless a row says otherwise.

use std::thread;

use crate::{
    CRDS, identities,
    measure::{ROUNDS, Sample, cells, hookwright, quiet, summary},
    remove_crds, spire_webhook,
    support::{World, api, fixtures, json},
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
}

fn migration(count: usize) -> Sample {
    let (world, size) = (&World::new(&format!("migrate{count}")), "size: {type: integer}");
    world.apply(&fixtures::crd(size));
    thread::scope(|scope| {
        for lane in 0..8 {
            scope.spawn(move || {
                for n in (lane..count).step_by(8) {
                    let widget = json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "metadata": {"name": format!("w{n}")}, "spec": {"size": n}});
                    api::must("POST", &world.path("widgets"), api::JSON, &widget);
                }
            });
        }
    });
    world.file("crd.yaml", &fixtures::crd_of(&[fixtures::version("v2", true, size)], ""));
    quiet();
    hookwright(world, "run", "crds: {paths: [crd.yaml], migrate: true}")
}
