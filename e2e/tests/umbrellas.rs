//! Several plans in one release.

use crate::support::{World, helm::Helm, umbrella};

fn plan(objects: &[&str]) -> String {
    let manifest =
        |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: ALIAS-{name}}}, data: {{a: b}}}}");
    let applied: Vec<_> = objects.iter().map(manifest).collect();
    let secrets = "[{secret: ALIAS-db, keys: {password: {random: 16}}}]";
    format!("{{name: app, prune: true, secrets: {secrets}, stages: [{{apply: [{}]}}]}}", applied.join(", "))
}

#[test]
#[ignore = "needs the test cluster"]
fn a_chart_that_becomes_nested_keeps_its_state_and_a_second_alias_gets_none_of_it() {
    let (world, helm) = (World::new("nested"), Helm::V4);
    umbrella::write(&world, &["app", "twin"], &plan(&["kept", "dropped"]));
    helm.run(&world, "install shop top/charts/app").ok();
    let (uid, backup) = (world.uid("configmaps/app-kept"), world.get("secrets/app-db"));

    umbrella::write_app(&world, &plan(&["kept"]));
    world.delete("secrets/app-db");
    helm.run(&world, "upgrade shop top").exits(1);
    world.kubectl("logs -l app.kubernetes.io/component=pre", "").ok().says("has been lost");
    world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: app-db}}, data: {}}}", backup["data"]));

    // The former inventory is remembered until a post Job has taken it over.
    helm.run(&world, "upgrade shop top --no-hooks").ok();
    helm.run(&world, "upgrade shop top").ok();
    assert_eq!((world.uid("configmaps/app-kept"), &world.get("secrets/app-db")["data"]), (uid, &backup["data"]));
    assert!(world.has("configmaps/twin-kept") && world.has("secrets/twin-db"));
    assert!(!world.has("configmaps/app-dropped") && !world.has("configmaps/app-hookwright-inventory"));
    helm.run(&world, "uninstall shop").ok();
    assert!(!world.has("configmaps/app-kept") && !world.has("configmaps/twin-kept"));
}

#[test]
#[ignore = "needs the test cluster"]
fn without_lookup_a_nested_plan_takes_over_only_what_it_applies() {
    let (world, release) = (World::new("unnested"), "--release $NS/shop");
    let named =
        |name: &str, objects| plan(objects).replace("ALIAS", "app").replace("name: app,", &format!("name: {name},"));
    world.converge_with(release, &named("app", &["own", "others"]));
    let nested = format!("{release} --subchart left --unnested-plan $NS/app");
    world.hookwright(&format!("run {nested}"), &named("app.left", &["own"])).ok();
    let listed = world.get("configmaps/app-hookwright-inventory")["data"].to_string();
    assert!(listed.contains("app-others") && !listed.contains("app-own"), "{listed}");
    world.converge_with(&nested, &named("app.left", &["next"]));
    assert!(world.has("configmaps/app-others") && !world.has("configmaps/app-own"));
}
