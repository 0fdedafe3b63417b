//! Prune and cleanup.

use crate::support::{
    World,
    fixtures::{config_map, crd, widget},
    text,
};

const INVENTORY: &str = "configmaps/app-hookwright-inventory";

fn plan(name: &str, manifests: &[String]) -> String {
    format!("name: {name}\nprune: true\nstages: [{{apply: [{}]}}]", manifests.join(", "))
}

fn listed(world: &World) -> String {
    text(&world.get(INVENTORY)["data"]["inventory.json"]).into()
}

#[test]
#[ignore = "needs the test cluster"]
fn prune_removes_a_dropped_object_and_leaves_what_is_no_longer_its_to_remove() {
    let world = World::new("prune");
    let names = ["stays", "dropped", "adopted", "recreated", "marked", "shared", "reclaimed", "pinned"];
    world.apply(&config_map("adopted"));
    world.converge(&plan("app", &names.map(config_map)));
    world.converge(&plan("other", &["theirs", "shared"].map(config_map))).says("taken over from the plan");
    assert_eq!(world.get("configmaps/adopted")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");

    let annotations = world.get("configmaps/recreated")["metadata"]["annotations"].clone();
    world.delete("configmaps/recreated");
    world.apply(&config_map(&format!("recreated, annotations: {annotations}")));
    world.patch("configmaps/marked", "metadata: {annotations: {helm.sh/resource-policy: keep}}");
    world.patch("configmaps/reclaimed", "metadata: {annotations: {meta.helm.sh/release-name: app}}");

    world.patch("configmaps/pinned", "metadata: {annotations: {hookwright/keep: 'true'}}");

    let smaller = plan("app", &[config_map("stays")]);
    world.act_with_least_rights("all", &smaller);
    world.converge(&smaller).says("made it anew").says("helm.sh/resource-policy").says("marked as Helm's");
    let left: Vec<_> =
        names.iter().chain(&["theirs"]).filter(|name| world.has(&format!("configmaps/{name}"))).collect();
    assert_eq!(left, [&"stays", &"recreated", &"marked", &"shared", &"reclaimed", &"pinned", &"theirs"]);
    assert!(listed(&world).contains("marked") && !listed(&world).contains("recreated"));
}

#[test]
#[ignore = "needs the test cluster"]
fn what_may_not_be_deleted_is_kept_listed_and_comes_with_the_missing_rule() {
    let world = World::new("prune-kept");
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-staged}}";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: last-of-its-kind}}";
    world.converge(&plan("app", &[claim.into(), namespace.into(), crd(""), account.into(), config_map("a")]));

    let smaller = plan("app", &[config_map("a")]);
    world.act_with_least_rights("all", &smaller);
    let run = world
        .hookwright("run", &smaller)
        .ok()
        .says("serviceaccount/last-of-its-kind kept")
        .says("resources: [serviceaccounts]");
    run.says("never deletes a PersistentVolumeClaim")
        .says("never deletes a Namespace")
        .says("never deletes a CustomResourceDefinition");
    assert!(listed(&world).contains("last-of-its-kind"));

    world.act_as(None);
    world.converge(&smaller);
    assert!(!world.has("serviceaccounts/last-of-its-kind"));
    world.hookwright("cleanup", &smaller).ok();
    assert!(world.get("persistentvolumeclaims/data")["metadata"]["uid"].is_string() && world.has(INVENTORY));
}

#[test]
#[ignore = "needs the test cluster"]
fn cleanup_goes_last_stage_first_and_names_a_stuck_finalizer_without_stripping_it() {
    let world = World::new("cleanup");
    world.apply(&crd(""));
    let held = widget("held, finalizers: [example.com/hold]", "");
    let plan = format!("name: app\nstages: [{{apply: [{}]}}, {{apply: [{held}]}}]", config_map("first"));
    world.converge(&plan);
    world.act_with_least_rights("cleanup", &plan);
    world.hookwright("cleanup --timeout 4s", &plan).exits(4).says(r#"held by finalizer "example.com/hold""#);
    assert!(world.has("configmaps/first"));
    assert_eq!(world.get("widgets/held")["metadata"]["finalizers"][0], "example.com/hold");

    let mut cleanup = world.start("cleanup", &plan);
    cleanup.await_log("held by finalizer");
    world.patch("widgets/held", "metadata: {finalizers: null}");
    cleanup.wait().ok().says("configmap/first deleted");
    assert!(!world.has(INVENTORY));
    world.hookwright("cleanup", &plan).ok().never_says("deleted");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_secret_with_someone_elses_keys_is_kept_and_our_own_recreated_object_is_still_ours() {
    let world = World::new("prune-secret");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: shared}, stringData: {ours: a}}".to_owned();
    let full = plan("app", &[secret, config_map("again")]);
    world.converge(&full);
    world.patch("secrets/shared", "data: {theirs: Yg==}");
    world.delete("configmaps/again");
    let invalid = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {memory: 1GB}}}";
    world.hookwright("run", &full.replace("]}]", &format!(", {invalid}]}}]"))).exits(3).says("quantities must match");

    world.hookwright("cleanup", &full).ok().says("configmap/again deleted").says("has keys of its own");
    assert_eq!(world.secret("shared", "theirs"), "b");
}
