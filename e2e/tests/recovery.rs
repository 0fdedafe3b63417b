//! Each way out in docs/recovery.md, from the state that real Helm leaves. The log names the same commands.

use crate::support::{
    World,
    fixtures::{config_map, idle_pod},
    helm::{self, Helm},
    process::Ended,
    text,
};

struct Release(World, Helm);

impl Release {
    fn deploy(&self, template: &str, values: &str) -> Ended {
        let values = format!("hookwright: {{hookLogs: true, {values}}}");
        helm::parent(&self.0, "chart", &[("templates/all.yaml", template), ("values.yaml", &values)]);
        self.1.run(&self.0, "upgrade --install shop chart")
    }

    fn status(&self) -> String {
        text(&self.1.run(&self.0, "status shop -o json").ok().json()["info"]["status"]).into()
    }

    /// Runs the commands of the page's block that starts like this.
    #[track_caller]
    fn follow(&self, start: &str) {
        for line in helm::snippet("docs/recovery.md", start).lines() {
            let line = line.replace("NAMESPACE", "$NS").replace("RELEASE", "shop").replace("REVISION", "1");
            let (program, arguments) = line.split_once(' ').unwrap();
            let program = if program == "helm" { self.1.program() } else { program.into() };
            self.0.tool(&program, arguments).ok();
        }
    }
}

fn release(helm: Helm, name: &str) -> Release {
    Release(World::for_helm(helm, name), helm)
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_whose_uninstall_was_refused_can_be_kept_or_removed() {
    for helm in Helm::BOTH {
        let release = release(helm, "uninstalling");
        let values = "jobs: {cleanup: {enabled: true}}, plan: {stages: [{phase: cleanup, refuse: [configmap/a]}]}";
        release.deploy(&config_map("a"), values).ok();
        let refuse = || {
            helm.run(&release.0, "uninstall shop").exits(1).says("helm rollback shop REVISION").says("--no-hooks");
            assert_eq!(release.status(), "uninstalling");
        };
        refuse();
        release.follow("helm rollback RELEASE");
        release.deploy(&config_map("a"), values).ok();
        refuse();
        release.follow("helm uninstall RELEASE");
        assert!(!release.0.has("configmaps/a"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_that_is_pending_rollback_can_be_upgraded_again() {
    for helm in Helm::BOTH {
        let release = release(helm, "pending-rollback");
        let world = &release.0;
        world.apply(&config_map("needed"));
        release.deploy("", "timeout: 3s, plan: {stages: [{phase: pre, wait: [configmap/needed]}]}").ok();
        release.deploy("", "").ok();
        world.delete("configmaps/needed");
        helm.run(world, "rollback shop 1").exits(1).says("-l owner=helm,name=shop,status=pending-rollback");
        assert_eq!(release.status(), "pending-rollback");
        release.deploy("", "").exits(1).says("another operation");
        release.follow("kubectl delete secret");
        release.deploy("", "").ok();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rollback_crosses_a_recreated_stateful_set_once_that_is_orphaned() {
    let release = release(Helm::V3, "recreated-set");
    let set = |policy: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 0, serviceName: db,
              podManagementPolicy: {policy}, selector: {{matchLabels: {{app: db}}}},
              template: {{metadata: {{labels: {{app: db}}}}, spec: {{{}}}}}}}}}",
            idle_pod()
        )
    };
    release.deploy(&set("OrderedReady"), "").ok();
    let delete = "{target: statefulset/db, where: {field: .spec.podManagementPolicy, not: Parallel}, cascade: orphan}";
    release
        .deploy(&set("Parallel"), &format!("plan: {{stages: [{{phase: pre, delete: [{delete}]}}]}}"))
        .ok()
        .says("--cascade=orphan");
    // Newer versions of Kubernetes name the field, where older ones list the fields that may change.
    let refusal = Helm::V3.run(&release.0, "rollback shop 1").exits(1).stderr;
    let wordings = ["updates to statefulset spec", "spec.podManagementPolicy: Invalid value"];
    assert!(wordings.iter().any(|wording| refusal.contains(wording)), "{refusal}");
    release.follow("kubectl delete statefulset");
    assert_eq!(release.0.get("statefulsets/db")["spec"]["podManagementPolicy"], "OrderedReady");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_permissions_of_a_hook_that_could_not_be_created_can_be_removed() {
    let release = release(Helm::V4, "hook-leftovers");
    let world = &release.0;
    let kinds = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    let left = || world.kubectl(&format!("get {kinds} -o name"), "").ok().stdout.matches("shop-hookwright-pre").count();
    let before = left();
    let values =
        "jobs: {pre: {labels: {'not a label': a}}}, plan: {stages: [{phase: pre, refuse: [namespace/$NS-x, cm/x]}]}";
    release.deploy("", values).exits(1).says("not a label");
    assert_eq!(left(), before + 5);
    release.follow("kubectl delete serviceaccounts");
    assert_eq!(left(), before);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_failed_upgrade_warns_of_tools_that_answer_by_uninstalling() {
    let world = World::new("reinstalling-tools");
    let gate = "{phase: pre, refuse: [namespace/$NS]}";
    let run =
        |stages: &str| world.hookwright("run --phase pre --release $NS/shop", &format!("stages: [{stages}]")).exits(3);
    run(&format!("{gate}, {{phase: cleanup, delete: [configmap/a]}}")).says("failurePolicy: abort");
    run(gate).never_says("failurePolicy");
}
