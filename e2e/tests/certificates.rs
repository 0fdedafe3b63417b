//! Issuing, judging, adopting and injecting certificates.

use crate::support::{
    World, count_certificates, decoded, eventually,
    fixtures::{self, CRD, Foreign, HOOK, TLS_KEYS, bundle, configuration, put_secret, verify},
    items, text,
};

const LEAF: &str = "certificates: [{secret: tls, service: hook}]";

#[test]
#[ignore = "needs the test cluster"]
fn openssl_strictly_verifies_every_kind_of_key_and_chain() {
    let world = World::new("kinds");
    let kinds = [
        ("ECDSA, size: 256", "PKCS8", "PRIVATE KEY"),
        ("ECDSA, size: 256", "PKCS1", "EC PRIVATE KEY"),
        ("ECDSA, size: 384", "PKCS1", "EC PRIVATE KEY"),
        ("ECDSA, size: 521", "PKCS8", "PRIVATE KEY"),
        ("RSA, size: 2048", "PKCS1", "RSA PRIVATE KEY"),
        ("RSA, size: 3072", "PKCS8", "PRIVATE KEY"),
    ];
    let chain = |(n, (algorithm, encoding, _))| {
        let key = format!("privateKey: {{algorithm: {algorithm}, encoding: {encoding}}}");
        format!(
            "{{secret: root{n}, isCA: true, {key}}}, {{secret: mid{n}, isCA: true, issuer: root{n}, {key}}},
             {{secret: leaf{n}, issuer: mid{n}, service: hook, ipAddresses: ['10.0.0.1', '::1'], uris: ['spiffe://td/a'],
               usages: [server auth, client auth], {key}}}"
        )
    };
    let plan = format!("certificates: [{}]", kinds.into_iter().enumerate().map(chain).collect::<Vec<_>>().join(", "));
    let run = world.hookwright("run --log-level trace", &plan).ok().never_says("PRIVATE KEY");

    for (n, (_, _, label)) in kinds.iter().enumerate() {
        for name in ["root", "mid", "leaf"].map(|level| format!("{level}{n}")) {
            let described = verify(&world, &name, TLS_KEYS);
            assert!(described.contains(if name.starts_with("leaf") { "CA:FALSE" } else { "CA:TRUE" }), "{described}");
            let key = world.secret(&name, "tls.key");
            assert!(key.starts_with(&format!("-----BEGIN {label}-----")), "{name}");
            assert!(!run.all().contains(key.lines().nth(1).unwrap()));
            assert!(!run.all().contains(text(&world.get(&format!("secrets/{name}"))["data"]["tls.key"])));
        }
    }
    let leaf = verify(&world, "leaf0", TLS_KEYS);
    for expected in [
        "DNS:hook,",
        "DNS:hook.$NS,",
        "DNS:hook.$NS.svc,",
        "DNS:hook.$NS.svc.cluster.local",
        "IP Address:10.0.0.1",
        "URI:spiffe://td/a",
        "Client Authentication",
    ] {
        assert!(leaf.contains(&world.fill(expected)), "{expected}: {leaf}");
    }
    assert_eq!(count_certificates(&world.secret("leaf0", "tls.crt")), 2, "a leaf is served with its intermediate");
    world.converge(&plan).never_says("configured");
}

#[test]
#[ignore = "needs the test cluster"]
fn spire_and_linkerd_get_the_cas_that_they_read() {
    let world = World::new("chains");
    world.converge(
        "certificates:
        - {secret: upstream, isCA: true, keys: {ca: bundle.crt}}
        - {secret: anchor, isCA: true, commonName: root.linkerd.cluster.local, inject: [{target: cm/roots, key: ca-bundle.crt}]}
        - {secret: issuer, isCA: true, issuer: anchor, commonName: identity.linkerd.cluster.local, duration: 8760h0m0s}",
    );
    let upstream = verify(&world, "upstream", ["bundle.crt", "tls.crt", "tls.key"]);
    assert!(!upstream.contains("Extended Key Usage") && !upstream.contains("pathlen"), "{upstream}");
    assert_eq!(world.secret("upstream", "tls.key").matches("-----BEGIN").count(), 1);
    let issuer = verify(&world, "issuer", TLS_KEYS).replace(" = ", "=");
    for expected in ["Subject: CN=identity.linkerd.cluster.local", "Issuer: CN=root.linkerd.cluster.local", "P-256"] {
        assert!(issuer.contains(expected), "{issuer}");
    }
    assert_eq!(world.get("configmaps/roots")["data"]["ca-bundle.crt"], world.secret("anchor", "tls.crt"));
}

#[test]
#[ignore = "needs the test cluster"]
fn every_kind_of_target_gets_the_ca_and_drift_is_repaired() {
    let world = World::new("inject");
    let service = "service: {name: hook, namespace: $NS}";
    world.apply(&configuration("Validating", service, "Fail"));
    world.apply(&configuration("Mutating", service, "Fail"));
    let conversion = format!(
        "conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{{service}}}}}}},"
    );
    world.apply(&fixtures::crd_of(&[fixtures::version("v1", true, "")], &conversion));
    world.apply(&fixtures::config_map("roots, annotations: {meta.helm.sh/release-name: before}"));
    let plan = "certificates: [{secret: tls, service: hook, inject: [validatingwebhookconfiguration/$NS, MutatingWebhookConfigurations/$NS, crd/widgets.$GROUP, configmap/roots]}]";
    world.act_with_least_rights("all", plan);
    world.converge(plan);

    let ca = world.secret("tls-ca", "tls.crt");
    assert_eq!(bundle(&world, HOOK), ca);
    assert_eq!(bundle(&world, "mutatingwebhookconfigurations/$NS"), ca);
    assert_eq!(decoded(&world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]), ca);
    assert_eq!(world.get("configmaps/roots")["data"], crate::support::json!({"a": "b", "ca.crt": ca}));
    assert_eq!(world.get("configmaps/roots")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    let managers = world.get(HOOK)["metadata"]["managedFields"].clone();
    assert!(items(&managers).iter().any(|it| it["manager"] == "hookwright" && it["operation"] == "Update"));
    assert!(
        !world.get("secrets/tls")["data"].to_string().contains(text(&world.get("secrets/tls-ca")["data"]["tls.key"]))
    );

    let stranger = crate::support::encoded(Foreign::new(&world, "ec", "DNS:x").ca);
    world.apply(&configuration("Validating", &format!("{service}, caBundle: {stranger}"), "Fail"));
    world.converge(plan);
    assert_eq!(bundle(&world, HOOK), ca);
}

#[test]
#[ignore = "needs the test cluster"]
fn pre_skips_a_missing_target_and_post_waits_for_it() {
    let world = World::new("late-target");
    let plan = "certificates: [{secret: tls, service: hook, inject: [validatingwebhookconfiguration/$NS]}]";
    world.converge_with("--phase pre", plan);
    world.times_out("run --phase post", plan, &world.fill("io/$NS: it does not exist"));

    let mut post = world.start("run --phase post", plan);
    post.await_log("it does not exist");
    world.apply(&configuration("Validating", "service: {name: hook, namespace: $NS}", "Fail"));
    post.wait().ok();
    assert_eq!(bundle(&world, HOOK), world.secret("tls", "ca.crt"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_bad_leaf_is_reissued_with_the_reason_and_the_rest_of_its_secret_stays() {
    let world = World::new("judge");
    world.converge(LEAF);
    world.patch("secrets/tls", "{metadata: {labels: {team: a}, annotations: {note: b}}, data: {other: dGhlaXJz}}");
    let (other, ca) = (
        Foreign::new(&world, "ec", "DNS:hook,DNS:hook.$NS,DNS:hook.$NS.svc,DNS:hook.$NS.svc.cluster.local"),
        world.secret("tls", "ca.crt"),
    );
    for (damage, reason) in [
        (vec![("tls.crt", ""), ("tls.key", "")], "the Secret is empty"),
        (vec![("tls.crt", "junk")], "tls.crt is unreadable"),
        (vec![("tls.key", "junk")], "tls.key is unreadable"),
        (vec![("tls.key", &other.key)], "does not match its key"),
    ] {
        put_secret(&world, "tls", &damage);
        world.converge(LEAF).says(reason);
        verify(&world, "tls", TLS_KEYS);
        assert_eq!(world.secret("tls", "ca.crt"), ca);
    }
    world
        .converge("certificates: [{secret: tls, service: hook, dnsNames: [b.example, a.example]}]")
        .says("lacks the name a.example, b.example");
    world
        .converge("certificates: [{secret: tls, service: hook, dnsNames: [A.Example, b.example.]}]")
        .never_says("configured");

    let secret = world.get("secrets/tls");
    assert_eq!([&secret["metadata"]["labels"]["team"], &secret["metadata"]["annotations"]["note"]], ["a", "b"]);
    assert_eq!(world.secret("tls", "other"), "theirs");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_leaf_ends_with_its_issuer_and_is_not_renewed_in_vain() {
    let world = World::new("capped");
    world.converge("certificates: [{secret: ca, isCA: true, duration: 2d}, {secret: tls, issuer: ca, service: hook, duration: 90d, renewBefore: 30d}]");
    let end = |name| verify(&world, name, TLS_KEYS).lines().find(|line| line.contains("Not After")).unwrap().to_owned();
    assert_eq!(end("tls"), end("ca"));
}

#[test]
#[ignore = "needs the test cluster"]
fn secrets_of_helm_capsule_and_certgen_are_adopted_as_they_are() {
    let world = World::new("adopt");
    world.file("gen/Chart.yaml", "{apiVersion: v2, name: gen, version: 1.0.0}");
    world.file(
        "gen/templates/secrets.yaml",
        r#"{{- $ca := genCA "helm-ca" 3650 }}{{ $leaf := genSignedCert "hook" nil (list "hook.example") 3650 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: helm-ca}, data: {tls.crt: {{ b64enc $ca.Cert }}, tls.key: {{ b64enc $ca.Key }} }}
---
{apiVersion: v1, kind: Secret, metadata: {name: helm}, data: {ca.crt: {{ b64enc $ca.Cert }}, tls.crt: {{ b64enc $leaf.Cert }}, tls.key: {{ b64enc $leaf.Key }} }}"#,
    );
    world.apply(&crate::support::helm::Helm::V3.run(&world, "template gen").ok().stdout);
    Foreign::new(&world, "rsa", "DNS:hook.example").store(&world, "capsule", TLS_KEYS);
    Foreign::new(&world, "ec", "DNS:hook.example,DNS:more.example").store(&world, "certgen", fixtures::CERTGEN_KEYS);
    let plan = |names: &str| {
        format!(
            "certificates: [{{secret: helm-ca, isCA: true}}, {{secret: helm, issuer: helm-ca, dnsNames: [{names}]}},
              {{secret: capsule, dnsNames: [{names}]}}, {{secret: certgen, dnsNames: [{names}], keys: {{ca: ca, cert: cert, key: key}}}}]"
        )
    };
    let data = || ["helm", "capsule", "certgen"].map(|name| world.get(&format!("secrets/{name}"))["data"].clone());
    let (before, helm_ca) = (data(), world.secret("helm-ca", "tls.crt"));
    world.converge(&plan("hook.example"));
    assert_eq!(data(), before);
    assert!(!world.has("secrets/certgen-ca"), "no CA is made until one is needed");

    world.converge(&plan("hook.example, new.example"));
    assert_eq!(world.secret("helm-ca", "tls.crt"), helm_ca);
    assert!(verify(&world, "helm", TLS_KEYS).contains("helm-ca"));
    verify(&world, "certgen", fixtures::CERTGEN_KEYS);
    assert!(world.secret("capsule", "tls.key").contains("BEGIN RSA PRIVATE KEY"), "Capsule reads no other kind of key");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_new_encoding_keeps_the_key_and_the_certificate() {
    let world = World::new("recode");
    for (name, key) in [("rsa", "algorithm: RSA"), ("ec", "algorithm: ECDSA")] {
        let plan = |encoding| {
            format!("certificates: [{{secret: {name}, isCA: true, privateKey: {{{key}, encoding: {encoding}}}}}]")
        };
        world.converge(&plan("PKCS8"));
        let cert = world.secret(name, "tls.crt");
        for (encoding, is_pkcs8) in [("PKCS1", false), ("PKCS8", true)] {
            world.converge(&plan(encoding));
            verify(&world, name, TLS_KEYS);
            assert_eq!(world.secret(name, "tls.key").contains("BEGIN PRIVATE KEY"), is_pkcs8);
            assert_eq!(world.secret(name, "tls.crt"), cert);
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn someone_elses_ca_is_never_overwritten_or_rotated() {
    let world = World::new("foreign-ca");
    let theirs = Foreign::new(&world, "ec", "DNS:x");
    put_secret(&world, "ca", &[("tls.crt", &theirs.ca), ("tls.key", "encrypted")]);
    world
        .hookwright("run --phase post", "certificates: [{secret: ca, isCA: true}]")
        .exits(3)
        .says("tls.key is unreadable")
        .says("not overwritten");
    let leaf = "certificates: [{secret: tls, issuer: ca, service: hook, rotation: a}]";
    world.hookwright("run", leaf).exits(3).says("it cannot issue tls");
    world.hookwright("run", &leaf.replace("issuer: ca", "issuer: typo")).exits(3).says("this issuer does not exist");
    assert_eq!(world.writes(), [""; 0]);

    put_secret(&world, "ca", &[("tls.key", &theirs.ca_key)]);
    let before = world.get("secrets/ca");
    world.act_with_least_rights("all", leaf);
    world.converge(leaf);
    assert!(verify(&world, "tls", TLS_KEYS).contains("old-ca"));
    assert_eq!(world.get("secrets/ca"), before);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_external_secret_is_awaited_checked_and_injected_with_read_only_rights() {
    let world = World::new("external");
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1'}}},";
    world.file("crd.yaml", &fixtures::crd_of(&[fixtures::version("v1", true, "")], conversion));
    let plan = "crds: {paths: [crd.yaml]}\ncertificates: [{secret: theirs, external: true, dnsNames: [a.example], inject: [crd/widgets.$GROUP]}]";
    world.act_with_least_rights("all", plan);
    let mut run = world.start("run", plan);
    run.await_log("it does not exist");
    Foreign::new(&world, "ec", "DNS:wrong.example").store(&world, "theirs", TLS_KEYS);
    run.await_log("it lacks the name a.example");
    let theirs = Foreign::new(&world, "ec", "DNS:a.example,IP:127.0.0.1");
    theirs.store(&world, "theirs", TLS_KEYS);
    run.wait().ok();

    assert!(decoded(&world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]).contains(&theirs.ca));
    assert!(world.writes().iter().all(|write| !write.contains("/secrets")));
}

#[test]
#[ignore = "needs the test cluster"]
fn what_cert_manager_owns_is_left_to_it() {
    let world = World::new("cert-manager-owns");
    let theirs = Foreign::new(&world, "ec", "DNS:a.example,IP:127.0.0.1");
    theirs.store(&world, "tls", TLS_KEYS);
    world.patch("secrets/tls", "metadata: {annotations: {cert-manager.io/certificate-name: tls}}");
    world.apply(&configuration("Validating", "url: 'https://127.0.0.1:1'", "Fail"));
    world.apply(&configuration("Mutating", "url: 'https://127.0.0.1:1'", "Fail"));
    world.patch(HOOK, "metadata: {annotations: {cert-manager.io/inject-ca-from: $NS/tls}}");
    let before = [world.get("secrets/tls"), world.get(HOOK)];

    let plan = "certificates: [{secret: tls, ipAddresses: [127.0.0.1], rotation: now, inject: [validatingwebhookconfiguration/$NS, mutatingwebhookconfiguration/$NS]}]";
    world.converge(plan).says("cert-manager owns this Secret").says("left to cert-manager");
    assert_eq!([world.get("secrets/tls"), world.get(HOOK)], before);
    assert_eq!(bundle(&world, "mutatingwebhookconfigurations/$NS"), theirs.ca);

    world.patch("secrets/tls", "metadata: {annotations: {cert-manager.io/certificate-name: null}}");
    world.converge(&plan.replace("rotation: now", "rotation: now, settle: 0s")).says("issuing a certificate");
    assert!(bundle(&world, "mutatingwebhookconfigurations/$NS").contains(&theirs.ca));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_secret_that_the_chart_renders_is_filled_in_post_and_its_server_restarted_once() {
    let world = World::new("fill");
    let plan = "certificates: [{secret: tls, service: hook, create: false, restart: [deploy/$NS]}]";
    world.act_with_least_rights("all", plan);
    world.converge_with("--phase pre", plan);
    assert!(!world.has("secrets/tls"));

    world.apply("{apiVersion: v1, kind: Secret, type: Opaque, metadata: {name: tls}}");
    world.apply(&fixtures::workload("Deployment", &fixtures::idle_pod()));
    eventually("it is available", || world.get("deployments/$NS")["status"]["availableReplicas"] == 1);
    world.converge_with("--phase post", plan).says("restarting it");
    verify(&world, "tls", TLS_KEYS);
    assert_eq!(world.get("secrets/tls")["type"], "Opaque");
    assert_eq!(world.get("deployments/$NS")["metadata"]["generation"], 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_certificate_may_live_in_a_namespace_that_the_plan_makes() {
    let world = World::new("elsewhere");
    let plan = "createNamespaces: [{name: $NS-new, labels: {team: a}}]
certificates: [{secret: ca, isCA: true}, {secret: tls, namespace: $NS-new, issuer: ca, service: hook, inject: [cm/roots]}]";
    world.act_with_least_rights("all", plan);
    world.converge(plan);
    assert_eq!(world.get("namespaces/$NS-new")["metadata"]["labels"]["team"], "a");
    assert_eq!(
        world.get("/api/v1/namespaces/$NS-new/configmaps/roots")["data"]["ca.crt"],
        world.secret("ca", "tls.crt")
    );

    world.act_as(None);
    world
        .hookwright("run", "certificates: [{secret: ca, isCA: true, namespace: $NS-absent}]")
        .exits(3)
        .says("createNamespaces");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_ca_that_the_plan_mistakes_for_something_else_is_refused() {
    let world = World::new("mistaken");
    let theirs = Foreign::new(&world, "ec", "DNS:x");
    put_secret(&world, "web-ca", &[("ca.crt", &theirs.ca), ("ca.key", &theirs.ca_key)]);
    put_secret(&world, "root", &[("tls.crt", &theirs.ca), ("tls.key", &theirs.ca_key)]);
    let limited = "req -x509 -subj /CN=last -key ca.key -addext basicConstraints=CA:TRUE,pathlen:0 -config /dev/null";
    put_secret(
        &world,
        "last",
        &[("tls.crt", &world.tool("openssl", limited).ok().stdout), ("tls.key", &theirs.ca_key)],
    );
    for (certificate, cause) in [
        ("secret: web, service: a", "but none under tls.crt"),
        ("secret: root, service: a", "it holds a CA and its key"),
        ("secret: below, isCA: true, issuer: last", "a path length that allows no CA"),
    ] {
        world.hookwright("run --phase post", &format!("certificates: [{{{certificate}}}]")).exits(3).says(cause);
    }
    assert_eq!(world.writes(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_earliest_end_in_the_chain_counts_when_issuing_and_in_status() {
    let world = World::new("short-root");
    let request = "req -x509 -newkey ec -pkeyopt group:P-256 -noenc -addext keyUsage=keyCertSign";
    world.tool("openssl", &format!("{request} -days 20 -subj /CN=root -keyout root.key -out root.crt")).ok();
    world
        .tool(
            "openssl",
            &format!("{request} -days 900 -subj /CN=ca -keyout ca.key -out ca.crt -CA root.crt -CAkey root.key"),
        )
        .ok();
    let read = |name: &str| std::fs::read_to_string(world.folder.path().join(name)).unwrap();
    put_secret(
        &world,
        "ca",
        &[("ca.crt", &read("root.crt")), ("tls.crt", &read("ca.crt")), ("tls.key", &read("ca.key"))],
    );

    let plan = "certificates: [{secret: tls, issuer: ca, service: hook, duration: 90d}]";
    world.converge(plan).says("with the chain of its issuer ca");
    let end = |file: &str| world.tool("openssl", &format!("x509 -noout -enddate -in {file}")).ok().stdout;
    world.file("leaf.crt", &world.secret("tls", "tls.crt"));
    assert_eq!(end("leaf.crt"), end("root.crt"));
    let status = world.hookwright("status -o json --expires-within 21d", plan).exits(1).json();
    for certificate in status["certificates"].as_array().unwrap() {
        assert!(certificate["problems"].to_string().contains("it expires within 21d"), "{certificate}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_adopted_ed25519_certificate_keeps_its_key_type_when_it_is_reissued() {
    let world = World::new("ed25519");
    let request = "req -x509 -newkey ed25519 -noenc -days 900";
    world
        .tool("openssl", &format!("{request} -subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign"))
        .ok();
    let leaf = "-subj /CN=a -keyout a.key -out a.crt -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    world.tool("openssl", &format!("{request} {leaf} -addext subjectAltName=DNS:old")).ok();
    let read = |name: &str| std::fs::read_to_string(world.folder.path().join(name)).unwrap();
    for (secret, file) in [("ca", "ca"), ("tls", "a")] {
        let [cert, key] = ["crt", "key"].map(|end| read(&format!("{file}.{end}")));
        put_secret(&world, secret, &[("ca.crt", &read("ca.crt")), ("tls.crt", &cert), ("tls.key", &key)]);
    }
    world.converge("certificates: [{secret: tls, issuer: ca, dnsNames: [new], create: true}]");
    let reissued = verify(&world, "tls", TLS_KEYS);
    assert!(reissued.contains("DNS:new") && reissued.contains("Public Key Algorithm: ED25519"), "{reissued}");
}
