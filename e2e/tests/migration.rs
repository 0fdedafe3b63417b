//! Moving stored objects to a new version.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use crate::support::{
    Value, World, api, encoded,
    fixtures::{CRD, Foreign, TLS_KEYS, WITH_CRD, configuration, crd, crd_of, version, widget},
    items, json, pause,
    proxy::{self, Harm},
    text,
    webhook::Webhook,
};

const MIGRATE: &str = "crds: {paths: [crd.yaml], migrate: true}\n";
const V2: &str = "/apis/$GROUP/v2/namespaces/$NS/widgets";

/// How many Widgets etcd holds at v1 and at v2.
pub fn stored(world: &World) -> [usize; 2] {
    let mut etcdctl =
        world.command("etcdctl", "get --prefix /registry/$GROUP/widgets/ --print-value-only --command-timeout 60s");
    let values = crate::support::process::start(&mut etcdctl, "").wait().ok().stdout;
    ["v1", "v2"].map(|it| {
        values.lines().filter(|line| line.starts_with(&world.fill(&format!(r#"{{"apiVersion":"$GROUP/{it}""#)))).count()
    })
}

fn versions(world: &World) -> Vec<(String, bool)> {
    items(&world.get(CRD)["spec"]["versions"])
        .iter()
        .map(|it| (text(&it["name"]).into(), it["storage"] == true))
        .collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn five_thousand_objects_migrate_under_a_writer_and_a_kill_and_none_is_lost() {
    const COUNT: usize = 5_000;
    let (world, fields) = (World::new("migrate"), "size: {type: integer}, beat: {type: integer}");
    world.file("crd.yaml", &crd(fields));
    world.converge(WITH_CRD);
    let manifest = |version, n: usize| json!({"apiVersion": world.fill(&format!("$GROUP/{version}")), "kind": "Widget", "metadata": {"name": format!("w{n}")}, "spec": {"size": n}});
    thread::scope(|scope| {
        for lane in 0..4 {
            let (world, manifest) = (&world, &manifest);
            scope.spawn(move || {
                for n in (lane..COUNT).step_by(4) {
                    api::must(
                        "PATCH",
                        &world.path(&format!("widgets/w{n}?fieldManager=owner")),
                        api::APPLY,
                        &manifest("v1", n),
                    );
                }
            });
        }
    });

    world.file("crd.yaml", &crd_of(&[version("v2", true, fields)], ""));
    world.act_with_least_rights("all", MIGRATE);
    world.converge_with("--phase pre", MIGRATE);
    assert_eq!(versions(&world), [("v2".into(), false), ("v1".into(), true)]);

    let is_done = AtomicBool::new(false);
    let beats = thread::scope(|scope| {
        // It writes v1 for as long as that is served, like a controller that is yet to be upgraded.
        let writer = scope.spawn(|| {
            let mut beats = std::collections::BTreeMap::new();
            for beat in (0..30_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let (n, patch) = (beat * 37 % COUNT, json!({"spec": {"beat": beat}}));
                let write =
                    |path: &str| api::send("PATCH", &world.path(&format!("{path}/w{n}")), api::MERGE, &patch).0 == 200;
                if write("widgets") || write(V2) {
                    beats.insert(n, beat);
                }
                pause(20);
            }
            beats
        });
        let mut first = world.start("run --phase post --timeout 10m", MIGRATE);
        crate::support::eventually("a third is rewritten", || {
            pause(500);
            stored(&world)[1] > COUNT / 3
        });
        first.kill();
        let [old, _] = stored(&world);
        let second = world.hookwright("run --phase post --timeout 10m", MIGRATE);
        is_done.store(true, Ordering::Relaxed);
        assert!(old > 0, "the kill came too late to test anything");
        second.ok().says("5000 objects seen");
        writer.join().unwrap()
    });

    assert_eq!(stored(&world), [0, COUNT]);
    assert_eq!(versions(&world), [("v2".into(), true)]);
    assert_eq!(world.get(CRD)["status"]["storedVersions"], json!(["v2"]));
    for object in items(&world.get(V2)["items"]) {
        let n: usize = text(&object["metadata"]["name"]).trim_start_matches('w').parse().unwrap();
        assert_eq!((&object["spec"]["size"], &object["spec"]["beat"]), (&json!(n), &json!(beats.get(&n))));
        assert!(
            items(&object["metadata"]["managedFields"]).iter().all(|it| text(&it["apiVersion"]).ends_with("/v2")),
            "{object}"
        );
    }
    api::must("PATCH", &world.path(&format!("{V2}/w7?fieldManager=owner")), api::APPLY, &manifest("v2", 7));
    world.converge(MIGRATE).never_says("configured");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_migration_that_would_erase_a_field_is_refused_before_storage_switches() {
    let world = World::new("migrate-erase");
    world.apply(&crd("size: {type: integer}, colour: {type: string}"));
    world.apply(&widget("a", "size: 1, colour: red"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, "size: {type: integer}")], ""));
    world.hookwright("diff", MIGRATE).exits(3).says("drops .spec.colour");
    world
        .hookwright("run", MIGRATE)
        .exits(3)
        .says(&world.fill(".spec.colour (storing v1 objects as v2), used by $NS/a"));
    world.hookwright("run --on-unsafe keep", MIGRATE).ok().says("storage is not switched");
    world.hookwright("run --phase post", MIGRATE).exits(3).says("storage is not switched");
    assert_eq!(world.get(CRD)["status"]["storedVersions"], json!(["v1"]));
    assert_eq!(world.get("widgets/a")["spec"]["colour"], "red");

    world.apply(&widget("a", "size: 1"));
    world.converge(MIGRATE);
    assert_eq!(stored(&world), [0, 1]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_must_answer_and_carry_every_field_before_storage_switches() {
    let (world, webhook) = (World::new("migrate-hook"), Webhook::listen());
    let old = "user: {type: string}, colour: {type: string}";
    world.apply(&crd(old));
    world.apply(&widget("a", "user: alpha"));
    world.apply(&widget("lossy", "user: beta, colour: red"));
    let conversion = format!(
        "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{{}}}}}}},",
        webhook.client("convert")
    );
    world.file(
        "crd.yaml",
        &crd_of(&[version("v1", false, old), version("v2", true, "owner: {type: string}")], &conversion),
    );
    let plan =
        format!("{MIGRATE}certificates: [{{secret: tls, ipAddresses: [127.0.0.1], inject: [crd/widgets.$GROUP]}}]");

    world.hookwright("run --timeout 8s", &plan).exits(4).says("migration");
    webhook.follow(&world, "tls", TLS_KEYS, std::time::Duration::ZERO);
    world
        .hookwright("run", &plan)
        .exits(3)
        .says(&world.fill("drops .spec.colour (storing v1 objects as v2), used by $NS/lossy"));
    assert_eq!(stored(&world), [2, 0]);

    world.delete("widgets/lossy");
    world.converge(&plan);
    assert_eq!(stored(&world), [0, 1]);
    assert_eq!(world.get(&format!("{V2}/a"))["spec"], json!({"owner": "alpha"}));
    assert_eq!(world.get("widgets/a")["spec"], json!({"user": "alpha"}), "v1 is still served");
    world.delete(CRD);
    crate::support::eventually("the CRD is gone", || !world.has(CRD));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_version_that_was_never_stored_is_dropped_only_with_its_managed_fields_relabelled() {
    let (world, size) = (World::new("never-stored"), "size: {type: integer}");
    world.file("crd.yaml", &crd_of(&[version("v1", false, size), version("v2", true, size)], ""));
    world.converge(WITH_CRD);
    world.apply(&widget("a", "size: 1"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, size)], ""));
    world.hookwright("run", WITH_CRD).exits(3).says("managedFields").says("crds.migrate");
    assert_eq!(versions(&world).len(), 2);

    world.converge(MIGRATE);
    world.apply(&widget("a", "size: 2").replace("/v1", "/v2"));

    world.file("crd.yaml", &crd(size));
    world.converge_with("--on-unsafe keep", MIGRATE);
    assert_eq!(versions(&world), [("v2".into(), true)], "a rollback never migrates backwards");
    assert_ne!(world.get(&format!("{V2}/a")), Value::Null);
}

#[test]
#[ignore = "needs the test cluster"]
fn objects_are_checked_even_if_another_tool_switched_storage_and_an_unserved_version_migrates() {
    let world = World::new("switched");
    let (old, new) = ("size: {type: integer}, colour: {type: string}", "size: {type: integer}");
    world.apply(&crd(old));
    world.apply(&widget("a", "size: 1, colour: red"));
    world.apply(&crd_of(&[version("v1", false, old), version("v2", true, new)], ""));
    let unserved = version("v1", false, old).replace("served: true", "served: false");
    world.file("crd.yaml", &crd_of(&[unserved, version("v2", true, new)], ""));
    world.hookwright("run", MIGRATE).exits(3).says("drops .spec.colour");
    assert_eq!(stored(&world), [1, 0]);

    world.patch("widgets/a", "spec: {colour: null}");
    world.converge(MIGRATE);
    assert_eq!(world.get(CRD)["spec"]["versions"][0]["served"], false);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_that_the_plan_drops_stays_until_the_objects_have_moved() {
    let (world, webhook) = (World::new("skip-release"), Webhook::listen());
    let (old, new) = (version("v1", true, "user: {type: string}"), version("v2", false, "owner: {type: string}"));
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    world.apply(&crd_of(&[old, new.clone()], &conversion));
    world.apply(&widget("a", "user: alpha"));

    world.file("crd.yaml", &crd_of(&[new.replace("storage: false", "storage: true")], ""));
    world.converge_with("--phase pre", MIGRATE);
    assert_eq!(world.get(&format!("{V2}/a"))["spec"]["owner"], "alpha");
    world.converge(MIGRATE);
    assert_eq!(world.get(CRD)["spec"]["conversion"]["strategy"], "None");
    assert_eq!(world.get(&format!("{V2}/a"))["spec"]["owner"], "alpha");
}

const USER: &str = "user: {type: string}, colour: {type: string}";

#[test]
#[ignore = "needs the test cluster"]
fn a_field_that_the_webhook_renames_stays_its_owners() {
    for (name, was_stored) in [("renamed", true), ("renamed-view", false)] {
        let (world, webhook) = (World::new(name), Webhook::listen());
        let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
        let new = |is_storage| version("v2", is_storage, &USER.replace("user", "owner"));
        world.apply(&crd_of(&[version("v1", was_stored, USER), new(!was_stored)], &conversion));
        world.apply(&widget("a", "user: alpha, colour: red"));
        world.file("crd.yaml", &crd_of(&[new(true)], ""));
        world.act_with_least_rights("all", MIGRATE);
        world.converge(MIGRATE);

        assert_eq!(world.get(&format!("{V2}/a"))["spec"], json!({"owner": "alpha", "colour": "red"}));
        world.apply(&widget("a", "colour: red").replace("/v1", "/v2"));
        assert_eq!(world.get(&format!("{V2}/a"))["spec"], json!({"colour": "red"}));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn under_a_webhook_that_stamps_every_write_each_object_is_written_once() {
    let (world, webhook) = (World::new("migrate-stamped"), Webhook::listen());
    webhook.stamp_widgets(&world, &Foreign::new(&world, "ec", "IP:127.0.0.1"), &crd(USER));
    world.apply(&[widget("a", "user: a"), widget("b", "user: b")].join("\n---\n"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, USER)], ""));
    world.hookwright("run", MIGRATE).ok();
    assert_eq!(stored(&world), [0, 2]);
    assert_eq!(world.writes().iter().filter(|it| it.contains("/widgets/")).count(), 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_that_changes_during_the_check_is_checked_all_the_same() {
    let change = |world: &World, patch: Value| {
        let path = world.path("widgets/a");
        move || drop(api::must("PATCH", &path, api::MERGE, &patch))
    };
    // It gains a doomed field just before storage is switched.
    let world = World::new("changing");
    world.apply(&crd(USER));
    world.apply(&widget("a", "user: a"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, "user: {type: string}")], ""));
    world.hookwright("run --phase pre", MIGRATE).ok();
    let mut late = Some(change(&world, json!({"spec": {"colour": "red"}})));
    let via = proxy::start(&world, move |seen| {
        late.take_if(|_| seen.is_write()).inspect(|change| change());
        Harm::None
    });
    world
        .hookwright(&format!("run --phase post {via}"), MIGRATE)
        .exits(3)
        .says("no object is rewritten")
        .says("drops .spec.colour");
    assert_eq!(world.get("widgets/a")["spec"]["colour"], "red");

    // It changes between the reads at the two versions, and the webhook loses a field of it.
    let (world, webhook) = (World::new("changing-hook"), Webhook::listen());
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    world.apply(&crd(USER));
    world.apply(&widget("a", "user: alpha, colour: red"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, "owner: {type: string}")], &conversion));
    let touch = change(&world, json!({"metadata": {"labels": {"touched": "yes"}}}));
    let via = proxy::start(&world, move |seen| {
        seen.uri.contains("/v2/widgets?").then(&touch);
        Harm::None
    });
    world.hookwright(&format!("run {via}"), MIGRATE).exits(3).says("drops .spec.colour");
    assert_eq!(stored(&world), [1, 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn each_object_whose_rewrite_is_denied_is_named_and_the_old_version_stays() {
    let (world, webhook, owner) = (World::new("migrate-denied"), Webhook::listen(), "owner: {type: string}");
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&tls.cert, &tls.key);
    world.apply(&crd(owner));
    world.apply(&[widget("one", "owner: ''"), widget("fine", "owner: a"), widget("two", "owner: ''")].join("\n---\n"));
    world.apply(&configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Fail",
    ));
    world.file("crd.yaml", &crd_of(&[version("v2", true, owner)], ""));
    world.hookwright("run", MIGRATE).exits(3).says("/one -n").says("/two -n").says("fix or delete each");
    assert_eq!((stored(&world), versions(&world).len()), ([2, 1], 2));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_value_that_the_webhook_changes_must_come_back_whole_before_any_object_is_rewritten() {
    let (world, webhook) = (World::new("migrate-doubt"), Webhook::listen());
    let (old, new) = ("bytes: {type: integer}", "kilobytes: {type: integer}");
    world.apply(&crd(old));
    world.apply(&format!("{}\n---\n{}", widget("exact", "bytes: 3000"), widget("rounded", "bytes: 3500")));
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    world.file("crd.yaml", &crd_of(&[version("v1", false, old), version("v2", true, new)], &conversion));
    world.act_with_least_rights("all", MIGRATE);
    let refused = world.hookwright("run", MIGRATE).exits(3).says("loses .spec.bytes").says("/rounded");
    refused.never_says("/exact").says("switching storage back to v1");
    assert_eq!(stored(&world), [2, 0]);
    assert_eq!(versions(&world), [("v1".into(), true), ("v2".into(), false)]);

    world.delete("widgets/rounded");
    world.hookwright("run", MIGRATE).ok();
    assert_eq!((stored(&world), &world.get("widgets/exact")["spec"]["bytes"]), ([0, 1], &json!(3000)));
    world.delete(CRD);
    crate::support::eventually("the CRD is gone", || !world.has(CRD));
}

#[test]
#[ignore = "needs the test cluster"]
fn pre_refuses_an_object_that_post_could_not_migrate() {
    // The API server's ratcheting would let an unchanged value pass, but not beside a field that has no schema.
    let old =
        "name: {type: string}, extra: {type: string}, free: {type: object, x-kubernetes-preserve-unknown-fields: true}";
    let new = |is_storage: bool, from: &str, to: &str| version("v2", is_storage, old).replacen(from, to, 1);
    let required = ("spec: {type: object,", "spec: {type: object, required: [name],");
    let rule =
        ("extra: {type: string}", "extra: {type: string, x-kubernetes-validations: [{rule: \"self != 'bad'\"}]}");
    let pattern = ("spec: {type: object,", "spec: {type: object, maxProperties: 1,");
    for (number, ((from, to), is_served, diff, cause)) in [
        (required, false, 3, "requires .spec.name (storing v1 objects as v2), missing from"),
        (("extra: {type: string},", ""), false, 3, "drops .spec.extra"),
        (pattern, true, 3, "cannot be rewritten at v2"),
        (pattern, false, 1, "cannot be rewritten at v2"),
        (rule, false, 1, ""),
    ]
    .into_iter()
    .enumerate()
    {
        let world = World::new(&format!("outlook-{number}"));
        let versions = [version("v1", true, old), new(false, from, to)];
        world.apply(&crd_of(&versions[..=usize::from(is_served)], ""));
        world.apply(&widget("a", "extra: bad, free: {any: 1}"));
        world.file("crd.yaml", &crd_of(&[new(true, from, to)], ""));
        world.hookwright("diff", MIGRATE).exits(diff);
        world.act_with_least_rights("pre", MIGRATE);
        let pre = world.hookwright("run --phase pre", MIGRATE);
        world.act_as(None);
        if cause.is_empty() {
            // Whether this rule is ratcheted depends on the version of Kubernetes, and `pre` must agree with `post`.
            assert_eq!(pre.code, world.hookwright("run --phase post", MIGRATE).code);
        } else {
            pre.exits(3).says(cause);
            assert_eq!(world.get(CRD)["status"]["storedVersions"], json!(["v1"]));
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn migrations_that_fail_or_hang_do_not_stop_the_others() {
    let (world, size) = (World::new("side-by-side"), "size: {type: integer}");
    let down = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1'}}},";
    let in_group = |text: &str, group: &str| text.replace("$GROUP", &format!("{group}.$GROUP"));
    let mut files = Vec::new();
    for (group, fields, conversion) in [("down", size, down), ("lossy", "", ""), ("good", size, "")] {
        world.apply(&in_group(&crd(size), group));
        world.apply(&in_group(&widget("a", "size: 1"), group));
        let both = [version("v1", true, size), version("v2", false, fields)];
        world.apply(&in_group(&crd_of(&both, conversion), group));
        files.push(in_group(&crd_of(&[version("v2", true, fields)], conversion), group));
    }
    world.file("crd.yaml", &files.join("---\n"));
    let stored_versions = |group: &str| world.get(&in_group(CRD, group))["status"]["storedVersions"].clone();
    let mut run = world.start("run --phase post --timeout 10m", MIGRATE);
    crate::support::eventually("the last CRD is migrated", || stored_versions("good") == json!(["v2"]));
    assert!(run.is_running());
    world.delete(&in_group("/apis/$GROUP/v1/namespaces/$NS/widgets/a", "down"));
    run.wait().exits(3).says("widgets.lossy").says("drops .spec.size");
    assert_eq!(["down", "lossy"].map(stored_versions), [json!(["v2"]), json!(["v1"])]);
    world.delete(&in_group(CRD, "down"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_dropped_value_is_found_even_if_the_webhook_adds_an_equal_one() {
    let (world, webhook) = (World::new("migrate-equal"), Webhook::listen());
    world.apply(&crd("colour: {type: string}"));
    world.apply(&widget("a", "colour: basic"));
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    // The default of the new field has the value of the one that is lost.
    world.file("crd.yaml", &crd_of(&[version("v2", true, "tier: {type: string, default: basic}")], &conversion));
    world.hookwright("run", MIGRATE).exits(3).says(".spec.colour");
    assert_eq!((stored(&world), &world.get("widgets/a")["spec"]["colour"]), ([1, 0], &json!("basic")));
    world.delete("widgets/a");
    world.delete(CRD);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_lossy_switch_is_undone_after_a_kill_and_another_runs_undoing_proves_nothing() {
    let (world, webhook) = (World::new("migrate-undone"), Webhook::listen());
    let (old, new) = ("bytes: {type: integer}", "kilobytes: {type: integer}");
    world.apply(&crd(old));
    world.apply(&widget("rounded", "bytes: 3500"));
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    world.file("crd.yaml", &crd_of(&[version("v1", false, old), version("v2", true, new)], &conversion));
    world.start("run", MIGRATE).await_log("waiting for").await_log("must store the new version").kill();
    assert_eq!(versions(&world), [("v1".into(), false), ("v2".into(), true)]);
    world.hookwright("run", MIGRATE).exits(3).says("switching storage back to v1");

    // Another run switches storage back just before this one's dry run, which then stores at v1 and loses nothing.
    let flags = [(0, true), (1, false)]
        .map(|(at, value)| json!({"op": "replace", "path": format!("/spec/versions/{at}/storage"), "value": value}));
    let mut undo = Some((world.path(CRD), json!(flags)));
    let via = proxy::start(&world, move |seen| {
        if let Some((path, patch)) =
            undo.take_if(|_| seen.uri.contains("/widgets/rounded") && seen.uri.contains("dryRun"))
        {
            api::must("PATCH", &path, "application/json-patch+json", &patch);
            pause(1_000);
        }
        Harm::None
    });
    let run = world.hookwright(&format!("run --phase post {via}"), MIGRATE);
    assert_eq!(world.get("widgets/rounded")["spec"]["bytes"], 3500);
    run.exits(3).says("loses .spec.bytes");
    world.delete("widgets/rounded");
    world.delete(CRD);
}
