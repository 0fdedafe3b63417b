//! A wait names the real cause, and ends as soon as there is no hope.

use crate::support::{
    World, encoded, eventually,
    fixtures::{self, Foreign, RESTRICTED, configuration, crd, idle_pod, widget},
    items,
    webhook::Webhook,
};

const ROLLOUT: &str = "stages: [{wait: [deployment/$NS]}]";

fn hookwright_pod(arguments: &str) -> String {
    format!(
        "containers: [{{name: main, image: 'localhost/hookwright:{}', args: [{arguments}], {RESTRICTED}}}]",
        env!("CARGO_PKG_VERSION")
    )
}

fn job(spec: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {{{spec}, template: {{spec: {{restartPolicy: Never, {pod}}}}}}}}}"
    )
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stuck_upgrade_names_the_new_pod_its_container_and_its_reason() {
    let world = World::new("stuck");
    let upgrade = |pod: &str| world.apply(&fixtures::workload("Deployment", pod));
    upgrade(&idle_pod());
    world.act_with_least_rights("post", ROLLOUT);
    world.hookwright("run --phase post", ROLLOUT).ok();
    let old = items(&world.get("pods")["items"])[0]["metadata"]["name"].as_str().unwrap().to_owned();

    let with = |more: &str| idle_pod().replace("name: idle,", &format!("name: idle, {more},"));
    for (pod, expected) in [
        (idle_pod().replace("pause:test", "absent:test"), "container idle is in ImagePullBackOff"),
        // Without a probe, the container would be ready for a moment before it exits.
        (
            hookwright_pod("validate").replace("name: main,", "name: main, readinessProbe: {tcpSocket: {port: 1}},"),
            "container main is in CrashLoopBackOff, with exit code 2",
        ),
        (format!("nodeSelector: {{no: where}}, {}", idle_pod()), "is unschedulable"),
        (with("envFrom: [{secretRef: {name: absent}}]"), "CreateContainerConfigError: secret \"absent\" not found"),
        (
            format!(
                "volumes: [{{name: v, secret: {{secretName: gone}}}}], {}",
                with("volumeMounts: [{name: v, mountPath: /v}]")
            ),
            "secret \"gone\" not found",
        ),
    ] {
        upgrade(&pod);
        world.start("run --phase post", ROLLOUT).await_log(expected);
        let late = world.times_out("run --phase post", ROLLOUT, expected);
        late.says("0 of 1 new pods are available").never_says(&old).never_says("--timeout");
    }

    world.grant("narrow", "[{apiGroups: [apps], resources: [deployments], verbs: [get]}]");
    world.act_as(Some("narrow"));
    world.times_out("run", ROLLOUT, "new pods are available; with permission to list pods");
    world.patch("deployments/$NS", "spec: {progressDeadlineSeconds: 1}");
    world.hookwright("run", ROLLOUT).exits(3).says("ProgressDeadlineExceeded");
}

#[test]
#[ignore = "needs the test cluster"]
fn what_is_paused_suspended_or_stalled_or_can_make_no_pod_is_said_to_be() {
    let world = World::new("held");
    world.apply(
        &fixtures::workload("Deployment", &idle_pod()).replace("spec: {selector", "spec: {paused: true, selector"),
    );
    world.apply(&job("suspend: true", &idle_pod()));
    world.apply(&fixtures::workload("StatefulSet", "containers: [{name: root, image: 'localhost/pause:test'}]"));
    world.start("wait sts/$NS", "").await_log("violates PodSecurity");
    let late = world.times_out("wait deploy/$NS job/j sts/$NS", "", "it is suspended");
    late.says("it is paused").never_says("--timeout");

    world.apply(&crd(""));
    world.apply(&widget("a", ""));
    world.patch("widgets/a", "status: {conditions: [{type: Stalled, status: 'True', reason: NoSuchChart}]}");
    world.hookwright("wait widget.$GROUP/a", "").exits(3).says("it is Stalled: NoSuchChart");
}

#[test]
#[ignore = "needs the test cluster"]
fn more_time_is_advised_for_a_job_that_is_at_work() {
    let world = World::new("at-work");
    world.apply(&job("backoffLimit: 0", &format!("terminationGracePeriodSeconds: 0, {}", idle_pod())));
    world.start("wait job/j", "").await_log("it is running");
    world.times_out("wait job/j", "", "raise --timeout");
    world.delete("jobs/j");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_job_that_vanishes_as_it_ends_is_judged_by_how_it_ended() {
    for (arguments, code, expected) in [("version", 0, "configmap/after created"), ("validate", 3, "the Job failed")] {
        let world = World::new(&format!("vanishing-{code}"));
        // The second stage holds the run until the Job is gone, so that no read can see its end.
        let plan = format!(
            "stages: [{{apply: [{}]}}, {{wait: [secret/go]}}, {{wait: [job/j], apply: [{}]}}]",
            job("backoffLimit: 0, ttlSecondsAfterFinished: 0", &hookwright_pod(arguments)),
            fixtures::config_map("after")
        );
        world.act_with_least_rights("all", &plan);
        let mut run = world.start("run", &plan);
        run.await_log("waiting for secret/go");
        eventually("the Job is gone", || !world.has("jobs/j"));
        fixtures::put_secret(&world, "go", &[("a", "1")]);
        run.wait().exits(code).says(expected);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_that_was_proven_before_its_rollout_is_proven_again_after_it() {
    let (world, webhook) = (World::new("old-proof"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&tls.cert, &tls.key);
    world.apply(&configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Fail",
    ));
    let mut run = world.start("wait validatingwebhookconfiguration/$NS deployment/$NS", "");
    run.await_log("it does not exist");

    let stranger = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&stranger.cert, &stranger.key);
    world.apply(&fixtures::workload("Deployment", &idle_pod()));
    run.await_log("invalid peer certificate");
    webhook.serve(&tls.cert, &tls.key);
    run.wait().ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_service_that_is_an_external_name_is_ready_and_its_webhook_is_called_there() {
    let (world, webhook) = (World::new("external"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "DNS:hook.$NS.svc");
    world.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {type: ExternalName, externalName: localhost}}",
    );
    let client =
        format!("service: {{name: hook, namespace: $NS, port: {}}}, caBundle: {}", webhook.port, encoded(&tls.ca));
    world.apply(&configuration("Validating", &client, "Fail"));
    let plan = "stages: [{wait: [service/hook, validatingwebhookconfiguration/$NS]}]";
    world.act_with_least_rights("post", plan);
    let mut run = world.start("run", plan);
    run.await_log("an ExternalName for localhost");
    webhook.serve(&tls.cert, &tls.key);
    run.wait().ok();
}
