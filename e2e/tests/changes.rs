//! A stage's `refuse`, `patch` and `delete`, and each guard on them that needs a cluster.

use std::sync::mpsc;

use crate::support::{
    Value, World, api, eventually,
    fixtures::{CRD, config_map, crd, put_secret, widget},
    helm::{self, Helm},
    items, json,
    proxy::{self, Harm},
    text,
};

const LABEL: &str = "merge: {metadata: {labels: {seen: 'yes'}}}";

fn with_maps(name: &str, maps: &[&str]) -> World {
    let world = World::new(name);
    for name in maps {
        world.apply(&config_map(name));
        world.patch(&format!("configmaps/{name}"), "metadata: {labels: {set: $NS}}");
    }
    world
}

fn left(world: &World) -> Vec<String> {
    let maps = world.get("configmaps?labelSelector=set=$NS");
    items(&maps["items"]).iter().map(|it| text(&it["metadata"]["name"]).into()).collect()
}

/// Sends a run through a proxy that sends this request of its own just before the run's first write.
fn overtaken(world: &World, requests: Vec<(&'static str, &str, Value)>) -> String {
    let mut requests: Vec<_> =
        requests.into_iter().map(|(method, object, body)| (method, world.path(object), body)).collect();
    proxy::start(world, move |seen| {
        for (method, path, body) in requests.extract_if(.., |_| seen.is_write()) {
            api::must(method, &path, if method == "PATCH" { api::MERGE } else { api::JSON }, &body);
        }
        Harm::None
    })
}

#[test]
#[ignore = "needs the test cluster"]
fn every_refusal_of_a_phase_comes_before_its_first_write() {
    let world = with_maps("refuse", &["a", "b"]);
    for phase in ["pre", "post"] {
        let plan = format!(
            "certificates: [{{secret: tls, service: a}}]
secrets: [{{secret: s, keys: {{a: {{random: 8}}}}}}]
stages:
  - {{phase: {phase}, patch: [{{target: cm/a, {LABEL}}}]}}
  - {{phase: {phase}, giveUpAfter: 1ms, refuse: [{{target: cm, selector: set=$NS, namespace: '*', message: Move them.}}]}}"
        );
        for command in ["diff", "run"] {
            let ended = world.hookwright(&format!("{command} --phase {phase}"), &plan).exits(3);
            ended.says("configmap/a").says("configmap/b").says("Move them.");
        }
        assert_eq!(world.writes(), [""; 0]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn no_match_and_an_unserved_kind_are_success_and_forbidden_is_not() {
    let world = with_maps("no-match", &["a"]);
    let targets = [
        "target: cm/absent",
        "target: cm, selector: set=none",
        "target: cm/a, where: {field: .data.missing, equals: x}",
        "target: cm, all: true, namespace: $NS-absent",
        "target: gizmos.$GROUP, all: true",
        "target: gizmos.$GROUP/a",
    ];
    let plan = |verb: &str, target: &str| {
        format!("stages: [{{{verb}: [{{{target}, {}}}]}}]", if verb == "patch" { LABEL } else { "" })
    };
    for verb in ["refuse", "patch", "delete"] {
        for target in targets {
            world.hookwright("run", &plan(verb, target)).ok();
        }
    }
    assert_eq!(world.writes(), [""; 0]);
    world.act_as(Some("nobody"));
    let runs = ["refuse", "patch", "delete"].map(|verb| world.start("run", &plan(verb, "target: cm, all: true")));
    for run in runs {
        run.wait().exits(3).says("forbidden");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_target_that_its_kind_cannot_have_is_an_error_before_any_write() {
    let world = with_maps("bad-target", &["a"]);
    for bad in ["target: cm/", "target: cm, selector: ''", "target: cm, selector: null", "target: cm, selector: 'a b'"]
    {
        let plan = format!("stages: [{{patch: [{{target: cm/a, {LABEL}}}]}}, {{delete: [{{{bad}}}]}}]");
        world.hookwright("run", &plan).exits(2).says(":1");
    }
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_patch_merges_by_kind_writes_only_a_change_and_leaves_no_mark() {
    let world = World::new("patch");
    world.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}}",
    );
    world.apply(&format!(
        "{}---\n{}",
        crd("list: {type: array, items: {type: string}}, old: {type: string}"),
        widget("a", "list: [a], old: b")
    ));
    world.converge(
        "name: app
prune: true
stages:
  - patch:
      - {target: svc/a, merge: {spec: {ports: [{port: 2, targetPort: 9}]}}}
      - {target: widgets.$GROUP, all: true, merge: {spec: {list: [b], old: null}}}
      - {target: cm/absent, merge: {data: {a: b}}}",
    );
    let (service, widget) = (world.get("services/a"), world.get("widgets/a"));
    assert_eq!(items(&service["spec"]["ports"]).iter().map(|it| &it["targetPort"]).collect::<Vec<_>>(), [1, 9]);
    assert_eq!(widget["spec"], json!({"list": ["b"]}));
    assert!(!json!([service, widget]).to_string().contains("hookwright") && !world.has("configmaps/absent"));
    world.hookwright("cleanup", "{name: app, prune: true}").ok();
    assert!(world.has("services/a") && world.has("widgets/a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_that_changes_after_it_was_judged_is_judged_again() {
    for (verb, more) in [("patch", LABEL), ("delete", "")] {
        let world = with_maps(&format!("judged-{verb}"), &["a"]);
        let via = overtaken(&world, vec![("PATCH", "configmaps/a", json!({"data": {"a": "new"}}))]);
        let plan = format!("stages: [{{{verb}: [{{target: cm/a, where: {{field: .data.a, equals: b}}, {more}}}]}}]");
        world.hookwright(&format!("run {via}"), &plan).ok();
        let live = world.get("configmaps/a");
        assert_eq!([&live["data"]["a"], &live["metadata"]["labels"]["seen"]], [&json!("new"), &Value::Null]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_that_was_made_anew_under_the_name_is_not_deleted() {
    let world = with_maps("anew", &["a"]);
    let requests =
        vec![("DELETE", "configmaps/a", Value::Null), ("POST", "configmaps", json!({"metadata": {"name": "a"}}))];
    world
        .hookwright(&format!("run {}", overtaken(&world, requests)), "stages: [{delete: [cm/a]}]")
        .ok()
        .says("no `where`");
    assert!(world.has("configmaps/a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_delete_waits_until_its_object_is_gone_and_names_what_holds_it() {
    let world = with_maps("held", &["a", "b"]);
    world.patch("configmaps/a", "metadata: {finalizers: [$GROUP/hold]}");
    let plan = "stages: [{phase: cleanup, delete: [cm/a, cm/b]}]";
    world.times_out("cleanup", plan, &world.fill("$GROUP/hold"));
    assert_eq!(left(&world), ["a", "b"]);
    let run = world.start("cleanup", plan);
    world.patch("configmaps/a", "metadata: {finalizers: null}");
    run.wait().ok();
    assert_eq!(left(&world), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_delete_spares_what_others_keep_what_the_plan_makes_and_helms_records() {
    let world = with_maps("spared", &["goes", "helm", "argo", "hook"]);
    world.patch("configmaps/helm", "metadata: {annotations: {helm.sh/resource-policy: keep}}");
    world.patch("configmaps/argo", "metadata: {annotations: {argocd.argoproj.io/sync-options: Delete=false}}");
    world.patch("configmaps/hook", "metadata: {labels: {app.kubernetes.io/name: hookwright}}");
    world.apply("{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.a.v1, labels: {owner: helm}}}");
    let plan = |phase: &str| {
        format!(
            "secrets: [{{secret: own, keys: {{a: {{random: 8}}}}}}]
stages: [{{phase: {phase}, delete: [{{target: cm, selector: set=$NS}}, {{target: secret, all: true}}]}}]"
        )
    };
    world.converge(&plan("post")).says("helm.sh/resource-policy").says("the plan itself creates secret/own");
    assert_eq!(left(&world), ["argo", "helm", "hook"]);
    assert!(world.has("secrets/own"));
    world.converge_with("--phase cleanup", &plan("cleanup"));
    assert!(!world.has("secrets/own") && world.has("secrets/sh.helm.release.v1.a.v1"));
    assert_eq!(left(&world), ["argo", "helm", "hook"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_diff_of_an_uninstall_counts_what_a_crd_or_a_namespace_takes_along() {
    let world = World::new("along");
    world.apply(&format!("{}---\n{}\n---\n{}\n---\n{}", crd(""), widget("a", ""), widget("b", ""), widget("c", "")));
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
    for name in ["a", "b"] {
        api::must(
            "POST",
            &world.path("/api/v1/namespaces/$NS-other/secrets"),
            api::JSON,
            &json!({"metadata": {"name": name}}),
        );
    }
    let plan = "
name: app
stages:
  - apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}}]
  - phase: cleanup
    delete: [widgets.$GROUP/a, {target: crd/widgets.$GROUP, withData: true}, {target: ns/$NS-other, withData: true}]";
    world.hookwright("run", plan).ok();
    assert!(world.has("widgets/a"), "an uninstall stage ran at install");
    let diff = world.hookwright("diff --phase cleanup", plan).exits(1);
    diff.says("configmap/applied").says("it takes 2 objects along: 2 widgets").says("2 secrets");
    // Another test's APIService that does not answer can hold a namespace back.
    world.converge_with(
        "--phase cleanup",
        plan.split(", {target: ns/").next().map(|it| format!("{it}]")).unwrap().as_str(),
    );
    assert!(!world.has(CRD) && !world.has("configmaps/applied"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rollback_warns_of_refusals_and_neither_patches_nor_deletes() {
    let world = with_maps("rollback", &["a", "b"]);
    let plan = format!(
        "stages:
  - {{refuse: [cm/a], apply: [{}], patch: [{{target: cm/a, {LABEL}}}], delete: [cm/b]}}
  - wait: [{{target: cm/b, for: absent}}, {{target: cm/a, where: {{field: .metadata.labels.seen, exists: true}}}}]",
        config_map("applied")
    );
    // What counts is the order in which the stages run.
    let absent = "{wait: [{target: cm/b, for: absent}]}";
    world.hookwright("run --rollback", &format!("stages: [{absent}, {{phase: pre, delete: [cm/b]}}]")).ok();
    let uninstall_first = format!("stages: [{{phase: cleanup, delete: [cm/b]}}, {absent}]");
    world.hookwright("run --rollback --timeout 2s", &uninstall_first).exits(4);
    world.converge_with("--rollback --phase post", &plan).says("a rollback continues");
    world.converge_with("--rollback --phase pre", &plan);
    assert_eq!(world.get("configmaps/applied")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(left(&world), ["a", "b"]);
    assert!(world.has("configmaps/applied") && world.get("configmaps/a")["metadata"]["labels"]["seen"].is_null());
}

#[test]
#[ignore = "needs the test cluster"]
fn a_helm_rollback_does_not_wait_in_post_for_what_pre_would_have_deleted() {
    let world = with_maps("rollback-hook", &[]);
    let values = "hookwright: {timeout: 20s, plan: {stages: [{phase: pre, delete: [cm/a]}, {wait: [{target: cm/a, for: absent}]}]}}";
    helm::parent(&world, "app", &[("values.yaml", values)]);
    Helm::V4.run(&world, "install app app").ok();
    world.apply(&config_map("a"));
    Helm::V4.run(&world, "rollback app 1").ok();
    assert!(world.has("configmaps/a"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_bare_kind_is_the_plans_own_and_one_that_could_be_either_of_two_is_refused() {
    let world = with_maps("two-groups", &["a"]);
    let kind = |text: &str, group: &str| text.replace("idget", "hatnot").replace("$GROUP", &format!("{group}.$GROUP"));
    world.file("app/definitions/ours.yaml", &kind(&crd(""), "z"));
    for group in ["a", "z"] {
        world.kubectl("apply -f -", &kind(&crd(""), group)).ok();
        eventually("it is served", || world.kubectl("apply -f -", &kind(&widget("one", ""), group)).code == Some(0));
    }
    let stages = "stages: [{phase: cleanup, delete: [cm/a, {target: whatnots, all: true}]}]";
    world.hookwright("cleanup", stages).exits(3).says("several API groups have this kind");
    assert!(world.has("configmaps/a"));

    let template = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "definitions/*")) }}"#;
    let values = format!(
        "{{hookwright: {{jobs: {{cleanup: {{enabled: true}}}}}}, plan: {{crds: {{paths: [definitions]}}, {stages}}}}}"
    );
    helm::parent(&world, "app", &[("values.yaml", &values), ("templates/plan.yaml", template)]);
    Helm::V4.run(&world, "install app app").ok();
    Helm::V4.run(&world, "uninstall app").ok();
    let has = |group| world.has(&format!("/apis/{group}.$GROUP/v1/namespaces/$NS/whatnots/one"));
    assert_eq!([has("a"), has("z")], [true, false]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_diff_shows_where_two_patches_end_and_says_what_it_takes_for_granted() {
    let world = with_maps("twice", &["a", "held"]);
    let set = |value| format!("{{patch: [{{target: cm/a, merge: {{data: {{a: {value}}}}}}}]}}");
    // The value ends as it began, so the only change is that its first writer no longer owns it.
    let there_and_back = format!("stages: [{}, {}]", set("c"), set("b"));
    world.hookwright("diff", &there_and_back).exits(1).says("-    - .data.a").never_says("+  a:");
    world.hookwright("run", &there_and_back).ok();
    world.hookwright("diff", &there_and_back).ok();
    world.hookwright("diff", &format!("stages: [{}, {}]", set("c"), set("d"))).exits(1).says("+  a: d");
    world.patch("configmaps/held", "metadata: {finalizers: [$GROUP/hold]}");
    world.hookwright("diff", "stages: [{delete: [cm/held]}]").exits(1).says("a run would wait for finalizer");
    world.patch("configmaps/a", "immutable: true");
    world
        .hookwright("run", &format!("stages: [{}]", set("c")))
        .exits(3)
        .says("out of `merge`")
        .never_says("kubectl delete");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stage_that_is_given_up_skips_its_rest_and_the_prune_but_not_the_next_stage() {
    let world = with_maps("give-up", &["a", "b"]);
    world.hookwright("run", &format!("{{name: app, stages: [{{apply: [{}]}}]}}", config_map("old"))).ok();
    let plan = format!(
        "{{name: app, prune: true, stages: [{{giveUpAfter: 2s, wait: [secret/never], apply: [{}], delete: [cm/a]}}, {{delete: [cm/b]}}]}}",
        config_map("new")
    );
    world.hookwright("run", &plan).ok().says("gave up after 2s").says("secret/never").says("nothing is pruned");
    assert_eq!(left(&world), ["a"]);
    assert!(world.has("configmaps/old") && !world.has("configmaps/new"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_secrets_values_show_in_no_refusal_wait_or_diff() {
    let world = World::new("masked");
    put_secret(&world, "a", &[("key", "hunter22")]);
    for (command, code, stage) in [
        ("run", 3, "refuse: [{target: secret/a, where: {field: .data.key, exists: true}}]"),
        ("run --timeout 2s", 4, "wait: [{target: secret/a, where: {field: .data.key, equals: x}}]"),
        ("diff", 1, "patch: [{target: secret/a, merge: {data: {key: null}}}]"),
        ("diff", 1, "delete: [secret/a]"),
    ] {
        let ended = world.hookwright(&format!("{command} --log-level debug"), &format!("stages: [{{{stage}}}]"));
        ended.exits(code).says("secret/a").never_says("hunter22").never_says("aHVudGVyMjI");
    }
}

const EVERY_VERB: &str = "
secrets:
  - {secret: first, keys: {a: {random: 16}, key: {privateKey: {}}, public: {publicKey: key}}}
  - {secret: second, keys: {copy: {text: '${first/a}'}}}
stages:
  - phase: pre
    refuse: [cm/absent]
    patch: [{target: cm, selector: set=$NS, where: {field: .data.a, equals: b}, merge: {data: {a: c}}}]
  - delete: [{target: cm/a, where: {field: .data.a, equals: c}}, {target: cm/b, cascade: foreground}]";

#[track_caller]
fn assert_every_verb_is_done(world: &World) {
    assert_eq!(left(world), ["c"]);
    let live = world.get("configmaps/c");
    assert!(live["data"]["a"] == "c" && !live.to_string().contains("hookwright"), "{live}");
    assert_eq!(world.secret("second", "copy"), world.secret("first", "a"));
    world.converge(EVERY_VERB).never_says("configured");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_kill_after_each_write_leads_to_the_same_end() {
    let world = with_maps("verbs-kill", &["a", "b", "c"]);
    let mut kills = 0;
    loop {
        let ((wrote, has_written), mut is_doomed) = (mpsc::channel(), false);
        let via = proxy::start(&world, move |seen| {
            let wrote = wrote.clone();
            // A run ends just after it writes its Events, so a kill at those would depend on timing.
            match (std::mem::replace(&mut is_doomed, true), seen.is_write() && !seen.uri.contains("/events/")) {
                (true, _) => Harm::Reset,
                (_, true) => Harm::AfterWrite(Box::new(move || wrote.send(()).unwrap())),
                _ => {
                    is_doomed = false;
                    Harm::None
                }
            }
        });
        let mut run = world.start(&format!("run {via}"), EVERY_VERB);
        eventually("it writes or ends", || !run.is_running() || has_written.try_recv().is_ok());
        if !run.is_running() {
            run.wait().ok();
            break;
        }
        run.kill();
        kills += 1;
    }
    assert_eq!(kills, 10, "two Secrets, three patches of two writes each, and two deletes");
    assert_every_verb_is_done(&world);
}

#[test]
#[ignore = "needs the test cluster"]
fn ten_runs_at_once_agree() {
    let world = with_maps("verbs-ten", &["a", "b", "c"]);
    for run in [(); 10].map(|()| world.start("run", EVERY_VERB)) {
        run.wait().ok();
    }
    assert_every_verb_is_done(&world);
}
