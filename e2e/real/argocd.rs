//! The examples under Argo CD, from the manifest in the docs.

use crate::{
    flux::{assert_heals, every_minute},
    git::{
        Repository, assert_a_patch_needs_its_ignore_rule, assert_adoption_is_complete,
        assert_an_umbrella_is_converted_and_survives_a_failure,
    },
    site::{Site, expect, until},
    support::{Value, decoded, documents, helm, items, json, text},
    workload::{DEFAULT_ID, Workload, pem, provide_volume},
};

struct Application<'a> {
    site: &'a Site,
    name: &'a str,
}

impl<'a> Application<'a> {
    fn new(site: &'a Site, name: &'a str) -> Self {
        site.install_controller("argocd", "argocd");
        // Argo CD's API server, which its core install leaves out, would make these two.
        site.k(r#"patch secret argocd-secret -n argocd -p {"stringData":{"server.secretkey":"tests"}}"#);
        site.k_apply(
            "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default, namespace: argocd}, spec: {
              sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}], clusterResourceWhitelist: [{group: '*', kind: '*'}]}}",
        );
        Self { site, name }
    }

    fn manifest(&self) -> String {
        Repository::documented("apiVersion: argoproj.io", self.name)
    }

    fn refresh(&self) {
        self.site
            .k(&format!("annotate application {} -n argocd --overwrite argocd.argoproj.io/refresh=normal", self.name));
    }

    fn status(&self) -> Value {
        self.site.find(&format!("application {} -n argocd", self.name))["status"].clone()
    }

    /// Waits until this commit is in sync and healthy. Returns the sync that ran last.
    #[track_caller]
    fn await_synced(&self, commit: &str) -> Value {
        self.refresh();
        let operation = until("the application is in sync", || {
            let status = self.status();
            let (sync, operation) = (&status["sync"], &status["operationState"]);
            let seen = [&sync["revision"], &sync["status"], &status["health"]["status"], &operation["phase"]];
            let odd: Vec<_> = items(&status["resources"]).iter().filter(|it| it["status"] != "Synced").collect();
            let account = json!([seen, operation["message"], status["conditions"], odd]);
            expect(seen == [commit, "Synced", "Healthy", "Succeeded"], account).map(|()| operation.clone())
        });
        self.site.assert_no_restart("argocd");
        operation
    }

    /// Waits until a sync has failed, and a hook's log gives this cause.
    #[track_caller]
    fn await_failure(&self, namespace: &str, cause: &str) {
        self.refresh();
        until("a hook has failed", || {
            let (operation, log) = (self.status()["operationState"].clone(), self.site.failures(namespace));
            expect(
                operation["retryCount"].is_number() && log.contains(cause),
                format!("{} {log}", operation["message"]),
            )
        });
    }

    #[track_caller]
    fn delete(&self, with_resources: bool) {
        let application = format!("application {} -n argocd", self.name);
        if with_resources {
            let patch = r#"{"metadata":{"finalizers":["resources-finalizer.argocd.argoproj.io"]}}"#;
            self.site.k(&format!("patch {application} --type merge -p {patch}"));
        }
        self.site.k(&format!("delete {application} --timeout 4m"));
        self.site.assert_no_restart("argocd");
    }

    /// Removes what the stages applied, as the docs say.
    fn clean_up(&self, namespace: &str) {
        let command =
            helm::snippet("docs/gitops.md", "echo").replace("spire-server", namespace).replace("spire", self.name);
        let (plan, arguments) = command.split_once("| hookwright").unwrap();
        self.site.hookwright(arguments, plan.split('\'').nth(1).unwrap()).ok();
    }
}

#[test]
#[ignore = "needs the real systems"]
fn spire_installs_upgrades_recovers_moves_and_uninstalls() {
    let site = Site::with(&["argocd", "spire"]);
    provide_volume(&site);
    site.add_subchart("chart-snippets/examples/spire", "spire");
    let (git, application) = (Repository::serve(&site), Application::new(&site, "spire"));
    let with_id = |id: &str| {
        git.set_values("spire", &format!("identities: {{clusterSPIFFEIDs: {{default: {{spiffeIDTemplate: '{id}'}}}}}}"))
    };

    let commit = git.commit();
    site.k_apply(&application.manifest());
    application.await_synced(&commit);
    let (workload, root) = (Workload::start(&site), pem(&site, "spire-upstream-ca", "tls.crt"));
    workload.await_svid(DEFAULT_ID, &root);

    application.await_synced(&with_id("spiffe://example.org/second"));
    workload.await_svid("spiffe://example.org/second", &root);
    with_id("spiffe://example.org/{{ .PodMeta.Nmae }}");
    application.await_failure("spire-server", "has no field .Nmae");
    let commit = with_id("spiffe://example.org/third");
    application.await_synced(&commit);
    workload.await_svid("spiffe://example.org/third", &root);

    // Deleting it without its resources, to move it, removes nothing.
    let everything = || site.k("get clusterspiffeids,deployments,statefulsets -A -o jsonpath={..metadata.uid}");
    let before = everything();
    application.delete(false);
    assert_eq!(everything(), before);
    site.k_apply(&application.manifest());
    until("the new application is in sync", || {
        expect(application.status()["sync"]["status"] == "Synced", application.status())
    });

    site.k("delete pod sample -n shop");
    application.delete(true);
    assert_eq!(site.k("get pods -n spire-server --field-selector status.phase=Running -o name"), "");
    application.clean_up("spire-server");
    assert_eq!(site.find("clusterspiffeids")["items"], json!([]));
}

#[test]
#[ignore = "needs the real systems"]
fn the_operator_installs_upgrades_recovers_heals_and_uninstalls() {
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "operator"));
    let owner = || site.find("tenants.v1.operator.example.com default")["spec"]["user"].clone();
    let commit = git.set_values("operator", &every_minute());
    site.k_apply(&application.manifest());
    application.await_synced(&commit);
    assert_eq!(owner(), "platform");

    git.set_values("operator", "defaultTenant: {owner: ''}");
    application.await_failure("operator", "an owner is needed");
    let commit = git.set_values("operator", "{defaultTenant: {owner: second}, mutatingWebhooks: [labels]}");
    application.await_synced(&commit);
    assert_eq!(owner(), "second");

    assert_heals(&site, || application.refresh());
    application.await_synced(&commit);
    application.delete(true);
    assert_eq!(site.k("get deployments,cronjobs -n operator -o name"), "");
}

#[test]
#[ignore = "needs the real systems"]
fn objects_move_into_a_plan_and_the_early_job_runs_at_every_sync() {
    const CHART: &str = "chart-snippets/examples/shop";
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "shop"));
    // Too large for a client-side apply, so it has a sync option of its own.
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "carts.shop.example", "annotations": {"argocd.argoproj.io/sync-options": "ServerSideApply=true"}},
        "spec": {"group": "shop.example", "scope": "Cluster", "names": {"kind": "Cart", "plural": "carts"}, "versions": [
            {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "description": "long ".repeat(60_000)}}}]},
    })
    .to_string();
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}";
    let other = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {a: '{{ .Values.other }}'}}";
    let before =
        [("templates/crd.yaml", &*crd), ("templates/settings.yaml", settings), ("templates/other.yaml", other)];
    helm::parent(&site, CHART, &before);
    site.file(&format!("{CHART}/values.yaml"), "other: first");
    let commit = git.commit();
    site.k_apply(&application.manifest());
    application.await_synced(&commit);
    let uids = || site.k("get crd/carts.shop.example configmap/settings -n shop -o jsonpath={..metadata.uid}");
    let before = uids();

    site.tool("rm", &format!("{CHART}/templates/crd.yaml {CHART}/templates/settings.yaml")).ok();
    site.file(&format!("{CHART}/definitions/crd.json"), &crd);
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "definitions/*")) }}"#;
    site.file(&format!("{CHART}/templates/plan.yaml"), render);
    let early = "hookwright: {annotations: {argocd.argoproj.io/sync-wave: '-20'}}";
    let plan = format!("plan: {{name: shop, crds: {{paths: [definitions]}}, stages: [{{apply: [{settings}]}}]}}");
    application.await_synced(&git.set_values("shop", &format!("{plan}\n{early}")));
    assert_eq!(uids(), before);

    // Nothing that the Job is made from changes here, and yet it runs and repairs the drift.
    site.k(r#"patch configmap settings -n shop -p {"data":{"a":"drifted"}}"#);
    let sync = application.await_synced(&git.set_values("shop", "other: second"));
    assert!(
        items(&sync["syncResult"]["resources"])
            .iter()
            .any(|it| text(&it["name"]).starts_with("shop-hookwright-early-"))
    );
    assert_eq!(site.find("configmap settings -n shop")["data"]["a"], "b");
    assert_eq!(uids(), before);
}

#[test]
#[ignore = "needs the real systems"]
fn what_it_tracked_is_adopted_pruned_and_handed_back() {
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "shop"));
    assert_adoption_is_complete(&site, &git, |commit| {
        site.k_apply(&application.manifest());
        application.await_synced(commit);
    });
}

#[test]
#[ignore = "needs the real systems"]
fn an_umbrella_is_converted_and_a_failed_sync_is_followed_by_a_good_one() {
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "shop"));
    let deploy = |commit: &str| {
        site.k_apply(&application.manifest());
        application.await_synced(commit);
    };
    let fail = |_: &str| application.await_failure("shop", "not a key");
    assert_an_umbrella_is_converted_and_survives_a_failure(&site, &git, deploy, fail);
}

#[test]
#[ignore = "needs the real systems"]
fn a_random_secret_moves_into_a_plan_with_its_value_and_stops_drifting() {
    const CHART: &str = "chart-snippets/examples/shop";
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "shop"));
    let live = || {
        let secret = site.find("secret database -n shop");
        (secret["metadata"]["uid"].clone(), secret["data"].clone())
    };
    // Argo CD renders a commit once and caches that, so only a hard refresh or a new commit shows a random value's drift.
    let render_again = || {
        site.k("annotate application shop -n argocd --overwrite argocd.argoproj.io/refresh=hard");
        until("Argo CD has refreshed", || {
            let found = site.find("application shop -n argocd");
            let request = &found["metadata"]["annotations"]["argocd.argoproj.io/refresh"];
            expect(request.is_null(), request).map(|()| found["status"].clone())
        })
    };

    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: database}, data: {password: '{{ randAlphaNum 24 | b64enc }}'}}";
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: '{{ .Values.setting }}'}}";
    let files =
        [("templates/secret.yaml", secret), ("templates/settings.yaml", settings), ("values.yaml", "setting: first")];
    helm::parent(&site, CHART, &files);
    let commit = git.commit();
    site.k_apply(&application.manifest());
    application.await_synced(&commit);
    let before = live();
    assert_eq!(decoded(&before.1["password"]).len(), 24);

    site.tool("rm", &format!("{CHART}/templates/secret.yaml")).ok();
    let plan = "hookwright: {plan: {name: shop, secrets: [{secret: database, keys: {password: {random: 32}}}]}}";
    let assert_steady = |commit: String| {
        let sync = application.await_synced(&commit);
        assert_eq!(live(), before);
        let status = render_again();
        assert_eq!((text(&status["sync"]["status"]), &status["operationState"]), ("Synced", &sync));
        assert_eq!(live(), before);
    };
    assert_steady(git.set_values("shop", plan));
    assert_steady(git.set_values("shop", "setting: second"));
    assert_eq!(site.find("configmap settings -n shop")["data"]["a"], "second");
}

#[test]
#[ignore = "needs the real systems"]
fn self_heal_undoes_a_patch_unless_its_field_is_ignored() {
    let site = Site::with(&["argocd"]);
    let (git, application) = (Repository::serve(&site), Application::new(&site, "shop"));
    site.k_apply(&application.manifest());
    let rule = json!({"spec": documents(&helm::snippet("docs/gitops.md", "ignoreDifferences"))[0]});
    let commit = std::cell::RefCell::new(String::new());
    let release = |new: &str| {
        commit.replace(new.into());
        application.await_synced(new);
    };
    let ignore = || drop(site.k(&format!("patch application shop -n argocd --type merge -p {rule}")));
    assert_a_patch_needs_its_ignore_rule(&site, &git, release, ignore, || {
        application.await_synced(&commit.borrow());
    });
}
