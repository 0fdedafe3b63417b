//! An empty cluster with real systems' images on it, and a copy of the project's charts.

use std::{
    collections::BTreeSet,
    fs,
    ops::Deref,
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::support::{
    Value, World, documents,
    helm::{self, Helm},
    items, pause,
    process::Ended,
    text, variable,
};

pub struct Site(World);

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Site {
    pub fn with(systems: &[&str]) -> Self {
        let site = Self(World::new("site"));
        for system in systems {
            for file in fs::read_dir(Self::published(system, "images")).unwrap() {
                let path = file.unwrap().path();
                let name = path.file_stem().unwrap().to_str().unwrap().replace('+', "/");
                // An archive has its tag in it. Given that name twice, containerd 1.6 may collect what it is importing.
                let naming = if name.contains('@') { format!("--index-name {name}") } else { String::new() };
                site.tool("ctr", &format!("-n k8s.io images import {naming} {}", path.display())).ok();
            }
        }
        site.tool("cp", &format!("-r {} chart-snippets", helm::CHARTS)).ok();
        site
    }

    pub fn published(system: &str, file: &str) -> PathBuf {
        [&variable("E2E_SYSTEMS"), system, file].iter().collect()
    }

    /// Unpacks a system's chart as a subchart, in place of any stand-in.
    pub fn add_subchart(&self, chart: &str, system: &str) {
        self.tool("rm", &format!("-rf {chart}/charts/{system}")).ok();
        self.tool("mkdir", &format!("-p {chart}/charts")).ok();
        let archive = Self::published(system, &format!("{system}.tgz"));
        self.tool("tar", &format!("-xzf {} -C {chart}/charts", archive.display())).ok();
    }

    /// Writes the chart `parent`, of these files, which depends on hookwright and on a system's chart.
    pub fn parent(&self, system: &str, files: &[(&str, &str)]) {
        helm::parent(self, "parent", files);
        let dependencies = format!("[{{name: hookwright, version: '*'}}, {{name: {system}, version: '*'}}]");
        self.file(
            "parent/Chart.yaml",
            &format!("{{apiVersion: v2, name: parent, version: 1.0.0, dependencies: {dependencies}}}"),
        );
        self.add_subchart("parent", system);
    }

    /// The path of an example, ready to install.
    pub fn example(&self, name: &str, real_subchart: Option<&str>) -> String {
        let chart = format!("chart-snippets/examples/{name}");
        if let Some(system) = real_subchart {
            self.add_subchart(&chart, system);
        }
        self.helm(Helm::V4, &format!("dependency update --skip-refresh {chart}")).ok();
        chart
    }

    /// Applies a controller's own manifests, and waits until it runs.
    pub fn install_controller(&self, system: &str, namespace: &str) {
        let manifests = fs::read_to_string(Self::published(system, "install.yaml")).unwrap();
        let manifests = manifests.replace("imagePullPolicy: Always", "imagePullPolicy: IfNotPresent");
        self.k(&format!("create namespace {namespace}"));
        self.k(&format!(
            "create clusterrolebinding {system} --clusterrole cluster-admin --group system:serviceaccounts:{namespace}"
        ));
        self.kubectl_anywhere(&format!("apply --server-side -n {namespace} -f -"), &manifests).ok();
        self.k(&format!("rollout status deployments,statefulsets -n {namespace} --timeout 4m"));
    }

    pub fn helm(&self, helm: Helm, arguments: &str) -> Ended {
        self.tool(&helm.program(), arguments)
    }

    /// kubectl, which must succeed.
    #[track_caller]
    pub fn k(&self, arguments: &str) -> String {
        self.kubectl_anywhere(arguments, "").ok().stdout
    }

    #[track_caller]
    pub fn k_apply(&self, manifests: &str) {
        self.kubectl_anywhere("apply -f -", manifests).ok();
    }

    /// What `kubectl get` finds, or null.
    pub fn find(&self, arguments: &str) -> Value {
        documents(&self.kubectl_anywhere(&format!("get -o json {arguments}"), "").stdout).pop().unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_no_restart(&self, namespace: &str) {
        for pod in items(&self.find(&format!("pods -n {namespace}"))["items"]) {
            for container in items(&pod["status"]["containerStatuses"]) {
                assert_eq!(container["restartCount"], 0, "{} restarted", text(&pod["metadata"]["name"]));
            }
        }
    }

    /// Fails unless a release has a Job for each of `phases`, and no Job or hook with another image than hookwright's.
    ///
    /// Hooks that only `helm test` runs do not count.
    #[track_caller]
    pub fn assert_only_our_jobs(&self, helm: Helm, release: &str, namespace: &str, phases: &[&str]) {
        let get = |part| documents(&self.helm(helm, &format!("get {part} {release} -n {namespace}")).ok().stdout);
        let mut manifests = [get("hooks"), get("manifest")].concat();
        manifests.retain(|it| !text(&it["metadata"]["annotations"]["helm.sh/hook"]).starts_with("test"));
        for manifest in manifests.iter().filter(|it| helm::is_hook(it) || it["kind"] == "Job") {
            let pod = &manifest.pointer("/spec/template").unwrap_or(manifest)["spec"];
            for container in items(&pod["initContainers"]).iter().chain(items(&pod["containers"])) {
                let image = text(&container["image"]);
                assert!(image.starts_with("localhost/hookwright:"), "{} runs {image}", manifest["metadata"]["name"]);
            }
        }
        let found: BTreeSet<_> =
            helm::Job::all(&manifests).iter().map(helm::Job::phase).filter(|it| *it != "early").collect();
        assert_eq!(found, phases.iter().copied().collect());
    }

    pub fn await_no_pod(&self) {
        until("no pod is left", || {
            let pods = self.k("get pods -A -o name");
            expect(pods.is_empty(), pods)
        });
    }

    /// The failed Jobs' accounts of themselves, by the command in the docs.
    pub fn failures(&self, namespace: &str) -> String {
        let command = helm::snippet("docs/troubleshooting.md", "kubectl logs").replace("NAMESPACE", namespace);
        self.kubectl_anywhere(command.trim_start_matches("kubectl"), "").all()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl_anywhere("get pods,jobs -A", "").all());
            eprintln!("{}", self.kubectl_anywhere("get events -A --field-selector type=Warning", "").all());
            for namespace in ["spire-server", "spire-mgmt", "operator", "capsule-system", "gatekeeper-system", "shop"] {
                eprintln!("{}", self.failures(namespace));
            }
        }
    }
}

/// Polls until `look` finds nothing amiss, and at the end reports what it last found. Real controllers are slow.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_mins(5);
    loop {
        match look() {
            Ok(found) => return found,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting until {what}: {seen:.4000}"),
        }
        pause(1_000);
    }
}

/// For [`until`]: fine if `condition` holds, and otherwise reports `seen`.
pub fn expect(condition: bool, seen: impl std::fmt::Display) -> Result<(), String> {
    if condition { Ok(()) } else { Err(seen.to_string()) }
}
