//! What earlier releases stored in a cluster opens whole. The samples are their own output: `format-1` is from commit
//! 1e27c09, in the middle of a rotation, and `format-2` is from commit 69eef30, with the roles that it printed.
//! `format-3` is from commit 5dde9dd: a stored plan with its role, the record of a run, and a generated Secret.
//!
//! Their keys were made for this test, and protect nothing.

use crate::support::{
    Value, World, api, count_certificates, decoded,
    fixtures::{TLS_KEYS, verify},
    helm::Helm,
    items, json, text,
};

const PLAN: &str = include_str!("format-1/plan.yaml");

/// Puts the samples into the world's namespace, with their field managers. Returns them.
fn restore(world: &World, samples: &str) -> Value {
    let mut samples =
        samples.replace("\"sample\"", "\"$NS\"").replace("\\\"sample\\\"", "\\\"$NS\\\"").replace("sample/", "$NS/");
    // The inventory comes last, so by then it has the UID that each object has now.
    for index in 0..items(&serde_json::from_str(&samples).unwrap()).len() {
        let mut object = serde_json::from_str::<Value>(&world.fill(&samples)).unwrap()[index].take();
        let old_uid = object["metadata"].as_object_mut().unwrap().remove("uid").unwrap();
        let plural = format!("{}s", text(&object["kind"]).to_lowercase());
        let collection = world.path(&plural).replace(&world.namespace, text(&object["metadata"]["namespace"]));
        let made = api::must("POST", &collection, api::JSON, &object);
        let path = format!("{collection}/{}", text(&made["metadata"]["name"]));
        api::must(
            "PATCH",
            &path,
            api::MERGE,
            &json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}}),
        );
        samples = samples.replace(text(&old_uid), text(&made["metadata"]["uid"]));
    }
    serde_json::from_str(&world.fill(&samples)).unwrap()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rotation_that_had_switched_ends_with_no_reissue_and_the_inventory_still_prunes() {
    let world = World::new("format-1-switched");
    let samples = restore(&world, include_str!("format-1/switched.json"));
    let inventory = || world.get("configmaps/app-hookwright-inventory")["data"].clone();
    world.converge(&PLAN.replace("settle: 1s", "grace: 30000d")).never_says("issuing").never_says("rotating");
    assert_eq!(count_certificates(text(&world.get("configmaps/roots")["data"]["ca.crt"])), 2);
    assert_eq!(inventory(), samples[5]["data"]);

    let without_one = PLAN.lines().filter(|line| !line.contains("dropped")).collect::<Vec<_>>().join("\n");
    world.converge(&without_one.replace("settle: 1s", "grace: 0s"));
    assert!(world.has("configmaps/kept") && !world.has("configmaps/dropped"));
    assert_eq!(world.get("configmaps/roots")["data"]["ca.crt"], world.secret("ca", "tls.crt"));
    for (name, sample) in [("ca", &samples[0]), ("tls", &samples[1])] {
        assert!(
            ["tls.crt", "tls.key"].iter().all(|key| world.secret(name, key) == decoded(&sample["data"][key])),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rotation_that_had_published_goes_on_to_the_very_ca_that_it_published() {
    let world = World::new("format-1-published");
    let samples = restore(&world, include_str!("format-1/published.json"));
    world.converge(PLAN).never_says("rotating the CA");
    assert_eq!(world.secret("ca", "tls.crt"), decoded(&samples[0]["data"]["hookwright-next.crt"]));
    assert_eq!(world.get("configmaps/app-hookwright-inventory")["data"], samples[5]["data"]);
    verify(&world, "tls", TLS_KEYS);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_of_69eef30_upgrades_prunes_and_uninstalls() {
    let (world, plan) = (World::new("format-2"), include_str!("format-2/plan.yaml"));
    restore(&world, include_str!("format-2/objects.json"));
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: runtime}}");
    world.kubectl("apply -f -", &include_str!("format-2/roles.yaml").replace("sample", "$NS")).ok();
    let data = |name: &str| world.get(&format!("configmaps/{name}"))["data"].clone();
    let (release, password) = ("--release $NS/app", world.secret("db", "password"));

    world.act_as(Some("all"));
    world.converge_with(release, plan);
    assert_eq!(data("shared"), json!({"a": "1", "b": "2", "theirs": "1"}));
    assert!(world.get("configmaps/shared")["metadata"]["annotations"]["hookwright/shared"].is_null());

    world.patch("serviceaccounts/robot", "imagePullSecrets: [{name: a}, {name: b}, {name: theirs}]");
    let smaller = plan.lines().filter(|line| !line.contains("dropped")).collect::<Vec<_>>().join("\n");
    let smaller = smaller.replace(", b: '2'", "").replace(", {name: b}", "").replace("old:", "new:");
    // These roles do not allow reading Helm's record, which alone shows that the chart has not taken an object back.
    world.converge_with(release, &smaller).says("configmap/adopted-dropped -n").says("Helm's record cannot be read");
    assert_eq!(["made", "adopted", "dropped"].map(data), [json!({"a": "1"}), json!({"a": "1", "b": "2"}), Value::Null]);
    world.act_as(None);
    world.file("empty/Chart.yaml", "{apiVersion: v2, name: empty, version: 1.0.0}");
    Helm::V3.run(&world, "install app empty").ok();
    world.converge_with(release, &smaller).never_says("WARN");
    assert_eq!(["adopted", "adopted-dropped"].map(data), [json!({"a": "1"}), Value::Null]);
    assert_eq!(data("shared"), json!({"a": "1", "theirs": "1"}));
    assert_eq!(world.get("serviceaccounts/robot")["imagePullSecrets"], json!([{"name": "a"}, {"name": "theirs"}]));
    assert_eq!(world.secret("db", "url"), format!("new://{password}"));

    world.act_as(Some("cleanup"));
    world.hookwright(&format!("cleanup {release}"), &smaller).ok();
    assert!(["made", "adopted", "runtime"].iter().all(|name| !world.has(&format!("configmaps/{name}"))));
    assert!(world.has("serviceaccounts/robot") && data("shared")["theirs"] == "1");
    assert_eq!(world.secret("db", "password"), password);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_stored_plan_the_record_and_the_marks_of_5dde9dd_are_all_still_understood() {
    let world = World::new("format-3");
    // The role has a digest of the plan and its namespace, so these samples stay in the namespace that they came from.
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: format-3}}");
    let samples = restore(&world, include_str!("format-3/objects.json"));
    let secret = "/api/v1/namespaces/format-3/secrets/db";
    world.hookwright("renew -n format-3", "").ok().says("secret/tls created");
    world.hookwright("status -n format-3", "").ok().says("db").says("this delete has no `where`");

    let plan = "{name: app, secrets: [{secret: db, keys: {password: {random: 16}, smtp: {given: two}, url: {text: 'new://${password}'}}}]}";
    let pre = "run --phase pre -n format-3 --record app-hookwright-last-run";
    world.hookwright(pre, plan).ok().never_says("WARN");
    let (live, password) = (world.get(secret), decoded(&samples[0]["data"]["password"]));
    let values = ["password", "smtp", "url"].map(|key| decoded(&live["data"][key]));
    assert_eq!(values, [password.clone(), "two".into(), format!("new://{password}")]);
    assert!(live["metadata"]["labels"]["tier"].is_null(), "the label has left `secretTemplate`");

    world.delete(secret);
    world.hookwright(pre, plan).exits(3).says("has been lost");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_certificate_that_a_conversion_of_5dde9dd_stretched_stays_under_the_charts_own_lifetime() {
    let world = World::new("stretched");
    let plan = |more: &str| {
        let key = "privateKey: {algorithm: RSA, encoding: PKCS1}, usages: [server auth, client auth]";
        format!(
            "certificates: [{{secret: old, dnsNames: [a], {key}{more}}}, {{secret: new, dnsNames: [a], {key}{more}}}]"
        )
    };
    world.hookwright("run", &plan("")).ok();
    // That release wrote the same Secret, but without this annotation.
    world.patch("secrets/old", "metadata: {annotations: {hookwright/default-duration: null}}");
    let certificates = || ["old", "new"].map(|name| world.secret(name, "tls.crt"));
    let before = certificates();
    world.hookwright("run", &plan(", duration: 365d")).ok();
    assert!(certificates()[0] == before[0] && certificates()[1] != before[1]);
}
