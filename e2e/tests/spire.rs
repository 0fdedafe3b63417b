//! What the SPIRE example makes of its values. `e2e/systems` compares the same with SPIRE's own chart.

use crate::support::{
    Value, World, documents,
    helm::{self, Helm},
    items, json, text,
};

const OLD_PLACE: &str = "spire.spire-server.controllerManager.identities";

fn world(name: &str) -> World {
    let world = World::new(name);
    helm::example(&world, "spire");
    world
}

fn plan(helm: Helm, world: &World, release: &str, flags: &str) -> Value {
    let manifests = helm.template(world, &format!("{release} spire {flags}"));
    assert!(manifests.iter().all(|it| it["apiVersion"] != "spire.spiffe.io/v1alpha1"), "Helm could not install these");
    documents(&helm::rendered_plan(world, &manifests)).remove(0)
}

/// The spec of each object that the plan applies, by the key of its identity.
fn specs(world: &World, plan: &Value) -> Value {
    let key = |it: &Value| text(&it["metadata"]["name"]).replace(&world.fill("$NS-spire-"), "");
    items(&plan["stages"][0]["apply"]).iter().map(|it| (key(it), it["spec"].clone())).collect()
}

fn keys(specs: &Value) -> Vec<&String> {
    specs.as_object().unwrap().keys().collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn identities_go_through_spires_templates_or_rendering_says_what_to_move() {
    let world = world("spire-values");
    world.file("moved.yaml", &helm::snippet("docs/spire.md", "identities:"));
    let own = "clusterSPIFFEIDs.mine.ttl=1h clusterStaticEntries.host.hint=a clusterFederatedTrustDomains.partner.trustDomain=b";
    for helm in Helm::BOTH {
        let render = |flags: &str| specs(&world, &plan(helm, &world, "spire", flags));
        let moved = render(&format!("-f moved.yaml --set identities.{}", own.replace(' ', ",identities.")));
        assert_eq!(keys(&moved), ["default", "host", "mine", "oidc-discovery-provider", "partner"]);
        assert!(text(&moved["default"]["spiffeIDTemplate"]).contains("}}/{{ .PodMeta.Namespace }}/{{"));
        assert_eq!(moved["mine"]["spiffeIDTemplate"], moved["default"]["spiffeIDTemplate"]);
        assert_eq!(render(&format!("--set {OLD_PLACE}.clusterSPIFFEIDs.default.ttl=2h"))["default"]["ttl"], "2h");

        let fails = |flags: &str| helm.run(&world, &format!("template spire spire --set {flags}")).exits(1);
        for forgotten in
            own.split(' ').chain(["clusterSPIFFEIDs.default.enabled=true", "clusterSPIFFEIDs.test-keys.enabled=false"])
        {
            fails(&format!("{OLD_PLACE}.{forgotten}")).says("to `identities`");
        }
        fails("identities.clusterSpiffeIds.a.ttl=1h").says("identities.clusterSpiffeIds is not one of");

        let off = ["default", "oidc-discovery-provider", "test-keys"]
            .map(|it| format!("{OLD_PLACE}.clusterSPIFFEIDs.{it}.enabled=false"));
        let first_form = render(&format!("--set spiffeIDTemplate=spiffe://a/b,{}", off.join(",")));
        assert_eq!(keys(&first_form), ["default", "oidc-discovery-provider", "test-keys"]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn names_the_ca_and_the_hooks_follow_spires_chart() {
    let world = world("spire-names");
    world.file("intermediate.yaml", &helm::snippet("docs/spire.md", "upstreamCA:"));
    for helm in Helm::BOTH {
        let named = plan(helm, &world, "a-server-b", "-f intermediate.yaml --set upstreamCA.rotation=r");
        assert_eq!(named["stages"][0]["wait"][0]["target"], "statefulset/a-server-b");
        assert_eq!([&named["certificates"][0]["issuer"], &named["certificates"][0]["rotation"]], ["company-ca", "r"]);
        helm.run(&world, "template spire spire --set upstreamCA.issuer=a").exits(1).says("secret.data.bundle");
        let theirs = plan(helm, &world, "spire", "--set spire.spire-server.upstreamAuthority.disk.secret.create=true");
        assert_eq!(theirs["certificates"], Value::Null);

        let render = |flags: &str| helm.run(&world, &format!("template spire spire {flags}")).ok();
        render("--set spire.spike-nexus.enabled=true").says("spire-spike-nexus-bootstrap").says("pre-delete");
        render("").never_says("failurePolicy: Ignore");
    }
    let mut chart =
        documents(&std::fs::read_to_string(world.folder.path().join("spire/Chart.yaml")).unwrap()).remove(0);
    chart["name"] = json!("renamed");
    world.file("spire/Chart.yaml", &chart.to_string());
    Helm::V4.run(&world, "template spire spire").exits(1).says("would fail open").says("renamed/charts/spire/");
}
