//! Stands in for the kubelet, since a pod takes three seconds to run.
//!
//! A quota keeps the namespace free of pods. Each Job's container is started as a process instead, with that Job's own
//! arguments, mounted files and ServiceAccount token, and the Job's status is then set from the exit code.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{
    Value, World, api, eventually, items, json,
    process::{self, Ended},
    text, variable,
};

pub fn forbid_pods(world: &World) {
    world.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: no-pods}, spec: {hard: {pods: '0'}}}");
}

pub fn unfinished(world: &World) -> Vec<Value> {
    let is_due = |job: &&Value| job["status"]["conditions"].is_null() && job["metadata"]["deletionTimestamp"].is_null();
    items(&world.get("jobs")["items"]).iter().filter(is_due).cloned().collect()
}

/// Helm may have failed before it created all that an ordinary Job's pod needs.
pub fn has_its_objects(world: &World, job: &Value) -> bool {
    let pod = &job["spec"]["template"]["spec"];
    let mut sources = items(&pod["volumes"][0]["projected"]["sources"]).iter().flat_map(|it| it.as_object().unwrap());
    world.has(&format!("serviceaccounts/{}", text(&pod["serviceAccountName"])))
        && sources.all(|(kind, source)| {
            let holder = world.get(&format!("{}s/{}", kind.to_lowercase(), text(&source["name"])));
            items(&source["items"]).iter().all(|item| holder["data"][text(&item["key"])].is_string())
        })
}

pub fn run(world: &World, job: &Value) -> Ended {
    let (pod, folder) = (&job["spec"]["template"]["spec"], tempfile::tempdir().unwrap());
    let (container, volume) = (&pod["containers"][0], folder.path().join("volume"));
    for source in items(&pod["volumes"][0]["projected"]["sources"]) {
        project(world, source, &volume);
    }
    let kubeconfig = folder.path().join("kubeconfig");
    fs::write(&kubeconfig, credentials(world, text(&pod["serviceAccountName"])).to_string()).unwrap();

    let mount_path = text(&container["volumeMounts"][0]["mountPath"]);
    let arguments =
        items(&container["args"]).iter().map(|argument| text(argument).replace(mount_path, volume.to_str().unwrap()));
    let mut command = world.command(&variable("E2E_BINARY"), "");
    // Without its roles, as under --no-hooks, the early Job would wait ten seconds for those.
    let has_no_roles =
        container["args"][0] == "early" && !world.has(&format!("roles/{}", text(&pod["serviceAccountName"])));
    let timeout = if has_no_roles { "--timeout=1s" } else { "--timeout=40s" };
    process::start(command.args(arguments).arg(timeout).env("KUBECONFIG", kubeconfig), "").wait()
}

/// Writes the files of one source of a projected volume.
fn project(world: &World, source: &Value, volume: &Path) {
    let (kind, reference) = source.as_object().unwrap().iter().next().unwrap();
    let holder = world.get(&format!("{}s/{}", kind.to_lowercase(), text(&reference["name"])));
    for item in items(&reference["items"]) {
        let Some(value) = holder["data"][text(&item["key"])].as_str() else {
            assert_eq!(reference["optional"], true, "the pod would never start without {source}");
            continue;
        };
        let content = if kind == "secret" { BASE64_STANDARD.decode(value).unwrap() } else { value.into() };
        let path = volume.join(text(&item["path"]));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

fn credentials(world: &World, account: &str) -> Value {
    let request = world.path(&format!("serviceaccounts/{account}/token"));
    let token = &api::must("POST", &request, api::JSON, &json!({"spec": {}}))["status"]["token"];
    let mut config: Value = serde_json::from_slice(&fs::read(world.folder.path().join("kubeconfig")).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token});
    config
}

pub fn finish(world: &World, job: &Value, has_succeeded: bool) {
    let name = format!("jobs/{}", text(&job["metadata"]["name"]));
    // The Job controller may set the start time meanwhile, and that time cannot be changed.
    eventually("the Job's status is set", || {
        let now = json!(jiff::Timestamp::now().strftime("%FT%TZ").to_string());
        let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
        let mut status = if has_succeeded {
            json!({"conditions": [condition("SuccessCriteriaMet"), condition("Complete")], "completionTime": now, "succeeded": 1})
        } else {
            json!({"conditions": [condition("FailureTarget"), condition("Failed")], "failed": 1})
        };
        if world.get(&name)["status"]["startTime"].is_null() {
            status["startTime"] = now;
        }
        api::send("PATCH", &world.path(&format!("{name}/status")), api::MERGE, &json!({"status": status})).0 == 200
    });
}
