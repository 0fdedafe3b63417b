//! The examples under Flux's source and Helm controllers, from the manifests in the docs.

use crate::{
    git::{
        Repository, assert_a_patch_needs_its_ignore_rule, assert_adoption_is_complete,
        assert_an_umbrella_is_converted_and_survives_a_failure,
    },
    site::{Site, expect, until},
    support::{Value, documents, helm, items, json, text},
    workload::{DEFAULT_ID, Workload, pem, provide_volume},
};

struct Release<'a> {
    site: &'a Site,
    name: &'a str,
    namespace: &'a str,
}

impl<'a> Release<'a> {
    fn new(site: &'a Site, name: &'a str, namespace: &'a str) -> Self {
        site.install_controller("flux", "flux-system");
        site.k(&format!("create namespace {namespace}"));
        Self { site, name, namespace }
    }

    fn create(&self) {
        self.site.k_apply(&Repository::documented("apiVersion: source.toolkit", self.name));
    }

    /// What `flux reconcile` does.
    fn reconcile(&self, object: &str) {
        let now = jiff::Timestamp::now();
        self.site
            .k(&format!("annotate {object} -n {} --overwrite reconcile.fluxcd.io/requestedAt={now}", self.namespace));
    }

    /// Waits until Flux has finished with this commit, and has found it good or bad.
    #[track_caller]
    fn await_commit(&self, commit: &str, is_ready: bool) {
        self.reconcile("gitrepository/charts");
        until("Flux has released the commit", || {
            let status = self.site.find(&format!("helmrelease {} -n {}", self.name, self.namespace))["status"].clone();
            let ready = items(&status["conditions"]).iter().find(|it| it["type"] == "Ready").unwrap_or(&Value::Null);
            let latest = &status["history"][0];
            let is_this = text(&latest["chartVersion"]).split_once('+').is_some_and(|(_, it)| commit.starts_with(it));
            let wanted = if is_ready { ["True", "deployed"] } else { ["False", "failed"] };
            expect(is_this && [&ready["status"], &latest["status"]] == wanted, &status)
        });
        self.site.assert_no_restart("flux-system");
    }

    #[track_caller]
    fn assert_no_drift(&self) {
        self.look_for_drift();
        assert_eq!(self.site.k("get events -A --field-selector reason=DriftDetected -o name"), "");
    }

    #[track_caller]
    fn look_for_drift(&self) {
        self.reconcile(&format!("helmrelease/{}", self.name));
        until("Flux has looked for drift", || {
            let live = self.site.find(&format!("helmrelease {} -n {}", self.name, self.namespace));
            let asked = &live["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
            expect(live["status"]["lastHandledReconcileAt"] == *asked, &live["status"])
        });
    }

    #[track_caller]
    fn delete(&self) {
        self.site.k(&format!("delete helmrelease {} -n {} --timeout 3m", self.name, self.namespace));
        assert_eq!(self.site.k(&format!("get secrets -n {} -l owner=helm -o name", self.namespace)), "");
        self.site.assert_no_restart("flux-system");
    }
}

#[test]
#[ignore = "needs the real systems"]
fn spire_installs_upgrades_recovers_and_uninstalls() {
    let site = Site::with(&["flux", "spire"]);
    provide_volume(&site);
    site.add_subchart("chart-snippets/examples/spire", "spire");
    let (git, release) = (Repository::serve(&site), Release::new(&site, "spire", "spire-server"));
    let with_id = |id: &str| {
        git.set_values("spire", &format!("identities: {{clusterSPIFFEIDs: {{default: {{spiffeIDTemplate: '{id}'}}}}}}"))
    };

    // A first install that fails can be deleted. Asking for the hooks' logs does not crash the controller.
    git.set_values("spire", "hookwright: {hookLogs: true}");
    let commit = with_id("spiffe://example.org");
    release.create();
    release.await_commit(&commit, false);
    assert!(site.failures("spire-server").contains("needs a path"));
    release.delete();

    let commit = git.set_values("spire", "{identities: {clusterSPIFFEIDs: null}, hookwright: {hookLogs: null}}");
    release.create();
    release.await_commit(&commit, true);
    let (workload, root) = (Workload::start(&site), pem(&site, "spire-upstream-ca", "tls.crt"));
    workload.await_svid(DEFAULT_ID, &root);
    release.assert_no_drift();

    release.await_commit(&with_id("spiffe://example.org/second"), true);
    workload.await_svid("spiffe://example.org/second", &root);
    release.await_commit(&with_id("spiffe://example.org/{{ .PodMeta.Nmae }}"), false);
    assert!(site.failures("spire-server").contains("has no field .Nmae"));
    release.await_commit(&with_id("spiffe://example.org/third"), true);
    workload.await_svid("spiffe://example.org/third", &root);
    release.assert_no_drift();

    site.k("delete pod sample -n shop");
    release.delete();
    assert_eq!(site.find("clusterspiffeids")["items"], json!([]));
}

#[test]
#[ignore = "needs the real systems"]
fn the_operator_installs_upgrades_recovers_heals_and_uninstalls() {
    let site = Site::with(&["flux"]);
    let (git, release) = (Repository::serve(&site), Release::new(&site, "operator", "operator"));
    let owner = || site.find("tenants.v1.operator.example.com default")["spec"]["user"].clone();
    let commit = git.set_values("operator", &every_minute());
    release.create();
    release.await_commit(&commit, true);
    assert_eq!(owner(), "platform");
    release.assert_no_drift();

    release.await_commit(&git.set_values("operator", "defaultTenant: {owner: ''}"), false);
    assert!(site.failures("operator").contains("an owner is needed"));
    release.await_commit(
        &git.set_values("operator", "{defaultTenant: {owner: second}, mutatingWebhooks: [labels]}"),
        true,
    );
    assert_eq!(owner(), "second");
    release.assert_no_drift();

    assert_heals(&site, || release.reconcile("helmrelease/operator"));
    release.delete();
    assert_eq!(owner(), Value::Null);
}

#[test]
#[ignore = "needs the real systems"]
fn what_it_released_is_adopted_pruned_and_handed_back() {
    let site = Site::with(&["flux"]);
    let (git, release) = (Repository::serve(&site), Release::new(&site, "shop", "shop"));
    assert_adoption_is_complete(&site, &git, |commit| {
        release.create();
        release.await_commit(commit, true);
    });
    release.assert_no_drift();
}

#[test]
#[ignore = "needs the real systems"]
fn an_umbrella_is_converted_and_a_failed_upgrade_is_rolled_back() {
    let site = Site::with(&["flux"]);
    let (git, release) = (Repository::serve(&site), Release::new(&site, "shop", "shop"));
    let deploy = |commit: &str| {
        release.create();
        site.k(r#"patch helmrelease shop -n shop --type merge -p {"spec":{"upgrade":{"remediation":{"remediateLastFailure":true}}}}"#);
        release.await_commit(commit, true);
    };
    assert_an_umbrella_is_converted_and_survives_a_failure(&site, &git, deploy, |_| {
        release.reconcile("gitrepository/charts");
        until("Flux has rolled back", || {
            let conditions = site.find("helmrelease shop -n shop")["status"]["conditions"].clone();
            expect(items(&conditions).iter().any(|it| it["reason"] == "RollbackSucceeded"), &conditions)
        });
    });
    release.assert_no_drift();
}

#[test]
#[ignore = "needs the real systems"]
fn drift_correction_undoes_a_patch_unless_its_field_is_ignored() {
    let site = Site::with(&["flux"]);
    let (git, release) = (Repository::serve(&site), Release::new(&site, "shop", "shop"));
    release.create();
    let rule = json!({"spec": documents(&helm::snippet("docs/gitops.md", "driftDetection"))[0]});
    assert_a_patch_needs_its_ignore_rule(
        &site,
        &git,
        |commit| release.await_commit(commit, true),
        || drop(site.k(&format!("patch helmrelease shop -n shop --type merge -p {rule}"))),
        || release.look_for_drift(),
    );
}

/// The docs' values for closing the gap, with a schedule that a test can wait for.
pub fn every_minute() -> String {
    helm::snippet("docs/gitops.md", "hookwright:\n  jobs:\n    renew").replace("*/5", "*")
}

/// Deletes the operator's webhook, and sees it come back without a CA and then get one from the CronJob.
pub fn assert_heals(site: &Site, notice: impl Fn()) {
    const WEBHOOK: &str = "validatingwebhookconfiguration operator";
    let bundle = |live: &Value| live["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let before = bundle(&site.find(WEBHOOK));
    site.k(&format!("delete {WEBHOOK}"));
    notice();
    let healed = until("the webhook has its CA again", || {
        let live = site.find(&format!("{WEBHOOK} --show-managed-fields"));
        expect(before.is_string() && bundle(&live) == before, &live).map(|()| live)
    });
    assert!(items(&healed["metadata"]["managedFields"]).iter().any(|it| it["manager"] == "hookwright"));
    until("a renewal's log tells of it", || {
        let log = site.kubectl_anywhere("logs -n operator -l app.kubernetes.io/component=renew --tail -1", "").all();
        expect(log.contains("validatingwebhookconfiguration.admissionregistration.k8s.io/operator configured"), log)
    });
}
