//! An object that moves into the plan behaves as if the plan had always had it, and can move out again.

use crate::support::{
    Value, World, api, documents,
    fixtures::{self, config_map, crd, widget},
    helm::{self, Helm},
    json,
};

/// A ConfigMap, a Secret, a custom resource and a Role. With `is_full`, each has one more field.
fn objects(name: &str, metadata: &str, is_full: bool) -> Vec<String> {
    let [more, rule] =
        if is_full { ["b: '2'", ", {apiGroups: [''], resources: [nodes], verbs: [get]}"] } else { [""; 2] };
    let name = format!("{name}, {metadata}");
    vec![
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: '1', {more}}}}}"),
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{a: '1', {more}}}}}"),
        widget(&name, &format!("a: '1', {more}")),
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {name}}},
               rules: [{{apiGroups: [''], resources: [pods], verbs: [get]}}{rule}]}}"
        ),
    ]
}

/// For each of the four: its UID, and whether it has the further field. Null if it is gone.
fn state(world: &World, name: &str) -> [Value; 4] {
    [("configmaps", "/data/b"), ("secrets", "/data/b"), ("widgets", "/spec/b"), ("roles", "/rules/1")].map(
        |(kind, field)| {
            let live = world.get(&format!("{kind}/{name}"));
            if live.is_null() { live } else { json!([live["metadata"]["uid"], live.pointer(field).is_some()]) }
        },
    )
}

fn trimmed(state: &[Value; 4]) -> [Value; 4] {
    state.clone().map(|it| json!([it[0], false]))
}

fn plan(objects: &[String]) -> String {
    format!("{{name: app, prune: true, stages: [{{apply: [{}]}}]}}", objects.join(", "))
}

fn stream(objects: &[String]) -> String {
    objects.iter().flat_map(|object| ["---\n", object, "\n"]).collect()
}

fn with_widgets(world: World) -> World {
    world.apply(&crd("a: {type: string}, b: {type: string}"));
    world
}

const GONE: [Value; 4] = [const { Value::Null }; 4];

fn from_helm_and_back(helm: Helm) {
    let world = with_widgets(World::for_helm(helm, "adopt"));
    let release = |templates: &[String], applied: &[String]| {
        let kinds = "rbac: {kinds: [{group: $GROUP, kind: Widget, resource: widgets, namespaced: true}]}";
        let plan = if applied.is_empty() { "{}".into() } else { plan(applied) };
        let values = format!("hookwright: {{hookLogs: true, {kinds}, plan: {plan}}}");
        helm::parent(&world, "chart", &[("templates/all.yaml", &stream(templates)), ("values.yaml", &values)]);
        helm.run(&world, "upgrade --install app chart").ok()
    };
    let all = |is_full| ["revoked", "returned", "stays"].map(|name| objects(name, "", is_full)).concat();
    release(&all(true), &[]);
    let before = ["revoked", "returned"].map(|name| state(&world, name));
    world.patch("widgets/stays", "metadata: {labels: {theirs: a}}");

    release(&[], &all(true)).says("adopting it");
    assert_eq!(["revoked", "returned"].map(|name| state(&world, name)), before);
    release(&[], &all(false)).never_says("adopting");
    assert_eq!(state(&world, "revoked"), trimmed(&before[0]));
    assert_eq!(world.get("widgets/stays")["metadata"]["labels"]["theirs"], "a");
    world.converge(&plan(&all(false))).never_says("configured");

    // The chart renders one set just as it is, which Helm 3 does without a write.
    release(&objects("returned", "", false), &objects("stays", "", false)).says("the chart renders it again");
    assert_eq!([state(&world, "revoked"), state(&world, "returned")], [GONE, trimmed(&before[1])]);

    release(&objects("returned", "", false), &[config_map("last")]).says("configmap/stays deleted");
    let clear = helm::snippet("docs/moving.md", "kubectl patch").replace("settings", "returned").replace('\'', "");
    world.kubectl(clear.trim_start_matches("kubectl"), "").ok();
    release(&objects("returned", "", false)[1..], &[config_map("last")]);
    assert!(!world.has("configmaps/returned"));
    // With no Secret in the plan, the only rights to one are to this revision's record, and to one that the inventory lists.
    let hooks = helm.run(&world, "get hooks app").ok().stdout;
    let mut rules = hooks.split("- apiGroups").filter(|rule| rule.contains(r#"resources: ["secrets"]"#));
    let names = [r#"resourceNames: ["sh.helm.release.v1.app.v6"]"#, r#"resourceNames: ["returned"]"#];
    assert!(rules.all(|rule| names.iter().any(|names| rule.contains(names))), "{hooks}");
    helm.run(&world, "uninstall app").ok();
    assert_eq!(state(&world, "returned"), GONE, "they are the chart's again");
}

#[test]
#[ignore = "needs the test cluster"]
fn from_helm_3_a_field_goes_an_object_goes_and_the_chart_takes_one_back() {
    from_helm_and_back(Helm::V3);
}

#[test]
#[ignore = "needs the test cluster"]
fn from_helm_4_a_field_goes_an_object_goes_and_the_chart_takes_one_back() {
    from_helm_and_back(Helm::V4);
}

#[test]
#[ignore = "needs the test cluster"]
fn from_either_kubectl_apply_only_what_asks_is_adopted_and_kubectl_takes_one_back() {
    for (name, apply) in [("client", "apply -f -"), ("server", "apply --server-side -f -")] {
        let world = with_widgets(World::new(&format!("adopt-{name}")));
        let names = ["revoked", "returned", "shared"];
        world.kubectl(apply, &stream(&names.map(|name| objects(name, "", true)).concat())).ok();
        let before = names.map(|name| state(&world, name));
        let all = |is_full| {
            let asks = "annotations: {hookwright/adopt: 'true'}";
            plan(
                &[
                    objects("revoked", asks, is_full),
                    objects("returned", asks, is_full),
                    objects("shared", "", is_full),
                ]
                .concat(),
            )
        };
        world.act_with_least_rights("all", &all(true));
        world.converge(&all(true)).says("the plan only adds to it");
        world.hookwright("diff", &all(false)).exits(1).says("-    - .spec.b");
        world.converge(&all(false));
        assert_eq!(state(&world, "revoked"), trimmed(&before[0]));
        assert_eq!(state(&world, "shared")[..3], before[2][..3], "what kubectl set stays");

        world.kubectl(apply, &stream(&objects("returned", "", false))).ok();
        world.converge("{name: app, prune: true}").says("kubectl has applied it since").says("only added to it");
        assert_eq!([state(&world, "revoked"), state(&world, "returned")], [GONE, trimmed(&before[1])]);
        assert_eq!(state(&world, "shared")[..3], before[2][..3]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_marks_of_this_application_are_adopted_and_those_of_another_are_not() {
    let world = with_widgets(World::new("adopt-marks"));
    let helm =
        |name| format!("annotations: {{meta.helm.sh/release-name: {name}, meta.helm.sh/release-namespace: $NS}}");
    let argo = |app, name| format!("annotations: {{argocd.argoproj.io/tracking-id: '{app}:/ConfigMap:$NS/{name}'}}");
    let flux = format!("{}, labels: {{helm.toolkit.fluxcd.io/name: any}}", helm("app"));
    let asks = "annotations: {hookwright/adopt: 'true'}";
    let owner = format!(
        "{{apiVersion: v1, kind: Namespace, name: $NS, uid: {}, controller: true}}",
        world.uid("namespaces/$NS")
    );
    let cases = [
        ("argo", "argocd-controller", argo("shop", "argo"), "", true),
        ("argo-elsewhere", "argocd-controller", argo("team_shop", "argo-elsewhere"), "", true),
        ("argo-label", "argocd-controller", "labels: {app.kubernetes.io/instance: shop}".into(), "", true),
        ("flux", "helm-controller", flux.clone(), "", true),
        ("terraform", "terraform-provider-helm", flux, "", true),
        ("kustomization", "kustomize-controller", "labels: {kustomize.toolkit.fluxcd.io/name: shop}".into(), "", true),
        ("asked", "a-script", String::new(), asks, true),
        ("other-app", "argocd-controller", argo("other", "other-app"), "", false),
        ("copied-id", "an-operator", argo("shop", "its-resource"), "", false),
        ("controlled", "an-operator", format!("{}, ownerReferences: [{owner}]", helm("app")), "", false),
        ("declined", "helm", helm("app"), "annotations: {hookwright/adopt: 'false'}", false),
        ("other-release", "helm", helm("other"), "", false),
        ("unmarked", "helm", String::new(), "", false),
    ];
    for (name, manager, marks, ..) in &cases {
        let manifest = documents(&world.fill(&objects(name, marks, true)[0])).remove(0);
        api::must("POST", &world.path(&format!("configmaps?fieldManager={manager}")), api::JSON, &manifest);
    }
    helm::parent(&world, "empty", &[]);
    Helm::V4.run(&world, "install app empty").ok();
    let flags = "--release $NS/app --application shop";
    let applied = plan(&cases.clone().map(|(name, _, _, metadata, _)| objects(name, metadata, false).remove(0)));
    world.hookwright(&format!("diff {flags}"), &applied).exits(1).says("-  b: \"2\"");
    world.converge_with(flags, &applied).says("it is marked as Argo CD's, for another release");
    let live = |name: &str| world.get(&format!("configmaps/{name}"));
    for (name, .., is_adopted) in &cases {
        assert_eq!(live(name)["data"]["b"].is_null(), *is_adopted, "{name}");
    }
    world.converge_with(flags, "{name: app, prune: true}");
    for (name, .., is_adopted) in &cases {
        assert_eq!(live(name).is_null(), *is_adopted, "{name}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_adopted_workload_is_not_restarted_and_without_helms_record_is_not_deleted() {
    let world = World::new("adopt-workload");
    let objects = [fixtures::workload("Deployment", &fixtures::idle_pod()), config_map("a")];
    helm::parent(&world, "chart", &[("templates/all.yaml", &stream(&objects))]);
    Helm::V3.run(&world, "install app chart").ok();
    world.kubectl("scale deployment/$NS --replicas 0", "").ok();
    let spec = world.get("deployments/$NS")["spec"].clone();
    world.hookwright("run --phase pre", &plan(&objects)).ok();
    world.file("chart/templates/all.yaml", "");
    Helm::V3.run(&world, "upgrade app chart").ok();

    world.hookwright("diff --release $NS/app", &plan(&objects)).exits(1).never_says("\n- ");
    world.converge_with("--release $NS/app", &plan(&objects)).says("adopting it");
    assert_eq!(world.get("deployments/$NS")["spec"], spec);
    world.kubectl("delete secret -l owner=helm", "").ok();
    world.converge(&plan(&objects[..1])).says("Helm's record cannot be read").says("delete it by hand");
    assert!(world.has("configmaps/a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn what_the_chart_still_renders_and_a_namesakes_object_are_only_added_to() {
    let world = World::new("adopt-not");
    world.apply(&config_map(
        "namesake, labels: {kustomize.toolkit.fluxcd.io/name: app, kustomize.toolkit.fluxcd.io/namespace: other}",
    ));
    let added = ["rendered", "namesake"].map(|name| config_map(name).replace("{a: b}", "{added: x}"));
    let values = format!("hookwright: {{plan: {}}}", plan(&added));
    helm::parent(
        &world,
        "chart",
        &[("templates/a.yaml", &stream(&[config_map("rendered")])), ("values.yaml", &values)],
    );
    for _ in 0..2 {
        Helm::V4.run(&world, "upgrade --install app chart").ok();
        for name in ["rendered", "namesake"] {
            assert_eq!(world.get(&format!("configmaps/{name}"))["data"], json!({"a": "b", "added": "x"}), "{name}");
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_rollback_of_an_upgrade_that_never_took_an_object_back_does_not_delete_that_object() {
    let world = World::new("rollback-unapplied");
    let release = |templates: &str, plan: &str| {
        let values = format!("hookwright: {{plan: {plan}}}");
        helm::parent(&world, "chart", &[("templates/all.yaml", templates), ("values.yaml", &values)]);
        Helm::V3.run(&world, "upgrade --install app chart --atomic --take-ownership")
    };
    release("", &plan(&[config_map("a")])).ok();
    let uid = world.uid("configmaps/a");
    release(&config_map("a"), "{stages: [{phase: pre, refuse: [cm/a]}]}").exits(1).says("has been rolled back");
    assert_eq!(world.uid("configmaps/a"), uid);
}
