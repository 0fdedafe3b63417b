//! Capsule's chart, converted as the docs say.

use crate::{
    site::Site,
    support::helm::{self, Helm},
};

fn makes_a_tenant_active(helm: Helm) {
    const PAGE: &str = "docs/capsule.md";
    let site = Site::with(&["capsule"]);
    let (values, plan) = (helm::snippet(PAGE, "hookwright:"), helm::snippet(PAGE, "{{-"));
    site.parent("capsule", &[("values.yaml", &values), ("templates/plan.yaml", &plan)]);
    let install = helm::snippet(PAGE, "helm install").replace(" . ", " parent ");
    site.helm(helm, install.trim_start_matches("helm")).ok();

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
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_on_an_empty_cluster_with_helm_3() {
    makes_a_tenant_active(Helm::V3);
}

#[test]
#[ignore = "needs the real systems"]
fn it_installs_on_an_empty_cluster_with_helm_4() {
    makes_a_tenant_active(Helm::V4);
}
