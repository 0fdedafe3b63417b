//! What users of kubectl and Flux expect of an apply, and which refusals are only a matter of time.

use crate::support::{
    World, encoded, eventually,
    fixtures::{self, Foreign, config_map, crd, idle_pod, widget},
    json,
    proxy::{self, Harm},
    webhook::Webhook,
};

fn applying(manifest: &str) -> String {
    format!("{{name: app, prune: true, stages: [{{apply: [{manifest}]}}]}}")
}

#[test]
#[ignore = "needs the test cluster"]
fn a_key_that_leaves_string_data_leaves_the_secret_even_if_it_was_applied_as_that() {
    let world = World::new("string-data");
    let secret = |keys| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{{keys}}}}}");
    let marked = "name: s, annotations: {hookwright/inventory: $NS/app-hookwright-inventory}";
    let earlier = format!("---\n{}", secret("a: x, b: x, c: x").replace("name: s", marked));
    world.kubectl("apply --server-side --field-manager hookwright -f -", &earlier).ok();
    world.patch("secrets/s", "stringData: {theirs: x}");
    world.converge(&applying(&secret("a: x, b: x")));
    world.converge(&applying(&secret("a: x")));
    assert_eq!(world.get("secrets/s")["data"], json!({"a": encoded("x"), "theirs": encoded("x")}));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_aggregated_role_keeps_the_rules_that_its_controller_gave_it() {
    let world = World::new("aggregated");
    let role =
        |rest| format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {rest}}}");
    world.apply(&role("$NS-part, labels: {joins: $NS}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"));
    let plan =
        applying(&role("$NS}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {joins: $NS}}]}, rules: []"));
    world.hookwright("run", &plan).ok();
    eventually("it is filled in", || world.get("clusterroles/$NS")["rules"][0].is_object());
    world.converge(&plan).never_says("configured");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_workload_can_leave_its_default_strategy_and_come_back() {
    let world = World::new("strategy");
    for (kind, key, other) in [
        ("Deployment", "strategy", "Recreate"),
        ("StatefulSet", "updateStrategy", "OnDelete"),
        ("DaemonSet", "updateStrategy", "OnDelete"),
    ] {
        let workload = fixtures::workload(kind, &format!("nodeSelector: {{no: where}}, {}", idle_pod()));
        let strategy = || world.get(&format!("{}s/$NS", kind.to_lowercase()))["spec"][key]["type"].clone();
        world.converge(&applying(&workload));
        world.converge(&applying(
            &workload.replace("spec: {selector", &format!("spec: {{{key}: {{type: {other}}}, selector")),
        ));
        assert_eq!(strategy(), other);
        world.converge(&applying(&workload));
        assert_eq!(strategy(), "RollingUpdate");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_null_is_stored_where_the_schema_takes_it_and_dropped_where_helm_left_it() {
    let world = World::new("nulls");
    world.apply(&crd(
        "values: {x-kubernetes-preserve-unknown-fields: true}, open: {type: string, nullable: true}, size: {type: integer},
         ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
                 items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}}",
    ));
    let values = "values: {limits: {cpu: null, a/b~: null}, list: [{a: null}, null]}, open: null";
    let plan = applying(&widget(
        "a, labels: null",
        &format!("{values}, size: null, undeclared: null, ports: [{{name: a, port: null, undeclared: null}}]"),
    ));
    world.act_with_least_rights("all", &plan);
    world.converge(&plan);
    world
        .kubectl(
            "apply --server-side -f -",
            &format!("---\n{}", widget("control", &format!("{values}, ports: [{{name: a}}]"))),
        )
        .ok();
    assert_eq!(world.get("widgets/a")["spec"], world.get("widgets/control")["spec"]);
    world.hookwright("run", &applying(&widget("a", &format!("{values}, size: big")))).exits(3).says(".spec.size");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_dry_run_that_is_rejected_for_another_reason_drops_no_null() {
    let world = World::new("nulls-rejected");
    world.apply(&crd("values: {x-kubernetes-preserve-unknown-fields: true}"));
    for (name, code, message) in [
        ("denied", 403, "admission webhook \"a\" denied the request: not in a dry run"),
        ("effects", 400, "admission webhook \"a\" does not support dry run"),
        ("invalid", 422, "Widget \"invalid\" is invalid: spec.size: Required value"),
    ] {
        let via = proxy::start(&world, move |seen| {
            if seen.uri.contains("dryRun") {
                return Harm::Reply(code, "", json!({"message": message}).to_string());
            }
            Harm::None
        });
        let plan = format!("stages: [{{apply: [{}]}}]", widget(name, "values: {limit: null}"));
        world.hookwright(&format!("run {via}"), &plan).ok();
        assert_eq!(world.get(&format!("widgets/{name}"))["spec"], json!({"values": {"limit": null}}));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_change_to_an_immutable_field_is_refused_briefly_with_the_way_on() {
    let world = World::new("immutable");
    let job = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}}, spec: {{suspend: true, template: {{spec: {{restartPolicy: Never, {}}}}}}}}}",
        idle_pod()
    );
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}";
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a},
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
    let set = fixtures::workload("StatefulSet", &idle_pod())
        .replace("spec: {selector", "spec: {replicas: 0, serviceName: first, selector");
    for (manifest, from, to, field, remedy) in [
        (&*job, "pause:test", "pause:next", "spec.template", "`kubectl delete job.batch/a -n $NS`"),
        (binding, "view", "edit", "roleRef", "rename it"),
        (&set, "first", "second", "spec", "rename it"),
        (claim, "Once", "Many", "spec", "would delete its data"),
    ] {
        world.hookwright("run", &applying(manifest)).ok();
        for command in ["diff", "run"] {
            let refused = world.hookwright(command, &applying(&manifest.replace(from, to))).exits(3);
            let refused = refused.says(&format!("immutable field: {field}")).says(&world.fill(remedy));
            assert!(refused.stderr.len() < 500, "{}", refused.stderr);
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rename_that_clashes_with_the_old_object_names_it() {
    let world = World::new("clashing");
    let service = |name| {
        applying(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{type: NodePort, ports: [{{port: 80, nodePort: 30014}}]}}}}"
        ))
    };
    world.converge(&service("old"));
    world.hookwright("run", &service("new")).exits(3).says("already allocated").says("clashes with service/old");
    world.delete("services/old");
    world.converge(&service("new"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_pod_waits_for_what_it_refers_to_but_not_for_ever() {
    let world = World::new("referring");
    let pod = |name, more| {
        applying(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{{more}, {}}}}}",
            idle_pod()
        ))
    };
    let mut run = world.start("run", &pod("a", "serviceAccountName: late"));
    run.await_log("error looking up service account");
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: late}}");
    run.wait().ok();
    world
        .hookwright("run", &pod("b", "priorityClassName: absent"))
        .exits(3)
        .says("waiting for pod/b")
        .says("no PriorityClass");
}

/// A controller fills these gaps too quickly for a test to meet them, so a proxy gives the server's answers.
#[test]
#[ignore = "needs the test cluster"]
fn a_refusal_by_something_that_is_still_starting_is_retried() {
    let world = World::new("starting");
    for (number, (code, message)) in [
        (403, "configmaps \"a\" is forbidden: not yet ready to handle request"),
        (
            403,
            "pods \"a\" is forbidden: error looking up service account a/default: serviceaccount \"default\" not found",
        ),
        (403, "configmaps \"a\" is forbidden: status unknown for quota: q, resources: count/configmaps"),
        (403, "configmaps \"a\" is forbidden: User \"u\" cannot patch resource \"configmaps\" in API group \"\""),
        (422, "failed to configure binding: paramKind kind `a/v1, Kind=A` not yet synced to use for admission"),
        (409, "Operation cannot be fulfilled on resourcequotas \"q\": the object has been modified"),
        (500, "admission webhook \"a\" denied the request: my cache is still warming up"),
    ]
    .into_iter()
    .enumerate()
    {
        let mut refusals = 0..3;
        let via = proxy::start(&world, move |seen| {
            if seen.is_write() && refusals.next().is_some() {
                return Harm::Reply(code, "", json!({"message": message}).to_string());
            }
            Harm::None
        });
        let plan = format!("stages: [{{apply: [{}]}}]", config_map(&format!("n{number}")));
        world.hookwright(&format!("run {via}"), &plan).ok().says("created");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_that_stamps_every_write_causes_no_second_one() {
    let (world, webhook) = (World::new("stamping"), Webhook::listen());
    webhook.stamp_widgets(&world, &Foreign::new(&world, "ec", "IP:127.0.0.1"), &crd("a: {type: string}"));
    world.converge(&applying(&widget("a", "a: x")));
    world.converge(&applying(&widget("a", "a: z"))).says("configured");
}

#[test]
#[ignore = "needs the test cluster"]
fn whatever_is_of_kind_secret_is_masked_in_a_diff() {
    let world = World::new("masked");
    for manifest in [
        "{apiVersion: core/v1, kind: Secret, metadata: {name: s}, stringData: {a: hunter2}}",
        "{apiVersion: vault.example.com/v1, kind: secret, metadata: {name: s}, spec: {a: [hunter2]}, value: hunter2}",
        "{apiVersion: a.example.com/v1, kind: Bundle, metadata: {name: s}, spec: {all: [{kind: Secret, stringData: {a: hunter2}}]}}",
    ] {
        world.hookwright("diff", &applying(manifest)).exits(1).says("(hidden)").never_says("hunter2");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_unchanged_object_costs_its_webhook_no_call_and_every_kind_of_drift_is_still_seen() {
    let world = World::new("no-call");
    let map = "{type: object, additionalProperties: {type: string}";
    world.apply(&crd(&format!(
        "size: {{type: integer}}, filled: {{type: string, default: a}}, parts: {map}}}, whole: {map}, x-kubernetes-map-type: atomic}}, \
         list: {{type: array, items: {map}}}}}"
    )));
    let plan = |spec: &str| format!("{{name: app, stages: [{{apply: [{}]}}]}}", widget("a", spec));
    let full = "size: 1, parts: {a: b, c: d}, whole: {a: b, c: d}, list: [{a: b, c: d}]";
    world.converge(&plan(full));
    world.patch("widgets/a", "{metadata: {labels: {theirs: a}}, spec: {parts: {theirs: a}}}");
    world.requests();
    world.hookwright("run", &plan(full)).ok();
    assert!(world.requests().iter().all(|it| it["verb"] == "get"));

    for drift in ["size: 2", "size: null", "parts: {a: null}", "whole: {more: a}", "list: [{a: b, c: d, more: a}]"] {
        world.patch("widgets/a", &format!("spec: {{{drift}}}"));
        assert_eq!(world.converge(&plan(full)).json()["results"][1]["outcome"], "configured", "{drift}");
    }
    for (from, to) in
        [("size: 1,", ""), ("parts: {a: b,", "parts: {"), ("whole: {a: b,", "whole: {"), ("[{a: b,", "[{")]
    {
        assert_eq!(
            world.converge(&plan(&full.replace(from, to))).json()["results"][1]["outcome"],
            "configured",
            "{from}"
        );
        world.converge(&plan(full));
    }
}
