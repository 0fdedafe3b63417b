//! Prune and cleanup.

use crate::support::{
    World, eventually,
    fixtures::{CRD, config_map, crd, widget},
    helm::{CHARTS, Helm},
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
    let manifest = |name| config_map(name).replace("adopted", "adopted, annotations: {hookwright/adopt: 'true'}");
    world.converge(&plan("app", &names.map(manifest)));
    world
        .converge(&plan("other", &["theirs", "shared"].map(config_map)))
        .says("it is marked as the object of another plan");
    assert_eq!(world.get("configmaps/adopted")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");

    let annotations = world.get("configmaps/recreated")["metadata"]["annotations"].clone();
    world.delete("configmaps/recreated");
    world.apply(&config_map(&format!("recreated, annotations: {annotations}")));
    world.patch("configmaps/marked", "metadata: {annotations: {helm.sh/resource-policy: keep}}");
    world.patch("configmaps/reclaimed", "metadata: {annotations: {meta.helm.sh/release-name: app}}");

    world.patch("configmaps/pinned", "metadata: {annotations: {hookwright/keep: 'true'}}");

    let smaller = plan("app", &[config_map("stays")]);
    world.act_with_least_rights("all", &smaller);
    world.converge(&smaller).says("recreated it").says("helm.sh/resource-policy").says("marked as Helm's");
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
        .exits(3)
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
    world.times_out("cleanup", &plan, r#"held by finalizer "example.com/hold""#);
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

#[test]
#[ignore = "needs the test cluster"]
fn what_the_plan_only_added_to_outlives_prune_and_cleanup_with_all_its_fields() {
    let world = World::new("prune-shared");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: overwritten}, data: {a: theirs}}");
    eventually("the account is made", || world.has("serviceaccounts/default"));
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: a}]}";
    let full = plan("app", &[config_map("overwritten"), account.into(), config_map("added-to")]);
    let uids = || ["configmaps/overwritten", "serviceaccounts/default"].map(|it| world.uid(it));
    let before = uids();
    world.converge_with("--phase post", &full);
    world.patch("configmaps/added-to", "data: {theirs: b}");

    world.hookwright("cleanup", &full).ok().says("only added to it").says("has keys of its own");
    world.converge(&full);
    world.converge(&plan("app", &[])).says("only added to it");
    assert_eq!(uids(), before);
    assert!(world.get("configmaps/overwritten")["data"]["a"] == "b" && world.has("configmaps/added-to"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_file_that_came_out_empty_is_refused_before_anything_is_pruned() {
    let world = World::new("prune-empty");
    world.file("all/a.yaml", &config_map("a"));
    world.file("all/b.yaml", &config_map("b"));
    world.converge(&plan("app", &["all".into()]));
    for empty in ["", "# Source: b.yaml\n---\n", "{apiVersion: v1, kind: List, items: []}"] {
        world.file("all/b.yaml", empty);
        world.hookwright("run", &plan("app", &["all".into()])).exits(2).says("all/b.yaml holds no objects");
        world.hookwright("run", "stages: [{apply: [all/b.yaml]}]").exits(2).says("holds no objects");
        world.hookwright("validate", "stages: [{apply: [all]}]").ok();
    }
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_second_release_with_the_same_plan_name_takes_nothing_and_a_renamed_plan_keeps_its_inventory() {
    let world = World::new("prune-releases");
    let up = |release: &str, name: &str| {
        let stages = format!("stages: [{{apply: [{}]}}]", config_map(&format!("{release}-{name}")));
        let values = format!(
            "{{hookLogs: true, jobs: {{cleanup: {{enabled: true}}}}, plan: {{name: {name}, prune: true, {stages}}}}}"
        );
        world.file("values.yaml", &values);
        Helm::V4.run(&world, &format!("upgrade --install {release} {CHARTS}/hookwright -f values.yaml"))
    };
    up("one", "app").ok();
    up("two", "app").exits(1).says(&world.fill("belongs to release $NS/one"));
    Helm::V4.run(&world, "uninstall two").ok();
    assert!(world.has("configmaps/one-app") && !world.has("configmaps/two-app"));

    up("one", "renamed").ok().says("configmap/one-app deleted");
    assert!(world.has("configmaps/one-renamed") && !world.has(INVENTORY));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_whose_kind_is_not_served_stays_listed_until_it_can_be_checked() {
    let world = World::new("prune-unserved");
    let is_served = |wanted| eventually("discovery has caught up", || world.has("/apis/$GROUP/v1") == wanted);
    world.apply(&crd(""));
    world.converge(&plan("app", &[widget("a", "")]));
    world.apply(&crd("").replace("served: true", "served: false"));
    is_served(false);
    world.converge(&plan("app", &[])).says("its CRD serves no version");
    world.act_with_least_rights("all", &plan("app", &[]));
    world.converge(&plan("app", &[])).says("cannot be read to see if that is gone");

    world.act_as(None);
    world.apply(&crd(""));
    is_served(true);
    world.converge(&plan("app", &[widget("b", "")]));
    assert!(!world.has("widgets/a"));
    world.delete(CRD);
    eventually("the CRD is gone", || !world.has(CRD));
    is_served(false);
    world.converge(&plan("app", &[]));
    assert!(!listed(&world).contains("widgets"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_inventory_that_outgrows_its_config_map_for_a_while_is_still_pruned() {
    let world = World::new("prune-overflow");
    let entry = |n| format!(r#"{{"namespace":"$NS","name":"{n:0>200}","stage":0}}"#);
    let kind = r#""group":"","version":"v1","kind":"ConfigMap","plural":"configmaps","namespaced":true"#;
    world.converge(&plan("app", &[config_map("old")]));
    // Entries whose objects are gone fill it to the brim as well as thousands of real ones would.
    let filler: Vec<_> = (0..1_035_000 / (world.fill(&entry(0)).len() + 4)).map(entry).collect();
    let full =
        listed(&world).replace("\"kinds\":[", &format!("\"kinds\":[{{{kind},\"objects\":[{}]}},", filler.join(",")));
    world.patch(INVENTORY, &format!("data: {{inventory.json: '{}'}}", full.replace('\n', "")));

    let renamed: Vec<_> = (0..100).map(|n| config_map(&format!("n{n:0>200}"))).collect();
    world.hookwright("run", &plan("app", &renamed).replace("prune: true", "")).ok();
    assert_eq!(listed(&world), r#"{"version":2}"#);
    world.hookwright("run", &plan("app", &renamed)).ok().says("configmap/old deleted");
    assert_eq!(listed(&world).matches("\"uid\"").count(), 100);
}
