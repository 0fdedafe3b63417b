//! Every kind of wait target, and both proofs of a webhook.

use crate::support::{
    World, encoded,
    fixtures::{self, Foreign, RESTRICTED, configuration, crd, put_secret, widget},
    json,
    webhook::Webhook,
};

const PROBED: &str =
    "{target: validatingwebhookconfiguration/$NS, probe: {apiVersion: $GROUP/v1, kind: Widget, spec: {owner: ''}}}";

fn job(name: &str, arguments: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never,
          containers: [{{name: main, image: 'localhost/hookwright:{}', args: [{arguments}], {RESTRICTED}}}]}}}}}}}}",
        env!("CARGO_PKG_VERSION")
    )
}

#[test]
#[ignore = "needs the test cluster"]
fn a_timeout_lists_each_straggler_and_the_same_wait_passes_once_all_are_ready() {
    let world = World::new("targets");
    world.apply(&crd("").replace("plural: widgets", "plural: widgets, shortNames: [$NS]"));
    world.apply(&widget("a", ""));
    world.apply(&fixtures::workload(
        "Deployment",
        &fixtures::idle_pod().replace("pause:test'", "absent:test', imagePullPolicy: Never"),
    ));
    world.apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: Deployment}, ports: [{port: 80}]}}");
    put_secret(&world, "s", &[("a", "1"), ("b", "")]);
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}");
    let plan = "stages: [{wait: [deploy/$NS, sts/$NS, daemonsets.v1.apps/$NS, job/j, svc/web, crd/widgets.$GROUP, apiservice/v1.apps,
        {target: secret/s, keys: [a, b]}, cm/c, widget.$GROUP/a, {target: $NS/a, condition: Synced}, {target: Widgets.$GROUP/a, for: exists}]}]";
    world.act_with_least_rights("post", plan);
    world.file("termination-log", "");
    world
        .hookwright("run --timeout 6s --termination-log termination-log", plan)
        .exits(4)
        .never_says("apiservice")
        .never_says("customresource");
    let account = std::fs::read_to_string(world.folder.path().join("termination-log")).unwrap();
    for expected in [
        "step: stage 1, wait",
        "object: deployment.apps/$NS -n $NS\nlast seen: 0 of 1 pods are available",
        "object: statefulset.apps/$NS -n $NS\nlast seen: it does not exist",
        "it has no ready endpoint",
        "it has no data under b",
        "object: configmap/c -n $NS\nlast seen: it has no data",
        "it has no Ready condition yet",
        "it has no Synced condition yet",
        "what to do: ",
    ] {
        assert!(account.contains(&world.fill(expected)), "{expected}:\n{account}");
    }

    let run = world.start("run", plan);
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        world.apply(&fixtures::workload(kind, &fixtures::idle_pod()));
    }
    world.apply(&job("j", "version"));
    put_secret(&world, "s", &[("b", "2")]);
    world.patch("configmaps/c", "data: {a: b}");
    world.patch("widgets/a", "status: {conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'True'}]}");
    run.wait().ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_failed_job_ends_the_wait_though_another_target_is_still_awaited() {
    let world = World::new("failed-job");
    world.apply(&job("bad", "validate"));
    world
        .hookwright("wait secret/never job/bad", "")
        .exits(3)
        .says("the Job failed")
        .says("kubectl logs job.batch/bad");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_long_wait_repeats_what_it_is_waiting_for() {
    let world = World::new("reminder");
    let mut run = world.start("wait secret/late", "");
    crate::support::eventually("it has said so twice", || run.log().matches("it does not exist").count() == 2);
    put_secret(&world, "late", &[("a", "1")]);
    run.await_log("is ready");
    run.wait().ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_url_must_answer_2xx_under_the_named_ca() {
    let (world, webhook) = (World::new("url"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&tls.cert, &tls.key);
    put_secret(&world, "right", &[("ca.crt", &tls.ca)]);
    put_secret(&world, "wrong", &[("ca.crt", &Foreign::new(&world, "ec", "DNS:x").ca)]);
    let plan = |ca| {
        format!(
            "stages: [{{wait: [{{target: 'https://user:hunter2@127.0.0.1:{}/a?token=hunter2', caSecret: {ca}}}]}}]",
            webhook.port
        )
    };
    world.times_out("run --log-level trace", &plan("wrong"), "invalid peer certificate").never_says("hunter2");
    world.hookwright("run", &plan("right")).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn an_accepted_probe_proves_nothing_and_a_denied_one_lets_the_stage_go_on() {
    let (world, webhook) = (World::new("probe"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    world.apply(&crd("owner: {type: string}"));
    world.apply(&configuration("Validating", &webhook.client("validate"), "Ignore"));
    let plan = format!("stages: [{{wait: [{PROBED}], apply: [{}]}}]", widget("a", "owner: x"));
    world.act_with_least_rights("all", &plan);
    world.times_out("run", &plan, "has no caBundle yet");

    world.apply(&configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Ignore",
    ));
    let dead = world.times_out("run", &plan, &world.fill("webhook hook.$GROUP did not deny the probe"));
    dead.says("failurePolicy: Ignore");
    assert_eq!(world.writes(), [""; 0]);

    let mut run = world.start("run", &plan);
    run.await_log("did not deny");
    webhook.serve(&tls.cert, &tls.key);
    run.wait().ok().says("/a created");
    assert!(!world.has("widgets/hookwright-probe"));
}

/// A Service called `hook` whose endpoints are these servers.
fn replicas(world: &World, ports: [u16; 2]) {
    world.apply("{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{name: metrics, port: 80}, {name: https, port: 443}]}}");
    for port in ports {
        world.apply(&format!(
            "{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: hook-{port}, labels: {{kubernetes.io/service-name: hook}}}},
              addressType: IPv4, ports: [{{name: metrics, port: 1}}, {{name: https, port: {port}}}], endpoints: [{{addresses: [10.244.0.1]}}]}}"
        ));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn without_a_probe_every_endpoint_must_verify_and_with_one_a_dead_replica_is_retried() {
    let (world, good, bad) = (World::new("replicas"), Webhook::listen(), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "DNS:hook.$NS.svc");
    good.serve(&tls.cert, &tls.key);
    replicas(&world, [good.port, bad.port]);
    world.apply(&crd("owner: {type: string}"));
    let client = format!("service: {{name: hook, namespace: $NS}}, caBundle: {}", encoded(&tls.ca));
    world.apply(&configuration("Validating", &client, "Fail"));

    let widgets: Vec<_> = (0..20).map(|n| widget(&format!("w{n}"), "owner: x")).collect();
    let run = world.hookwright(
        "run --log-level trace",
        &format!("stages: [{{wait: [{PROBED}], apply: [{}]}}]", widgets.join(", ")),
    );
    run.ok().says("/w19 created").says("fieldManager=hookwright: 500");

    let direct = "stages: [{wait: [validatingwebhookconfiguration/$NS]}]";
    world.act_with_least_rights("post", direct);
    let mut run = world.start("run", direct);
    run.await_log(&format!("endpoint 10.244.0.1:{}", bad.port));
    let stranger = Foreign::new(&world, "ec", "DNS:hook.$NS.svc");
    bad.serve(&stranger.cert, &stranger.key);
    run.await_log("invalid peer certificate");
    bad.serve(&tls.cert, &tls.key);
    run.wait().ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_self_signed_server_certificate_is_proven_only_for_its_own_name() {
    let (world, webhook) = (World::new("self-signed"), Webhook::listen());
    replicas(&world, [webhook.port; 2]);
    for (name, code) in [("other.example", 4), ("hook.$NS.svc", 0)] {
        let generate =
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=self -keyout /dev/stdout";
        let both =
            world.tool("openssl", &format!("{generate} -out self.crt -addext subjectAltName=DNS:{name}")).ok().stdout;
        let cert = std::fs::read_to_string(world.folder.path().join("self.crt")).unwrap();
        webhook.serve(&cert, &both);
        world.apply(&configuration(
            "Validating",
            &format!("service: {{name: hook, namespace: $NS}}, caBundle: {}", encoded(&cert)),
            "Fail",
        ));
        let run = world.hookwright("wait validatingwebhookconfiguration/$NS --timeout 4s", "").exits(code);
        assert_eq!(run.stderr.contains("not valid for the name"), code == 4, "{}", run.stderr);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wait_on_a_set_a_field_or_absence_says_what_it_sees_until_it_holds() {
    let world = World::new("selected");
    let pending = |wait: &str, cause: &str| {
        let plan = format!("stages: [{{wait: [{{{wait}}}]}}]");
        world.times_out("run", &plan, cause);
        world.start("run", &plan)
    };
    let each = "target: cm, selector: set=a, where: {field: .data.state, equals: Active}";
    let none_yet = pending(each, "there is none");
    for name in ["a", "b"] {
        world.apply(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{set: a}}}}, data: {{state: New}}}}"
        ));
    }
    world.patch("configmaps/a", "data: {state: Active}");
    let one_left = pending(each, "configmap/b");
    let absent =
        pending("target: cm, selector: set=a, where: {field: .data.state, equals: New}, for: absent", "configmap/b");
    world.patch("configmaps/b", "data: {state: Active}");
    for run in [none_yet, one_left, absent] {
        run.wait().ok();
    }
    world.hookwright("run", "stages: [{wait: [{target: gizmos.$GROUP, all: true, for: absent}]}]").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wait_on_the_network_needs_no_cluster_and_verifies_unless_told_not_to() {
    let (world, server) = (World::new("network"), Webhook::listen());
    let stranger = Foreign::new(&world, "ec", "DNS:elsewhere");
    server.serve(&stranger.cert, &stranger.key);
    world.file("kubeconfig", "not: [a kubeconfig");
    let url = format!("https://127.0.0.1:{}/", server.port);
    world
        .hookwright(&format!("wait tcp://127.0.0.1:{} {}", server.port, json!({"target": url, "insecure": true})), "")
        .ok();
    world.times_out(&format!("wait {url}"), "", "certificate");
    world.times_out("wait tcp://127.0.0.1:1", "", "refused");
}
