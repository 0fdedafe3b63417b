//! Both Helms, the project's charts, and the locks on what is cluster-wide.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Value, World, documents, eventually, items, process::Ended, text, variable};

pub const CHARTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart-snippets");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub const BOTH: [Self; 2] = [Self::V3, Self::V4];

    pub fn world(self, name: &str) -> World {
        World::new(&format!("{name}-{self:?}").to_lowercase())
    }

    pub fn program(self) -> String {
        variable(if self == Self::V3 { "E2E_HELM3" } else { "E2E_HELM4" })
    }

    pub fn run(self, world: &World, arguments: &str) -> Ended {
        world.tool(&self.program(), &format!("{arguments} --namespace $NS"))
    }

    pub fn template(self, world: &World, arguments: &str) -> Vec<Value> {
        documents(&self.run(world, &format!("template {arguments}")).ok().stdout)
    }
}

/// The code block that starts with `start` in one of the project's pages.
#[track_caller]
pub fn snippet(page: &str, start: &str) -> String {
    let text = std::fs::read_to_string(format!("{CHARTS}/../{page}")).unwrap();
    let mut blocks = text.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));
    blocks.find(|block| block.starts_with(start)).unwrap_or_else(|| panic!("{page} has no block {start:?}")).into()
}

/// Copies an example into the world's folder as `./NAME`, with its dependency built as a user would.
pub fn example(world: &World, name: &str) {
    world.tool("cp", &format!("-r {CHARTS} charts")).ok();
    Helm::V4.run(world, &format!("dependency update --skip-refresh charts/examples/{name}")).ok();
    world.tool("mv", &format!("charts/examples/{name} {name}")).ok();
}

/// Writes a chart of these files, with hookwright as a subchart.
pub fn parent(world: &World, name: &str, files: &[(&str, &str)]) {
    world.file(&format!("{name}/Chart.yaml"), "{apiVersion: v2, name: parent, version: 1.0.0}");
    world.file(&format!("{name}/charts/.keep"), "");
    world.tool("cp", &format!("-r {CHARTS}/hookwright {name}/charts/")).ok();
    for (path, content) in files {
        world.file(&format!("{name}/{path}"), content);
    }
}

pub static SPIRE: Shared = Shared(Mutex::new(()), "spire.spiffe.io");
pub static CERT_MANAGER: Shared = Shared(Mutex::new(()), "cert-manager.io");
pub static OPERATOR: Shared = Shared(Mutex::new(()), "operator.example.com");

/// An API group whose name no test can choose, so that tests must take turns with it.
pub struct Shared(Mutex<()>, &'static str);

impl Shared {
    /// Waits for its turn, then removes the group's CRDs and webhooks.
    pub fn take(&self, world: &World) -> MutexGuard<'_, ()> {
        let turn = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        self.clear(world);
        turn
    }

    pub fn clear(&self, world: &World) {
        for kind in ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"] {
            for found in items(&world.get(kind)["items"])
                .iter()
                .filter(|it| it["webhooks"][0]["rules"][0]["apiGroups"][0] == self.1)
            {
                world.delete(&format!("{kind}/{}", text(&found["metadata"]["name"])));
            }
        }
        for plural in [
            "clusterspiffeids",
            "clusterstaticentries",
            "clusterfederatedtrustdomains",
            "issuers",
            "certificates",
            "tenants",
        ] {
            let crd = format!("customresourcedefinitions/{plural}.{}", self.1);
            if world.has(&crd) {
                world.patch(&crd, "spec: {conversion: {strategy: None, webhook: null}}");
                world.delete(&crd);
                eventually("the CRD is gone", || !world.has(&crd));
            }
        }
    }
}

/// A grant of one verb: namespace, group, resource, name and verb. An empty namespace or name means all.
pub type Grant = [String; 5];

/// What the roles among `manifests` grant, of those that `is_wanted` picks.
pub fn grants(manifests: &[Value], is_wanted: impl Fn(&Value) -> bool) -> BTreeSet<Grant> {
    let mut grants = BTreeSet::new();
    for role in manifests.iter().filter(|it| text(&it["kind"]).ends_with("Role") && is_wanted(it)) {
        for rule in items(&role["rules"]) {
            let names = rule.get("resourceNames").map_or(&[Value::Null][..], items);
            for (name, verb) in names.iter().flat_map(|name| items(&rule["verbs"]).iter().map(move |verb| (name, verb)))
            {
                let parts = [&role["metadata"]["namespace"], &rule["apiGroups"][0], &rule["resources"][0], name, verb];
                grants.insert(parts.map(|part| text(part).to_owned()));
            }
        }
    }
    grants
}

/// The plan of the `pre` Job, or of the others, among a chart's rendered manifests. Writes its files to the world's folder.
pub fn rendered_plan(world: &World, manifests: &[Value], is_pre: bool) -> String {
    let named = |name: &Value| {
        manifests.iter().find(|it| it["kind"] == "ConfigMap" && it["metadata"]["name"] == *name).unwrap()
    };
    for job in manifests.iter().filter(|it| it["kind"] == "Job") {
        for source in items(&job["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"]).iter().skip(1) {
            let content = &named(&source["configMap"]["name"])["data"]["content"];
            world.file(text(&source["configMap"]["items"][0]["path"]), text(content));
        }
    }
    let plans = manifests.iter().filter(|it| it["data"]["plan.yaml"].is_string());
    text(&plans.into_iter().find(|it| is_hook(it) == is_pre).unwrap()["data"]["plan.yaml"]).into()
}

pub fn is_hook(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

/// Fails if the chart grants any account more or less than `hookwright rbac` prints for the same plan.
#[track_caller]
pub fn assert_least_rights(world: &World, manifests: &[Value], phases: &[&str]) {
    let suffix_of = |name: &str| ["-pre", "-cleanup"].into_iter().find(|it| name.ends_with(it)).unwrap_or_default();
    let pre = (!phases.contains(&"all")).then_some("pre");
    let mut by_account: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for phase in phases.iter().copied().chain(pre) {
        by_account.entry(suffix_of(&format!("-{phase}"))).or_default().push(phase);
    }
    for (suffix, phases) in by_account {
        let plan = rendered_plan(world, manifests, suffix == "-pre");
        let print = |phase| {
            documents(&world.hookwright(&format!("rbac --service-account $NS/x --phase {phase}"), &plan).ok().stdout)
        };
        let printed = grants(&phases.iter().flat_map(print).collect::<Vec<_>>(), |_| true);
        let is_ours = |role: &Value| {
            let metadata = &role["metadata"];
            metadata["labels"]["app.kubernetes.io/name"] == "hookwright" && suffix_of(text(&metadata["name"])) == suffix
        };
        let rendered = grants(manifests, is_ours);
        let is_covered = |grant: &Grant, by: &BTreeSet<Grant>| {
            let mut for_all = grant.clone();
            for_all[3].clear();
            by.contains(grant) || by.contains(&for_all)
        };
        let missing: Vec<_> = printed.iter().filter(|grant| !is_covered(grant, &rendered)).collect();
        let extra: Vec<_> = rendered.iter().filter(|grant| !is_covered(grant, &printed)).collect();
        assert!(
            !printed.is_empty() && missing.is_empty() && extra.is_empty(),
            "{phases:?}: the chart lacks {missing:?} and adds {extra:?}"
        );
    }
}
