//! Capsule's chart, converted as the docs say.

use crate::{
    site::Site,
    support::helm::{self, Helm},
};

fn serves_tenants_until_uninstalled(helm: Helm) {
    const PAGE: &str = "docs/capsule.md";
    let site = Site::with(&["capsule"]);
    let (values, plan) = (helm::snippet(PAGE, "capsule:"), helm::snippet(PAGE, "{{-"));
    site.parent("capsule", &[("values.yaml", &values), ("templates/plan.yaml", &plan)]);
    if helm == Helm::V4 {
        // As when the controller wins the race with the post Job.
        site.k("create -f parent/charts/capsule/crds/capsule.clastix.io_capsuleconfigurations.yaml");
        site.k("wait --for condition=Established crd/capsuleconfigurations.capsule.clastix.io");
        site.file("default.yaml", "{apiVersion: capsule.clastix.io/v1beta2, kind: CapsuleConfiguration, metadata: {name: default}, spec: {enableTLSReconciler: false}}");
        site.k("create -f default.yaml --field-manager manager");
    }
    let install = helm::snippet(PAGE, "helm install").replace(" . ", " parent ");
    site.helm(helm, install.trim_start_matches("helm")).ok();
    let assert_no_other_hook =
        || site.assert_only_our_jobs(helm, "capsule", "capsule-system", &["pre", "post", "cleanup"]);
    assert_no_other_hook();

    let make_tenant = |name: &str| {
        site.k_apply(&format!(
            "{{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {{name: {name}}}, spec: {{owners: [{{kind: User, name: owner}}]}}}}"
        ));
        site.k(&format!("wait --for jsonpath={{.status.state}}=Active tenant/{name} --timeout 2m"));
    };
    make_tenant("first");
    // Only Capsule's mutating webhook puts a namespace into its owner's Tenant.
    site.k("create namespace first-web --as owner --as-group projectcapsule.dev");
    assert_eq!(site.find("namespace first-web")["metadata"]["ownerReferences"][0]["name"], "first");

    site.helm(helm, &install.replace("helm install", "upgrade --set capsule.podLabels.restart=now")).ok();
    make_tenant("second");
    assert_no_other_hook();

    // Helm removes none of these: the controller made them, but for the Secret, which has our keep annotation.
    let leftovers = || {
        let roles = ["deleter", "provisioner"]
            .map(|it| format!("clusterrole/capsule-namespace-{it} clusterrolebinding/capsule-namespace-{it}"))
            .join(" ");
        let webhooks =
            ["validating", "mutating"].map(|it| format!("{it}webhookconfiguration/capsule-dynamic-webhook")).join(" ");
        site.k(&format!("get secret/capsule-tls {roles} {webhooks} -n capsule-system --ignore-not-found -o name"))
    };
    assert_eq!(leftovers().lines().count(), 6, "all but a binding for the deleter: {}", leftovers());
    site.helm(helm, "uninstall capsule -n capsule-system --wait").ok();
    site.await_no_pod();
    assert_eq!(leftovers(), "");
    site.k("get tenant/first tenant/second namespace/first-web");
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_upgrades_and_uninstalls_with_helm_3() {
    serves_tenants_until_uninstalled(Helm::V3);
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_upgrades_and_uninstalls_with_helm_4() {
    serves_tenants_until_uninstalled(Helm::V4);
}
