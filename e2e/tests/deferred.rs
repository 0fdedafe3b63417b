//! Targets that come to exist only after a stage, as Capsule's webhook configurations do.

use crate::support::{
    World, documents, eventually,
    fixtures::{HOOK, TLS_KEYS, bundle, config_map, configuration},
    json,
    webhook::Webhook,
};

fn plan(is_deferred: bool, stages: &str) -> String {
    let target = format!("{{target: validatingwebhookconfiguration/$NS, deferred: {is_deferred}}}");
    format!("certificates: [{{secret: tls, ipAddresses: [127.0.0.1], inject: [{target}]}}]\nstages: [{stages}]")
}

#[test]
#[ignore = "needs the test cluster"]
fn a_deferred_target_is_injected_before_a_wait_on_it_and_again_when_its_controller_adds_an_entry() {
    let (world, webhook) = (World::new("deferred-wait"), Webhook::listen());
    let (settings, last) = (config_map("settings"), config_map("last"));
    let plan = plan(
        true,
        &format!("{{apply: [{settings}]}}, {{wait: [validatingwebhookconfiguration/$NS], apply: [{last}]}}"),
    );
    world.hookwright("run --phase pre", &plan).ok();
    let mut run = world.start("run --phase post", &plan);
    eventually("the first stage has run", || world.has("configmaps/settings"));
    run.await_log("it does not exist");

    let mut made = documents(&configuration("Validating", &webhook.client("validate"), "Fail")).remove(0);
    world.apply(&made.to_string());
    eventually("it is injected", || !bundle(&world, HOOK).is_empty());
    let mut second = made["webhooks"][0].clone();
    second["name"] = json!("second.$GROUP");
    made["webhooks"].as_array_mut().unwrap().push(second);
    world.apply(&made.to_string());
    assert!(!world.has("configmaps/last"));

    webhook.follow(&world, "tls", TLS_KEYS, std::time::Duration::ZERO);
    run.wait().ok();
    assert!(world.get(HOOK)["webhooks"][1]["clientConfig"]["caBundle"].is_string() && world.has("configmaps/last"));
    world.converge(&plan);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_deferred_target_that_a_stage_applies_is_injected_after_the_last_stage() {
    let world = World::new("deferred-staged");
    let hook = configuration("Validating", "url: 'https://127.0.0.1:1'", "Ignore");
    let stages = format!("{{apply: [{}]}}", hook.replace('\n', " "));
    world.hookwright("validate", &plan(false, &stages)).exits(2).says("`deferred: true`");
    world.act_with_least_rights("all", &plan(true, &stages));
    world.converge(&plan(true, &stages));
    assert_eq!(bundle(&world, HOOK), world.secret("tls", "ca.crt"));

    let in_new_namespace = "
certificates: [{secret: tls, ipAddresses: [127.0.0.1], inject: [{target: configmap/roots, namespace: $NS-new, deferred: true}]}]
stages: [{apply: [{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}]}]";
    world.act_as(None);
    world.converge(in_new_namespace);
    assert_eq!(
        world.get("/api/v1/namespaces/$NS-new/configmaps/roots")["data"]["ca.crt"],
        world.secret("tls", "ca.crt")
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn a_target_that_never_appears_fails_the_run_and_only_a_deferred_one_lets_the_stages_go_first() {
    let world = World::new("deferred-never");
    let stages = format!("{{apply: [{}]}}", config_map("settings"));
    let run = |is_deferred| world.times_out("run", &plan(is_deferred, &stages), "it does not exist");
    run(false).says("`deferred: true`");
    assert!(!world.has("configmaps/settings"));
    run(true).never_says("`deferred: true`");
    assert!(world.has("configmaps/settings"));
}
