//! Stored state that cannot be parsed is not the same as none.

use crate::support::{World, count_certificates, fixtures::config_map, json, text};

const STATE: &str = "hookwright/state";

fn annotate(world: &World, object: &str, key: &str, value: Option<&str>) {
    world.patch(object, &json!({"metadata": {"annotations": {key: value}}}).to_string());
}

#[test]
#[ignore = "needs the test cluster"]
fn a_ca_whose_state_is_damaged_is_only_read_until_the_printed_command_restores_that() {
    let world = World::new("unreadable-state");
    let plan = "certificates: [{secret: ca, isCA: true, rotation: '2026'}, {secret: tls, issuer: ca, service: a}]";
    world.converge(plan);
    let (data, state) = (world.get("secrets/ca")["data"].clone(), world.get("secrets/ca")["metadata"].clone());
    let state = text(&state["annotations"][STATE]);
    for damaged in [
        Some(state.replace("rotations", "rotation")),
        Some(state.replace('{', r#"{"restartPending":"yes","#)),
        Some(state.replace('}', "")),
        Some(String::new()),
        None,
    ] {
        annotate(&world, "secrets/ca", STATE, damaged.as_deref());
        world.hookwright("status", plan).exits(1).says(STATE);
        let log = world.hookwright("run", plan).exits(3).says("neither renewed nor rotated").stderr;
        assert_eq!(world.get("secrets/ca")["data"], data, "{damaged:?}");

        let command = log.split('`').find(|part| part.starts_with("kubectl annotate")).unwrap();
        world.kubectl_anywhere(&command.replace("kubectl", "").replace('\'', ""), "").ok();
        world.converge(plan).never_says("WARN");
        assert_eq!(world.get("secrets/ca")["data"], data, "{damaged:?}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn no_ca_leaves_a_bundle_whose_claims_are_damaged() {
    let world = World::new("unreadable-claims");
    let plan = |name, grace| {
        format!("{{name: {name}, certificates: [{{secret: {name}, isCA: true, grace: {grace}, inject: [cm/roots]}}]}}")
    };
    world.converge(&plan("one", "0s"));
    world.converge(&plan("two", "1h"));
    annotate(&world, "configmaps/roots", "hookwright/injected", Some("[{"));
    world.hookwright("run", &plan("one", "0s")).exits(3).says("no CA can be dropped from its bundle");
    assert_eq!(count_certificates(text(&world.get("configmaps/roots")["data"]["ca.crt"])), 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_damaged_record_of_helm_leads_to_no_adoption_and_no_prune() {
    let world = World::new("unreadable-record");
    let marks = "annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}";
    world.apply(&config_map(&format!("settings, {marks}")));
    world.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.app.v3}, stringData: {release: junk}}",
    );
    let plan = |manifests: &str| format!("{{name: app, prune: true, stages: [{{apply: [{manifests}]}}]}}");
    let (flags, added) = ("--release $NS/app --revision 3", config_map("settings").replace("a: b", "c: d"));
    world.converge_with(flags, &plan(&added)).says("is not a record of a release");
    world.converge_with(flags, &plan("")).says("not deleted");
    assert_eq!(world.get("configmaps/settings")["data"], json!({"a": "b", "c": "d"}));
}
