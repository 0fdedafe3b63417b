//! Faults of the whole cluster, which would disturb any other test.

mod data_guard;
mod fleet;
mod lagging;
mod two_servers;

use crate::support::{
    World, api, eventually,
    fixtures::{WITH_CRD, config_map, crd, put_secret, widget},
    variable,
};

#[test]
#[ignore = "needs the test cluster"]
fn a_broken_unrelated_api_service_is_no_obstacle_and_can_be_injected_into() {
    let world = World::new("broken-api");
    world.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.$GROUP},
          spec: {group: api.$GROUP, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: absent, namespace: $NS}}}",
    );
    world.times_out("wait apiservice/v1.api.$GROUP", "", "Available is False: ServiceNotFound");
    world.file("crd.yaml", &crd("").replace("plural: widgets", "plural: widgets, shortNames: [$NS]"));
    let certificates = "certificates: [{secret: tls, service: absent, inject: [apiservice/v1.api.$GROUP]}]";
    world.converge(&format!("{WITH_CRD}{certificates}\nstages: [{{apply: [{}]}}]", widget("a", "")));
    assert_eq!(world.get("apiservices/v1.api.$GROUP")["spec"]["caBundle"], world.get("secrets/tls")["data"]["ca.crt"]);
    world.hookwright("run", "stages: [{wait: [{target: $NS/a, for: exists}]}]").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_run_outlives_a_restart_of_the_api_server() {
    let world = World::new("restart");
    let mut run = world.start("run", &format!("stages: [{{wait: [secret/late], apply: [{}]}}]", config_map("after")));
    run.await_log("it does not exist");
    let server = || std::fs::read_to_string(format!("{}/apiserver.pid", variable("E2E_DIR"))).unwrap();
    let killed = server();
    world.tool("kill", &format!("-KILL {killed}")).ok();
    eventually("another server has started", || server() != killed);
    eventually("it is back", || api::send("GET", "/readyz", api::JSON, &serde_json::Value::Null).0 == 200);
    put_secret(&world, "late", &[("a", "1")]);
    run.wait().ok().says("configmap/after created");
}
