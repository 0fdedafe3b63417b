//! The site's charts as a Git repository that the cluster's pods can clone.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{
    site::{Site, expect, until},
    support::{
        Value, conversion, documents, fixtures, helm,
        process::{self, Running},
    },
};

const ADDRESS: &str = "10.244.0.1:8418";

pub struct Repository<'a> {
    site: &'a Site,
    _server: Running,
}

impl<'a> Repository<'a> {
    pub fn serve(site: &'a Site) -> Self {
        let root = site.folder.path().display();
        let script = format!("#!/bin/sh\nGIT_PROJECT_ROOT={root} GIT_HTTP_EXPORT_ALL=1 exec git http-backend\n");
        fs::set_permissions(site.file("www/cgi-bin/git", &script), fs::Permissions::from_mode(0o755)).unwrap();
        site.tool("git", "init --initial-branch main").ok();
        let server = process::start(&mut site.command("busybox", &format!("httpd -f -p {ADDRESS} -h www")), "");
        Self { site, _server: server }
    }

    /// Returns the commit's id.
    pub fn commit(&self) -> String {
        self.site.tool("git", "add chart-snippets").ok();
        self.site.tool("git", "-c user.name=tests -c user.email=tests@example.com commit --allow-empty -m change").ok();
        self.site.tool("git", "rev-parse HEAD").ok().stdout.trim().into()
    }

    /// Lays `changes` over an example's values.yaml, and commits that.
    pub fn set_values(&self, example: &str, changes: &str) -> String {
        let path = format!("chart-snippets/examples/{example}/values.yaml");
        let mut values: Value = documents(&fs::read_to_string(self.site.folder.path().join(&path)).unwrap()).remove(0);
        json_patch::merge(&mut values, &documents(changes)[0]);
        self.site.file(&path, &values.to_string());
        self.commit()
    }

    /// The manifests in the docs that start with `start`, pointed at this repository and at `example`.
    pub fn documented(start: &str, example: &str) -> String {
        let manifests = helm::snippet("docs/gitops.md", start)
            .replace("https://git.example.com/platform/charts.git", &format!("http://{ADDRESS}/cgi-bin/git/.git"));
        if example == "spire" {
            manifests
        } else {
            manifests.replace("spire-server", example).replace("spire", example)
        }
    }
}

/// Takes a chart called `shop` from its templates to a plan, drops a field and an object, and hands another back.
///
/// `release` is given each commit, and returns once that is live.
pub fn assert_adoption_is_complete(site: &Site, git: &Repository, release: impl Fn(&str)) {
    let object =
        |name, data| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}");
    let ship = |rendered: &[String], applied: &[String]| {
        let templates = rendered.iter().flat_map(|it| ["---\n", it, "\n"]).collect::<String>();
        let values =
            format!("hookwright: {{plan: {{name: shop, prune: true, stages: [{{apply: [{}]}}]}}}}", applied.join(", "));
        helm::parent(
            site,
            "chart-snippets/examples/shop",
            &[("templates/all.yaml", &templates), ("values.yaml", &values)],
        );
        release(&git.commit());
    };
    let live = |name: &str| site.find(&format!("configmap {name} -n shop"));
    let all = |data| ["stays", "revoked", "returned"].map(|name| object(name, data));
    ship(&all("a: x, b: x"), &[object("first", "")]);
    let uid = live("returned")["metadata"]["uid"].clone();

    ship(&[], &all("a: x"));
    assert_eq!(live("revoked")["data"], serde_json::json!({"a": "x"}));
    ship(&[object("returned", "a: x")], &[object("stays", "a: x")]);
    assert_eq!((live("revoked"), &live("returned")["metadata"]["uid"]), (Value::Null, &uid));
}

/// Converts a chart that an umbrella called `shop` has under two aliases, and then fails an upgrade of one of its two plans.
///
/// `release` is given each good commit, and returns once that is live. `fail` returns once the bad commit has failed.
pub fn assert_an_umbrella_is_converted_and_survives_a_failure(
    site: &Site,
    git: &Repository,
    release: impl Fn(&str),
    fail: impl Fn(&str),
) {
    const CHART: &str = "chart-snippets/examples/shop";
    let secrets = r#"{{- $stored := (lookup "v1" "Secret" .Release.Namespace (print .Chart.Name "-db")).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Chart.Name }}-db}
data:
  password: {{ $stored.password | default (randAlphaNum 20 | b64enc) }}
"#;
    conversion::plain_chart(site, &format!("{CHART}/charts/app"), &[("templates/secret.yaml", secrets)]);
    let aliases = "[{name: app, version: 1.0.0, alias: one}, {name: app, version: 1.0.0, alias: two}]";
    site.file(
        &format!("{CHART}/Chart.yaml"),
        &format!("{{apiVersion: v2, name: shop, version: 1.0.0, dependencies: {aliases}}}"),
    );
    site.file(&format!("{CHART}/values.yaml"), "{}");
    release(&git.commit());
    let live = || site.k("get secrets one-db two-db -n shop -o jsonpath={..metadata.uid}{..data.password}");
    let before = live();

    conversion::init(helm::Helm::V4, site, &format!("{CHART}/charts/app --write")).ok().says("is converted");
    let applying = |data: &str| {
        let stages =
            format!("[{{apply: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {data}}}]}}]");
        git.set_values("shop", &format!("two: {{hookwright: {{overrides: {{stages: {stages}}}}}}}"))
    };
    release(&applying("{a: first}"));
    assert_eq!(live(), before);
    fail(&applying("{a: second, 'not a key': b}"));
    assert_eq!(live(), before);
    assert_eq!(site.find("configmap settings -n shop")["data"]["a"], "first");
    release(&applying("{a: third}"));
    assert_eq!(live(), before);
    assert_eq!(site.find("configmap settings -n shop")["data"]["a"], "third");
    assert!(!site.k("get roles -n shop -o name").contains("-early"));
}

/// Shows that the tool undoes the recipe that makes a webhook fail closed, and that the documented rule stops it.
///
/// `release` returns once a commit is live. `ignore` lays the rule over the tool's resource, and `reconcile` returns
/// once the tool has looked for drift.
pub fn assert_a_patch_needs_its_ignore_rule(
    site: &Site,
    git: &Repository,
    release: impl Fn(&str),
    ignore: impl Fn(),
    reconcile: impl Fn(),
) {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/recipes.md")).unwrap();
    let recipe = page.split_once("### Make a webhook fail closed").unwrap().1.split("```").nth(1).unwrap();
    let values = serde_json::json!({"hookwright": documents(recipe.trim_start_matches("yaml"))[0]}).to_string();
    let webhook = fixtures::configuration("Validating", "url: 'https://127.0.0.1:1'", "Ignore");
    let webhook = webhook.replace("name: $NS", "name: myapp").replace("hook.$GROUP", "hook.example.com");
    let policy = || site.find("validatingwebhookconfiguration myapp")["webhooks"][0]["failurePolicy"].clone();
    // Argo CD syncs only if an ordinary object has changed, so each commit has a new ConfigMap.
    let ship = |name| {
        let templates = format!("{webhook}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
        helm::parent(
            site,
            "chart-snippets/examples/shop",
            &[("templates/all.yaml", &templates), ("values.yaml", &values)],
        );
        release(&git.commit());
    };
    ship("first");
    reconcile();
    until("the tool has undone the patch", || expect(policy() == "Ignore", policy()));

    ignore();
    ship("second");
    reconcile();
    assert_eq!(policy(), "Fail");
}
