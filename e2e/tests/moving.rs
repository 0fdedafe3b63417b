//! The README's plan, and the way in and out that docs/moving.md describes.

use crate::support::{
    World, app, encoded,
    fixtures::{self, CRD, Foreign, HOOK, TLS_KEYS, crd, widget},
    helm::{self, Helm},
    text,
};

#[test]
#[ignore = "needs the test cluster"]
fn the_readmes_plan_installs() {
    let world = World::new("readme");
    let values = helm::snippet("README.md", "hookwright:").replace("/shop]", "/$NS]");
    app::write(&world, &[(app::VALUES, &values)]);
    assert_eq!(app::piped(&world, "app", "validate").ok().stderr, "");
    Helm::V4.run(&world, "install app app").ok();
    fixtures::verify(&world, "server-tls", TLS_KEYS);
    assert!(world.has("configmaps/defaults") && world.secret("database", "password").len() == 32);
    let installed = ["hooks", "manifest"].map(|part| Helm::V4.run(&world, &format!("get {part} app")).ok().stdout);
    world.hookwright("diff", &installed.concat()).ok();
}

fn in_and_out(helm: Helm, flags: &str) {
    let world = World::for_helm(helm, "moving");
    let tls = Foreign::new(&world, "rsa", &world.fill("DNS:server.$NS.svc"));
    let [ca, cert, key] = [&tls.ca, &tls.cert, &tls.key].map(encoded);
    let common = [(app::VALUES, ""), ("sideEffects:", "failurePolicy: Ignore\n    sideEffects:")];
    let bundle = format!("clientConfig: {{caBundle: {ca}, ");
    app::write(&world, &[common[0], common[1], ("clientConfig: {", &bundle)]);
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: server-tls}}, data: {{ca.crt: {ca}, tls.crt: {cert}, tls.key: {key}}}}}"
    );
    world.file("app/templates/secret.yaml", &secret);
    world.file("app/templates/crd.yaml", &crd(""));
    world.tool("cp", "-r app old").ok();
    helm.run(&world, "install app old").ok();
    world.apply(&widget("users", ""));
    let uids = || [CRD, "widgets/users", "secrets/server-tls"].map(|object| world.uid(object));
    let before = uids();

    let found = app::piped(&world, "app --include-crds", "init --write app -o json").ok().json();
    for template in found["remove"].as_array().unwrap() {
        world.tool("rm", &format!("app/{}", text(template))).ok();
    }
    app::write(&world, &common);
    world.file("app/values.yaml", "hookwright: {}");
    let own = "{apiVersion: v1, kind: Secret, metadata: {name: made}, data: {a: Yg==}}";
    let template = std::fs::read_to_string(world.folder.path().join("app/templates/hookwright.yaml")).unwrap();
    world.file(
        "app/templates/hookwright.yaml",
        &template.replace("\ncrds:", &format!("\nname: app\nstages: [{{apply: [{own}]}}]\ncrds:")),
    );
    assert_eq!(app::piped(&world, "app", "validate").ok().stderr, "");
    helm.run(&world, "upgrade app app").ok();
    assert_eq!(uids(), before);
    world.hookwright("status", "").ok();

    world.file("old/templates/made.yaml", own);
    helm.run(&world, "upgrade app old").exits(1).says("invalid ownership metadata");
    helm.run(&world, &format!("upgrade app old {flags}")).ok();
    assert_eq!(uids(), before);
    assert_eq!((fixtures::bundle(&world, HOOK), world.secret("server-tls", "tls.crt")), (tls.ca, tls.cert));
    assert!(world.has("secrets/server-tls-ca") && world.has("configmaps/app-hookwright-inventory"));
    assert!(!world.has("configmaps/app-hookwright-plan"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_chart_with_users_moves_in_and_out_under_helm_3() {
    in_and_out(Helm::V3, "--take-ownership");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_chart_with_users_moves_in_and_out_under_helm_4() {
    in_and_out(Helm::V4, "--take-ownership --force-conflicts");
}
