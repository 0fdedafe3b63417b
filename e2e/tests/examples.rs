//! Each example chart through its whole life, on both Helms, under restricted Pod Security.

use crate::support::{
    Value, World, count_certificates, documents, eventually,
    fixtures::{TLS_KEYS, bundle, verify},
    groups::{CERT_MANAGER, OPERATOR, SPIRE},
    helm::{self, Helm},
    items, text,
};

const TEMPLATE: &str = "spiffe://{{ .TrustDomain }}/ns/{{ .PodMeta.Namespace }}/sa/{{ .PodSpec.ServiceAccountName }}";
/// SPIRE without the OIDC provider, and with the hooks' logs.
const AS_HOOK: &str = "--set hookwright.hookLogs=true,spire.spiffe-oidc-discovery-provider.enabled=false";
const TENANT: &str = "/apis/operator.example.com/v2/tenants/default";

/// The release is named after its chart.
struct Release<'a> {
    helm: Helm,
    world: &'a World,
    name: &'a str,
}

impl<'a> Release<'a> {
    fn new(helm: Helm, world: &'a World, name: &'a str) -> Self {
        helm::example(world, name);
        Self { helm, world, name }
    }

    #[track_caller]
    fn up(&self, flags: &str) -> crate::support::process::Ended {
        self.helm.run(self.world, &format!("upgrade --install {0} {0} --timeout 3m {flags}", self.name)).ok()
    }

    #[track_caller]
    fn helm(&self, command: &str, flags: &str) {
        self.helm.run(self.world, &format!("{command} {} {flags}", self.name)).ok();
    }

    /// What a GitOps tool would see and do: no difference, and nothing disturbed by applying again.
    #[track_caller]
    fn assert_no_drift(&self, flags: &str, watched: &[&str]) {
        let render =
            || self.helm.run(self.world, &format!("template {0} {0} --no-hooks {flags}", self.name)).ok().stdout;
        let (manifests, world) = (render(), self.world);
        assert_eq!(manifests, render());
        let kubectl = |command: &str| {
            // kubectl takes its default namespace from the kubeconfig, and then allows objects in others.
            world.kubectl_anywhere(&format!("{command} --kubeconfig kubeconfig -f -"), &manifests).ok()
        };
        assert_eq!(kubectl("diff --server-side").stdout, "");
        let state = || {
            watched
                .iter()
                .map(|it| world.get(it))
                .map(|it| [it["data"].clone(), it["webhooks"].clone()])
                .collect::<Vec<_>>()
        };
        let before = state();
        assert!(
            before
                .iter()
                .all(|[data, webhooks]| !data.is_null() || webhooks[0]["clientConfig"]["caBundle"].is_string())
        );
        kubectl("apply --server-side");
        kubectl("apply");
        assert_eq!(state(), before);
    }

    /// The chart's RBAC equals what `rbac` prints, so the Jobs that ran had exactly that.
    #[track_caller]
    fn assert_least_rights(&self, flags: &str, phases: &[&str]) {
        let manifests = self.helm.template(self.world, &format!("{0} {0} {flags}", self.name));
        let retired = ["ClusterSPIFFEID", "ClusterStaticEntry", "ClusterFederatedTrustDomain"]
            .map(|it| format!("--retired-kind {it}"));
        let rendered = helm::assert_least_rights(
            self.world,
            &manifests,
            &if self.name == "spire" { retired.join(" ") } else { String::new() },
        );
        assert_eq!(rendered, phases.iter().chain(&["pre", "early"]).map(|it| (*it).to_owned()).collect());
    }

    #[track_caller]
    fn uninstall(&self) {
        self.helm("uninstall", "");
        let world = self.world;
        let is_its = |it: &Value| {
            it["metadata"]["namespace"] == *world.namespace || text(&it["metadata"]["name"]).contains(&world.namespace)
        };
        let rbac = ["roles", "rolebindings", "clusterroles", "clusterrolebindings"]
            .map(|it| format!("/apis/rbac.authorization.k8s.io/v1/{it}"));
        for kind in rbac.iter().map(String::as_str).chain(["jobs", "cronjobs"]) {
            eventually(&format!("no {kind} are left"), || !items(&world.get(kind)["items"]).iter().any(is_its));
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn spire_installs_with_its_server_late_upgrades_rolls_back_and_uninstalls() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "spire");
        let (_turn, release) = (SPIRE.take(&world), Release::new(helm, &world, "spire"));
        let late = &format!("{AS_HOOK},spire.standIn.delay=20");
        let hook = "validatingwebhookconfigurations/$NS-spire-controller-manager-webhook";
        release.up(late).says("waiting for statefulset.apps/spire-server").says("-spire-default ");
        let identity = |key: &str| world.get(&format!("clusterspiffeids/$NS-spire-{key}"))["spec"].clone();
        assert_eq!(identity("default")["spiffeIDTemplate"], TEMPLATE);
        assert_eq!(identity("default")["className"], world.fill("$NS-spire"));
        assert_eq!(identity("oidc-discovery-provider")["dnsNameTemplates"][0], "oidc-discovery.{{ .TrustDomain }}");
        assert_eq!(identity("test-keys")["podSelector"]["matchLabels"]["component"], "test-keys");
        assert_eq!(world.get(hook)["webhooks"][1]["failurePolicy"], "Fail");
        verify(&world, "spire-upstream-ca", ["bundle.crt", "tls.crt", "tls.key"]);
        release.assert_least_rights("", &["post", "cleanup"]);

        assert!(!world.writes().is_empty());
        release.up(late);
        assert_eq!(world.writes(), [""; 0], "an upgrade that changes nothing wrote something");
        release.up(&format!("{late} --set spiffeIDTemplate=spiffe://example.org/changed"));
        assert_eq!(identity("default")["spiffeIDTemplate"], "spiffe://example.org/changed");
        release.helm("rollback", "1");
        assert_eq!(identity("default")["spiffeIDTemplate"], TEMPLATE);

        let inject = "certificates: [{secret: a, service: a, inject: [validatingwebhookconfiguration/$NS-spire-controller-manager-webhook]}]";
        world.hookwright("run", inject).exits(2).says("writes this webhook's caBundle itself");
        release.assert_no_drift(late, &["secrets/spire-upstream-ca", hook]);
        release.uninstall();
        assert_eq!(
            world.get("clusterspiffeids")["items"],
            crate::support::json!([]),
            "the CRD stays, and the identities go"
        );
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_dead_spire_webhook_that_fails_open_is_named_and_nothing_is_applied() {
    const HOOK: &str = "validatingwebhookconfiguration/$NS-spire-controller-manager-webhook";
    let world = World::new("spire-dead");
    let (_turn, release) = (SPIRE.take(&world), Release::new(Helm::V4, &world, "spire"));
    let open =
        format!("{AS_HOOK},spire.spire-server.controllerManager.validatingWebhookConfiguration.failurePolicy=Ignore");
    release.up(&open);
    let plan = "stages: [{wait: [validatingwebhookconfiguration/$NS-spire-controller-manager-webhook], apply: [
        {apiVersion: spire.spiffe.io/v1alpha1, kind: ClusterSPIFFEID, metadata: {name: late}, spec: {spiffeIDTemplate: ''}}]}]";
    world.hookwright("run", plan).exits(3).says("empty SPIFFEID template");

    world.patch("statefulsets/spire-server", "spec: {replicas: 0}");
    eventually("the server is gone", || world.hookwright(&format!("wait {HOOK} --timeout 2s"), "").code == Some(4));
    world.times_out("run", plan, "vclusterspiffeid.kb.io did not deny the probe").says("not answering");
    assert!(!world.has("clusterspiffeids/late"));

    // The same through Helm: the Job is not retried, its log is shown, and its pod stays.
    let flags = format!("{open},spire.standIn.delay=600,hookwright.jobs.post.timeout=3s");
    Helm::V4
        .run(&world, &format!("upgrade spire spire --force-conflicts {flags}"))
        .exits(1)
        .says("the deadline passed");
    let pods = world.get("pods?labelSelector=app.kubernetes.io/component=post");
    assert_eq!(items(&pods["items"]).len(), 1);
    assert_eq!(pods["items"][0]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 4);
    release.helm("uninstall", "--no-hooks");
}

#[test]
#[ignore = "needs the test cluster"]
fn spires_production_layout_is_removable_if_pre_fails_and_then_installs_under_wait() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "spire-mgmt");
        let (_turn, release) = (SPIRE.take(&world), Release::new(helm, &world, "spire"));
        world.file(
            "production.yaml",
            "global: {spire: {recommendations: {enabled: true}, namespaces: {create: true, server: {name: $NS-server}, system: {name: $NS-system}}}}",
        );
        let flags = |path: &str| {
            format!("-f production.yaml --wait --wait-for-jobs --set spiffeIDTemplate=spiffe://example.org{path}")
        };
        helm.run(&world, &format!("install spire spire {}", flags(""))).exits(1);
        world
            .tool(
                "sh",
                &world
                    .file("logs", &helm::snippet("docs/troubleshooting.md", "kubectl logs").replace("NAMESPACE", "$NS"))
                    .display()
                    .to_string(),
            )
            .says("needs a path");
        release.helm("uninstall", "--timeout 1m");

        for path in ["/one", "/one", "/two"] {
            release.up(&flags(path));
            let template = &world.get("clusterspiffeids/$NS-spire-default")["spec"]["spiffeIDTemplate"];
            assert_eq!(*template, format!("spiffe://example.org{path}"));
        }
        let provider = world.get("/apis/apps/v1/namespaces/$NS-server/deployments/spire-oidc-discovery-provider");
        assert_eq!(provider["status"]["readyReplicas"], 1);
        release.assert_least_rights("-f production.yaml", &["post", "cleanup"]);
        release.uninstall();
        let labels = &world.get("namespaces/$NS-server")["metadata"]["labels"];
        assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");
        assert!(
            world.has("/api/v1/namespaces/$NS-server/secrets/spire-upstream-ca"),
            "the CA's key outlives the release"
        );
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_operator_goes_through_its_life_with_no_conflict_and_to_cert_manager_and_back() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "operator");
        let (_turn, release) = (OPERATOR.take(&world), Release::new(helm, &world, "operator"));
        let hooks = ["validatingwebhookconfigurations/operator", "mutatingwebhookconfigurations/operator"];
        release.up("");
        assert_eq!(world.get(TENANT)["metadata"]["labels"]["mutated"], "true");
        assert_eq!(world.get(&TENANT.replace("v2", "v1"))["spec"]["user"], "platform", "conversion works");
        verify(&world, "operator-tls", TLS_KEYS);
        release.assert_least_rights("", &["post", "cleanup", "renew"]);
        release.assert_least_rights("--set certManager.enabled=true", &["post", "cleanup"]);

        release.up("--set mutatingWebhooks={labels},defaultTenant.owner=changed");
        assert_eq!(items(&world.get(hooks[1])["webhooks"]).len(), 1);
        release.helm("rollback", "1");
        assert_eq!(world.get(TENANT)["spec"]["owner"], "platform");
        assert!(
            items(&world.get(hooks[1])["webhooks"]).iter().all(|entry| entry["clientConfig"]["caBundle"].is_string())
        );

        if helm == Helm::V3 {
            renews_a_due_certificate(&release);
        } else {
            let _turn = CERT_MANAGER.take(&world);
            helm.run(&world, &format!("install cm {}/examples/umbrella/charts/cert-manager --wait", helm::CHARTS)).ok();
            let before = world.get(hooks[0]);
            release
                .up("--set certManager.enabled=true,defaultTenant.owner=a,hookwright.hookLogs=true")
                .says("secret/operator-tls-cert-manager unchanged");
            release.up("--set certManager.enabled=false");
            assert_eq!(world.get(hooks[0]), before, "one CA is trusted throughout");
            helm.run(&world, "uninstall cm").ok();
        }
        release.assert_no_drift("", &["secrets/operator-tls", "secrets/operator-ca", hooks[0], hooks[1]]);
        release.uninstall();
        assert!(world.has("customresourcedefinitions/tenants.operator.example.com") && !world.has(TENANT));
    }
}

fn renews_a_due_certificate(release: &Release) {
    let world = release.world;
    // A scheduled run could otherwise renew the certificate before this test's own Job does.
    world.patch("cronjobs/operator-hookwright-renew", "spec: {suspend: true}");
    release.up("--set certificate.duration=1h,certificate.renewBefore=59m57s");
    let (before, generation) =
        (world.secret("operator-tls", "tls.crt"), world.get("deployments/operator")["metadata"]["generation"].clone());
    eventually("renewal is due", || world.hookwright("status", "").stdout.contains("it is due for renewal"));
    world.kubectl("create job renewal --from cronjob/operator-hookwright-renew", "").ok();
    world.hookwright("wait job/renewal", "").ok();
    world.kubectl("logs job/renewal", "").ok().says("it is due for renewal");
    assert_ne!(world.secret("operator-tls", "tls.crt"), before);
    assert_ne!(world.get("deployments/operator")["metadata"]["generation"], generation, "its server is restarted");
    assert_eq!(count_certificates(&bundle(world, "validatingwebhookconfigurations/operator")), 1);
    world.kubectl("delete job renewal", "").ok();
    release.up("--reset-values");
    world.patch("cronjobs/operator-hookwright-renew", "spec: {suspend: false}");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_umbrella_orders_its_stages_across_a_dependency_and_a_new_namespace() {
    const ISSUED: &str = "/apis/cert-manager.io/v1/namespaces/linkerd/certificates/linkerd-identity-issuer";
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "umbrella");
        let (_turn, release) = (CERT_MANAGER.take(&world), Release::new(helm, &world, "umbrella"));
        world.delete("namespaces/linkerd");
        eventually("the namespace is gone", || !world.has("namespaces/linkerd"));
        release.up("");
        assert_eq!(world.get(ISSUED)["status"]["conditions"][0]["status"], "True");
        let (anchor, roots) = (
            "/api/v1/namespaces/linkerd/secrets/linkerd-trust-anchor",
            "/api/v1/namespaces/linkerd/configmaps/linkerd-identity-trust-roots",
        );
        assert_eq!(
            world.get(roots)["data"]["ca-bundle.crt"],
            crate::support::decoded(&world.get(anchor)["data"]["tls.crt"])
        );
        release.assert_least_rights("", &["post", "cleanup"]);

        let uids = || ["namespaces/linkerd", anchor].map(|object| world.uid(object));
        let before = uids();
        release.up("");
        release.helm("rollback", "1");
        release.assert_no_drift("", &[anchor, roots]);
        release.uninstall();
        assert_eq!(uids(), before);
        assert!(!world.has(ISSUED));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn spires_uninstall_first_removes_the_pods_that_mount_its_driver_with_no_other_image() {
    let world = World::new("spire-order");
    helm::example(&world, "spire");
    let manifests = Helm::V4.template(&world, "my-server-one spire");
    let hooks = manifests.iter().filter(|it| it["kind"] == "Job" && helm::is_hook(it));
    assert!(hooks.into_iter().all(|job| job["metadata"]["labels"]["app.kubernetes.io/name"] == "hookwright"));
    let jobs = helm::Job::all(&manifests);
    let plan = documents(&jobs.iter().find(|job| job.phase() == "cleanup").unwrap().mount(&world)).remove(0);
    let first = &plan["stages"][0];
    assert_eq!([&first["phase"], &first["delete"][0]["cascade"]], ["cleanup", "foreground"]);
    assert!(text(&first["delete"][0]["target"]).ends_with("oidc-discovery-provider"), "{first}");
}
