//! The on-call commands beside a leak, a broken release, a planted plan and a restored copy.

use std::time::Duration;

use crate::{
    day_two::install,
    support::{
        Value, World, api, count_certificates, eventually,
        fixtures::{self, HOOK, TLS_KEYS, bundle},
        helm::{self, Helm},
        items, json, text,
        webhook::Webhook,
    },
};

const WITH_WEBHOOK: &str =
    "certificates: [{secret: tls, ipAddresses: [127.0.0.1], settle: 1s, inject: [validatingwebhookconfiguration/$NS]}]";

/// Copies objects as a restore does, which keeps their labels and annotations and gives them new UIDs.
pub fn restore(from: &World, selection: &str, to: &World) {
    for object in items(&from.kubectl(&format!("get {selection} -o json"), "").ok().json()["items"]) {
        let mut object = object.clone();
        let kept = ["name", "labels", "annotations"].map(|key| (key, object["metadata"][key].take()));
        object["metadata"] = kept.into_iter().collect();
        api::must("POST", &to.path(&format!("{}s", text(&object["kind"]).to_lowercase())), api::JSON, &object);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn dropping_a_leaked_ca_fails_until_a_restored_copy_has_dropped_it_too_and_rotates_only_once() {
    let (world, copy) = (World::new("original"), World::new("copy"));
    let values = "plan: {certificates: [{secret: tls, service: a, settle: 1s, inject: [cm/roots]}, {secret: tls-ca, isCA: true, settle: 1s}]}";
    install(&world, values);
    restore(&world, "secrets -l hookwright/release", &copy);
    install(&copy, values);
    let leaked = world.secret("tls-ca", "tls.crt");
    assert_eq!(copy.secret("tls-ca", "tls.crt"), leaked);

    let failed = world.hookwright("rotate secret/tls --drop-old", "").exits(3);
    failed
        .says(&copy.fill("configmap/roots -n $NS: it still trusts"))
        .says(&copy.fill("secret/tls -n $NS: it still trusts"));
    let new = world.secret("tls-ca", "tls.crt");
    world.hookwright("status", "").exits(1).says("a leaked CA may still be trusted");
    copy.hookwright("rotate secret/tls-ca --drop-old", "").ok();

    let own = "{apiGroups: ['', rbac.authorization.k8s.io], resources: [secrets, configmaps, pods, roles], verbs: [get, list, patch]}";
    world.kubectl("create serviceaccount narrow", "").ok();
    world.apply(&format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: narrow}}, rules: [{own}]}}"
    ));
    world.kubectl("create rolebinding narrow --role narrow --serviceaccount $NS:narrow", "").ok();
    world.act_as(Some("narrow"));
    world.hookwright("rotate secret/tls --drop-old", "").exits(3).says("cannot be searched for the old CA");
    world.act_as(None);
    world.hookwright("rotate secret/tls-ca --drop-old", "").ok().says("resumes");
    assert!(new != leaked && world.secret("tls-ca", "tls.crt") == new);
    world.hookwright("status", "").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_server_that_needs_a_restart_is_shown_by_a_probe_and_the_second_run_finishes() {
    let (world, webhook) = (World::new("resumed"), Webhook::listen());
    webhook.guard_widgets(&world);
    world.hookwright("run", WITH_WEBHOOK).ok();
    let restart = || webhook.serve(&world.secret("tls", "tls.crt"), &world.secret("tls", "tls.key"));
    restart();
    world.file("leaked.key", &world.secret("tls", "tls.key"));
    world.file("leaked.crt", &world.secret("tls", "tls.crt"));
    let found = world.hookwright("status --probe --match leaked.key -o json", "").ok().json();
    let [leaf] = items(&found["certificates"]) else { panic!("{found:#}") };
    let printed =
        world.tool("openssl", "x509 -in leaked.crt -noout -fingerprint -sha256 -issuer -nameopt compat").ok().stdout;
    assert!(
        printed.replace(':', "").to_lowercase().contains(&format!("={}\n", text(&leaf["fingerprint"]))),
        "{printed}"
    );
    assert!(printed.contains(text(&leaf["issuer"])) && text(&leaf["renewsAt"]) < text(&leaf["notAfter"]), "{leaf:#}");
    assert_eq!(leaf["targets"][0]["servers"][0]["isCurrent"], true);
    let with_its_signer = world.hookwright("status --match leaked.crt -o json", "").ok().json();
    assert_eq!(items(&with_its_signer["certificates"]).len(), 2, "{with_its_signer:#}");

    world.hookwright("rotate secret/tls --drop-old --timeout 8s", WITH_WEBHOOK).exits(4).says("still serves the old");
    world.hookwright("status --probe", WITH_WEBHOOK).exits(1).says("serves another certificate");
    world.hookwright("status --match leaked.key", "").exits(3).never_says("PRIVATE KEY");
    let new = world.secret("tls", "tls.crt");
    restart();
    world.hookwright("rotate secret/tls --drop-old", WITH_WEBHOOK).ok();
    assert_eq!((bundle(&world, HOOK), world.secret("tls", "tls.crt")), (world.secret("tls-ca", "tls.crt"), new));
    world.hookwright("status --probe", WITH_WEBHOOK).ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn the_leaked_key_of_a_certificate_from_certgen_is_dropped_by_one_command() {
    let (world, webhook) = (World::new("adopted-leak"), Webhook::listen());
    webhook.guard_widgets(&world);
    world
        .hookwright(
            "create --host 127.0.0.1 --secret-name tls --ca-name ca.crt --cert-name tls.crt --key-name tls.key",
            "",
        )
        .ok();
    let leaked = world.secret("tls", "ca.crt");
    world.hookwright("run", WITH_WEBHOOK).ok();
    assert!(!world.has("secrets/tls-ca") && bundle(&world, HOOK) == leaked);
    webhook.follow(&world, "tls", TLS_KEYS, Duration::from_millis(500));
    world.hookwright("rotate secret/tls --drop-old", WITH_WEBHOOK).ok();
    let held = [bundle(&world, HOOK), world.secret("tls", "ca.crt")];
    assert!(held.iter().all(|pem| count_certificates(pem) == 1 && *pem != leaked));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_planted_plan_claim_or_inventory_makes_status_read_no_other_namespaces_secret() {
    let (tenant, victim) = (World::new("tenant"), World::new("tenants-victim"));
    fixtures::put_secret(&victim, "private", &[("a", "b")]);
    let plant = |name: &str, annotations: Value, data: Value| {
        let body = json!({"metadata": {"name": name, "annotations": annotations}, "data": data});
        api::must("POST", &tenant.path("configmaps"), api::JSON, &body);
    };
    let entries = [
        ("certificates", json!({"secret": "private", "namespace": victim.namespace, "service": "a"})),
        ("secrets", json!({"secret": "private", "namespace": victim.namespace, "keys": {"a": {"random": 9}}})),
    ];
    for (list, entry) in entries {
        plant(
            &format!("{list}-plan"),
            json!({"hookwright/checksum": "0"}),
            json!({"plan.yaml": json!({list: [entry]}).to_string()}),
        );
    }
    let claims = json!([{"by": [victim.fill("secret $NS/private")], "cas": []}]);
    plant("roots", json!({"hookwright/injected": claims.to_string()}), json!({}));
    let objects = json!([{"namespace": victim.namespace, "name": "private", "stage": 0}]);
    let kind = json!({"group": "", "version": "v1", "kind": "Secret", "plural": "secrets", "namespaced": true, "objects": objects});
    plant(
        "a-hookwright-inventory",
        json!({}),
        json!({"inventory.json": json!({"version": 1, "kinds": [kind]}).to_string()}),
    );

    tenant.requests();
    tenant.hookwright("status", "").ok().says("`renew` and `rotate` would refuse configmap/certificates-plan");
    tenant.hookwright("renew --check", "").exits(3).says("cannot be trusted");
    let requests = tenant.requests();
    assert!(
        requests.len() > 5 && requests.iter().all(|request| !text(&request["requestURI"]).contains("secrets/private"))
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn the_remedy_for_a_refused_plan_works_with_a_given_password_and_a_text() {
    let world = World::new("reviewed");
    let secrets = "[{secret: db, keys: {password: {given: hunter22}, both: {text: 'a ${tls/tls.crt}'}}}]";
    install(
        &world,
        &format!(
            "{{plan: {{certificates: [{{secret: tls, service: a}}], secrets: {secrets}}}, hookwright: {{rbac: {{create: false}}}}}}"
        ),
    );
    world.hookwright("status", "").ok().says("would refuse");
    let refusal = world.hookwright("rotate secret/tls", "").exits(3).says("add `-f plan.yaml`").stderr;
    let save = refusal.split('`').find(|command| command.starts_with("kubectl get")).unwrap();
    world.file("save.sh", save);
    world.tool("bash", "save.sh").ok();
    let before = world.secret("tls", "tls.crt");
    world.hookwright("rotate secret/tls -f plan.yaml", "").ok();
    world.hookwright("renew -f plan.yaml", "").ok();
    assert!(world.secret("tls", "tls.crt") != before && world.secret("db", "password") == "hunter22");
    assert_eq!(world.secret("db", "both"), format!("a {}", world.secret("tls", "tls.crt")));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_that_is_restored_into_another_namespace_prunes_its_own_objects_and_none_of_the_originals() {
    let (world, copy) = (World::new("moved-from"), World::new("moved-to"));
    let deploy = |world: &World, objects: &[&str]| {
        let manifests = objects.iter().map(|object| match *object {
            "role" => "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}".into(),
            "account" => "{apiVersion: v1, kind: ServiceAccount, metadata: {name: extra}}".into(),
            name => fixtures::config_map(name),
        });
        let state = "certificates: [{secret: tls, service: a}], secrets: [{secret: db, keys: {a: {random: 9}}}]";
        let stages = manifests.collect::<Vec<_>>().join(", ");
        world.file(
            "values.yaml",
            &format!("plan: {{name: app, prune: true, {state}, stages: [{{apply: [{stages}]}}]}}"),
        );
        Helm::V4.run(world, &format!("upgrade --install app {}/hookwright -f values.yaml", helm::CHARTS)).ok();
    };
    deploy(&world, &["kept", "dropped", "account", "role"]);
    let labelled = world.kubectl("get secrets,configmaps -l hookwright/release=app -o name", "").ok().stdout;
    let expected =
        "secret/db secret/tls secret/tls-ca configmap/app-hookwright-inventory configmap/app-hookwright-secrets";
    assert_eq!(labelled.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    restore(&world, "secrets,configmaps -l hookwright/release=app", &copy);
    restore(&world, "configmap/kept configmap/dropped serviceaccount/extra", &copy);

    let originals = [
        "configmaps/kept",
        "configmaps/dropped",
        "serviceaccounts/extra",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/$NS",
    ];
    let versions = || originals.map(|object| world.get(object)["metadata"]["resourceVersion"].clone());
    let before = versions();
    deploy(&copy, &["kept"]);
    assert!(!copy.has("configmaps/dropped") && !copy.has("serviceaccounts/extra"));
    assert_eq!(copy.secret("db", "a"), world.secret("db", "a"));
    copy.hookwright("status", "").ok();
    Helm::V4.run(&copy, "uninstall app").ok();
    assert!(!copy.has("configmaps/kept") && versions() == before);
    eventually("the last pod has gone", || copy.hookwright("status", "").ok().stdout.contains("left behind"));
}
