//! The SPIRE example with SPIRE's own chart, server, agent and CSI driver.

use std::collections::BTreeSet;

use crate::{
    site::{Site, expect, until},
    support::{
        Value, count_certificates, documents,
        helm::{self, Helm},
        items, json, process, text,
    },
    workload::{DEFAULT_ID, Workload, pem, provide_volume, spire_server},
};

const CA: &str = "spire-upstream-ca";
const WAIT: &str = "--create-namespace --wait --wait-for-jobs --timeout 4m";

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Default,
    Production,
}

impl Layout {
    /// Helm's flags. They set only global values, so they suit the example and SPIRE's chart alike.
    fn flags(self, site: &Site) -> &'static str {
        site.file("production.yaml", &helm::snippet("docs/spire.md", "global:"));
        match self {
            Self::Default => "-n spire-server",
            Self::Production => "-n spire-mgmt -f production.yaml",
        }
    }

    /// SPIRE's chart refuses its default trust domain in production.
    fn in_own_domain(self, text: &str) -> String {
        text.replace("example.org", if self == Self::Default { "example.org" } else { "shop.example" })
    }

    fn namespace(self) -> &'static str {
        if self == Self::Default { "spire-server" } else { "spire-mgmt" }
    }
}

fn site() -> (Site, String) {
    let site = Site::with(&["spire"]);
    provide_volume(&site);
    let example = site.example("spire", Some("spire"));
    (site, example)
}

fn own_chart(name: &str) -> String {
    Site::published("spire", &format!("{name}.tgz")).display().to_string()
}

fn gives_a_workload_its_svid(helm: Helm, layout: Layout, release: &str) {
    let (site, example) = site();
    let watch = "get validatingwebhookconfigurations --watch -o jsonpath={.webhooks[*].failurePolicy}";
    let mut policies = process::start(&mut site.command("kubectl", watch), "");
    // With such a name, SPIRE's own chart gives its agent the address of a Service that it does not make.
    let address = format!("--set spire.spire-agent.server.address={release}.spire-server");
    let address = if release.contains("server") { &address } else { "" };
    let arguments = format!("{release} {example} {} {address} {WAIT}", layout.flags(&site));
    let assert_no_other_hook =
        || site.assert_only_our_jobs(helm, release, layout.namespace(), &["pre", "post", "cleanup"]);
    site.helm(helm, &format!("install {arguments}")).ok();
    assert_no_other_hook();

    let root = pem(&site, CA, "tls.crt");
    let workload = Workload::start(&site);
    let svid = workload.await_svid(&layout.in_own_domain(DEFAULT_ID), &root);
    assert_eq!(count_certificates(&svid.chain), 2, "the leaf and SPIRE's own authority, without the root");

    let second = layout.in_own_domain("spiffe://example.org/second");
    site.helm(helm, &format!("upgrade {arguments} --set spiffeIDTemplate={second}")).ok();
    assert_no_other_hook();
    workload.await_svid(&second, &root);

    // The OIDC provider's pod can end only while the CSI driver runs, so it stays for ever unless it goes first.
    assert!(site.k("get pods -A -o name").contains("oidc-discovery-provider"));
    site.k("delete pod sample -n shop");
    site.helm(helm, &format!("uninstall {release} -n {} --wait", layout.namespace())).ok();
    assert_eq!(site.find("clusterspiffeids")["items"], json!([]));
    assert_eq!(pem(&site, CA, "tls.crt"), root);
    site.await_no_pod();
    policies.kill();
    policies.wait().says("Fail Fail").never_says("Ignore");
}

#[test]
#[ignore = "needs the real systems"]
fn the_default_layout_on_helm_3() {
    gives_a_workload_its_svid(Helm::V3, Layout::Default, "spire");
}

#[test]
#[ignore = "needs the real systems"]
fn the_default_layout_on_helm_4_with_server_in_the_releases_name() {
    gives_a_workload_its_svid(Helm::V4, Layout::Default, "my-server-one");
}

#[test]
#[ignore = "needs the real systems"]
fn the_production_layout_on_helm_3() {
    gives_a_workload_its_svid(Helm::V3, Layout::Production, "spire");
}

#[test]
#[ignore = "needs the real systems"]
fn the_production_layout_on_helm_4() {
    gives_a_workload_its_svid(Helm::V4, Layout::Production, "spire");
}

const CUSTOM: &str = r#"
clusterSPIFFEIDs:
  default:
    spiffeIDTemplate: "spiffe://{{ .TrustDomain }}/custom/{{ .PodMeta.Name }}"
    dnsNameTemplates: ["{{ .PodMeta.Name }}.example.org"]
    ttl: 20m
  test-keys: {enabled: false}
  billing:
    podSelector: {matchLabels: {app: billing}}
    labels: {team: billing}
    annotations: {build: "007", note: "yes"}
    jwtTTL: 5m
    hint: ""
clusterStaticEntries:
  backup: {spiffeID: "spiffe://example.org/backup", parentID: "spiffe://example.org/host", selectors: ["unix:uid:0"]}
clusterFederatedTrustDomains:
  partner:
    trustDomain: partner.example
    bundleEndpointURL: https://bundle.partner.svc.cluster.local
    bundleEndpointProfile: {type: https_web}
"#;

/// Writes the same settings as values for SPIRE's chart, in `own.yaml`, and for the example, in `moved.yaml`.
fn write_values(site: &Site, identities: &str, others: &str) {
    let (identities, others) = (documents(identities).remove(0), documents(others).remove(0));
    let mut own = json!({"spire-server": {"controllerManager": {"identities": identities}}});
    site.file("forgotten.yaml", &json!({"spire": own}).to_string());
    own["spire-server"]
        .as_object_mut()
        .unwrap()
        .extend(others["spire-server"].as_object().cloned().unwrap_or_default());
    site.file("own.yaml", &own.to_string());
    site.file("moved.yaml", &json!({"identities": identities, "spire": others}).to_string());
}

#[test]
#[ignore = "needs the real systems"]
fn the_example_renders_what_spires_chart_would_have_field_for_field() {
    let (site, example) = site();
    let settings = [
        ("{}", "{}"),
        (CUSTOM, "{}"),
        (
            "clusterSPIFFEIDs: {default: {enabled: false}, child-servers: {enabled: true}, spike-pilot: {enabled: true}}",
            "{}",
        ),
        ("clusterSPIFFEIDs: {default: {fallback: false}, oidc-discovery-provider: {dnsNameTemplates: []}}", "{}"),
        ("clusterSPIFFEIDs: {default: {fallback: null}, test-keys: null}", "{}"),
        ("{}", "spire-server: {spike: {enabled: true}, crNameOverride: other, namespaceOverride: elsewhere}"),
        ("{}", "spire-server: {spireIdentityExchange: {enabled: true}, fullnameOverride: ca}"),
    ];
    for (identities, others) in settings {
        write_values(&site, identities, others);
        for (helm, layout) in [(Helm::V3, Layout::Default), (Helm::V4, Layout::Production)] {
            let render = |chart: &str, values: &str| {
                let arguments = format!("template spire {chart} -f {values} {}", layout.flags(&site));
                documents(&site.helm(helm, &arguments).ok().stdout)
            };
            let (own, ours) = (render(&own_chart("spire"), "own.yaml"), render(&example, "moved.yaml"));
            let plan = documents(&helm::rendered_plan(&site, &ours)).remove(0);
            let spires = |all: &[Value]| -> BTreeSet<_> {
                all.iter().filter(|it| it["apiVersion"] == "spire.spiffe.io/v1alpha1").map(Value::to_string).collect()
            };
            assert_eq!(spires(items(&plan["stages"][0]["apply"])), spires(&own), "{helm:?} {identities} {others}");
            assert!(!spires(&own).is_empty() && spires(&ours).is_empty());

            let webhooks = |all: &[Value]| {
                all.iter().find(|it| it["kind"] == "ValidatingWebhookConfiguration").unwrap().to_string()
            };
            // The example spells out the default scope, which a server-side apply would otherwise take for a change.
            assert_eq!(webhooks(&ours).replace(r#","scope":"*""#, ""), webhooks(&own).replace("Ignore", "Fail"));
            site.hookwright("validate", &plan.to_string()).ok();
        }
    }
    write_values(&site, CUSTOM, "{}");
    site.helm(Helm::V4, &format!("template spire {example} -f forgotten.yaml")).exits(1).says("to `identities`");
    let spike = site.helm(Helm::V4, &format!("template spire {example} --set spire.spike-nexus.enabled=true")).ok();
    spike.says("spire-spike-nexus-bootstrap").never_says("spire-server-post-install");
}

/// Each entry with its id and revision, which change if it is made anew or updated.
fn entries(site: &Site) -> BTreeSet<String> {
    items(&spire_server(site, "entry show")["entries"]).iter().map(Value::to_string).collect()
}

fn takes_over_a_release_and_rotates(helm: Helm, layout: Layout) {
    let (site, example) = site();
    let flags = format!("{} {WAIT}", layout.flags(&site));
    let custom_id = layout.in_own_domain("spiffe://example.org/custom/sample");
    write_values(&site, &layout.in_own_domain(CUSTOM), "{}");
    site.helm(helm, &format!("install spire-crds {} -n {} {WAIT}", own_chart("spire-crds"), layout.namespace())).ok();
    site.helm(helm, &format!("install spire {} -f own.yaml {flags}", own_chart("spire"))).ok();
    let workload = Workload::start(&site);
    let first = until("the workload has an SVID", || workload.fetch());
    assert_eq!(first.id, custom_id);
    let objects = || {
        site.k("get clusterspiffeids,clusterstaticentries,clusterfederatedtrustdomains -o jsonpath={range.items[*]}{.metadata.uid}{.spec}{end}")
    };
    let before = (entries(&site), objects());
    assert_eq!(before.0.len(), 3, "the workload's, the OIDC provider's and the static one");

    // Whatever SVID the workload has, the bundle that it is given verifies it, and the very first one too.
    let assert_trusted = || {
        let svid = until("the agent answers", || workload.fetch());
        assert_eq!(svid.id, custom_id);
        workload.verify(&svid, &svid.bundle).and(workload.verify(&first, &svid.bundle)).unwrap();
        svid
    };
    for rotation in ["", "second"] {
        let old = pem(&site, CA, "tls.crt");
        site.helm(helm, &format!("upgrade spire {example} -f moved.yaml --set upstreamCA.rotation={rotation} {flags}"))
            .ok();
        let root = pem(&site, CA, "tls.crt");
        assert_ne!(root, old);
        assert_trusted();

        // The server's mounted Secret follows late. Until it has, a new authority is under the old root.
        let authority = until("SPIRE prepares an authority under the new root", || {
            let prepared = spire_server(&site, "localauthority x509 prepare");
            crate::support::pause(6_000);
            let is_known = assert_trusted().bundle.replace(['\r', '\n'], "").contains(&root.replace(['\r', '\n'], ""));
            expect(is_known, "the bundle lacks it").map(|()| prepared)
        });
        let id = text(&authority["prepared_authority"]["authority_id"]);
        spire_server(&site, &format!("localauthority x509 activate -authorityID {id}"));
        assert_trusted();
        assert_eq!((entries(&site), objects()), before, "an entry or its resource changed");

        // A new agent asks for new SVIDs.
        site.k("delete pods -A -l app.kubernetes.io/name=agent");
        workload.await_svid(&custom_id, &root);
        assert_trusted();
    }
}

#[test]
#[ignore = "needs the real systems"]
fn a_release_of_its_own_chart_is_taken_over_and_rotated_on_helm_3() {
    takes_over_a_release_and_rotates(Helm::V3, Layout::Default);
}

#[test]
#[ignore = "needs the real systems"]
fn a_release_of_its_own_chart_is_taken_over_and_rotated_on_helm_4() {
    takes_over_a_release_and_rotates(Helm::V4, Layout::Production);
}

#[test]
#[ignore = "needs the real systems"]
fn an_intermediate_chains_svids_to_the_users_root() {
    let (site, example) = site();
    site.hookwright(
        "run -n spire-server",
        "{createNamespaces: [spire-server], certificates: [{secret: company-ca, isCA: true}]}",
    )
    .ok();
    site.file("values.yaml", &helm::snippet("docs/spire.md", "upstreamCA:\n  issuer"));
    site.helm(Helm::V4, &format!("install spire {example} -n spire-server -f values.yaml {WAIT}")).ok();
    let svid = Workload::start(&site).await_svid(DEFAULT_ID, &pem(&site, "company-ca", "tls.crt"));
    assert_eq!(count_certificates(&svid.chain), 3);
}

#[test]
#[ignore = "needs the real systems"]
fn a_first_install_that_fails_is_removed() {
    let (site, example) = site();
    for (helm, atomic) in [(Helm::V3, "--atomic"), (Helm::V4, "--rollback-on-failure")] {
        let flags = format!(
            "{} {WAIT} {atomic} --set spiffeIDTemplate=spiffe://Example.org/a",
            Layout::Production.flags(&site)
        );
        site.helm(helm, &format!("install spire {example} {flags}")).exits(1).says("has been uninstalled");
        assert!(site.failures("spire-mgmt").contains("must be in lower case"));
    }
}

#[test]
#[ignore = "needs the real systems"]
fn the_plain_values_install_and_validate_agrees_with_the_controller_on_every_sample() {
    let (site, _) = site();
    let [plan, template, values] = ["name: spire", "{{- $defaults", "global:\n  installAndUpgradeHooks"]
        .map(|start| helm::snippet("docs/spire.md", start).replace("registry.example.com", "localhost"));
    site.parent("spire", &[("plan.yaml", &plan), ("templates/plan.yaml", &template), ("values.yaml", &values)]);
    site.helm(Helm::V4, &format!("install spire parent -n spire-server {WAIT}")).ok();
    Workload::start(&site).await_svid(DEFAULT_ID, &pem(&site, CA, "tls.crt"));
    site.k("delete clusterspiffeid default");

    let samples = documents(include_str!("../../src/spire/samples.yaml")).remove(0);
    let mut expected = BTreeSet::new();
    for (index, sample) in items(&samples).iter().enumerate() {
        // The controller makes one entry of several that differ in neither ID nor selectors.
        let (name, own) = (format!("sample-{index}"), format!("sample:{index}"));
        let (kind, mut spec, selectors) = if sample["id"].is_object() {
            let spec =
                json!({"spiffeIDTemplate": "spiffe://example.org/a", "podSelector": {"matchLabels": {"sample": "a"}}});
            ("ClusterSPIFFEID", spec, "workloadSelectorTemplates")
        } else {
            let ids =
                json!({"spiffeID": format!("spiffe://example.org/{name}"), "parentID": "spiffe://example.org/node"});
            ("ClusterStaticEntry", ids, "selectors")
        };
        json_patch::merge(&mut spec, &json!({"className": "spire-server-spire", "hint": name, selectors: [own]}));
        json_patch::merge(&mut spec, sample.get("id").unwrap_or(&sample["entry"]));
        let object =
            json!({"apiVersion": "spire.spiffe.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        site.k_apply(&object.to_string());
        let is_valid =
            site.hookwright("validate", &json!({"stages": [{"apply": [object]}]}).to_string()).code == Some(0);
        expected.extend(is_valid.then_some(name));
    }
    // The controller reads every object in each round. This one comes last, so its entry proves a round over all.
    site.k_apply(
        "{apiVersion: spire.spiffe.io/v1alpha1, kind: ClusterStaticEntry, metadata: {name: last}, spec: {className: spire-server-spire,
          hint: last, spiffeID: 'spiffe://example.org/last', parentID: 'spiffe://example.org/node', selectors: ['a:b']}}",
    );
    let mut registered = until("the controller has seen every sample", || {
        let all = spire_server(&site, "entry show");
        let hints: BTreeSet<_> = items(&all["entries"]).iter().map(|it| text(&it["hint"]).to_owned()).collect();
        expect(hints.contains("last"), format!("{hints:?}")).map(|()| hints)
    });
    registered.remove("last");
    assert_eq!(registered.symmetric_difference(&expected).collect::<Vec<_>>(), [""; 0]);
}
