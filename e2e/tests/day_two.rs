//! What an operator can do with the cluster alone: renew, rotate, and see what needs attention.

use std::time::Duration;

use crate::support::{
    Value, World, api, count_certificates, documents, eventually,
    fixtures::{self, HOOK, TLS_KEYS, bundle},
    helm::{self, CHARTS, Helm, Job},
    json, pause,
    process::Ended,
    text,
    webhook::{Traffic, Webhook},
};

const TEMPLATE: &str =
    r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan) }}"#;
const PLAN: &str = "configmaps/app-hookwright-plan";

/// Installs a plan that a parent chart builds. The hooks run as processes, and the rest is applied as Helm would.
pub fn install(world: &World, values: &str) -> Vec<Value> {
    helm::parent(world, "app", &[("templates/plan.yaml", TEMPLATE), ("values.yaml", values)]);
    let manifests = Helm::V4.template(world, "app app");
    let ordinary: Vec<_> = manifests.iter().filter(|manifest| !helm::is_hook(manifest)).collect();
    world
        .kubectl_anywhere(
            "apply --server-side --force-conflicts -f -",
            &json!({"apiVersion": "v1", "kind": "List", "items": ordinary}).to_string(),
        )
        .ok();
    world.hookwright("run", &Job::all(&manifests)[0].mount(world)).ok();
    manifests
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stored_plan_is_renewed_only_as_far_as_its_roles_vouch_for_it() {
    let (world, victim) = (World::new("installed"), World::new("victim"));
    world.hookwright("renew", "").exits(2).says("none is installed");
    let text_key = "{secret: both, keys: {a: {text: '${tls/tls.crt}'}, b: {given: hunter22}}}";
    install(
        &world,
        &format!("plan: {{certificates: [{{secret: tls, service: a, inject: [cm/roots]}}], secrets: [{text_key}]}}"),
    );
    world.delete("configmaps/roots");
    world.delete("secrets/tls");
    world.hookwright("renew", "").ok().says("configmap/roots created");
    assert_eq!(
        [world.secret("both", "a"), world.secret("both", "b")],
        [world.secret("tls", "tls.crt"), "hunter22".into()]
    );

    // Someone who can write ConfigMaps edits the plan. Then that someone also writes a Role, with their own rights.
    let genuine: Value = serde_json::from_str(text(&world.get(PLAN)["data"]["plan.yaml"])).unwrap();
    let local = world.file("local", "the administrator's file");
    let store = |change: Value| {
        let mut plan = genuine.clone();
        json_patch::merge(&mut plan, &change);
        api::must("PATCH", &world.path(PLAN), api::MERGE, &json!({"data": {"plan.yaml": plan.to_string()}}));
        world.file("digested", &format!("$NS/app-hookwright-plan\n{plan}"));
        format!(
            "metadata: {{annotations: {{hookwright/plan-digest: '{:.32}'}}}}",
            world.tool("sha256sum", "digested").ok().stdout
        )
    };
    world.writes();
    let elsewhere = json!({"certificates": [{"secret": "tls", "service": "a", "inject": [{"target": "cm/roots", "namespace": victim.namespace}]}]});
    store(json!({"certificates": [{"secret": "tls", "dnsNames": ["evil"]}]}));
    for command in ["renew", "rotate secret/tls"] {
        world.hookwright(command, "").exits(3).says("cannot be trusted");
    }
    for change in [elsewhere, json!({"namespace": victim.namespace})] {
        world.patch("roles/app-hookwright-renew", &store(change));
        world.hookwright("renew", "").exits(3).says("cannot be trusted");
    }
    let keys = json!({"a": {"text": "${tls/tls.crt}"}, "stolen": {"given": {"file": local}}});
    let reading = json!({"secrets": [{"secret": "both", "keys": keys}], "crds": {"paths": [local]}, "stages": [{"delete": ["cm/roots"]}]});
    world.patch("roles/app-hookwright-renew", &store(reading));
    world.hookwright("renew", "").ok();
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn dropping_a_leaked_ca_waits_for_the_server_and_no_request_fails() {
    let (world, webhook) = (World::new("leaked"), Webhook::listen());
    webhook.guard_widgets(&world);
    webhook.follow(&world, "tls", TLS_KEYS, Duration::from_secs(4));
    let inject = "inject: [validatingwebhookconfiguration/$NS, cm/roots]";
    let certificates = format!(
        "{{secret: ca, isCA: true, rotation: a, settle: 2s}}, {{secret: mid, isCA: true, issuer: ca, settle: 2s}},
         {{secret: tls, issuer: mid, ipAddresses: [127.0.0.1], settle: 2s, {inject}}}, {{secret: other, service: b, inject: [cm/roots]}}"
    );
    let manifests = install(&world, &format!("plan: {{certificates: [{certificates}]}}"));
    let (traffic, leaked, leaf) =
        (Traffic::start(&world), world.secret("ca", "tls.crt"), world.secret("tls", "tls.key"));

    world.writes();
    let preview =
        world.hookwright("rotate secret/tls --drop-old --dry-run", "").ok().says("secret/mid configured (dry run)");
    preview
        .says(&world.fill("all of these are replaced: secret/ca -n $NS, secret/mid"))
        .says("the old CA must leave")
        .never_says("PRIVATE KEY");
    assert_eq!(world.writes(), [""; 0]);
    world.hookwright("rotate secret/absent", "").exits(3).says("no installed plan");
    world.hookwright("rotate secret/tls", "").ok();
    assert!(world.secret("tls", "tls.key") != leaf && world.secret("ca", "tls.crt") == leaked);

    world.hookwright("rotate secret/tls --drop-old", "").ok().says("still serves the old certificate");
    world.kubectl("get events", "").ok().says("Rotated").says("OldCADropped");
    let mut held = vec![bundle(&world, HOOK), text(&world.get("configmaps/roots")["data"]["ca.crt"]).into()];
    held.extend(["ca", "mid", "tls"].map(|name| world.secret(name, "ca.crt")));
    assert_eq!(held.iter().map(|pem| count_certificates(pem)).collect::<Vec<_>>(), [1, 2, 1, 1, 1]);
    assert!(!held.concat().contains(&leaked));
    assert_eq!(traffic.finish(), [""; 0]);

    world.writes();
    world.hookwright("run", &Job::all(&manifests)[0].mount(&world)).ok();
    assert_eq!(world.writes(), [""; 0], "the next upgrade undid or repeated the rotation");
    world.hookwright("status", "").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_leaked_ca_stays_trusted_while_a_server_or_a_pod_may_still_need_it() {
    let (world, webhook) = (World::new("stubborn"), Webhook::listen());
    webhook.guard_widgets(&world);
    let plan = "certificates: [{secret: tls, ipAddresses: [127.0.0.1], settle: 1s, inject: [validatingwebhookconfiguration/$NS]}]";
    world.hookwright("run", plan).ok();
    webhook.serve(&world.secret("tls", "tls.crt"), &world.secret("tls", "tls.key"));
    eventually("pods can be created", || world.has("serviceaccounts/default"));
    let spec =
        format!("schedulerName: none, volumes: [{{name: a, secret: {{secretName: tls}}}}], {}", fixtures::idle_pod());
    world.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{{spec}}}}}"));

    let traffic = Traffic::start(&world);
    let mut run = world.start("rotate secret/tls-ca --drop-old", plan);
    run.await_log("still serves the old certificate").await_log("pod/a may need");
    assert_eq!((count_certificates(&bundle(&world, HOOK)), traffic.finish()), (2, Vec::new()));
    webhook.serve(&world.secret("tls", "tls.crt"), &world.secret("tls", "tls.key"));
    world.delete("pods/a");
    run.wait().ok();
    assert_eq!(bundle(&world, HOOK), world.secret("tls-ca", "tls.crt"));
}

#[test]
#[ignore = "needs the test cluster"]
fn status_reports_an_overdue_rotation_and_an_unreadable_inventory_beside_the_rest() {
    let world = World::new("overdue");
    let plan = |more: &str| {
        format!(
            "certificates: [{{secret: ca, isCA: true, settle: 0s, {more}}}, {{secret: tls, issuer: ca, service: a, grace: 1s}}]"
        )
    };
    world.hookwright("run", &plan("")).ok();
    world.hookwright("run", &plan("rotation: a")).ok();
    pause(1_100);
    world.hookwright("status", &plan("rotation: a")).ok();
    world.hookwright("status", &plan("rotation: a, grace: 1s, rotateUntil: switched")).ok();
    world.hookwright("status", &plan("rotation: a, grace: 1s")).exits(1).says("its old CA is still trusted");

    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a-hookwright-inventory}, data: {inventory.json: '{\"version\":3}'}}");
    let status = world.hookwright("status -o json", "").exits(1).json();
    world.delete("configmaps/a-hookwright-inventory");
    assert_eq!(["problems", "certificates"].map(|list| status[list].as_array().unwrap().len()), [1, 2]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_failure_outlives_its_run_until_the_next_success_and_needs_no_permission() {
    let world = World::new("outcome");
    let plan = |refused| format!("{{name: app, stages: [{{refuse: [cm/{refused}], delete: [cm/absent]}}]}}");
    world.apply(&fixtures::config_map("a"));
    world.act_with_least_rights("all", &plan("a"));
    world.hookwright("run --log-level error", &plan("a")).exits(3).never_says("WARN");
    world.act_as(None);
    world.kubectl("get events --field-selector type=Warning", "").says("configmap/a").says("Failed");
    world.hookwright("status", "").exits(1).says("failed: ").says("warning: ");

    world.grant("old", "[{apiGroups: [''], resources: [configmaps], verbs: [get, delete]}]");
    world.act_as(Some("old"));
    world.hookwright("run", &plan("b")).ok().never_says("forbidden");
    world.act_as(None);
    world.hookwright("run", &plan("b")).ok();
    world.hookwright("status", &plan("b")).ok().says("has no `where`").never_says("failed: ");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_renewal_job_fails_when_status_would_need_attention_and_recovers() {
    let world = World::new("check");
    let plan = "{certificates: [{secret: tls, service: a}], secrets: [{secret: db, keys: {a: {given: b}}}]}";
    let manifests =
        install(&world, &format!("{{plan: {plan}, hookwright: {{jobs: {{renew: {{enabled: true, check: true}}}}}}}}"));
    let jobs = Job::all(&manifests);
    let renewal = jobs.iter().find(|job| job.phase() == "renew").unwrap();
    let renew = || -> Ended {
        world.act_as(Some(renewal.account()));
        let ended = world.hookwright("renew --check --record app-hookwright-last-run", &renewal.mount(&world));
        world.act_as(None);
        ended
    };
    renew().ok().never_says("not checked");
    world.hookwright("renew", "").ok();
    world.patch("secrets/db", "data: {a: null}");
    renew().exits(3).says("the key a is missing");
    fixtures::put_secret(&world, "db", &[("a", "b")]);
    world.hookwright("status", "").exits(1).says("The last run of renew");
    renew().ok();
    world.hookwright("status", "").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn the_alert_fires_after_two_periods_without_a_success_and_recovers() {
    let world = World::new("alert");
    let rule = |flags: &str| {
        let values = "--set prometheusRule.enabled=true,plan.certificates[0].secret=a,plan.certificates[0].service=a";
        let manifests = Helm::V4.template(&world, &format!("app {CHARTS}/hookwright {values} {flags}"));
        assert!(Job::all(&manifests).iter().any(|job| job.pod["containers"][0]["args"][1] == "--check"));
        manifests.into_iter().find(|manifest| manifest["kind"] == "PrometheusRule").unwrap()["spec"].take()
    };
    for (schedule, hours) in
        [("17 3 * * *", 48), ("0 */6 * * *", 12), ("@weekly", 336), ("*/30 * * * 1-5", 336), ("5 * * * *", 2)]
    {
        world.file("values.yaml", &format!("jobs: {{renew: {{schedule: '{schedule}'}}}}"));
        let rules = rule("-f values.yaml");
        assert!(
            text(&rules["groups"][0]["rules"][0]["expr"]).ends_with(&format!("> {}\n", hours * 3_600)),
            "{schedule}"
        );
        world.file("rules.yaml", &rules.to_string());
    }

    // The rule that is tested has a period of an hour. Each series has a sample every minute.
    let annotations = documents(&std::fs::read_to_string(world.folder.path().join("rules.yaml")).unwrap())[0]["groups"]
        [0]["rules"][0]["annotations"]
        .take();
    let test = |existence: &str, successes: Option<&str>, expected: &[(&str, bool)]| {
        let series = |name, values: &str| json!({"series": format!(r#"{name}{{namespace="$NS", cronjob="app-hookwright-renew", instance="a"}}"#), "values": values});
        let mut input = vec![series(existence, if existence.ends_with("info") { "1+0x400" } else { "0+0x400" })];
        input.extend(successes.map(|values| series("kube_cronjob_status_last_successful_time", values)));
        let labels = json!({"severity": "warning", "namespace": "$NS", "cronjob": "app-hookwright-renew"});
        let at = |(time, fires): &(&str, bool)| {
            let alerts = Vec::from_iter(fires.then(|| json!({"exp_labels": labels, "exp_annotations": annotations})));
            json!({"eval_time": time, "alertname": "HookwrightRenewalFailing", "exp_alerts": alerts})
        };
        json!({"interval": "1m", "input_series": input, "alert_rule_test": expected.iter().map(at).collect::<Value>()})
    };
    let successes = Some("_x59 3600+0x240 18000+0x99");
    let tests = ["kube_cronjob_created", "kube_cronjob_info"].map(|existence| {
        [
            test(existence, None, &[("119m", false), ("127m", true)]),
            test(existence, successes, &[("179m", false), ("187m", true), ("299m", true), ("302m", false)]),
        ]
    });
    let tests = tests.concat();
    world.file("tests.yaml", &json!({"rule_files": ["rules.yaml"], "tests": tests}).to_string());
    world.tool("promtool", "test rules tests.yaml").ok().says("SUCCESS");
}
