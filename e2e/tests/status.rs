//! `status`, under read rights alone.

use crate::support::{
    Value, World, app, encoded,
    fixtures::{self, CERTGEN_KEYS, Foreign, HOOK, config_map, configuration},
    helm::Helm,
    items, json,
};

const READ: &str = "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]";
const CLIENT: &str = "service: {name: server, namespace: $NS}";
const INJECT: &str = "inject: [validatingwebhookconfiguration/$NS, {target: cm/roots, key: roots.pem}]";

/// With the plan, and by the marks alone. The two must agree, and each must leave no write behind.
#[track_caller]
fn status(world: &World, plan: &str, flags: &str, code: i32) -> Value {
    world.grant("reader", READ);
    world.act_as(Some("reader"));
    world.writes();
    let [mut given, mut found] =
        [plan, ""].map(|plan| world.hookwright(&format!("status -o json {flags}"), plan).exits(code).json());
    for certificate in [&mut given, &mut found].into_iter().flat_map(|it| it["certificates"].as_array_mut().unwrap()) {
        certificate["targets"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        // Only a plan says when a certificate is renewed, and only an installed one has the release of a missing Secret.
        certificate["renewsAt"].take();
        if certificate["fingerprint"].is_null() {
            certificate["release"].take();
        }
    }
    assert_eq!((&given, world.writes()), (&found, Vec::new()));
    assert_eq!(given["needsAttention"], code == 1);
    world.act_as(None);
    given
}

#[test]
#[ignore = "needs the test cluster"]
fn it_follows_a_rotation_and_sees_a_target_that_does_not_trust_the_certificate() {
    let world = World::new("status");
    let plan = |ca: &str| {
        format!(
            "certificates: [{{secret: ca, isCA: true, {ca}}}, {{secret: tls, issuer: ca, service: server, settle: 0s, {INJECT}}}]"
        )
    };
    world.apply(&configuration("Validating", CLIENT, "Ignore"));
    for (ca, step) in [
        ("", "steady"),
        ("rotation: a, settle: 0s, rotateUntil: published", "published"),
        ("rotation: a, settle: 0s", "switched"),
    ] {
        world.hookwright("run", &plan(ca)).ok();
        let found = status(&world, &plan(ca), "", 0);
        assert_eq!(found["certificates"][0]["rotation"], step, "{found:#}");
        assert_eq!(
            items(&found["certificates"][1]["targets"]).iter().map(|it| &it["trusts"]).collect::<Vec<_>>(),
            [true, true]
        );
    }
    let end = fixtures::verify(&world, "tls", fixtures::TLS_KEYS);
    let year =
        format!("{:.4} GMT", crate::support::text(&status(&world, &plan(""), "", 0)["certificates"][1]["notAfter"]));
    assert!(end.contains(&year), "{year} {end}");

    let stranger = Foreign::new(&world, "ec", "DNS:a");
    world.apply(&configuration("Validating", &format!("{CLIENT}, caBundle: {}", encoded(&stranger.ca)), "Ignore"));
    let found = status(&world, &plan(""), "", 1);
    assert_eq!(found["certificates"][1]["targets"].to_string().matches("it does not chain to a trusted CA").count(), 1);
    let table = world.hookwright("status", "").exits(1).says("TRUSTS IT").says("no: it does not chain");
    table.never_says("BEGIN").never_says("LS0t").never_says("\x1b");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_certificate_needs_attention_when_it_is_due_or_within_the_given_time() {
    let world = World::new("status-expiry");
    let plan = "certificates: [{secret: tls, service: a, duration: 20d}]";
    world.hookwright("status", plan).exits(1).says("the Secret is missing");
    world.hookwright("status", "").ok().says("no certificates and no inventories");
    world.hookwright("run", plan).ok();
    status(&world, plan, "", 0);
    status(&world, plan, "--expires-within 19d", 0);
    assert_eq!(
        status(&world, plan, "--expires-within 21d", 1)["certificates"][0]["problems"],
        json!(["it expires within 21d"])
    );
    world.hookwright("status", &plan.replace("20d", "21d, renewBefore: 481h")).exits(1).says("it is due for renewal");
    world.hookwright("status", &plan.replace("service: a", "service: b")).exits(1).says("it lacks the name b.");

    world.hookwright("run", &plan.replace("20d", "10s")).ok();
    crate::support::eventually("it has expired", || world.hookwright("status", plan).stdout.contains("it has expired"));
    assert_eq!(status(&world, plan, "", 1)["certificates"][0]["problems"], json!(["it has expired"]));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_deleted_ca_is_reported_however_long_its_leaf_lasts() {
    for (name, duration) in [("ten-years", "3650d"), ("century", "36500d"), ("longer", "40000d")] {
        let world = World::new(&format!("lost-ca-{name}"));
        let plan = format!("certificates: [{{secret: tls, service: a, duration: {duration}}}]");
        world.hookwright("run", &plan).ok();
        world.hookwright("status", &plan).ok();
        world.delete("secrets/tls-ca");
        world.hookwright("status", &plan).exits(1).says("tls-ca");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_adopted_certificate_is_found_by_the_target_that_trusts_it() {
    let world = World::new("status-adopted");
    Foreign::new(&world, "ec", &world.fill("DNS:server.$NS.svc")).store(&world, "tls", CERTGEN_KEYS);
    world.apply(&configuration("Validating", CLIENT, "Ignore"));
    let plan = "certificates: [{secret: tls, dnsNames: [server.$NS.svc], keys: {ca: ca, cert: cert, key: key}, inject: [validatingwebhookconfiguration/$NS]}]";
    world.hookwright("run", plan).ok();
    assert_eq!(status(&world, plan, "", 0)["certificates"][0]["names"], json!([world.fill("server.$NS.svc")]));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_is_found_by_its_plan_even_when_a_target_has_lost_its_marks() {
    let world = World::new("status-chart");
    app::write(&world, &[("{wait: [deployment/server]}", &format!("{{apply: [{}]}}", config_map("a")))]);
    Helm::V4.run(&world, "install app app").ok();
    let rendered = Helm::V4.run(&world, "template app app").ok().stdout;
    let inventory = &status(&world, &rendered, "", 0)["inventories"][0];
    assert_eq!([&inventory["release"], &inventory["objects"][0]["state"]], [&world.fill("$NS/app"), "present"]);
    world.hookwright("status -A -n default", "").says(&world.fill("$NS/app"));
    world.hookwright("status -n default", "").never_says(&world.namespace);

    world.delete("configmaps/a");
    world.delete(HOOK);
    world.apply(&configuration("Validating", CLIENT, "Ignore"));
    let found = status(&world, &rendered, "", 1);
    assert_eq!(found["certificates"][0]["targets"][0]["cause"], "it has no CA bundle");
    assert_eq!(found["inventories"][0]["problems"], json!([world.fill("configmap/a -n $NS is missing")]));

    world.apply(&configuration("Validating", &CLIENT.replace("server", "other"), "Ignore"));
    world.delete("secrets/server-tls-ca");
    world.delete("configmaps/app-hookwright-inventory");
    let found = status(&world, &rendered, "", 1).to_string();
    for expected in ["it calls other.", "the Secret is missing", "though the plan has objects to apply"] {
        assert!(found.contains(expected), "{expected}: {found}");
    }
    let [cert, key] = ["tls.crt", "tls.key"].map(|key| world.secret("server-tls", key));
    fixtures::put_secret(
        &world,
        "server-tls",
        &[("old.crt", &cert), ("old.key", &key), ("tls.crt", "x"), ("tls.key", "x")],
    );
    world.apply(
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: newer-plan, annotations: {hookwright/checksum: a}},
                    data: {plan.yaml: '{"certificates": [{"secret": "a", "newKey": 1}]}'}}"#,
    );
    world
        .hookwright("status", "")
        .exits(1)
        .says("it is not under tls.crt and tls.key")
        .says("would refuse configmap/newer-plan");

    // What cannot be read is not taken for healthy.
    world.grant(
        "local",
        "[{apiGroups: ['*'], resources: [secrets, configmaps, roles, clusterroles], verbs: [get, list]}]",
    );
    world.act_as(Some("local"));
    world
        .hookwright("status", "")
        .exits(1)
        .says("checked only if an installed plan names them")
        .says("it cannot be read");
}
