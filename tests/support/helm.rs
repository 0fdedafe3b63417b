//! Both versions of Helm, the project's charts, and the Jobs that those render.

use std::{collections::BTreeSet, path::Path};

use super::{Value, Workspace, decoded, documents, items, process::Ended, text};

pub const CHARTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart-snippets");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub const BOTH: [Self; 2] = [Self::V3, Self::V4];

    /// `e2e/test` names both versions. Without it, the one `helm` on the path stands in for both.
    pub fn program(self) -> String {
        let named = std::env::var(if self == Self::V3 { "E2E_HELM3" } else { "E2E_HELM4" });
        named.ok().filter(|path| Path::new(path).exists()).unwrap_or("helm".into())
    }

    pub fn run(self, workspace: &Workspace, arguments: &str) -> Ended {
        workspace.tool(&self.program(), &format!("{arguments} --namespace $NS"))
    }

    pub fn template(self, workspace: &Workspace, arguments: &str) -> Vec<Value> {
        documents(&self.run(workspace, &format!("template {arguments}")).ok().stdout)
    }
}

/// The code block that starts with `start` in one of the project's pages.
#[track_caller]
pub fn snippet(page: &str, start: &str) -> String {
    let text = std::fs::read_to_string(format!("{CHARTS}/../{page}")).unwrap();
    let mut blocks = text.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));
    blocks.find(|block| block.starts_with(start)).unwrap_or_else(|| panic!("{page} has no block {start:?}")).into()
}

/// Copies an example into the workspace's folder as `./NAME`, with its dependency built as a user would.
pub fn example(workspace: &Workspace, name: &str) {
    workspace.tool("cp", &format!("-r {CHARTS} charts")).ok();
    Helm::V4.run(workspace, &format!("dependency update --skip-refresh charts/examples/{name}")).ok();
    workspace.tool("mv", &format!("charts/examples/{name} {name}")).ok();
}

/// Writes a chart of these files, with hookwright as a subchart.
pub fn parent(workspace: &Workspace, name: &str, files: &[(&str, &str)]) {
    workspace.file(&format!("{name}/Chart.yaml"), "{apiVersion: v2, name: parent, version: 1.0.0}");
    workspace.file(&format!("{name}/charts/.keep"), "");
    workspace.tool("cp", &format!("-r {CHARTS}/hookwright {name}/charts/")).ok();
    for (path, content) in files {
        workspace.file(&format!("{name}/{path}"), content);
    }
}

pub fn is_hook(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

/// One of the chart's Jobs or CronJobs, among all that was rendered with it.
pub struct Job<'a> {
    pub name: &'a str,
    pub pod: &'a Value,
    manifests: &'a [Value],
}

impl<'a> Job<'a> {
    pub fn all(manifests: &'a [Value]) -> Vec<Self> {
        let is_ours = |it: &&Value| {
            text(&it["kind"]).ends_with("Job") && it["metadata"]["labels"]["app.kubernetes.io/name"] == "hookwright"
        };
        let job = |it: &'a Value| {
            let pod = &it.pointer("/spec/jobTemplate").unwrap_or(it)["spec"]["template"]["spec"];
            Self { name: text(&it["metadata"]["name"]), pod, manifests }
        };
        manifests.iter().filter(is_ours).map(job).collect()
    }

    /// As `hookwright rbac --phase` spells it.
    pub fn phase(&self) -> &'a str {
        let arguments = items(&self.pod["containers"][0]["args"]);
        text(&arguments[1]).strip_prefix("--phase=").unwrap_or(text(&arguments[0]))
    }

    pub fn is_rollback(&self) -> bool {
        items(&self.pod["containers"][0]["args"]).iter().any(|it| it == "--rollback")
    }

    pub fn account(&self) -> &'a str {
        text(&self.pod["serviceAccountName"])
    }

    /// Writes the files that its pod would find to the workspace's folder, and returns the plan.
    pub fn mount(&self, workspace: &Workspace) -> String {
        let sources = items(&self.pod["volumes"][0]["projected"]["sources"]);
        let sources = sources.iter().flat_map(|source| source.as_object().unwrap());
        for (kind, source) in sources.filter(|(_, source)| source["optional"] != true) {
            let is_it =
                |it: &&Value| text(&it["kind"]).eq_ignore_ascii_case(kind) && it["metadata"]["name"] == source["name"];
            let data = &self.manifests.iter().find(is_it).unwrap_or_else(|| panic!("{source} is not rendered"))["data"];
            for item in items(&source["items"]) {
                let content = &data[text(&item["key"])];
                workspace
                    .file(text(&item["path"]), &if kind == "secret" { decoded(content) } else { text(content).into() });
            }
        }
        std::fs::read_to_string(workspace.folder.path().join("plan.yaml")).unwrap()
    }

    pub fn grants(&self) -> BTreeSet<Grant> {
        grants(self.manifests, |binding| binding["subjects"][0]["name"] == self.account())
    }
}

/// The plan of the post Job, among a chart's rendered manifests.
pub fn rendered_plan(workspace: &Workspace, manifests: &[Value]) -> String {
    Job::all(manifests).iter().find(|job| job.phase() == "post").unwrap().mount(workspace)
}

/// A grant of one verb: namespace, group, resource, name and verb. An empty namespace or name means all.
pub type Grant = [String; 5];

/// What the bindings among `manifests` grant, of those that `is_wanted` picks.
pub fn grants(manifests: &[Value], is_wanted: impl Fn(&Value) -> bool) -> BTreeSet<Grant> {
    let mut grants = BTreeSet::new();
    for binding in manifests.iter().filter(|it| text(&it["kind"]).ends_with("Binding") && is_wanted(it)) {
        let (role, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
        let is_bound = |it: &&Value| {
            (&it["kind"], &it["metadata"]["name"]) == (&role["kind"], &role["name"])
                && (role["kind"] == "ClusterRole" || it["metadata"]["namespace"] == *namespace)
        };
        for rule in items(&manifests.iter().find(is_bound).unwrap()["rules"]) {
            let names = rule.get("resourceNames").map_or(&[Value::Null][..], items);
            for (name, verb) in names.iter().flat_map(|name| items(&rule["verbs"]).iter().map(move |verb| (name, verb)))
            {
                grants.insert(
                    [namespace, &rule["apiGroups"][0], &rule["resources"][0], name, verb]
                        .map(|part| text(part).to_owned()),
                );
            }
        }
    }
    grants
}

/// Whether the grant is one that `hookwright rbac` lists in an annotation, for the early Job or for an uninstall.
pub fn is_for_the_charts_jobs([_, _, _, name, verb]: &Grant) -> bool {
    let is_own = ["hookwright-early", "hookwright-cleanup-grant", "hookwright-post-cleanup", "hookwright-passed-pre"];
    ["get", "delete"].contains(&verb.as_str()) && is_own.iter().any(|part| name.contains(part))
}

/// Fails if the chart grants any Job's account more or less than `hookwright rbac` prints for the same plan.
///
/// `flags` are for that command. Returns the Jobs' phases.
#[track_caller]
pub fn assert_least_rights(workspace: &Workspace, manifests: &[Value], flags: &str) -> BTreeSet<String> {
    let (validators, jobs): (Vec<_>, Vec<_>) =
        Job::all(manifests).into_iter().partition(|job| job.phase() == "validate");
    assert!(validators.iter().all(|job| job.grants().is_empty()), "the validate Job has permissions");
    // The first of these has the whole plan. Later ones are given only what they run.
    let whole = ["pre", "all", "post"].iter().find_map(|phase| jobs.iter().find(|job| job.phase() == *phase));
    let whole = whole.or(validators.first()).map(|job| job.mount(workspace));
    for job in &jobs {
        let plan = whole.clone().unwrap_or_else(|| job.mount(workspace));
        let rollback = if job.is_rollback() { "--rollback" } else { "" };
        let command = format!("rbac --service-account $NS/x --phase {} -o json {rollback} {flags}", job.phase());
        let printed = grants(items(&workspace.hookwright(&command, &plan).ok().json()["items"]), |_| true);
        let mut rendered = job.grants();
        // Only the chart has ConfigMaps for the records, and it has the record's Event in the release's namespace.
        let is_for_the_record = |grant: &Grant| {
            grant[3].ends_with("-last-run")
                || grant[2] == "configmaps" && grant[3].ends_with("-secrets")
                || grant[2] == "events" && grant[4] != "list"
        };
        assert!(rendered.extract_if(.., is_for_the_record).count() >= 3, "{} cannot record its run", job.name);
        let printed: BTreeSet<_> = printed.into_iter().filter(|grant| !is_for_the_record(grant)).collect();
        let (missing, mut extra) = (&printed - &rendered, &rendered - &printed);
        // An uninstall Job may ask whether a namespace is gone.
        extra.retain(|grant| !(job.name.ends_with("cleanup") && grant[2] == "namespaces" && grant[4] == "get"));
        extra.retain(|grant| !is_for_the_charts_jobs(grant));
        assert!(
            missing.is_empty() && extra.is_empty(),
            "{}: the chart lacks {missing:?} and adds {extra:?}\n{plan}",
            job.name
        );
    }
    jobs.iter().map(|job| job.phase().to_owned()).collect()
}
