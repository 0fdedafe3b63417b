//! The uninstall Jobs act only in a real uninstall, and nothing but a `refuse` keeps that from completing.

use crate::support::{
    World, eventually,
    fixtures::{self, config_map, crd, crd_of, version, widget},
    helm::{CHARTS, Helm},
    items, json,
    process::Ended,
    text,
};

const DELETES: &str = "{phase: cleanup, delete: [configmap/first]}, {phase: postCleanup, delete: [configmap/second]}";
const GATE: &str = "{phase: pre, refuse: [configmap/first]}";

fn with_targets(world: World) -> World {
    world.apply(&format!("{}\n---\n{}", config_map("first"), config_map("second")));
    world
}

fn targets(world: &World) -> [bool; 2] {
    ["first", "second"].map(|name| world.has(&format!("configmaps/{name}")))
}

/// Runs Helm on hookwright's own chart, with both uninstall Jobs on.
fn helm_with(helm: Helm, world: &World, command: &str, stages: &str) -> Ended {
    let jobs = "jobs: {cleanup: {enabled: true}, postCleanup: {enabled: true}}";
    world.file("values.yaml", &format!("{{hookLogs: true, {jobs}, plan: {{name: app, stages: [{stages}]}}}}"));
    helm.run(world, &format!("{command} {CHARTS}/hookwright -f values.yaml --timeout 100s"))
}

#[test]
#[ignore = "needs the test cluster"]
fn a_first_install_that_pre_refused_is_uninstalled_with_no_stage_run() {
    for (helm, flag) in [(Helm::V3, "--atomic"), (Helm::V4, "--rollback-on-failure")] {
        let world = with_targets(World::for_helm(helm, "refused-install"));
        helm_with(helm, &world, &format!("install app {flag}"), &format!("{GATE}, {DELETES}"))
            .exits(1)
            .says("has been uninstalled");
        assert_eq!(targets(&world), [true; 2]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rendering_that_kubectl_applies_runs_no_uninstall_stage() {
    let world = with_targets(World::new("rendered-uninstall"));
    for command in ["template offline", "template live --dry-run=server"] {
        world.kubectl("apply -f -", &helm_with(Helm::V4, &world, command, DELETES).ok().stdout).ok();
    }
    eventually("all six Jobs have succeeded", || {
        items(&world.get("jobs")["items"]).iter().filter(|job| job["status"]["succeeded"] == 1).count() == 6
    });
    assert_eq!(targets(&world), [true; 2]);
}

#[test]
#[ignore = "needs the test cluster"]
fn after_a_refused_upgrade_the_uninstall_has_the_plan_and_permissions_of_one_revision() {
    let world = with_targets(World::new("refused-upgrade"));
    let staged = "{apply: [{apiVersion: v1, kind: Secret, metadata: {name: staged}, stringData: {a: b}}]}";
    helm_with(Helm::V4, &world, "install app", &format!("{staged}, {{phase: cleanup, delete: [configmap/old]}}")).ok();
    helm_with(Helm::V4, &world, "upgrade app", &format!("{GATE}, {staged}, {DELETES}")).exits(1);
    Helm::V4.run(&world, "uninstall app").ok();
    assert_eq!((targets(&world), world.has("secrets/staged")), ([false; 2], false));
    let left = world.kubectl("get configmaps,secrets,serviceaccounts,roles,rolebindings -o name", "").ok();
    left.never_says("hookwright");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_mistake_in_an_uninstall_stage_fails_the_install_and_does_not_block_the_uninstall() {
    let world = World::new("uninstall-mistake");
    let mistake = "{phase: cleanup, wait: [{target: deployment/a, for: absent, condition: Available}]}";
    helm_with(Helm::V3, &world, "install app", mistake).exits(1).says("app-hookwright-validate");
    Helm::V3.run(&world, "uninstall app").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_is_uninstalled_after_another_namespace_has_gone() {
    let world = with_targets(World::new("namespace-gone"));
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
    let elsewhere = "{target: pod, all: true, namespace: $NS-other}";
    let stages = format!(
        "{{apply: [{}]}}, {{phase: cleanup, refuse: [{elsewhere}]}}, {{phase: postCleanup, delete: [{elsewhere}]}}, {DELETES}",
        config_map("remote, namespace: $NS-other")
    );
    helm_with(Helm::V3, &world, "install app", &stages).ok();
    world.delete("namespaces/$NS-other");
    eventually("the namespace is gone", || !world.has("namespaces/$NS-other"));
    Helm::V3.run(&world, "uninstall app").ok();
    assert_eq!(targets(&world), [false; 2]);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_stages_of_a_release_that_does_not_own_the_plan_do_not_run() {
    let world = with_targets(World::new("namesake"));
    let plan = format!("{{name: app, stages: [{{apply: [{}]}}, {DELETES}]}}", config_map("own"));
    world.converge_with("--release $NS/one", &plan);
    world.hookwright("run --phase pre --release $NS/two", &plan).exits(3).says("belongs to release");
    for command in ["cleanup", "run --phase postCleanup"] {
        world.hookwright(&format!("{command} --release $NS/two"), &plan).ok().says("no stage runs");
    }
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_refusal_at_uninstall_ignores_what_cleanup_is_about_to_delete() {
    let world = World::new("refuse-own");
    world.apply(&format!("{}---\n{}", crd(""), widget("users", "")));
    let refusal = "{phase: cleanup, refuse: [{target: widgets.$GROUP, all: true}]}";
    let plan = format!("{{name: app, stages: [{{apply: [{}]}}, {refusal}]}}", widget("own", ""));
    world.converge(&plan);
    world.act_with_least_rights("cleanup", &plan);
    world.hookwright("cleanup", &plan).exits(3).says("/users").never_says("/own");
    world.delete("widgets/users");
    world.hookwright("cleanup", &plan).ok();
    assert!(!world.has("widgets/own"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_dead_conversion_webhook_fails_neither_a_rollback_nor_the_removal_of_finalizers() {
    let world = World::new("dead-conversion");
    let versions = [version("v1", true, "a: {type: string}"), version("v2", false, "a: {type: string}")];
    world.apply(&crd_of(&versions, ""));
    world.apply(&widget("a, finalizers: [example.com/hold]", "a: b"));
    let webhook = "{conversionReviewVersions: [v1], clientConfig: {service: {name: gone, namespace: $NS}}}";
    world.patch(fixtures::CRD, &format!("spec: {{conversion: {{strategy: Webhook, webhook: {webhook}}}}}"));
    eventually("conversion fails", || world.kubectl("get widgets.v2.$GROUP a", "").code == Some(1));

    let target = "target: widgets.$GROUP, all: true";
    let refusal = format!("stages: [{{phase: pre, refuse: [{{{target}, where: {{field: .spec.a, exists: true}}}}]}}]");
    world.hookwright("run --phase pre --rollback --timeout 20s", &refusal).ok().says("cannot be checked");
    let patch =
        format!("stages: [{{phase: postCleanup, patch: [{{{target}, removeFinalizers: [example.com/hold]}}]}}]");
    world.hookwright("run --phase postCleanup", &patch).ok();
    assert_eq!(world.get("widgets/a")["metadata"].get("finalizers").unwrap_or(&json!([])), &json!([]));
    world.patch(fixtures::CRD, "spec: {conversion: {strategy: None, webhook: null}}");
    assert_eq!(text(&world.get("widgets/a")["spec"]["a"]), "b");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_finalizer_that_a_stage_removes_does_not_hold_up_the_cleanup_before_that_stage() {
    for phase in ["cleanup", "postCleanup"] {
        let world = World::new(&format!("finalizer-{}", phase.to_lowercase()));
        world.apply(&crd(""));
        let patch = "{target: widgets.$GROUP, all: true, removeFinalizers: [example.com/hold]}";
        let plan = format!(
            "{{name: app, stages: [{{apply: [{}]}}, {{apply: [{}]}}, {{phase: {phase}, patch: [{patch}]}}]}}",
            config_map("first"),
            widget("held, finalizers: [example.com/hold]", "")
        );
        world.converge(&plan);
        world.act_with_least_rights("cleanup", &plan);
        world.hookwright("cleanup --timeout 30s", &plan).ok();
        world.act_with_least_rights("postCleanup", &plan);
        world.hookwright("run --phase postCleanup", &plan).ok();
        let left = ["widgets/held", "configmaps/first", "configmaps/app-hookwright-inventory"].map(|it| world.has(it));
        assert_eq!(left, [false; 3]);
    }
}
