//! Rotation under continuous admission traffic, against a server that picks up its Secret late.

use std::time::Duration;

use crate::support::{
    World, count_certificates, eventually,
    fixtures::{self, CERTGEN_KEYS, Foreign, HOOK, TLS_KEYS, bundle, verify},
    pause,
    webhook::{Traffic, Webhook},
};

const LAG: Duration = Duration::from_secs(2);
const TARGET: &str = "ipAddresses: [127.0.0.1], inject: [validatingwebhookconfiguration/$NS]";

fn plan(ca: &str, leaf: &str) -> String {
    format!("certificates: [{{secret: ca, isCA: true, {ca}}}, {{secret: tls, issuer: ca, {TARGET}, {leaf}}}]")
}

fn serving(name: &str, keys: [&'static str; 3]) -> (World, Webhook) {
    let (world, webhook) = (World::new(name), Webhook::listen());
    webhook.guard_widgets(&world);
    webhook.follow(&world, "tls", keys, LAG);
    (world, webhook)
}

fn await_pickup(world: &World, webhook: &Webhook, key: &str) {
    let cert = world.secret("tls", key);
    eventually("the server has the new certificate", || webhook.is_serving(&cert));
    // Only the clock can end the grace period of 1s that the next run is given.
    pause(1_100);
}

#[test]
#[ignore = "needs the test cluster"]
fn no_request_fails_through_a_leaf_renewal_and_a_ca_rotation() {
    let (world, webhook) = serving("rotate", TLS_KEYS);
    world.converge(&plan("", ""));
    let traffic = Traffic::start(&world);

    let before = (world.get(HOOK), world.secret("tls", "tls.crt"));
    world.converge(&plan("", "rotation: a"));
    assert_eq!(world.get(HOOK), before.0, "a renewal under the same CA leaves the bundle alone");
    assert_ne!(world.secret("tls", "tls.crt"), before.1);
    await_pickup(&world, &webhook, "tls.crt");

    let old_ca = world.secret("ca", "tls.crt");
    world.converge(&plan("rotation: '2027-01'", ""));
    assert_ne!(world.secret("ca", "tls.crt"), old_ca);
    assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
    await_pickup(&world, &webhook, "tls.crt");

    world.converge(&plan("rotation: '2027-01', grace: 1s", "grace: 1s")).says("the old CA is dropped");
    assert_eq!(bundle(&world, HOOK), world.secret("ca", "tls.crt"));
    assert_eq!(world.get("secrets/ca")["data"].as_object().unwrap().len(), 3, "the staged key is gone");
    world.converge(&plan("", "rotation: a")).never_says("configured");
    assert_eq!(traffic.finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_root_in_use_comes_first_in_ca_crt_even_where_an_earlier_release_left_it_second() {
    let world = World::new("anchor-order");
    let plan = |rotation| {
        format!(
            "certificates: [{{secret: ca, isCA: true, rotation: {rotation}}}, {{secret: mid, isCA: true, issuer: ca}}]"
        )
    };
    world.converge(&plan("a"));
    let old = world.secret("ca", "tls.crt");
    world.converge(&plan("b"));
    let new = world.secret("ca", "tls.crt");
    for name in ["ca", "mid"] {
        assert_eq!(world.secret(name, "ca.crt"), format!("{new}{old}"));
        fixtures::put_secret(&world, name, &[("ca.crt", &format!("{old}{new}"))]);
        world.converge(&plan("b")).never_says("issuing");
        assert_eq!(world.secret(name, "ca.crt"), format!("{new}{old}"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn no_request_fails_through_the_first_reissue_of_a_certgen_secret_and_a_handover() {
    let (world, webhook) = serving("handover", CERTGEN_KEYS);
    Foreign::new(&world, "ec", "IP:127.0.0.1").store(&world, "tls", CERTGEN_KEYS);
    let plan = |more: &str| {
        format!("certificates: [{{secret: tls, keys: {{ca: ca, cert: cert, key: key}}, {TARGET}, {more}}}]")
    };
    world.converge(&plan(""));
    let traffic = Traffic::start(&world);

    world.converge(&plan("dnsNames: [renamed.example]")).says("lacks the name renamed.example");
    await_pickup(&world, &webhook, "cert");
    world.converge(&plan("dnsNames: [renamed.example], grace: 1s"));
    assert_eq!(bundle(&world, HOOK), world.secret("tls-ca", "tls.crt"));

    let issuer = Foreign::new(&world, "ec", "IP:127.0.0.1");
    issuer.store(&world, "tls", CERTGEN_KEYS);
    world.hookwright("run", &plan("external: true")).ok();
    assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
    await_pickup(&world, &webhook, "cert");
    world.converge(&plan("external: true, grace: 1s"));
    assert_eq!(bundle(&world, HOOK), issuer.ca);
    assert_eq!(traffic.finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn swapping_a_ca_in_one_step_is_an_outage_that_these_tests_would_see() {
    let (world, webhook) = serving("outage", TLS_KEYS);
    world.converge(&plan("", ""));
    let traffic = Traffic::start(&world);
    let stranger = crate::support::encoded(Foreign::new(&world, "ec", "DNS:x").ca);
    world.apply(&fixtures::configuration(
        "Validating",
        &format!("{}, caBundle: {stranger}", webhook.client("validate")),
        "Fail",
    ));
    eventually("a request fails", || traffic.failures().iter().any(|failure| failure.contains("unknown authority")));
}

#[test]
#[ignore = "needs the test cluster"]
fn no_request_fails_when_both_secrets_are_deleted() {
    let (world, webhook) = serving("deleted", TLS_KEYS);
    world.converge(&plan("", ""));
    let traffic = Traffic::start(&world);
    world.delete("secrets/ca");
    world.delete("secrets/tls");
    world.converge(&plan("", ""));
    await_pickup(&world, &webhook, "tls.crt");
    assert_eq!(traffic.finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn ten_runs_at_once_agree_on_one_ca_from_nothing_and_in_mid_rotation() {
    let (world, webhook) = serving("ten", TLS_KEYS);
    world.file("crd.yaml", &fixtures::crd("owner: {type: string}, size: {type: integer}"));
    let full = |ca| {
        format!(
            "name: ten\n{}{}\nstages: [{{apply: [{}]}}]",
            fixtures::WITH_CRD,
            plan(ca, ""),
            fixtures::config_map("a")
        )
    };
    let ten_times = |plan: &str| {
        let runs: Vec<_> = (0..10).map(|_| world.start("run", plan)).collect();
        runs.into_iter().map(|run| run.wait().ok().all()).collect::<String>()
    };
    assert_eq!(ten_times(&full("")).matches("secret/ca created").count(), 1);
    assert_eq!(bundle(&world, HOOK), world.secret("ca", "tls.crt"));
    let traffic = Traffic::start(&world);

    world.start("run", &full("rotation: a")).await_log("to settle").kill();
    let next = world.secret("ca", "hookwright-next.crt");
    ten_times(&full("rotation: a"));
    assert_eq!(world.secret("ca", "tls.crt"), next, "the rotation went on from where it was");
    assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
    verify(&world, "tls", TLS_KEYS);
    await_pickup(&world, &webhook, "tls.crt");
    assert_eq!(traffic.finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_deadline_too_short_to_settle_says_so_and_leaves_the_old_ca_in_use() {
    let world = World::new("unsettled");
    let plan = |more| format!("certificates: [{{secret: ca, isCA: true, inject: [cm/roots], {more}}}]");
    world.converge(&plan(""));
    let old = world.secret("ca", "tls.crt");
    world.hookwright("run --timeout 30s", &plan("rotation: a")).exits(4).says("more to settle").says("--timeout");
    assert_eq!(world.secret("ca", "tls.crt"), old);
    world.converge(&plan("rotation: a, settle: 1s"));
    assert_ne!(world.secret("ca", "tls.crt"), old);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_target_that_moves_back_to_an_older_certificate_keeps_trusting_the_one_in_service() {
    let (world, _webhook) = serving("move-back", TLS_KEYS);
    let plan = |name| format!("certificates: [{{secret: {name}, settle: 0s, {TARGET}}}]");
    world.converge(&plan("old"));
    world.converge(&plan("tls"));
    eventually("the grace period is over, and the old CA is dropped", || {
        world.hookwright("run", &plan("tls").replace("settle:", "grace: 1s, settle:")).ok();
        count_certificates(&bundle(&world, HOOK)) == 1
    });

    let traffic = Traffic::start(&world);
    world.converge(&plan("old"));
    assert!(bundle(&world, HOOK).contains(&world.secret("old-ca", "tls.crt")));
    assert_eq!(traffic.finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_leaf_is_not_switched_while_its_target_is_left_to_cert_manager() {
    let (world, webhook) = serving("from-cert-manager", TLS_KEYS);
    let theirs = Foreign::new(&world, "ec", "IP:127.0.0.1");
    theirs.store(&world, "tls", TLS_KEYS);
    let client = format!("{}, caBundle: {}", webhook.client("validate"), crate::support::encoded(&theirs.ca));
    world.apply(&fixtures::configuration("Validating", &client, "Fail"));
    world.patch(HOOK, "metadata: {annotations: {cert-manager.io/inject-ca-from: $NS/tls}}");
    let (traffic, plan) = (Traffic::start(&world), plan("", "dnsNames: [new.example]"));

    world.converge_with("--phase pre", &plan);
    assert_eq!(world.secret("tls", "tls.crt"), theirs.cert);
    world.patch(HOOK, "metadata: {annotations: {cert-manager.io/inject-ca-from: null}}");
    world.converge_with("--phase post", &plan).says("issuing a certificate");
    await_pickup(&world, &webhook, "tls.crt");
    assert_eq!(traffic.finish(), [""; 0]);
}
