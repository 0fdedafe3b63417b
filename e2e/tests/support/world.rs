//! One test's share of the cluster.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    ops::Deref,
    sync::Mutex,
};

use serde_json::{Value, json};

use super::{
    Workspace, api, decoded, documents, eventually,
    helm::Helm,
    items,
    process::{self, Ended},
    text, variable,
};

/// A namespace under restricted Pod Security, an API group, a folder, and a user whose writes can be audited.
pub struct World {
    workspace: Workspace,
    audit_offset: Mutex<u64>,
}

fn audit_log() -> File {
    File::open(format!("{}/audit.log", variable("E2E_DIR"))).unwrap()
}

impl World {
    pub fn new(name: &str) -> Self {
        let world = Self {
            workspace: Workspace::with(
                name,
                &variable("E2E_BINARY"),
                &variable("E2E_FULL_BINARY"),
                &variable("KUBECONFIG"),
            ),
            audit_offset: Mutex::new(audit_log().metadata().unwrap().len()),
        };
        world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}}}");
        world.act_as(None);
        world
    }

    /// A world whose name says which Helm the test uses.
    pub fn for_helm(helm: Helm, name: &str) -> Self {
        Self::new(&format!("{name}-{helm:?}").to_lowercase())
    }

    /// Later runs of hookwright are this ServiceAccount's, or with `None`, an administrator's.
    pub fn act_as(&self, account: Option<&str>) {
        let directory = variable("E2E_DIR");
        let mut user = json!({"token": fs::read_to_string(format!("{directory}/audited-token")).unwrap()});
        user["as"] = format!("system:serviceaccount:{}:{}", self.namespace, account.unwrap_or("admin")).into();
        user["as-groups"] = json!([if account.is_some() { "system:authenticated" } else { "system:masters" }]);
        let cluster =
            json!({"server": "https://10.244.0.1:6443", "certificate-authority": format!("{directory}/ca.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}], "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.namespace}}],
        });
        self.file("kubeconfig", &config.to_string());
    }

    /// Writes a copy of the kubeconfig that has another server, and returns the flag that selects it.
    pub fn via(&self, server: &str) -> String {
        let config = fs::read_to_string(self.folder.path().join("kubeconfig")).unwrap();
        let name = server.replace(['/', ':', '[', ']'], "_");
        format!("--kubeconfig={}", self.file(&name, &config.replace("https://10.244.0.1:6443", server)).display())
    }

    pub fn kubectl(&self, arguments: &str, input: &str) -> Ended {
        process::start(&mut self.command("kubectl", &format!("-n $NS {arguments}")), &self.fill(input)).wait()
    }

    /// Asserts that a run misses its deadline and names this cause.
    ///
    /// On a busy machine a short deadline can pass before the run has seen anything, so the deadline doubles until it has.
    #[track_caller]
    pub fn times_out(&self, arguments: &str, plan: &str, cause: &str) -> Ended {
        let run = |seconds: u32| self.hookwright(&format!("{arguments} --timeout {seconds}s"), plan);
        let has_seen_it = |ended: &Ended| ended.code != Some(4) || ended.all().contains(cause);
        [3, 6, 12].into_iter().map(run).find(has_seen_it).unwrap_or_else(|| run(24)).exits(4).says(cause)
    }

    /// Runs a plan, and holds it to the promises that every run makes: `diff` names beforehand what
    /// the run changes, the run writes nothing else, and afterwards neither finds anything to do.
    #[track_caller]
    pub fn converge(&self, plan: &str) -> Ended {
        self.converge_with("", plan)
    }

    #[track_caller]
    pub fn converge_with(&self, flags: &str, plan: &str) -> Ended {
        let named = |ended: &Ended, is_change: fn(&Value) -> bool| -> BTreeSet<String> {
            let results = ended.json()["results"].clone();
            items(&results)
                .iter()
                .filter(|it| is_change(it))
                .map(|it| format!("{}/{}", text(&it["kind"]), text(&it["name"])))
                .collect()
        };
        self.writes();
        let diff = self.hookwright(&format!("diff -o json {flags}"), plan);
        let predicted = named(&diff, |result| result["diff"].is_string());
        diff.exits(i32::from(!predicted.is_empty()));
        assert_eq!(self.writes(), [""; 0], "diff wrote");

        let run = self.hookwright(&format!("run -o json {flags}"), plan).ok();
        let changed = named(&run, |result| !["unchanged", "kept"].contains(&text(&result["outcome"])));
        assert_eq!(predicted, changed, "diff and run disagree\n{}", run.stderr);
        assert_eq!(self.writes().is_empty(), changed.is_empty(), "the audit log and the results disagree");

        self.hookwright(&format!("diff {flags}"), plan).ok();
        let again = self.hookwright(&format!("run {flags}"), plan).ok();
        assert_eq!(self.writes(), [""; 0], "a second run wrote\n{}", again.all());
        run
    }

    /// The write requests that hookwright has sent for this world since the last call. Dry runs, Events, and the early
    /// Job with its roles are left out.
    pub fn writes(&self) -> Vec<String> {
        let requests =
            self.requests().into_iter().map(|it| format!("{} {}", text(&it["verb"]), text(&it["requestURI"])));
        requests
            .filter(|it| {
                !it.starts_with("get ")
                    && !it.starts_with("list ")
                    && !it.contains("dryRun=All")
                    && !it.contains("/events/")
                    && !it.contains("-early")
            })
            .collect()
    }

    /// The audit log's events for hookwright's requests since the last call. A pod's reads are not among them.
    pub fn requests(&self) -> Vec<Value> {
        let (mut log, mut offset) = (BufReader::new(audit_log()), self.audit_offset.lock().unwrap());
        log.seek(SeekFrom::Start(*offset)).unwrap();
        let (mut line, mut events, user) = (String::new(), Vec::new(), self.fill("serviceaccount:$NS:"));
        while log.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
            *offset += line.len() as u64;
            if line.contains(&user) && line.contains("\"userAgent\":\"hookwright/") {
                events.push(serde_json::from_str(&line).unwrap());
            }
            line.clear();
        }
        events
    }

    /// The API path of `plural/name` or `plural`. A full path is left as it is.
    pub fn path(&self, object: &str) -> String {
        let prefix = match object.split(['/', '?']).next().unwrap() {
            "" => "",
            "namespaces" => "/api/v1/",
            "customresourcedefinitions" => "/apis/apiextensions.k8s.io/v1/",
            "apiservices" => "/apis/apiregistration.k8s.io/v1/",
            "validatingwebhookconfigurations" | "mutatingwebhookconfigurations" => {
                "/apis/admissionregistration.k8s.io/v1/"
            }
            "clusterroles" | "clusterrolebindings" => "/apis/rbac.authorization.k8s.io/v1/",
            "roles" | "rolebindings" => "/apis/rbac.authorization.k8s.io/v1/namespaces/$NS/",
            "deployments" | "statefulsets" | "daemonsets" => "/apis/apps/v1/namespaces/$NS/",
            "jobs" | "cronjobs" => "/apis/batch/v1/namespaces/$NS/",
            "endpointslices" => "/apis/discovery.k8s.io/v1/namespaces/$NS/",
            "clusterspiffeids" => "/apis/spire.spiffe.io/v1alpha1/",
            "widgets" => "/apis/$GROUP/v1/namespaces/$NS/",
            _ => "/api/v1/namespaces/$NS/",
        };
        self.fill(&format!("{prefix}{object}"))
    }

    /// Null if it does not exist.
    pub fn get(&self, object: &str) -> Value {
        match api::send("GET", &self.path(object), api::JSON, &Value::Null) {
            (200, found) => found,
            (404, _) => Value::Null,
            (code, reply) => panic!("GET {object}: {code} {reply}"),
        }
    }

    pub fn has(&self, object: &str) -> bool {
        !self.get(object).is_null()
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> String {
        self.get(object)["metadata"]["uid"].as_str().unwrap_or_else(|| panic!("{object} does not exist")).into()
    }

    pub fn secret(&self, name: &str, key: &str) -> String {
        decoded(&self.get(&format!("secrets/{name}"))["data"][key])
    }

    /// Applies manifests as the field manager `tests`, and waits for any CRD among them to be served.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        for manifest in documents(&self.fill(yaml)) {
            let (kind, version) = (text(&manifest["kind"]).to_lowercase(), text(&manifest["apiVersion"]));
            let object = format!("{kind}s/{}", text(&manifest["metadata"]["name"]));
            let path = if kind == "widget" {
                self.fill(&format!("/apis/{version}/namespaces/$NS/{object}"))
            } else {
                self.path(&object)
            };
            api::must("PATCH", &format!("{path}?fieldManager=tests&force=true"), api::APPLY, &manifest);
            if kind == "customresourcedefinition" {
                eventually("the CRD is established", || {
                    items(&self.get(&object)["status"]["conditions"])
                        .iter()
                        .any(|it| it["type"] == "Established" && it["status"] == "True")
                });
            }
        }
    }

    #[track_caller]
    pub fn patch(&self, object: &str, yaml: &str) {
        api::must("PATCH", &self.path(object), api::MERGE, &documents(&self.fill(yaml))[0]);
    }

    pub fn delete(&self, object: &str) {
        let (code, reply) = api::send("DELETE", &self.path(object), api::JSON, &Value::Null);
        assert!([200, 202, 404].contains(&code), "DELETE {object}: {reply}");
    }

    /// Gives `account` these cluster-wide rules and no others.
    pub fn grant(&self, account: &str, rules: &str) {
        self.apply(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: $NS-{account}}}, rules: {rules}}}\n---\n\
             {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: $NS-{account}}},
               roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-{account}}},
               subjects: [{{kind: ServiceAccount, namespace: $NS, name: {account}}}]}}"
        ));
    }

    /// From here on, runs have exactly the rights that `hookwright rbac` prints for the plan and phase.
    pub fn act_with_least_rights(&self, phase: &str, plan: &str) {
        self.act_with_printed_roles(phase, plan, |_| {});
    }

    /// The same as [`Self::act_with_least_rights`], but with no right to one resource.
    #[track_caller]
    pub fn act_without_rights_to(&self, resource: &str, phase: &str, plan: &str) {
        self.act_with_printed_roles(phase, plan, |roles| {
            let edited = roles.replace(&format!("\"{resource}\""), "\"withheld\"");
            assert_ne!(edited, *roles, "the printed roles have no right to {resource}");
            *roles = edited;
        });
    }

    fn act_with_printed_roles(&self, phase: &str, plan: &str, edit: impl FnOnce(&mut String)) {
        self.act_as(None);
        let account = format!("least-{}", phase.split(' ').next().unwrap()).to_lowercase();
        let command = format!("rbac --service-account $NS/{account} -o json --phase {phase}");
        let mut roles = self.hookwright(&command, plan).ok().stdout;
        edit(&mut roles);
        self.kubectl_anywhere("apply --server-side -f -", &roles).ok();
        self.act_as(Some(&account));
    }

    pub fn kubectl_anywhere(&self, arguments: &str, input: &str) -> Ended {
        process::start(&mut self.command("kubectl", arguments), input).wait()
    }
}

impl Deref for World {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:.5000}", self.kubectl("get pods,jobs,events", "").all());
            eprintln!("{:.5000}", self.kubectl("logs -l app.kubernetes.io/name=hookwright --prefix", "").all());
        }
        // What is left running, or pointing at a server that is gone, would slow the other tests.
        for kind in [
            "validatingwebhookconfigurations",
            "mutatingwebhookconfigurations",
            "deployments",
            "statefulsets",
            "daemonsets",
        ] {
            api::send("DELETE", &self.path(&format!("{kind}/$NS")), api::JSON, &Value::Null);
        }
        for object in ["apiservices/v1.api.$GROUP", "pods"] {
            api::send("DELETE", &self.path(object), api::JSON, &Value::Null);
        }
    }
}
