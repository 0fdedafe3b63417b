//! Gatekeeper's chart, converted as the docs say.

use crate::{
    site::Site,
    support::{
        helm::{self, Helm},
        process,
    },
};

const NAMESPACE: &str = "gatekeeper-system";
const IGNORE: &str = "admission.gatekeeper.sh/ignore";
const WEBHOOKS: &str = "get validatingwebhookconfigurations,mutatingwebhookconfigurations -o name";

fn installs_upgrades_and_uninstalls(helm: Helm) {
    const PAGE: &str = "docs/gatekeeper.md";
    const CRD: &str = "crd configs.config.gatekeeper.sh";
    let site = Site::with(&["gatekeeper"]);
    let (values, plan) = (helm::snippet(PAGE, "gatekeeper:"), helm::snippet(PAGE, "{{-"));
    site.parent("gatekeeper", &[("values.yaml", &values), ("templates/plan.yaml", &plan)]);
    let install = helm::snippet(PAGE, "helm install").replace(" . ", " parent --set gatekeeper.replicas=1 ");

    let exempt_itself = || {
        let namespace =
            format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: shop, labels: {{{IGNORE}: x}}}}}}");
        site.kubectl_anywhere("create -f -", &namespace)
    };
    let assert_released = || {
        // Helm did not wait, so only the plan has seen to it that the webhook answers by now.
        exempt_itself().exits(1).says("Only exempt namespace can have");
        let labels = &site.find(&format!("namespace {NAMESPACE}"))["metadata"]["labels"];
        assert_eq!(labels[IGNORE], "no-self-managing");
        assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");
        site.assert_only_our_jobs(helm, "gatekeeper", NAMESPACE, &["pre", "post", "cleanup"]);
    };
    site.helm(helm, install.trim_start_matches("helm")).ok();
    assert_released();

    // Helm alone would restore neither of these.
    site.k(&format!("label namespace {NAMESPACE} {IGNORE}-"));
    let versions = site.find(CRD)["spec"]["versions"].clone();
    let stale = r#"[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/description","value":"stale"}]"#;
    site.k(&format!("patch {CRD} --type json -p {stale}"));
    site.helm(helm, &install.replace("helm install", "upgrade --set gatekeeper.podLabels.restart=now")).ok();
    assert_released();
    assert_eq!(site.find(CRD)["spec"]["versions"], versions);

    // Helm deletes the webhook configurations too. The plan's part is that they go before anything that serves them.
    assert_eq!(site.k(WEBHOOKS).lines().count(), 2);
    let deletions = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations", "services"].map(|kind| {
        let format = r#"jsonpath={.type}={.object.metadata.resourceVersion}{"\n"}"#;
        let watch = format!("get {kind} -A -l gatekeeper.sh/system --watch --output-watch-events -o {format}");
        process::start(&mut site.command("kubectl", &watch), "")
    });
    site.helm(helm, &format!("uninstall gatekeeper -n {NAMESPACE} --wait")).ok();
    site.await_no_pod();
    // All three kinds are in one etcd, so their versions are in the order of the writes.
    let [validating, mutating, service] = deletions.map(|mut watch| {
        watch.kill();
        let events = watch.wait().stdout;
        events.lines().find_map(|it| it.strip_prefix("DELETED=")).expect(&events).parse::<u64>().unwrap()
    });
    assert!(validating.max(mutating) < service, "{validating} {mutating} {service}");
    assert_eq!(site.k(WEBHOOKS), "");
    exempt_itself().ok();
    site.k(&format!("get {CRD}"));
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_upgrades_and_uninstalls_with_helm_3() {
    installs_upgrades_and_uninstalls(Helm::V3);
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_upgrades_and_uninstalls_with_helm_4() {
    installs_upgrades_and_uninstalls(Helm::V4);
}
