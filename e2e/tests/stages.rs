//! Applying a stage, and `diff`.

use crate::support::{
    World, encoded,
    fixtures::{self, Foreign, WITH_CRD, config_map, configuration, crd, widget},
    json,
    webhook::Webhook,
};

fn applying(manifests: &[&str]) -> String {
    format!("stages: [{{apply: [{}]}}]", manifests.join(", "))
}

#[test]
#[ignore = "needs the test cluster"]
fn any_kind_is_applied_under_the_printed_rights_and_drift_is_repaired() {
    let world = World::new("any-kind");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'a:b'}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}";
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b},
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'a:b'}, subjects: [{kind: ServiceAccount, name: x, namespace: $NS}]}";
    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: \"b\\u0085\\u2028\\x7f\"}}";
    let deployment = fixtures::workload("Deployment", &fixtures::idle_pod());
    let plan = applying(&[role, binding, lease, secret, &deployment, &config_map("a")]);
    world.act_with_least_rights("all", &plan);
    world.converge(&plan);
    assert_eq!(world.secret("s", "a"), "b\u{85}\u{2028}\u{7f}");

    world.patch("configmaps/a", "data: {a: drifted, theirs: c}");
    world.delete("secrets/s");
    world.converge(&plan);
    assert_eq!(world.get("configmaps/a")["data"], json!({"a": "b", "theirs": "c"}));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_crd_in_a_stage_is_served_before_its_objects_and_gets_the_same_safety_check() {
    let world = World::new("stage-crd");
    world.converge(&applying(&[&crd("size: {type: integer}"), &widget("a", "size: 1")]));
    world.hookwright("run", &applying(&[&crd("colour: {type: string}")])).exits(3).says("drops .spec.size");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stage_waits_for_a_kind_that_another_chart_installs() {
    let world = World::new("late-kind");
    let plan = applying(&[&widget("a", "size: 1")]);
    world.hookwright("diff", &plan).exits(1).says("+kind: Widget").says("+  size: 1");
    let mut run = world.start("run", &plan);
    run.await_log("does not serve this kind");
    world.apply(&crd("size: {type: integer}"));
    run.wait().ok().says("/a created");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_misspelt_field_and_a_denial_are_refused_and_a_warning_is_passed_on() {
    let (world, webhook) = (World::new("denied"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&tls.cert, &tls.key);
    world.apply(&crd("owner: {type: string}"));
    world.apply(&configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Fail",
    ));
    crate::support::webhook::Traffic::start(&world).finish();

    world.hookwright("run", &applying(&[&widget("a", "onwer: x")])).exits(3).says(".spec.onwer");
    let denied =
        world.hookwright("run --log-level trace", &applying(&[&widget("a", "owner: ''"), &config_map("after")]));
    let denied = denied.exits(3).says("denied the request: an owner is needed");
    assert_eq!(denied.stderr.matches("TRACE PATCH /apis/").count(), 1, "a denial is not retried");
    assert!(!world.has("configmaps/after"));

    world
        .hookwright("run", &applying(&[&widget("a, labels: {warn: outdated}", "")]))
        .ok()
        .says("WARN")
        .says("outdated");
    let forged =
        world.hookwright("run", &applying(&[&widget("b, labels: {echo: 'true'}", "")])).exits(3).says("forged");
    forged.never_says("\n12:00:00").never_says("\u{1b}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_bad_plan_names_its_line_and_writes_nothing() {
    let world = World::new("bad-plan");
    let plan = "createNamespaces: [$NS-new]\ncertificates:\n  - secret: tls\n    servce: hook\n";
    world.file("plan.yaml", plan);
    world
        .hookwright("run -f plan.yaml", "")
        .exits(2)
        .says("plan.yaml:4: unknown key `servce`; the nearest known key is `service`");
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_missing_right_is_named_with_its_verb_resource_and_name() {
    let world = World::new("forbidden");
    world.grant("some", "[{apiGroups: [''], resources: [configmaps], verbs: [get, patch]}]");
    world.act_as(Some("some"));
    let run =
        world.hookwright("run", &applying(&[&config_map("a")])).exits(3).says("may not create configmaps named a");
    run.says(
        &world.fill(
            r#"{apiGroups: [""], resources: [configmaps], resourceNames: ["a"], verbs: [create]} in a Role in $NS"#,
        ),
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn diff_works_with_read_rights_alone_masks_secrets_and_is_coloured_only_on_a_terminal() {
    let world = World::new("read-only");
    let plan = |value: &str, more: &str| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{changed: {value}, same: sesame}}}}"
        );
        let map = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{a: b, {more}}}}}");
        let deployment = fixtures::workload("Deployment", &fixtures::idle_pod());
        format!(
            "name: p\n{WITH_CRD}certificates: [{{secret: tls, service: {value}}}]\n{}",
            applying(&[&secret, &map, &deployment])
        )
    };
    world.file("crd.yaml", &crd("size: {type: integer}"));
    world.converge(&plan("before", "dropped: x"));
    world.grant("reader", "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    world.act_as(Some("reader"));
    world.hookwright("diff", &plan("before", "dropped: x")).ok();

    world.file("crd.yaml", &crd("colour: {type: string}"));
    let diff = world.hookwright("diff", &plan("after", "")).exits(1);
    let diff = diff
        .says("+              colour:")
        .says("# it drops .spec.size (v1), which no object uses")
        .says("-  dropped: x");
    let diff =
        diff.says("+  changed: (hidden, changed)").says("   same: (hidden)").says("+  tls.key: (hidden, changed)");
    diff.never_says("deployment").never_says(&encoded("sesame")).never_says(&encoded("after")).never_says("\u{1b}");

    world.file("plan.yaml", &plan("after", ""));
    let mut terminal = world.command("script", "--quiet --return /dev/null --command");
    terminal
        .arg(format!("{} diff -f plan.yaml --kubeconfig kubeconfig", crate::support::variable("E2E_BINARY")))
        .env_remove("NO_COLOR");
    crate::support::process::start(&mut terminal, "").wait().exits(1).says("\u{1b}[31m-  dropped: x");
}

#[test]
#[ignore = "needs the test cluster"]
fn yaml_means_what_it_means_to_kubectl() {
    let world = World::new("as-kubectl");
    world.apply(&crd("any: {x-kubernetes-preserve-unknown-fields: true}"));
    let values = [
        "0644",
        "0o644",
        "0x1F",
        "0b11",
        "1_000",
        "+5",
        "-0644",
        "089",
        "1e3",
        "1.50",
        ".5",
        "1.",
        "12:30",
        "yes",
        "No",
        "on",
        "OFF",
        "y",
        "N",
        "True",
        "nULL",
        "=",
        "2027-01-02",
        "2027-01-02T03:04:05Z",
        "'0644'",
        "!!str 5",
        "1.2.3",
        "0x",
        "1e",
        "_1",
        "0.0",
        "-0",
        "1E3",
        "inf",
        "nan",
        "Infinity",
        "12e03",
        "123456789012345678901234567890",
    ];
    let list: String = values.iter().map(|value| format!("\n    - {value}")).collect::<Vec<_>>().concat();
    let manifest = |name| {
        format!(
            "apiVersion: $GROUP/v1\nkind: Widget\nmetadata: {{name: {name}}}\nspec:\n  any:\n    base: &base {{a: 1, b: 2}}\n    \
             merged: {{<<: *base, b: 3}}\n    keys: {{80: a, 1.5: b}}\n    text: |\n      a\n      b\n    list:{list}\n"
        )
    };
    world.kubectl("apply --server-side -f -", &manifest("theirs")).ok();
    world.file("ours.yaml", &manifest("ours").replace('\n', "\r\n"));
    world.converge("stages: [{apply: [ours.yaml]}]");
    assert_eq!(world.get("widgets/ours")["spec"], world.get("widgets/theirs")["spec"]);

    world
        .kubectl("apply -f -", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: exported}, data: {a: b}}")
        .ok();
    world.file(
        "export.yaml",
        &world
            .kubectl("get configmaps --field-selector metadata.name=exported -o yaml --show-managed-fields", "")
            .ok()
            .stdout,
    );
    world.delete("configmaps/exported");
    world.converge("stages: [{apply: [export.yaml]}]");
    assert_eq!(world.get("configmaps/exported")["data"]["a"], "b");
}
