//! What a target matches on an ordinary cluster, and what a run says when it cannot tell.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::support::{
    Value, World, api, eventually,
    fixtures::{config_map, crd, idle_pod, put_secret, widget},
    items, json,
    proxy::{self, Harm},
};

const LABEL: &str = "merge: {metadata: {labels: {seen: 'yes'}}}";

fn is_seen(world: &World, object: &str) -> bool {
    world.get(object)["metadata"]["labels"]["seen"] == "yes"
}

#[test]
#[ignore = "needs the test cluster"]
fn a_field_that_cannot_be_compared_stops_a_refusal_or_a_patch_and_is_spared_by_a_delete() {
    let world = World::new("cannot-compare");
    world.apply(&config_map("a").replace("a: b", "a: 'app:pr-1'"));
    let target = "target: cm/a, where: {field: .data.a, below: '2.0'}";
    for entry in [
        format!("refuse: [{{{target}}}]"),
        format!("patch: [{{{target}, {LABEL}}}]"),
        format!("delete: [{{{target}}}]"),
    ] {
        let plan = format!("stages: [{{{entry}}}]");
        world.act_with_least_rights("post", &plan);
        let code = if entry.starts_with("delete") { 0 } else { 3 };
        world.hookwright("run", &plan).exits(code).says("configmap/a").says("app:pr-1");
        world.hookwright("run", &plan.replace(".data.a", ".data.absent")).exits(code).says(".data.absent");
        world.hookwright("run --rollback", &plan).ok();
    }
    assert_eq!(world.writes(), [""; 0]);
    world.act_as(None);
    let gate = |entry: &str| world.hookwright("run", &format!("stages: [{{refuse: [{{{entry}}}]}}]"));
    gate("target: cm/a, where: {field: .data.absent, not: x}").exits(3);
    gate("target: cm/a, where: [{field: .data.absent, exists: true}, {field: .data.absent, below: '2'}]").ok();
    gate(&target.replace("cm/a", "cm/absent")).ok();

    put_secret(&world, "a", &[("a", "hunter22")]);
    let ended = world.hookwright("run", &format!("stages: [{{delete: [{{{}}}]}}]", target.replace("cm/", "secret/")));
    ended.ok().says("cannot be told").never_says("aHVudGVyMjI");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_namespace_on_a_set_of_a_cluster_wide_kind_is_refused_even_if_only_the_cluster_knows_the_kind() {
    let world = World::new("no-namespace");
    world.apply(&crd("").replace("Namespaced", "Cluster"));
    for entry in [
        "refuse: [{SET}]".into(),
        format!("patch: [{{SET, {LABEL}}}]"),
        "delete: [{SET}]".into(),
        "wait: [{SET}]".into(),
    ] {
        let entry: String = entry;
        let plan =
            format!("stages: [{{{}}}]", entry.replace("SET", "target: widgets.$GROUP, all: true, namespace: $NS"));
        world.hookwright("run --timeout 20s", &plan).exits(3).says("would not narrow");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_set_spares_what_a_name_may_not_reach() {
    let world = World::new("set-spares");
    world.patch("namespaces/$NS", "metadata: {labels: {test: $NS}}");
    for name in ["given", "other"] {
        put_secret(&world, name, &[("a", "b")]);
    }
    let plan = "secrets: [{secret: own, keys: {a: {text: '${given/a}'}}}]
stages: [{phase: post, delete: [{target: secret, all: true}, {target: ns, selector: test=$NS, withData: true}]}]";
    world.converge(plan).says("a text of the plan refers to secret/given").says("namespace/");
    assert_eq!(["own", "given", "other"].map(|name| world.has(&format!("secrets/{name}"))), [true, true, false]);
    assert_eq!(world.get("namespaces/$NS")["status"]["phase"], "Active");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_delete_takes_no_claim_along_without_consent() {
    let world = World::new("claims");
    let claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
    let stateful_set = format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}},
          persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{claim}}}}}],
          template: {{metadata: {{labels: {{a: b}}}}, spec: {{{}}}}}}}}}",
        idle_pod()
    );
    world.hookwright("run", &format!("{{name: app, stages: [{{apply: [{stateful_set}]}}]}}")).ok();
    world.hookwright("run", "{name: app, prune: true}").ok().says("its claims would be deleted");
    world.converge("stages: [{delete: [sts/db]}]").says("its claims would be deleted");
    world.converge("stages: [{phase: post, delete: [{target: sts/db, withData: true}]}]");
    assert!(!world.has("statefulsets/db"));
}

#[test]
#[ignore = "needs the test cluster"]
fn giving_up_forgives_no_refusal_however_short_the_limit() {
    let world = World::new("give-up-403");
    world.act_as(Some("nobody"));
    let plan = |entry| format!("stages: [{{giveUpAfter: 3s, {entry}}}]");
    for run in ["delete: [cm/a]", "wait: [cm/a]"].map(|entry| world.start("run", &plan(entry))) {
        run.wait().exits(3).says("forbidden");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_patch_reports_and_writes_a_field_that_comparisons_otherwise_leave_out() {
    let world = World::new("patch-stripped");
    world.kubectl("apply -f -", &config_map("a")).ok();
    let key = "kubectl.kubernetes.io/last-applied-configuration";
    world.converge(&format!(
        "stages: [{{patch: [{{target: cm/a, merge: {{metadata: {{annotations: {{{key}: null}}}}}}}}]}}]"
    ));
    assert_eq!(world.get("configmaps/a")["metadata"]["annotations"][key], Value::Null);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_list_that_the_api_server_cannot_merge_is_refused_and_not_retried() {
    let world = World::new("patch-malformed");
    world.apply("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None, ports: [{port: 1}]}}");
    for item in ["null", "a", "[]", "{name: a}", "{port: 1, $patch: a}"] {
        let plan = format!("stages: [{{patch: [{{target: svc/a, merge: {{spec: {{ports: [{item}]}}}}}}]}}]");
        world.hookwright("run --timeout 20s", &plan).exits(3);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_map_with_content_goes_only_by_remove() {
    let world = World::new("patch-remove");
    world.apply(&format!(
        "{}---\n{}",
        crd("a: {type: object, additionalProperties: {type: string}}"),
        widget("a", "a: {b: c}")
    ));
    let plan = |change| format!("stages: [{{patch: [{{target: widgets.$GROUP/a, {change}}}]}}]");
    world.hookwright("run", &plan("merge: {spec: {a: null}}")).exits(3).says("would remove all of .spec.a");
    world.converge(&plan("remove: [.spec.a]"));
    assert_eq!(world.get("widgets/a")["spec"], json!({}));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_patch_lands_and_leaves_no_manager_although_a_controller_writes_before_every_request() {
    let world = World::new("patch-busy");
    world.apply(&config_map("a").replace("a: b", "a: 'x<y'"));
    world.patch("configmaps/a", "metadata: {labels: {tier: old}}");
    let (path, beats) = (world.path("configmaps/a"), Arc::new(AtomicUsize::new(0)));
    let count = beats.clone();
    let via = proxy::start(&world, move |_| {
        let beat = count.fetch_add(1, Ordering::Relaxed).to_string();
        api::must("PATCH", &path, api::MERGE, &json!({"data": {"beat": beat}}));
        Harm::None
    });
    let target = "target: cm, selector: tier=old, where: {field: .data.a, equals: 'x<y'}";
    let plan = format!("stages: [{{patch: [{{{target}, merge: {{metadata: {{labels: {{tier: new}}}}}}}}]}}]");
    world.hookwright(&format!("run --timeout 30s {via}"), &plan).ok();
    let live = world.get("configmaps/a");
    assert!(live["metadata"]["labels"]["tier"] == "new" && !live.to_string().contains("hookwright"), "{live}");
    assert_eq!(
        live["data"]["beat"],
        (beats.load(Ordering::Relaxed) - 1).to_string(),
        "the controller's write was lost"
    );

    // A run that was killed between its two writes has left its manager on an object that the selector now misses.
    let stranded = world.path("configmaps/a?fieldManager=hookwright-patch");
    api::must("PATCH", &stranded, api::MERGE, &json!({"metadata": {"labels": {"tier": "newer"}}}));
    world.hookwright("run", &plan).ok();
    assert!(!world.get("configmaps/a").to_string().contains("hookwright"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_patch_on_a_busy_object_still_stops_when_the_tested_field_changes() {
    let world = World::new("patch-busy-where");
    world.apply(&config_map("a"));
    let (path, mut writes) = (world.path("configmaps/a"), 0);
    let via = proxy::start(&world, move |seen| {
        if seen.is_write() {
            writes += 1;
            api::must("PATCH", &path, api::MERGE, &json!({"data": {if writes == 1 { "beat" } else { "a" }: "new"}}));
        }
        Harm::None
    });
    let plan = format!("stages: [{{patch: [{{target: cm/a, where: {{field: .data.a, equals: b}}, {LABEL}}}]}}]");
    world.hookwright(&format!("run {via}"), &plan).ok();
    assert!(world.get("configmaps/a")["data"]["a"] == "new" && !is_seen(&world, "configmaps/a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_pod_that_has_ended_counts_in_a_set_only_if_where_asks_for_that() {
    let world = World::new("ended-pods");
    eventually("pods can be created", || world.has("serviceaccounts/default"));
    let ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
    for (name, status) in
        [("evicted", "phase: Failed, reason: Evicted"), ("done", "phase: Succeeded"), ("ready", ready)]
    {
        // No scheduler has this name, so no kubelet corrects the status.
        let spec = format!("schedulerName: none, {}", idle_pod());
        world.apply(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: a}}}}, spec: {{{spec}}}}}"
        ));
        world.patch(&format!("pods/{name}/status"), &format!("status: {{{status}}}"));
    }
    let plan = |more: &str| format!("stages: [{{wait: [{{target: pod, selector: app=a, {more}}}]}}]");
    world.hookwright("run", &plan("")).ok();
    world.delete("pods/ready");
    world.hookwright("run", &plan("for: absent")).ok();
    world.times_out("run", &plan("for: absent, where: {field: .status.phase, equals: Failed}"), "pod/evicted");
    assert_eq!(items(&world.get("pods")["items"]).len(), 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_policy_with_parameters_is_applied_with_the_printed_rights() {
    let world = World::new("policy");
    if world.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_null() {
        return eprintln!("skipped: this API server is older than 1.30, and has no admission policies");
    }
    let object = |kind, name, spec: &str| {
        format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmission{kind}, metadata: {{name: $NS{name}}}, spec: {{{spec}}}}}"
        )
    };
    let rule = "{apiGroups: [$GROUP], apiVersions: [v1], operations: [CREATE], resources: [widgets]}";
    let policy = format!(
        "paramKind: {{apiVersion: v1, kind: ConfigMap}}, matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'true'}}]"
    );
    let binding = |name, reference| {
        object(
            "PolicyBinding",
            name,
            &format!(
                "policyName: $NS, validationActions: [Warn], paramRef: {{{reference}, parameterNotFoundAction: Allow}}"
            ),
        )
    };
    let manifests = [
        object("Policy", "", &policy),
        binding("-named", "name: a, namespace: $NS"),
        binding("-anywhere", "name: b"),
        binding("-selected", "selector: {}, namespace: $NS"),
    ];
    let plan = format!("stages: [{{apply: [{}]}}]", manifests.join(", "));
    world.act_with_least_rights("post", &plan);
    world.converge(&plan);
}
