//! Certificates beside other issuers, injectors and plans.

use crate::support::{
    World, count_certificates,
    fixtures::{CERTGEN_KEYS, Foreign, HOOK, TLS_KEYS, bundle, configuration, put_secret, verify},
    json, text,
};

const INJECT: &str = "inject: [validatingwebhookconfiguration/$NS]";
const SERVICE: &str = "service: {name: hook, namespace: $NS}";

/// Stores a root that OpenSSL makes with these further arguments.
fn corporate_ca(world: &World, arguments: &str) {
    let key = Foreign::new(world, "rsa", "DNS:x").ca_key;
    let root = world.tool("openssl", &format!("req -x509 -key ca.key -addext keyUsage=keyCertSign {arguments}")).ok();
    put_secret(world, "corp", &[("tls.crt", &root.stdout), ("tls.key", &key)]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_ca_whose_subject_repeats_attributes_signs() {
    let world = World::new("corporate");
    corporate_ca(&world, "-subj /DC=example/DC=corp/OU=a/OU=b/CN=root");
    world.converge("certificates: [{secret: tls, issuer: corp, service: hook}]");
    assert!(verify(&world, "tls", TLS_KEYS).replace(" = ", "=").contains("Issuer: DC=example, DC=corp, OU=a, OU=b"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_issuer_that_the_api_server_would_reject_replaces_nothing() {
    let world = World::new("constrained");
    world.converge("certificates: [{secret: tls, service: hook}]");
    for (extension, cause) in [
        ("nameConstraints=critical,permitted;DNS:corp.example", "name constraints"),
        ("extendedKeyUsage=codeSigning", "extended key usages"),
    ] {
        corporate_ca(&world, &format!("-subj /CN=root -addext {extension}"));
        world.hookwright("run", "certificates: [{secret: tls, issuer: corp, service: hook}]").exits(3).says(cause);
        assert_eq!(world.writes(), [""; 0]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wildcard_is_adopted_for_the_names_that_it_covers() {
    let world = World::new("wildcard");
    Foreign::new(&world, "ec", "DNS:*.$NS.svc").store(&world, "tls", TLS_KEYS);
    world.converge("certificates: [{secret: tls, dnsNames: [hook.$NS.svc]}]").never_says("issuing");
    world.converge("certificates: [{secret: tls, dnsNames: [a.hook.$NS.svc]}]").says("it lacks the name");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_old_ca_stays_until_an_external_leaf_has_left_it() {
    let world = World::new("linked");
    world.apply(&configuration("Validating", SERVICE, "Fail"));
    let ca = |rotation| format!("{{secret: ca, isCA: true, rotation: {rotation}, settle: 1s, grace: 0s}}");
    let plan = |rotation| {
        format!("certificates: [{}, {{secret: tls, external: true, issuer: ca, grace: 0s, {INJECT}}}]", ca(rotation))
    };
    let renew = || {
        let root = world.secret("ca", "tls.crt");
        world.file("root.crt", &root);
        world.file("root.key", &world.secret("ca", "tls.key"));
        let key = Foreign::new(&world, "ec", "DNS:x").key;
        let sign = "req -x509 -subj /CN=a -key leaf.key -CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE";
        let cert = world.tool("openssl", &format!("{sign} -addext subjectAltName=DNS:hook.$NS.svc")).ok().stdout;
        put_secret(&world, "tls", &[("ca.crt", &root), ("tls.crt", &cert), ("tls.key", &key)]);
    };
    world.converge(&format!("certificates: [{}]", ca("a")));
    renew();
    world.converge(&plan("a"));
    world.converge(&plan("b")).says("until its writer has renewed it");
    assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
    renew();
    crate::support::eventually("the old CA is dropped", || {
        world.hookwright("run", &plan("b")).ok();
        bundle(&world, HOOK) == world.secret("ca", "tls.crt")
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn two_plans_share_a_bundle_and_each_drops_only_its_own_ca() {
    let world = World::new("shared-bundle");
    let plan = |name: &str, more: &str| {
        format!("certificates: [{{secret: {name}, isCA: true, inject: [cm/roots], settle: 1s, grace: 0s, {more}}}]")
    };
    let holds_just_both = || {
        let roots = text(&world.get("configmaps/roots")["data"]["ca.crt"]).to_owned();
        count_certificates(&roots) == 2 && ["a", "b"].iter().all(|it| roots.contains(&world.secret(it, "tls.crt")))
    };
    for name in ["a", "b", "a", "b"] {
        world.hookwright("run", &plan(name, "")).ok();
    }
    for name in ["a", "b"] {
        world.converge(&plan(name, "")).never_says("configured");
    }
    assert!(holds_just_both());
    for _ in 0..2 {
        world.hookwright("run", &plan("a", "rotation: next")).ok();
    }
    assert!(holds_just_both());
}

#[test]
#[ignore = "needs the test cluster"]
fn a_config_map_that_is_staged_and_injected_keeps_both() {
    let world = World::new("staged-bundle");
    world.converge(
        "certificates: [{secret: ca, isCA: true, inject: [cm/roots]}]
stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: roots}, data: {a: b, ca.crt: ''}}]}]",
    );
    assert_eq!(world.get("configmaps/roots")["data"], json!({"a": "b", "ca.crt": world.secret("ca", "tls.crt")}));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_plan_leaves_a_target_to_its_injector_and_patch_does_not() {
    let world = World::new("injectors");
    world.hookwright("create --host hook.$NS.svc --secret-name adm", "").ok();
    for annotation in ["cert-manager.io/inject-apiserver-ca", "service.beta.openshift.io/inject-cabundle"] {
        world.apply(&configuration("Validating", SERVICE, "Fail"));
        world.patch(HOOK, &format!("metadata: {{annotations: {{{annotation}: 'true'}}}}"));
        world.converge(&format!("certificates: [{{secret: tls, service: hook, {INJECT}}}]")).says(annotation);
        assert_eq!(bundle(&world, HOOK), "");
        world.hookwright("patch --webhook-name $NS --patch-mutating=false --secret-name adm --ca-name ca.crt", "").ok();
        assert_eq!(bundle(&world, HOOK), world.secret("adm", "ca"));
        world.delete(HOOK);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_plan_adopts_what_create_made() {
    let world = World::new("from-create");
    world.apply(&configuration("Validating", SERVICE, "Fail"));
    world.hookwright("create --host hook,hook.$NS.svc --secret-name adm", "").ok();
    let before = world.get("secrets/adm")["data"].clone();
    let keys = "keys: {ca: ca, cert: cert, key: key}";
    world.converge(&format!("certificates: [{{secret: adm, {keys}, dnsNames: [hook, hook.$NS.svc], {INJECT}}}]"));
    assert_eq!(world.get("secrets/adm")["data"], before);
    assert_eq!(bundle(&world, HOOK), world.secret("adm", CERTGEN_KEYS[0]));
    assert!(!world.has("secrets/adm-ca"));
}

#[test]
#[ignore = "needs the test cluster"]
fn subject_and_secret_template_follow_the_plan() {
    let world = World::new("subject");
    let plan = |more: &str| {
        format!(
            "certificates: [{{secret: tls, service: hook, subject: {{organizations: [a, b], countries: [NZ]}}, {more}}}]"
        )
    };
    world.converge(&plan("secretTemplate: {labels: {team: a, tier: b}, annotations: {note: c}}"));
    assert!(verify(&world, "tls", TLS_KEYS).replace(" = ", "=").contains("Subject: C=NZ, O=a, O=b, CN=hook"));
    assert_eq!(world.get("secrets/tls")["metadata"]["annotations"]["note"], "c");
    world.patch("secrets/tls", "metadata: {labels: {theirs: d}}");
    world.converge(&plan("secretTemplate: {labels: {team: z}}")).never_says("issuing");
    let metadata = world.get("secrets/tls")["metadata"].clone();
    assert_eq!(metadata["labels"], json!({"team": "z", "theirs": "d", "hookwright/release": ""}));
    assert!(metadata["annotations"]["note"].is_null());
    world.converge("certificates: [{secret: tls, service: hook}]").says("its subject is not");
}
