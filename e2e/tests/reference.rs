//! Against other projects' real CRDs, which `E2E_REFERENCE` points to.

use crate::support::{
    Value, World, documents,
    groups::SPIRE,
    helm::{self, Helm},
    items, text, variable,
};

const IDENTITY: &str = "{apiVersion: spire.spiffe.io/v1alpha1, kind: ClusterSPIFFEID, metadata: {name: a}, spec: {spiffeIDTemplate: 'spiffe://td/a'}}";
const SPIFFE_IDS: &str = "customresourcedefinitions/clusterspiffeids.spire.spiffe.io";

fn reference(folder: &str) -> String {
    format!("{}/{folder}", variable("E2E_REFERENCE"))
}

fn without_descriptions(mut value: Value) -> Value {
    match &mut value {
        Value::Object(map) => {
            map.retain(|key, value| key != "description" || !value.is_string());
            map.values_mut().for_each(|value| *value = without_descriptions(value.take()));
        }
        Value::Array(list) => list.iter_mut().for_each(|value| *value = without_descriptions(value.take())),
        _ => {}
    }
    value
}

#[test]
#[ignore = "needs the test cluster"]
fn the_embedded_crds_equal_spires_own_but_for_their_descriptions() {
    let world = World::new("embedded");
    let theirs = std::fs::read_dir(reference("spire-crds/v0.6.6")).unwrap();
    let theirs = theirs.flat_map(|file| documents(&std::fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    let specs = |crds: Vec<Value>| -> Value {
        crds.iter().map(|crd| (text(&crd["metadata"]["name"]), without_descriptions(crd["spec"].clone()))).collect()
    };
    let ours = specs(documents(&world.hookwright("crds", "").ok().stdout));
    assert_eq!(ours.as_object().unwrap().len(), 3);
    assert_eq!(ours, specs(theirs));
}

#[test]
#[ignore = "needs the test cluster"]
fn spire_0_3_moves_from_templates_to_the_plan_upgrades_and_rolls_back_with_every_uid_intact() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "spire-upgrade");
        let _turn = SPIRE.take(&world);
        let old = reference("spire-crds/v0.3.0");
        let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {a: b}}";
        let objects = format!("{secret}\n{{{{ if .Values.identity }}}}\n---\n{IDENTITY}\n{{{{ end }}}}");
        helm::parent(&world, "before", &[("templates/objects.yaml", &objects)]);
        world.tool("cp", &format!("-r --no-preserve=mode {old} before/templates/")).ok();
        helm.run(&world, "install app before").ok();
        world.hookwright("wait crd/clusterspiffeids.spire.spiffe.io", "").ok();
        helm.run(&world, "upgrade app before --set identity=true").ok();
        let uids = || [SPIFFE_IDS, "secrets/token", "clusterspiffeids/a"].map(|object| world.uid(object));
        let before = uids();

        let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "old/*")) }}"#;
        let stages = format!("stages: [{{apply: [{IDENTITY}, {}]}}]", secret.trim_start_matches("---\n"));
        helm::parent(
            &world,
            "after",
            &[("templates/plan.yaml", render), ("values.yaml", &format!("plan: {{name: app, {stages}}}"))],
        );
        world.tool("cp", &format!("-r --no-preserve=mode {old} after/old")).ok();
        for _ in 0..2 {
            helm.run(&world, "upgrade app after --set plan.crds.paths={old},hookwright.hookLogs=true").ok();
        }
        helm.run(&world, "upgrade app after --set plan.crds.embedded=true").ok();
        world.converge("crds: {embedded: true}").never_says("configured");

        crate::support::eventually("the new schema is in force", || {
            world.kubectl("patch clusterspiffeid a --type merge -p {\"spec\":{\"className\":\"in-use\"}}", "").ok();
            world.get("clusterspiffeids/a")["spec"]["className"] == "in-use"
        });
        world.hookwright("run", &format!("crds: {{paths: [{old}]}}")).ok().says("so it is kept");
        world
            .hookwright("run --take-over", &format!("crds: {{paths: [{old}]}}"))
            .exits(3)
            .says("drops .spec.className");
        helm.run(&world, "rollback app 4").ok().says("clusterspiffeids.spire.spiffe.io kept");
        helm.run(&world, "uninstall app").ok();
        assert_eq!(uids(), before);
        assert_eq!(world.get("clusterspiffeids/a")["spec"]["className"], "in-use");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_prometheus_crds_install_from_a_subcharts_files_and_an_edit_is_repaired() {
    let (world, folder) = (World::new("prometheus"), reference("prometheus-crds"));
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Subcharts.crds.Files.Glob "files/*")) }}"#;
    let files = [
        ("templates/plan.yaml", render),
        ("values.yaml", "plan: {crds: {paths: [files]}, stages: [{wait: [crd/probes.monitoring.coreos.com]}]}"),
        ("charts/crds/Chart.yaml", "{apiVersion: v2, name: crds, version: 1.0.0}"),
    ];
    helm::parent(&world, "parent", &files);
    world.tool("cp", &format!("-r --no-preserve=mode {folder} parent/charts/crds/files")).ok();
    Helm::V4
        .run(&world, "install app parent --set hookwright.hookLogs=true")
        .ok()
        .says("prometheuses.monitoring.coreos.com created");
    Helm::V3.run(&world, "upgrade app parent").ok().says("prometheuses.monitoring.coreos.com unchanged");
    let served = world.get("/apis/monitoring.coreos.com/v1")["resources"].clone();
    assert!(items(&served).iter().any(|it| it["name"] == "thanosrulers"));

    let (plan, edited) =
        (format!("crds: {{paths: [{folder}]}}"), "customresourcedefinitions/alertmanagerconfigs.monitoring.coreos.com");
    let before = world.get(edited)["spec"].clone();
    assert!(before.to_string().contains(r#""=""#), "a bare = is a string");
    let edit = r#"[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/route"}]"#;
    world.kubectl(&format!("patch {edited} --type json -p {edit}"), "").ok();
    world.converge(&plan);
    assert_eq!(world.get(edited)["spec"], before);

    // What `crds` prints is what was applied.
    let printed = world.hookwright("crds", &plan).ok().stdout;
    let as_kubectl_reads_it = world.kubectl_anywhere("create --dry-run=client -o json -f -", &printed).ok().stdout;
    let first: Value = serde_json::Deserializer::from_str(&as_kubectl_reads_it).into_iter().next().unwrap().unwrap();
    assert_eq!(first["spec"]["versions"], before["versions"]);
}
