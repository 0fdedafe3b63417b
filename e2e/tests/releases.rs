//! Certificates when the plan changes under a running release: `pre` breaks nothing, and no key is lost.

use std::time::Duration;

use crate::support::{
    World, count_certificates, decoded, encoded, eventually,
    fixtures::{self, CRD, Foreign, HOOK, TLS_KEYS, bundle, configuration, put_secret, verify},
    webhook::{Traffic, Webhook},
};

const INJECT: &str = "inject: [validatingwebhookconfiguration/$NS]";

fn data(world: &World, secret: &str) -> crate::support::Value {
    world.get(&format!("secrets/{secret}"))["data"].clone()
}

#[test]
#[ignore = "needs the test cluster"]
fn the_live_webhook_works_through_a_pre_that_renames_or_moves_and_through_the_rollback() {
    let (world, webhook) = (World::new("rename"), Webhook::listen());
    world.apply(&fixtures::crd("owner: {type: string}"));
    webhook.behind_service(&world, "old");
    let client = format!("service: {{name: old, namespace: $NS, port: {}}}", webhook.port);
    world.apply(&configuration("Validating", &client, "Fail"));
    webhook.follow(&world, "tls", TLS_KEYS, Duration::ZERO);
    let plan = |leaf: &str| format!("certificates: [{{secret: tls, {leaf}}}]");
    let old = plan(&format!("service: old, {INJECT}"));
    world.converge(&old);
    let (traffic, ca) = (Traffic::start(&world), world.secret("tls", "ca.crt"));

    for next in [
        plan(&format!("service: new, {INJECT}")),
        plan("service: old, usages: [client auth]"),
        plan("service: new, keys: {ca: ca, cert: cert, key: key}"),
        // This one has no rights on the target that is live.
        "certificates: [{secret: other, isCA: true}, {secret: tls, issuer: other, service: old}]".into(),
    ] {
        world.converge_with("--phase pre", &next);
        let served = world.secret("tls", "tls.crt");
        eventually("the server has its Secret's certificate", || webhook.is_serving(&served));
        world.hookwright("wait validatingwebhookconfiguration/$NS", "").ok();
        world.converge(&old);
        assert!(bundle(&world, HOOK).starts_with(&ca));
    }
    assert_eq!(traffic.finish(), [""; 0]);

    let new = plan(&format!("service: new, {INJECT}"));
    let names = || ["DNS:old,", "DNS:new,"].map(|name| verify(&world, "tls", TLS_KEYS).contains(name));
    world.converge_with("--phase pre", &new);
    assert_eq!(names(), [true, true]);
    world.apply(&configuration("Validating", &client.replace("name: old", "name: new"), "Fail"));
    world.converge_with("--phase post", &new);
    assert_eq!(names(), [false, true]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_that_the_crd_check_refuses_writes_no_certificate() {
    let world = World::new("refused-first");
    world.apply(&fixtures::crd("owner: {type: string}"));
    world.apply(&fixtures::widget("a", "owner: me"));
    world.file("crd.yaml", &fixtures::crd("other: {type: string}"));
    let plan = format!("{}certificates: [{{secret: tls, service: hook}}]", fixtures::WITH_CRD);
    world.hookwright("run --phase pre", &plan).exits(3).says("owner");
    assert!(!world.has("secrets/tls") && !world.has("secrets/tls-ca"));
}

#[test]
#[ignore = "needs the test cluster"]
fn pre_mends_a_conversion_bundle_before_it_reads_through_it() {
    let (world, webhook) = (World::new("mend-first"), Webhook::listen());
    let conversion = format!(
        "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{{}}}}}}},",
        webhook.client("convert")
    );
    let crd = |more: &str| {
        let owner = format!("owner: {{type: string}}, {more}");
        let versions = [fixtures::version("v1", true, "user: {type: string}"), fixtures::version("v2", false, &owner)];
        world.file("crd.yaml", &fixtures::crd_of(&versions, &conversion));
    };
    let leaf = "certificates: [{secret: tls, ipAddresses: [127.0.0.1], inject: [crd/widgets.$GROUP]}]";
    let plan = format!("{}{leaf}", fixtures::WITH_CRD);
    webhook.follow(&world, "tls", TLS_KEYS, Duration::ZERO);
    crd("spare: {type: string}");
    world.hookwright("run", &plan).ok();
    world.apply(&fixtures::widget("a", "user: me"));

    let stranger = encoded(Foreign::new(&world, "ec", "DNS:x").ca);
    let spoil = format!("spec: {{conversion: {{webhook: {{clientConfig: {{caBundle: {stranger}}}}}}}}}");
    world.patch(CRD, &spoil);
    crd("");
    world.hookwright("run", &plan).ok();
    let mended = decoded(&world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]);
    assert_eq!(mended, world.secret("tls", "ca.crt"));

    // A refusal reads through it too, in a plan that does not have the CRD.
    world.patch(CRD, &spoil);
    let plan = format!("{leaf}\nstages: [{{phase: pre, refuse: [widgets.v2.$GROUP/a]}}]");
    world
        .hookwright("run --timeout 30s", &plan)
        .exits(3)
        .says("which the plan refuses")
        .says("injecting the CA bundle");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_users_own_root_is_replaced_only_by_a_rotation() {
    let world = World::new("own-root");
    let theirs = Foreign::new(&world, "ec", "DNS:x");
    let brief = "req -x509 -days 1 -subj /CN=brief -key ca.key -addext basicConstraints=critical,CA:TRUE";
    let root = world.tool("openssl", &format!("{brief} -config /dev/null")).ok().stdout;
    put_secret(&world, "ca", &[("ca.crt", &root), ("tls.crt", &root), ("tls.key", &theirs.ca_key)]);
    let plan =
        |ca: &str| format!("certificates: [{{secret: ca, isCA: true, {ca}}}, {{secret: tls, issuer: ca, service: a}}]");
    let before = data(&world, "ca");
    for difference in ["renewBefore: 48h", "commonName: other", "privateKey: {algorithm: RSA}"] {
        world.converge(&plan(difference)).says("hookwright did not create this CA");
        assert_eq!(data(&world, "ca"), before, "{difference}");
    }
    world.converge(&plan("rotation: now"));
    assert_ne!(world.secret("ca", "tls.crt"), root);
}

#[test]
#[ignore = "needs the test cluster"]
fn no_slip_in_the_plan_costs_our_own_ca_its_key() {
    let world = World::new("slips");
    world.converge("certificates: [{secret: ca, isCA: true}]");
    let before = data(&world, "ca");
    for slip in [
        "service: a",
        "isCA: true, keys: {ca: tls.key, key: key}",
        "isCA: true, keys: {cert: tls.key, key: tls.crt, ca: x}, rotation: null",
    ] {
        let run = world.hookwright("run", &format!("certificates: [{{secret: ca, {slip}}}]"));
        let after = data(&world, "ca");
        assert!(after.as_object().unwrap().values().any(|it| *it == before["tls.key"]), "{slip}: {}", run.all());
        assert!(matches!(run.code, Some(0 | 3)), "{}", run.all());
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn new_keys_get_the_same_ca_and_the_old_keys_stay_current() {
    let world = World::new("new-keys");
    world.converge("certificates: [{secret: ca, isCA: true}]");
    let key = world.secret("ca", "tls.key");
    world.converge("certificates: [{secret: ca, isCA: true, keys: {cert: cert, key: key}}]").never_says("issuing");
    assert_eq!(world.secret("ca", "key"), key);
    world.converge("certificates: [{secret: ca, isCA: true, keys: {cert: cert, key: key}, rotation: a}]");
    assert_ne!(world.secret("ca", "key"), key);
    assert_eq!(world.secret("ca", "tls.key"), world.secret("ca", "key"));
    world.converge("certificates: [{secret: ca, isCA: true}]").never_says("issuing");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_secret_that_is_only_an_issuer_is_kept_from_helm() {
    let world = World::new("issuer-only");
    let theirs = Foreign::new(&world, "ec", "DNS:x");
    put_secret(&world, "ca", &[("tls.crt", &theirs.ca), ("tls.key", &theirs.ca_key)]);
    world.patch("secrets/ca", "metadata: {annotations: {meta.helm.sh/release-name: before}}");
    let plan = "certificates: [{secret: tls, issuer: ca, service: a}]";
    world.act_with_least_rights("all", plan);
    world.converge(plan);
    assert_eq!(world.get("secrets/ca")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_immutable_secret_is_named_before_a_rotation_starts() {
    let world = World::new("immutable");
    let plan =
        |ca: &str| format!("certificates: [{{secret: ca, isCA: true, {ca}}}, {{secret: tls, issuer: ca, service: a}}]");
    world.converge(&plan(""));
    world.patch("secrets/tls", "immutable: true");
    world.converge(&plan(""));
    world.hookwright("run", &plan("rotation: a")).exits(3).says("secret/tls").says("it is immutable");
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn rotate_until_takes_a_rotation_one_step_at_a_time() {
    let world = World::new("until");
    let plan = |until: &str| {
        format!(
            "certificates: [{{secret: ca, isCA: true, inject: [cm/roots], settle: 1s, grace: 0s, {until}}},
                            {{secret: mid, isCA: true, issuer: ca, settle: 1s, grace: 0s}}]"
        )
    };
    let state = || {
        let roots = count_certificates(crate::support::text(&world.get("configmaps/roots")["data"]["ca.crt"]));
        (roots, world.secret("ca", "tls.crt"), world.secret("mid", "tls.crt"))
    };
    world.converge(&plan(""));
    let old = state();
    world.converge(&plan("rotation: a, rotateUntil: published"));
    assert_eq!(state(), (2, old.1.clone(), old.2.clone()));
    world.converge(&plan(""));
    assert_eq!(state().1, old.1, "a rollback takes it no further");
    world.converge(&plan("rotation: a, rotateUntil: switched"));
    let switched = state();
    assert!(switched.0 == 2 && switched.1 != old.1 && switched.2 != old.2);
    world.converge(&plan("rotation: a"));
    assert_eq!(state(), (1, switched.1, switched.2));
}
