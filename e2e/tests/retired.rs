//! The chart's permissions for pruning the last object of a kind or of a namespace, which it takes from the inventory.

use crate::support::{
    Value, World, documents,
    fixtures::config_map,
    helm::{self, CHARTS, Helm},
    items, json, text,
};

fn deploy(world: &World, objects: &[&str], flags: &str) -> String {
    let plan = format!("plan: {{name: app, prune: true, stages: [{{apply: [{}]}}]}}", objects.join(", "));
    world.file("values.yaml", &plan);
    Helm::V4.run(world, &format!("upgrade --install app {CHARTS}/hookwright -f values.yaml {flags}")).ok().stdout
}

fn forge_entry(world: &World, kind: &str, name: &str) {
    let at = "configmaps/app-hookwright-inventory";
    let mut inventory: Value = serde_json::from_str(text(&world.get(at)["data"]["inventory.json"])).unwrap();
    let object = json!({"namespace": world.namespace, "name": name, "stage": 0});
    let plural = format!("{}s", kind.to_lowercase());
    let entry =
        json!({"group": "", "version": "v1", "kind": kind, "plural": plural, "namespaced": true, "objects": [object]});
    inventory["kinds"].as_array_mut().unwrap().push(entry);
    world.patch(at, &json!({"data": {"inventory.json": inventory.to_string()}}).to_string());
}

#[test]
#[ignore = "needs the test cluster"]
fn the_last_object_of_a_kind_is_pruned_and_a_forged_entry_deletes_nothing() {
    let (world, kept) = (World::new("retired"), config_map("kept"));
    let remote =
        |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: remote, namespace: $NS-{name}}}}}");
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-gone}}");
    let made = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-made}}";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: last}}";
    deploy(&world, &[&kept, account, made, &remote("made"), &remote("gone")], "");
    world.delete("namespaces/$NS-gone");

    // The second victim looks like an object that has left this release's chart.
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: victim}}");
    let marks = "{meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}";
    world.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: victim, annotations: {marks}}}}}"));
    forge_entry(&world, "Secret", "victim");
    forge_entry(&world, "ConfigMap", "victim");
    deploy(&world, &[&kept, made], "");
    assert!(!world.has("serviceaccounts/last") && !world.has("/api/v1/namespaces/$NS-made/configmaps/remote"));
    assert!(world.has("secrets/victim") && world.has("configmaps/victim"));
    assert!(!world.get("configmaps/app-hookwright-inventory")["data"].to_string().contains("remote"));

    let hooks = documents(&Helm::V4.run(&world, "get hooks app").ok().stdout);
    let unpacked: Vec<_> = hooks.iter().flat_map(|hook| items(&hook["items"])).cloned().collect();
    let grants = helm::grants(&unpacked, |_| true);
    let deletable = |resource: &str| -> Vec<_> {
        grants.iter().filter(|grant| grant[2] == resource && grant[4] == "delete").map(|grant| &*grant[3]).collect()
    };
    // The rollback's pre Job deletes the early Job's account, so that Helm can create it again.
    assert_eq!(deletable("serviceaccounts"), ["app-hookwright-early", "last"]);
    assert!(deletable("secrets").is_empty());
}
