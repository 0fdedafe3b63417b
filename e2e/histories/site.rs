//! The part of the cluster that one history has: it runs Helm there, plays the third party, and takes snapshots.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;

use crate::{
    history::{ChainKind, DELETE_TARGET, FOREIGN, History, Layout},
    jobs,
    snapshot::{self, Snapshot},
    support::{
        Value, World, api, decoded,
        helm::{self, Helm},
        items, json, pause,
        process::{self, Ended},
        text,
    },
    values::{self, CLEANUP_TARGET, POST_CLEANUP_TARGET},
};

/// The key and the list entry that the third party's objects have from the start.
pub const THEIRS: &str = "theirs";

const HELMS_USER: &str = "helm";
/// Helm may do everything but read `/openapi/v3`. It would parse megabytes of that for each hook, only to learn that the
/// API server validates fields. Refused, it learns the same from `/openapi/v2`, which it parses once.
const HELMS_PERMISSIONS: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: helm}, rules: [
  {apiGroups: ['*'], resources: ['*'], verbs: ['*']}, {nonResourceURLs: [/api, /api/*, /apis, /apis/*, /openapi/v2], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: helm}, subjects: [{kind: User, name: helm}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: helm}}";

/// One run of hookwright. Helm waits meanwhile, so every difference between the snapshots is hookwright's doing.
pub struct JobRun {
    pub release: String,
    /// The Helm hook events of the Job.
    pub events: String,
    /// The number of the revision that rendered the Job. Only the main release has one.
    pub number: Option<usize>,
    pub ended: Ended,
    pub before: Snapshot,
    pub after: Snapshot,
}

/// One of Helm's records of the main release.
pub struct Record {
    pub version: u64,
    pub status: String,
    pub number: usize,
}

pub struct Site {
    pub world: World,
    pub helm: Helm,
    pub layout: Layout,
}

impl Site {
    pub fn new(history: &History) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let History { helm, layout, .. } = *history;
        let world = World::new(&format!("history-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        jobs::forbid_pods(&world);
        world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}");
        world.apply(HELMS_PERMISSIONS);
        layout.create(&world, history.steps.len().is_multiple_of(2));

        let site = Self { world, helm, layout };
        site.create_if_absent(FOREIGN);
        let account = json!({"metadata": {"name": "team"}, "imagePullSecrets": [{"name": THEIRS}]});
        api::must("POST", &site.world.path("serviceaccounts"), api::JSON, &account);
        site
    }

    /// Creates the objects that stages delete.
    pub fn create_targets(&self) {
        self.create_if_absent(CLEANUP_TARGET);
        self.create_if_absent(POST_CLEANUP_TARGET);
        ChainKind::Widget.create(&self.world, DELETE_TARGET, None);
    }

    fn create_if_absent(&self, name: &str) {
        api::send("POST", &self.world.path("configmaps"), api::JSON, &values::config_map(name, &json!({THEIRS: "1"})));
    }

    /// Runs Helm, and each Job that it creates.
    pub fn helm(&self, arguments: &str) -> (Ended, Vec<JobRun>) {
        let user = format!("--kube-as-user {HELMS_USER} --kube-as-group system:unauthenticated");
        let mut command =
            self.world.command(&self.helm.program(), &format!("{arguments} --namespace $NS --timeout 90s {user}"));
        // Helm's start allocates far more than it keeps, and collecting that is a third of its CPU time.
        let mut helm = process::start(command.env("GOGC", "800"), "");
        let mut runs = Vec::new();
        while helm.is_running() {
            // A hook keeps Helm waiting. An early Job alone does not, and would get the blame for Helm's own changes.
            if jobs::unfinished(&self.world).iter().any(helm::is_hook) {
                runs.extend(self.run_jobs());
            }
            pause(150);
        }
        // If Helm fails before its post hooks, it leaves the early Job to run by itself.
        runs.extend(self.run_jobs());
        (helm.wait(), runs)
    }

    pub fn run_jobs(&self) -> Vec<JobRun> {
        let run = |job: Value| {
            let before = self.snapshot();
            let ended = jobs::run(&self.world, &job);
            let after = self.snapshot();
            jobs::finish(&self.world, &job, ended.code == Some(0));
            let metadata = &job["metadata"];
            JobRun {
                release: text(&metadata["labels"]["app.kubernetes.io/instance"]).into(),
                events: text(&metadata["annotations"]["helm.sh/hook"]).into(),
                number: text(&metadata["labels"]["number"]).parse().ok(),
                ended,
                before,
                after,
            }
        };
        let can_start = |job: &Value| helm::is_hook(job) || jobs::has_its_objects(&self.world, job);
        jobs::unfinished(&self.world).into_iter().filter(can_start).map(run).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        snapshot::take(&self.world)
    }

    /// The oldest first.
    pub fn records(&self) -> Vec<Record> {
        let decode = |secret: &Value| {
            let compressed = BASE64_STANDARD.decode(decoded(&secret["data"]["release"])).unwrap();
            let json = std::io::read_to_string(GzDecoder::new(&compressed[..])).unwrap();
            let record: Value = serde_json::from_str(&json).unwrap();
            Record {
                version: record["version"].as_u64().unwrap(),
                status: text(&record["info"]["status"]).into(),
                number: serde_json::from_value(record["config"]["number"].clone()).unwrap(),
            }
        };
        let listing = self.world.get("secrets?labelSelector=owner=helm,name=app");
        let mut records: Vec<_> = items(&listing["items"]).iter().map(decode).collect();
        records.sort_by_key(|record| record.version);
        records
    }

    /// Does at once what the namespace controller would take several seconds for.
    pub fn delete_other_namespace(&self) {
        let (world, rbac) = (&self.world, "/apis/rbac.authorization.k8s.io/v1");
        world.delete("namespaces/$NS-other");
        for (prefix, plural) in [("/api/v1", "configmaps"), (rbac, "roles"), (rbac, "rolebindings")] {
            world.delete(&format!("{prefix}/namespaces/$NS-other/{plural}"));
        }
        crate::support::eventually("the namespace is gone", || {
            let mut namespace = world.get("namespaces/$NS-other");
            if !namespace.is_null() {
                namespace["spec"]["finalizers"] = json!([]);
                api::send("PUT", &world.path("namespaces/$NS-other/finalize"), api::JSON, &namespace);
            }
            namespace.is_null()
        });
    }

    /// Deletes every ConfigMap, Secret and ServiceAccount, and creates it again from a copy.
    pub fn restore(&self, manager: Option<&str>) {
        for plural in ["configmaps", "secrets", "serviceaccounts"] {
            for object in items(&self.world.get(plural)["items"]) {
                // Kubernetes's own controllers would create these two first.
                if !["kube-root-ca.crt", "default"].contains(&text(&object["metadata"]["name"])) {
                    self.restore_object(plural, object, manager);
                }
            }
        }
    }

    pub fn restore_object(&self, plural: &str, object: &Value, manager: Option<&str>) {
        let (mut copy, metadata) = (object.clone(), &object["metadata"]);
        let name = text(&metadata["name"]);
        copy["metadata"] = json!({"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
        self.world.delete(&format!("{plural}/{name}"));
        let collection = format!("{plural}?fieldManager={}", manager.unwrap_or("restore"));
        api::must("POST", &self.world.path(&collection), api::JSON, &copy);
        if manager.is_none() {
            self.world.patch(&format!("{plural}/{name}"), "metadata: {managedFields: [{}]}");
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Helm's records are large, and hundreds of histories share one API server.
        self.world.delete("secrets");
        self.world.delete("jobs?propagationPolicy=Background");
        // Before a Tenant is deleted, the owners of every claim in the cluster are read.
        self.world.delete("persistentvolumeclaims");
    }
}
