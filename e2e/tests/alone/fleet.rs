//! Twenty releases, of which a seed breaks some. `-A` must give each healthy one the result that it gets alone.
//!
//! `E2E_FLEET_SEED` chooses other faults.

use std::time::Duration;

use crate::{
    day_two::install,
    incidents::restore,
    support::{
        Value, World, api,
        fixtures::{self, CRD},
        items, json, text,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    MissingWebhook,
    DeadConversion,
    PlantedPlan,
    RestoredCopy,
    Uninstall,
}

const CERTIFICATES: &str = "certificates: [{secret: tls-ca, isCA: true, settle: 1s}, {secret: tls, issuer: tls-ca, service: a, settle: 1s, inject: [TARGETS]}]";

fn set_up(world: &World, fault: Fault) {
    let hook = "{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: a, namespace: $NS}}}";
    world.apply(&format!("{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}}, webhooks: [{hook}]}}"));
    let certificates = CERTIFICATES.replace("TARGETS", "cm/roots, validatingwebhookconfiguration/$NS");
    if fault != Fault::DeadConversion {
        install(world, &format!("plan: {{{certificates}}}"));
        return;
    }
    world.apply(&fixtures::crd(""));
    let kinds = "hookwright: {rbac: {kinds: [{group: $GROUP, kind: Widget, resource: widgets, namespaced: true}]}}";
    install(
        world,
        &format!(
            "{{plan: {{name: app, {certificates}, stages: [{{apply: [{}]}}]}}, {kinds}}}",
            fixtures::widget("a", "")
        ),
    );
}

/// Returns the namespace that the fault has added, if any.
fn damage(world: &World, fault: Fault, victim: &World) -> Option<World> {
    match fault {
        Fault::None => {}
        Fault::MissingWebhook => world.delete(fixtures::HOOK),
        Fault::DeadConversion => {
            // The Widget stays stored at a version that is no longer served, so each read needs the webhook.
            let [mut old, mut new] = [0, 0].map(|index| world.get(CRD)["spec"]["versions"][index].take());
            (old["served"], old["storage"], new["name"]) = (false.into(), false.into(), "v2".into());
            let service = json!({"service": {"name": "a", "namespace": world.namespace}});
            let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": service}});
            api::must(
                "PATCH",
                &world.path(CRD),
                api::MERGE,
                &json!({"spec": {"versions": [old, new], "conversion": conversion}}),
            );
        }
        Fault::PlantedPlan => {
            let entry =
                json!({"secret": "tls", "namespace": victim.namespace, "dnsNames": ["evil"], "renewBefore": "3649d"});
            let metadata = json!({"name": "a-plan", "annotations": {"hookwright/checksum": "0"}});
            let body =
                json!({"metadata": metadata, "data": {"plan.yaml": json!({"certificates": [entry]}).to_string()}});
            api::must("POST", &world.path("configmaps"), api::JSON, &body);
        }
        Fault::RestoredCopy => {
            let copy = World::new(&format!("{}-copy", world.namespace));
            restore(world, "secrets -l hookwright/release", &copy);
            set_up(&copy, Fault::None);
            return Some(copy);
        }
        Fault::Uninstall => {
            world.delete("configmaps/app-hookwright-plan");
            world.delete(fixtures::HOOK);
        }
    }
    None
}

fn rows_of(status: &Value, world: &World) -> Vec<Value> {
    items(&status["certificates"]).iter().filter(|row| row["namespace"] == world.namespace).cloned().collect()
}

/// The objects of the whole cluster with a bundle under which OpenSSL accepts the leaf.
fn trusting(world: &World, leaf: &str) -> Vec<String> {
    world.file("leaf.pem", leaf);
    let kinds = "secrets,configmaps,validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices";
    let all = world.kubectl_anywhere(&format!("get {kinds} -A -o json"), "").ok().json();
    let mut found = Vec::new();
    for object in items(&all["items"]).iter().filter(|object| object.to_string().contains("hookwright/")) {
        let data = object["data"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| key.ends_with("crt"))
            .map(|(_, value)| value);
        let bundles = object["webhooks"].as_array().into_iter().flatten().map(|hook| &hook["clientConfig"]["caBundle"]);
        let pem = |value: &Value| {
            if object["kind"] == "ConfigMap" { text(value).into() } else { crate::support::decoded(value) }
        };
        let pems: String = data.chain(bundles).filter(|value| value.is_string()).map(pem).collect();
        // The other tests' objects are many, and only these namespaces have ever had this test's CAs.
        if pems.contains("CERTIFICATE") && object["metadata"].to_string().contains("fleet-") {
            world.file("bundle.pem", &pems);
            if world.tool("openssl", "verify -no-CApath -no-CAstore -CAfile bundle.pem leaf.pem").code == Some(0) {
                found.push(format!("{} {}", object["metadata"]["namespace"], object["metadata"]["name"]));
            }
        }
    }
    found
}

#[test]
#[ignore = "needs the test cluster"]
fn each_healthy_release_of_twenty_gets_the_result_that_it_would_get_alone() {
    let seed = std::env::var("E2E_FLEET_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds =
        [Fault::MissingWebhook, Fault::DeadConversion, Fault::PlantedPlan, Fault::RestoredCopy, Fault::Uninstall];
    let mut faults: Vec<_> =
        kinds.into_iter().chain((0..3).map(|_| random.choice(kinds).unwrap())).chain([Fault::None; 12]).collect();
    random.shuffle(&mut faults);
    let worlds: Vec<_> = (0..faults.len()).map(|index| World::new(&format!("fleet-{index}"))).collect();
    let releases = || worlds.iter().zip(faults.iter().copied());
    let with = |wanted: Fault| releases().filter(move |(_, fault)| *fault == wanted).map(|(world, _)| world);
    std::thread::scope(|scope| releases().for_each(|(world, fault)| drop(scope.spawn(move || set_up(world, fault)))));
    let healthy: Vec<_> = with(Fault::None).collect();
    let copies: Vec<_> =
        releases().filter_map(|(world, fault)| damage(world, fault, random.choice(&healthy).unwrap())).collect();
    std::thread::sleep(Duration::from_secs(1));

    let operator = &worlds[0];
    for world in &healthy {
        world.delete("secrets/tls");
    }
    let renewal = operator.hookwright("renew -A -o json --timeout 40s", "").exits(3).json();
    for (world, fault) in releases().filter(|(_, fault)| *fault != Fault::Uninstall) {
        let is_its_plan =
            |result: &&Value| result["namespace"] == world.namespace && result["name"] == "app-hookwright-plan";
        let notes = items(&renewal["results"]).iter().find(is_its_plan).unwrap()["notes"].to_string();
        assert_eq!(notes.contains("has succeeded"), fault != Fault::MissingWebhook, "seed {seed}, {fault:?}: {notes}");
    }
    let status = operator.hookwright("status -A -o json --timeout 40s", "").exits(1).json();
    for world in &healthy {
        let alone = world.hookwright("status -o json", "").ok().json();
        assert!(
            rows_of(&alone, world).len() == 2 && rows_of(&status, world) == rows_of(&alone, world),
            "seed {seed}: {status:#}"
        );
    }
    assert!(with(Fault::Uninstall).flat_map(|world| rows_of(&status, world)).all(|row| row["leftBehind"] == true));
    for world in with(Fault::DeadConversion) {
        let inventory = items(&status["inventories"]).iter().find(|own| own["namespace"] == world.namespace).unwrap();
        assert!(
            inventory["problems"].to_string().contains("can be read") && rows_of(&status, world).len() == 2,
            "{inventory:#}"
        );
    }

    let original = with(Fault::RestoredCopy).next().unwrap();
    for (world, code) in [(healthy[0], 0), (original, 3), (&copies[0], 0)] {
        let leaf = world.secret("tls", "tls.crt");
        assert!(trusting(world, &leaf).len() >= 4);
        world.hookwright("rotate secret/tls --drop-old", "").exits(code);
        assert_eq!(trusting(world, &leaf).is_empty(), code == 0, "seed {seed}: {:?}", trusting(world, &leaf));
    }
}
