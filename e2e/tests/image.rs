//! The image that the Dockerfile builds, run without Helm.

use std::net::TcpListener;

use crate::support::{
    Value, World, documents, eventually,
    fixtures::RESTRICTED,
    groups::SPIRE,
    helm::{self},
    json,
    proxy::{self, Harm},
    text, variable,
};

const IMAGE: &str = concat!("localhost/hookwright:", env!("CARGO_PKG_VERSION"));
const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests");

fn pod(world: &World, name: &str, arguments: &str, more: &str) {
    eventually("the namespace has its ServiceAccount", || world.has("serviceaccounts/default"));
    let context = RESTRICTED.replace("{runAs", "{readOnlyRootFilesystem: true, runAsUser: 1000730000, runAs");
    world.apply(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{restartPolicy: Never, {more}
          containers: [{{name: main, image: '{IMAGE}', args: [{arguments}], {context}}}]}}}}"
    ));
}

fn ended(world: &World, name: &str) -> Value {
    let state = || world.get(&format!("pods/{name}"))["status"]["containerStatuses"][0]["state"]["terminated"].clone();
    eventually("the pod has ended", || !state().is_null());
    state()
}

#[test]
#[ignore = "needs the test cluster"]
fn kubectl_run_and_the_plain_job_work_with_the_shipped_rbac() {
    let world = World::new("no-helm");
    let _turn = SPIRE.take(&world);
    let kubectl = |arguments: &str, input: &str| world.kubectl_anywhere(&format!("-n hookwright {arguments}"), input);
    kubectl(&format!("apply -f {MANIFESTS}/rbac.yaml"), "").ok();
    let run = format!(
        r#"run --rm -i --quiet --restart=Never --image={IMAGE} --overrides={{"spec":{{"serviceAccountName":"hookwright"}}}}"#
    );
    kubectl(&format!("{run} embedded"), "").ok();
    assert!(
        world.has("clusterspiffeids") && world.has("customresourcedefinitions/clusterstaticentries.spire.spiffe.io")
    );

    let job = std::fs::read_to_string(format!("{MANIFESTS}/job.yaml")).unwrap();
    let plan = text(&documents(&job)[0]["data"]["plan.yaml"]).to_owned();
    kubectl(&format!("{run} piped -- run -f -"), &plan).ok().says("secret/example-tls created");
    kubectl("delete secret example-tls", "").ok();
    kubectl("apply -f -", &job).ok();
    world.hookwright("wait job/hookwright -n hookwright", "").ok();
    kubectl("logs job/hookwright", "").ok().says("secret/example-tls created");

    let shipped = documents(&std::fs::read_to_string(format!("{MANIFESTS}/rbac.yaml")).unwrap());
    let printed = documents(&world.hookwright("rbac --service-account hookwright/hookwright", &plan).ok().stdout);
    assert_eq!(helm::grants(&shipped, |_| true), helm::grants(&printed, |_| true));
    kubectl("delete job,secret --all", "").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn sigterm_ends_it_as_pid_1_and_a_failure_fills_the_termination_log() {
    let world = World::new("pid-1");
    pod(
        &world,
        "stopped",
        "wait, 'http://127.0.0.1:1/never'",
        "activeDeadlineSeconds: 8, terminationGracePeriodSeconds: 60,",
    );
    pod(&world, "forbidden", "wait, secret/theirs", "");

    let stopped = ended(&world, "stopped");
    assert_eq!(stopped["exitCode"], 143, "it was killed, not stopped: {stopped}");
    assert!(
        text(&stopped["message"]).contains("object: http://127.0.0.1:1/never\nlast seen: Connection refused"),
        "{stopped}"
    );

    let forbidden = ended(&world, "forbidden");
    assert_eq!(forbidden["exitCode"], 3);
    for expected in ["step: wait", "object: secret/theirs", "last seen: forbidden", "what to do: grant"] {
        assert!(text(&forbidden["message"]).contains(expected), "{forbidden}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_empty_image_looks_a_name_up_and_speaks_plain_http() {
    let (world, listener) = (World::new("lookup"), TcpListener::bind("10.244.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let mut statuses = [503, 404].into_iter();
    proxy::start_on(listener, move |_| Harm::Reply(statuses.next().unwrap_or(204), "", String::new()));
    // With no cluster IP, its name stands for the node's own address.
    world.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: server}, spec: {clusterIP: None}}\n---\n\
         {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: server, labels: {kubernetes.io/service-name: server}},
           addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [10.244.0.1]}]}",
    );
    pod(&world, "lookup", &format!("wait, 'http://server:{port}/', --timeout=90s"), "");
    assert_eq!(ended(&world, "lookup")["exitCode"], json!(0));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_images_build_reads_plans_and_says_where_to_get_what_it_lacks() {
    let world = World::new("image-build");
    let run = |arguments: &str| world.tool(&variable("E2E_BINARY"), &format!("{arguments} -n $NS"));
    world.file("plan.yaml", "certificates: [{secret: tls, service: web}]");
    run("validate -f plan.yaml").ok().says("the plan is valid");
    run("rbac -f plan.yaml --service-account $NS/job").ok().says("kind: RoleBinding");
    run("diff -f plan.yaml").exits(1).says("secret/tls");
    run("run -f plan.yaml").ok();
    run("status").ok().says("tls-ca");
    run("crds").ok().says("clusterspiffeids");

    world.file(
        "rendered.yaml",
        "---\n# Source: app/templates/a.yaml\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    );
    for arguments in ["init .", "prove . .", "completion bash", "validate -f rendered.yaml", "diff -f rendered.yaml"] {
        run(arguments).exits(2).says("only what runs in a cluster").says("a release's downloads");
    }
}

#[test]
fn the_images_label_names_each_licence_that_a_dependency_may_have() {
    let (_, label) = include_str!("../../Dockerfile").split_once("image.licenses=").unwrap();
    let allowed = include_str!("../../deny.toml").lines().find_map(|line| line.strip_prefix("allow = ")).unwrap();
    for licence in serde_json::from_str::<Vec<String>>(allowed).unwrap() {
        // An exception only grants more.
        let licence = licence.split(" WITH ").next().unwrap();
        assert!(label.lines().next().unwrap().split([' ', '"']).any(|it| it == licence), "{licence}");
    }
}

/// Docker's older builder runs every stage, whether it is used or not.
#[test]
#[ignore = "needs the test cluster"]
fn the_stage_for_a_prebuilt_binary_does_not_fail_a_build_that_has_none() {
    let world = World::new("dockerfile");
    world.file("context/Dockerfile", include_str!("../../Dockerfile"));
    world.file("context/Cargo.toml", "");
    world.file("policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#);
    let store = "--root store --runroot run --storage-driver vfs";
    let stage = "--target prebuilt --build-arg BUILDER=scratch --build-arg BASE=scratch";
    world
        .tool("buildah", &format!("{store} build --isolation chroot --signature-policy policy.json {stage} context"))
        .ok();
}
