//! cert-manager, issuing from a plan's CA and sharing a certificate with it.

use crate::{
    site::{Site, expect, until},
    support::{
        count_certificates, decoded,
        fixtures::{TLS_KEYS, verify},
        helm::Helm,
        pause,
    },
};

const WAIT: &str = "--create-namespace --wait --wait-for-jobs --timeout 4m";

fn site() -> Site {
    let site = Site::with(&["cert-manager"]);
    let chart = Site::published("cert-manager", "cert-manager.tgz");
    site.helm(Helm::V4, &format!("install cm {} -n cert-manager --set crds.enabled=true {WAIT}", chart.display())).ok();
    site
}

/// Has cert-manager issue into the Secret `name` from the CA Secret `ca`.
#[track_caller]
fn issue(site: &Site, ca: &str, name: &str) {
    let manifests = format!(
        "{{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {{name: {ca}}}, spec: {{ca: {{secretName: {ca}}}}}}}\n---\n\
         {{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {{name: {name}}},
           spec: {{secretName: {name}, issuerRef: {{name: {ca}}}, dnsNames: [hook.$NS.svc]}}}}"
    );
    site.kubectl("apply -f -", &manifests).ok();
    site.kubectl(&format!("wait --for condition=Ready certificate/{name} --timeout 1m"), "").ok();
}

#[test]
#[ignore = "needs the real systems"]
fn it_issues_from_a_root_and_an_intermediate_before_during_and_after_a_rotation() {
    let site = site();
    let plan = |rotation: &str, settle: &str, grace: &str| {
        format!(
            "certificates:
              - {{secret: root, isCA: true, rotation: {rotation}, settle: {settle}, grace: {grace}, inject: [configmap/roots]}}
              - {{secret: middle, isCA: true, issuer: root, settle: 1s, grace: {grace}}}"
        )
    };
    let assert_issues = |moment: &str, trusted: usize| {
        let roots = site.get("configmaps/roots")["data"]["ca.crt"].as_str().unwrap().to_owned();
        assert_eq!(count_certificates(&roots), trusted, "{moment}");
        site.file("roots.pem", &roots);
        for ca in ["root", "middle"] {
            let name = format!("{moment}-{ca}");
            issue(&site, ca, &name);
            site.file("leaf.pem", &site.secret(&name, "tls.crt"));
            site.tool("openssl", "verify -no-CApath -no-CAstore -CAfile roots.pem -untrusted leaf.pem leaf.pem").ok();
            assert_eq!(site.secret(&name, "ca.crt"), site.secret("root", "tls.crt"), "{name}");
        }
    };
    site.hookwright("run", &plan("a", "1s", "1h")).ok();
    assert_issues("before", 1);
    site.hookwright("run", &plan("b", "1h", "1h")).exits(4).says("more to settle");
    assert_issues("published", 2);
    site.hookwright("run", &plan("b", "1s", "1h")).ok();
    assert_issues("switched", 2);
    pause(2_000);
    site.hookwright("run", &plan("b", "1s", "1s")).ok();
    assert_issues("after", 1);
}

#[test]
#[ignore = "needs the real systems"]
fn a_rotation_under_it_keeps_the_old_ca_until_it_has_renewed_the_leaf() {
    let site = site();
    let root = |rotation| format!("{{secret: root, isCA: true, rotation: {rotation}, settle: 1s, grace: 0s}}");
    let roots_after = |rotation| {
        let leaf = "{secret: tls, external: true, issuer: root, grace: 0s, inject: [configmap/roots]}";
        site.hookwright("run", &format!("certificates: [{}, {leaf}]", root(rotation))).ok();
        let roots = site.get("configmaps/roots")["data"]["ca.crt"].as_str().unwrap().to_owned();
        assert!(roots.contains(&site.secret("tls", "ca.crt")));
        count_certificates(&roots)
    };
    site.hookwright("run", &format!("certificates: [{}]", root("a"))).ok();
    issue(&site, "root", "tls");
    assert_eq!([roots_after("a"), roots_after("b"), roots_after("b")], [1, 2, 2]);
    site.kubectl("delete secret tls", "").ok();
    until("the old CA is dropped", || expect(roots_after("b") == 1, "it is not"));
    assert_eq!(site.secret("tls", "ca.crt"), site.secret("root", "tls.crt"));
}

#[test]
#[ignore = "needs the real systems"]
fn a_secret_is_handed_to_it_and_taken_back_as_the_docs_say() {
    let site = site();
    let plan = |more: &str| {
        format!("certificates: [{{secret: tls, dnsNames: [hook.$NS.svc], inject: [configmap/roots], {more}}}]")
    };
    let roots = || site.get("configmaps/roots")["data"]["ca.crt"].as_str().unwrap().to_owned();
    site.hookwright("run", "certificates: [{secret: theirs, isCA: true}]").ok();
    site.hookwright("run", &plan("")).ok();
    let ours = site.secret("tls", "tls.crt");

    issue(&site, "theirs", "tls");
    until("cert-manager has written the Secret", || expect(site.secret("tls", "tls.crt") != ours, "it has not"));
    site.hookwright("run", &plan("external: true")).ok();
    assert!(roots().contains(&site.secret("theirs", "tls.crt")) && count_certificates(&roots()) == 2);

    let issued = site.secret("tls", "tls.crt");
    site.hookwright("run", &plan("settle: 1s")).ok().says("cert-manager");
    assert_eq!(site.secret("tls", "tls.crt"), issued);
    site.kubectl("delete certificate tls", "").ok();
    site.kubectl("annotate secret tls cert-manager.io/certificate-name-", "").ok();
    site.hookwright("run", &plan("settle: 1s, rotation: back")).ok();
    assert_ne!(site.secret("tls", "tls.crt"), issued);
    verify(&site, "tls", TLS_KEYS);
}

#[test]
#[ignore = "needs the real systems"]
fn the_operator_switches_to_it_and_back_under_one_ca() {
    let site = site();
    let example = site.example("operator", None);
    let bundle =
        || site.find("validatingwebhookconfiguration operator")["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let mut bundles = Vec::new();
    for (is_on, owner) in [(false, "a"), (true, "b"), (false, "c")] {
        let values = format!("--set certManager.enabled={is_on},defaultTenant.owner={owner}");
        site.helm(Helm::V4, &format!("upgrade --install operator {example} -n operator {values} {WAIT}")).ok();
        assert_eq!(site.find("tenants.v1.operator.example.com default")["spec"]["user"], owner);
        bundles.push(bundle());
    }
    assert!(bundles.iter().all(|it| it.is_string() && *it == bundles[0]));
}

#[test]
#[ignore = "needs the real systems"]
fn the_umbrella_gets_linkerds_issuer_from_it() {
    let site = Site::with(&["cert-manager"]);
    let example = site.example("umbrella", Some("cert-manager"));
    site.helm(Helm::V3, &format!("install umbrella {example} -n cert-manager --create-namespace")).ok();
    let issuer = site.find("secret linkerd-identity-issuer -n linkerd");
    site.file("issuer.pem", &decoded(&issuer["data"]["tls.crt"]));
    site.file(
        "roots.pem",
        site.find("configmap linkerd-identity-trust-roots -n linkerd")["data"]["ca-bundle.crt"].as_str().unwrap(),
    );
    site.tool(
        "openssl",
        "verify -no-CApath -no-CAstore -CAfile roots.pem -verify_hostname identity.linkerd.cluster.local issuer.pem",
    )
    .ok();
    site.helm(Helm::V3, "uninstall umbrella -n cert-manager").ok();
    assert_eq!(site.k("get certificates,issuers -n linkerd -o name"), "");
}
