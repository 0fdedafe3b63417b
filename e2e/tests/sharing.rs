//! Objects that several writers have a part in: no writer removes what another has put there.

use crate::support::{
    Value, World,
    fixtures::{config_map, crd, widget},
    helm::{self, Helm},
    items, json,
    proxy::{self, Harm},
    text,
};

fn plan(name: &str, manifest: &str) -> String {
    format!("{{name: {name}, prune: true, stages: [{{apply: [{manifest}]}}]}}")
}

fn with_data(name: &str, data: &str) -> String {
    config_map(name).replace("{a: b}", data)
}

#[test]
#[ignore = "needs the test cluster"]
fn two_plans_keep_each_others_keys_whoever_made_the_object() {
    let world = World::new("share-plans");
    world.apply(&with_data("theirs", "{admin: x}"));
    for (name, original) in [("theirs", json!({"admin": "x"})), ("firsts", json!({}))] {
        let data = || world.get(&format!("configmaps/{name}"))["data"].clone();
        let with = |keys: &[&str]| {
            let mut data = original.clone();
            for key in keys {
                data[key] = "x".into();
            }
            data
        };
        let (one, two) = (format!("{name}-one"), format!("{name}-two"));
        world.converge(&plan(&one, &with_data(name, "{one: x, both: x, old: x}")));
        world.converge(&plan(&two, &with_data(name, "{two: x, both: x}")));
        world.converge(&plan(&one, &with_data(name, "{one: x}")));
        assert_eq!(data(), with(&["one", "two", "both"]));

        world.converge(&plan(&one, ""));
        world.hookwright("cleanup", &plan(&one, "")).ok();
        assert_eq!(data(), with(&["one", "two", "both"]));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stage_adds_to_a_generated_secret_and_never_removes_what_was_generated() {
    let world = World::new("share-generated");
    let generator =
        "{secrets: [{secret: db, keys: {password: {random: 20}}}], certificates: [{secret: ca, isCA: true}]}";
    world.converge(generator);
    let generated = || [world.secret("db", "password"), world.secret("ca", "tls.key")];
    let before = generated();
    let secret =
        |name| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{user: app}}}}");
    let manifests = [secret("db"), secret("ca")].join(", ");
    for stages in [format!("stages: [{{apply: [{manifests}]}}]"), plan("other", &manifests), plan("other", "")] {
        world.converge(&stages);
        world.converge(generator).never_says("WARN");
        assert_eq!((generated(), world.secret("db", "user")), (before.clone(), "app".into()));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn entries_are_merged_into_a_shared_list_and_only_the_plans_own_leave_it() {
    let world = World::new("share-lists");
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    let role_ref = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}";
    for (plural, head, list, entry) in [
        ("serviceaccounts", "apiVersion: v1, kind: ServiceAccount".to_owned(), "imagePullSecrets", "{name: NAME}"),
        ("rolebindings", format!("{rbac}, kind: RoleBinding, {role_ref}"), "subjects", "{kind: User, name: NAME}"),
        ("roles", format!("{rbac}, kind: Role"), "rules", "{apiGroups: [''], verbs: [get], resources: [NAME]}"),
    ] {
        let manifest = |names: &[&str]| {
            let entries: Vec<_> = names.iter().map(|name| entry.replace("NAME", name)).collect();
            format!("{{{head}, metadata: {{name: team}}, {list}: [{}]}}", entries.join(", "))
        };
        let names = || {
            let name = |entry: &Value| text(entry.get("name").unwrap_or(&entry["resources"][0])).to_owned();
            items(&world.get(&format!("{plural}/team"))[list]).iter().map(name).collect::<Vec<_>>()
        };
        world.apply(&manifest(&["theirs", "both"]));
        world.converge(&plan(plural, &manifest(&["both", "first", "second"])));
        assert_eq!(names(), ["theirs", "both", "first", "second"]);
        world.converge(&plan(plural, &manifest(&["second"])));
        assert_eq!(names(), ["theirs", "both", "second"]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn any_other_atomic_list_is_refused_until_the_manifest_has_the_entries_of_others() {
    let world = World::new("share-atomic");
    world.apply(&crd("hosts: {type: array, items: {type: string}}"));
    world.apply(&widget("a", "hosts: [theirs]"));
    let replacing = plan("app", &widget("a", "hosts: [mine]"));
    world.hookwright("run", &replacing).exits(3).says("would replace the whole of .spec.hosts");
    world.hookwright("run --rollback", &replacing).ok().says("a rollback continues");
    assert_eq!(world.get("widgets/a")["spec"]["hosts"], json!(["theirs"]));
    world.converge(&plan("app", &widget("a", "hosts: [theirs, mine]")));
    assert_eq!(world.get("widgets/a")["spec"]["hosts"], json!(["theirs", "mine"]));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_reinstall_neither_adopts_nor_prunes_what_the_chart_renders() {
    let world = World::new("share-reinstall");
    let release = |rendered: &[String], applied: &[String]| {
        let values = format!(
            "hookwright: {{hookLogs: true, jobs: {{cleanup: {{enabled: false}}}}, plan: {}}}",
            plan("app", &applied.join(", "))
        );
        let files = [("templates/all.yaml", &*format!("---\n{}", rendered.join("\n---\n"))), ("values.yaml", &values)];
        helm::parent(&world, "chart", &files);
        Helm::V3.run(&world, "upgrade --install app chart").ok()
    };
    let (charts, plans) = (with_data("both", "{charts: x}"), with_data("both", "{plans: x}"));
    release(std::slice::from_ref(&charts), &[plans.clone(), config_map("moves")]);
    Helm::V3.run(&world, "uninstall app --keep-history").ok();
    // Helm numbers this install 2, but renders it as revision 1, whose record lacks the ConfigMap that has moved.
    world.patch(
        "configmaps/moves",
        "metadata: {labels: {app.kubernetes.io/managed-by: Helm},
                    annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}}",
    );
    let (rendered, applied) = ([charts, config_map("moves")], [plans]);
    release(&rendered, &applied).says("Helm's record cannot be read").never_says("adopting");
    release(&rendered, &applied).never_says("Helm's record cannot be read").never_says("adopting");
    assert_eq!(world.get("configmaps/both")["data"], json!({"charts": "x", "plans": "x"}));
    assert!(world.has("configmaps/moves"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_that_someone_replaces_just_before_the_apply_is_not_taken_for_the_plans_own() {
    let world = World::new("share-replaced");
    world.converge(&plan("app", &with_data("settings", "{a: one}")));
    let (has_paused, pause) = std::sync::mpsc::channel();
    let (resume, may_resume) = std::sync::mpsc::channel();
    let mut is_first = true;
    let via = proxy::start(&world, move |seen| {
        if seen.is_write() && seen.uri.contains("/configmaps/settings") && std::mem::take(&mut is_first) {
            has_paused.send(()).unwrap();
            may_resume.recv().unwrap();
        }
        Harm::None
    });
    let run = world.start(&format!("run {via}"), &plan("app", &with_data("settings", "{a: two}")));
    pause.recv().unwrap();
    world.delete("configmaps/settings");
    world.apply(&with_data("settings", "{theirs: x}"));
    resume.send(()).unwrap();
    run.wait().ok().says("someone else created it");
    assert!(world.get("configmaps/settings")["metadata"]["annotations"]["hookwright/inventory"].is_null());
}

#[test]
#[ignore = "needs the test cluster"]
fn the_strategy_of_a_deployment_whose_owner_cannot_be_told_changes_to_recreate() {
    let world = World::new("share-recreate");
    let deployment = |metadata: &str, strategy: &str| {
        let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
        let spec = format!("{{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {pod}, {strategy}}}");
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, {metadata}}}, spec: {spec}}}")
    };
    world.apply(&deployment("annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}", ""));
    let recreating = plan("app", &deployment("", "strategy: {type: Recreate}"));
    world.hookwright("run --release $NS/app", &recreating).ok().says("Helm's record cannot be read");
    assert_eq!(world.get("deployments/web")["spec"]["strategy"], json!({"type": "Recreate"}));
}
