//! One chart with no values of hookwright's, whether or not its installer waits, and whatever that installer may do.

use crate::support::{
    Value, World, app, documents, eventually,
    fixtures::{HOOK, bundle, config_map},
    helm::{self, CHARTS, Helm},
    items, json,
    process::Ended,
    text,
};

/// Writes the chart `app`, of one template, with this plan in its values.
fn write(world: &World, template: &str, plan: &str) {
    let values = format!("hookwright: {{plan: {plan}}}");
    helm::parent(world, "app", &[("templates/all.yaml", template), ("values.yaml", &values)]);
}

fn deploy(helm: Helm, world: &World, flags: &str) -> Ended {
    helm.run(world, &format!("upgrade --install app app --timeout 2m {flags}"))
}

/// A Deployment whose pod cannot start without this ConfigMap.
fn needing(name: &str) -> String {
    let deployment = app::TEMPLATE.split("---").next().unwrap();
    let volume = format!("{{name: needed, configMap: {{name: {name}}}}}, {{name: tls,");
    deployment
        .replace("volumes: [{name: tls,", &format!("volumes: [{volume}"))
        .replace("volumeMounts: [", "volumeMounts: [{name: needed, mountPath: /needed}, ")
}

fn plan_with(stages: &str) -> String {
    format!("{{name: app, prune: true, certificates: [{{secret: server-tls, service: server}}], stages: [{stages}]}}")
}

fn early_roles(world: &World) -> usize {
    items(&world.get("roles")["items"])
        .iter()
        .filter(|it| text(&it["metadata"]["name"]).contains("hookwright-early"))
        .count()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_pod_gets_what_a_stage_applies_while_helm_waits_in_an_install_an_upgrade_and_a_rollback() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "beside");
        let applying = |name| plan_with(&format!("{{apply: [{}]}}", config_map(name)));
        write(&world, &needing("first"), &applying("first"));
        deploy(helm, &world, "--wait").ok();
        write(&world, &needing("second"), &applying("second"));
        deploy(helm, &world, "--wait --wait-for-jobs").ok();
        assert!(!world.has("configmaps/first"));
        helm.run(&world, "rollback app 1 --wait --timeout 2m").ok();
        assert!(!world.has("configmaps/second"));

        // The early Job of these two revisions is the same one, and yet it must run again.
        write(&world, &needing("first"), &applying("first"));
        deploy(helm, &world, "").ok();
        world.delete("configmaps/first");
        write(&world, &needing("first").replace("/needed", "/elsewhere"), &applying("first"));
        deploy(helm, &world, "--wait").ok();
        assert_eq!(early_roles(&world), 0);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn while_a_release_may_still_fail_nothing_is_removed_and_afterwards_the_early_job_has_no_permissions() {
    let world = World::new("early-only-adds");
    world.apply(&config_map("doomed"));
    write(&world, "", &plan_with(&format!("{{apply: [{}]}}", config_map("old"))));
    deploy(Helm::V4, &world, "").ok();
    let stages = format!(
        "{{apply: [{}], delete: [configmap/doomed]}}, {{apply: [{}]}}",
        config_map("new"),
        config_map("after-the-delete")
    );
    write(&world, &needing("never"), &plan_with(&stages));
    let upgrade = || deploy(Helm::V4, &world, "--wait --timeout 30s").exits(1);
    upgrade();
    eventually("the early Job has ended", || world.has("configmaps/new") && early_roles(&world) == 0);
    let names = ["old", "doomed", "after-the-delete"];
    assert_eq!(names.map(|name| world.has(&format!("configmaps/{name}"))), [true, true, false]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_failure_beside_the_release_fails_the_post_hook_and_without_hooks_nothing_is_applied() {
    let world = World::new("early-fails");
    write(&world, "", &plan_with(&format!("{{apply: [{}]}}", config_map("a"))));
    deploy(Helm::V4, &world, "--no-hooks --wait --wait-for-jobs").ok();
    assert!(!world.has("configmaps/a"));
    let invalid = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {'not a key': b}}";
    write(&world, "", &plan_with(&format!("{{apply: [{invalid}]}}")));
    deploy(Helm::V3, &world, "--wait --wait-for-jobs").exits(1).says("app-hookwright-post");
    assert_eq!(early_roles(&world), 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_that_would_reject_its_own_injector_is_never_created() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "lockout");
        let on_pods = |more: &str| {
            let rules = format!(
                "{more}\n    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}, matchExpressions: [{{key: ignored, operator: DoesNotExist}}]}}
    objectSelector: {{matchExpressions: [{{key: app, operator: NotIn, values: [server]}}]}}
    rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}, "
            );
            let plan =
                "{certificates: [{secret: server-tls, service: server, inject: [validatingwebhookconfiguration/$NS]}]}";
            write(&world, &app::TEMPLATE.replace("rules: [", &rules), plan);
        };
        on_pods("");
        deploy(helm, &world, "--set hookwright.hookLogs=true").exits(1).says("hookwright.exemption");
        assert!(!world.has(HOOK));
        if helm == Helm::V3 {
            on_pods(r#"matchConditions: [{{ include "hookwright.exemption" $ }} ]"#);
        } else {
            world.patch("namespaces/$NS", "metadata: {labels: {ignored: 'true'}}");
        }
        deploy(helm, &world, "").ok();
        assert_eq!(bundle(&world, HOOK), world.secret("server-tls", "ca.crt"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rollback_repeats_no_delete_with_or_without_hooks() {
    for has_hooks in [true, false] {
        let world = World::new(&format!("rollback-{has_hooks}"));
        let flags = format!("--wait --wait-for-jobs --set hookwright.hooks={has_hooks}");
        world.apply(&config_map("state"));
        write(&world, "", &format!("{{stages: [{{apply: [{}], delete: [configmap/state]}}]}}", config_map("a")));
        deploy(Helm::V3, &world, &flags).ok();
        assert!(!world.has("configmaps/state"));
        write(&world, "", &format!("{{stages: [{{apply: [{}]}}]}}", config_map("b")));
        deploy(Helm::V3, &world, &flags).ok();
        world.apply(&config_map("state"));
        world.delete("configmaps/a");
        Helm::V3.run(&world, "rollback app 1 --wait --wait-for-jobs --timeout 2m").ok();
        assert!(world.has("configmaps/state") && world.has("configmaps/a"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_second_rendering_of_revision_1_is_not_taken_for_a_rollback() {
    let world = World::new("always-first");
    for name in ["first", "second"] {
        world.apply(&config_map(name));
        write(&world, "", &format!("{{stages: [{{delete: [configmap/{name}]}}]}}"));
        let command = "template app app --dry-run=server --take-ownership --set hookwright.hooks=false";
        let rendering = Helm::V4.run(&world, command).ok();
        world.kubectl("apply -f -", &rendering.stdout).ok();
        world.kubectl("wait job --all --for condition=complete --timeout 2m", "").ok();
        assert!(!world.has(&format!("configmaps/{name}")));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_installer_without_bind_can_install_and_uninstall_a_plan_for_two_namespaces() {
    let world = World::new("no-bind");
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
    let verbs = "[get, list, watch, create, update, patch, delete]";
    world.grant("deployer", &format!("[{{apiGroups: ['*'], resources: ['*'], verbs: {verbs}}}]"));
    let user = "--kube-as-user system:serviceaccount:$NS:deployer --kube-as-group system:authenticated";
    let stages = format!(
        "{{apply: [{}]}}, {{phase: postCleanup, delete: [{{target: cm/b, namespace: $NS-other}}]}}",
        config_map("a, namespace: $NS-other")
    );
    write(&world, "", &format!("{{name: app, prune: true, stages: [{stages}]}}"));
    deploy(Helm::V4, &world, &format!("{user} --set hookwright.serviceAccount.name=named")).ok();
    assert!(world.has("/api/v1/namespaces/$NS-other/configmaps/a"));
    Helm::V4.run(&world, &format!("uninstall app {user}")).ok();
    let left = world.kubectl_anywhere("get configmaps,roles,rolebindings -n $NS-other -o name", "").ok();
    assert_eq!(left.stdout, "configmap/kube-root-ca.crt\n");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_at_rest_is_what_a_rendering_without_a_cluster_shows() {
    let world = World::new("at-rest");
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
    write(&world, "", &plan_with(&format!("{{apply: [{}]}}", config_map("a, namespace: $NS-other"))));
    for _ in 0..2 {
        deploy(Helm::V3, &world, "").ok();
    }
    // helm-diff ignores the order, but sees a change in an object that has moved into a List or out of one.
    let objects = |commands: &[&str]| {
        let all = commands.iter().flat_map(|command| documents(&Helm::V3.run(&world, command).ok().stdout));
        let mut all: Vec<Value> = all.collect();
        all.sort_by_key(|it| json!([it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]]).to_string());
        all
    };
    let (stored, rendered) =
        (objects(&["get manifest app", "get hooks app"]), objects(&["template app app --is-upgrade"]));
    assert_eq!(stored.len(), rendered.len());
    stored.iter().zip(&rendered).for_each(|(stored, rendered)| assert_eq!(stored, rendered));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_job_that_outlasts_helms_timeout_says_so() {
    let world = World::new("outlasted");
    world.file("values.yaml", "plan: {stages: [{wait: [configmap/late]}]}");
    Helm::V4.run(&world, &format!("install app {CHARTS}/hookwright -f values.yaml --timeout 25s")).exits(1);
    let log = || world.kubectl("logs job/app-hookwright-post", "").stdout;
    eventually("the Job has failed", || log().contains("What to do"));
    let log = log();
    let last = log.lines().last().unwrap();
    assert!(last.contains("configmap/late") && last.contains("its own timeout"), "{log}");
}

#[test]
#[ignore = "needs the test cluster"]
fn kustomize_builds_the_chart_and_applying_that_again_changes_nothing() {
    let world = World::new("kustomize");
    write(&world, &needing("settings"), &plan_with(&format!("{{apply: [{}]}}", config_map("settings"))));
    let chart = "{name: app, releaseName: app, namespace: $NS, valuesInline: {hookwright: {hooks: false}}}";
    world.file("kustomization.yaml", &format!("{{helmGlobals: {{chartHome: .}}, helmCharts: [{chart}]}}"));
    let built = world
        .kubectl_anywhere(&world.fill(&format!("kustomize --enable-helm --helm-command {} .", Helm::V3.program())), "");
    let built = built.ok().stdout;
    world.kubectl("apply -f -", &built).ok();
    world.kubectl("wait job --all --for condition=complete --timeout 2m", "").ok();
    world.kubectl("rollout status deployment/server --timeout 2m", "").ok();
    world.kubectl("diff -f -", &built).ok();
}
