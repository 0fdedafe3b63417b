//! The README's plan, and the way in and out that docs/moving.md describes.

use crate::support::{
    World, app, conversion, encoded, eventually,
    fixtures::{self, CRD, Foreign, HOOK, TLS_KEYS, crd, widget},
    helm::{self, Helm},
};

#[test]
#[ignore = "needs the test cluster"]
fn the_readmes_plan_installs() {
    let world = World::new("readme");
    let plan = helm::snippet("README.md", "{{- define").replace("configuration/{{ $name }}", "configuration/$NS");
    app::write(&world, &[conversion::NO_PLAN]);
    world.file("app/templates/plan.yaml", &format!(r#"{plan}{{{{ define "shop.fullname" }}}}server{{{{ end }}}}"#));
    assert_eq!(app::piped(&world, "app", "validate").ok().stderr, "");
    Helm::V4.run(&world, "install app app").ok();
    fixtures::verify(&world, "server-tls", TLS_KEYS);
    assert!(world.has("configmaps/defaults") && world.secret("server-db", "password").len() == 32);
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

    world.tool("rm", "app/templates/secret.yaml app/templates/crd.yaml").ok();
    app::write(&world, &common);
    world.file("app/definitions/crd.yaml", &crd(""));
    let own = "{apiVersion: v1, kind: Secret, metadata: {name: made}, data: {a: Yg==}}";
    let certificate = "{secret: server-tls, service: server, inject: [validatingwebhookconfiguration/$NS]}";
    let plan = format!(
        "{{name: app, crds: {{paths: [definitions]}}, certificates: [{certificate}], stages: [{{apply: [{own}]}}]}}"
    );
    world.file("app/values.yaml", &format!("plan: {plan}"));
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "definitions/*")) }}"#;
    world.file("app/templates/hookwright.yaml", render);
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

#[test]
#[ignore = "needs the test cluster"]
fn a_converted_chart_upgrades_its_release_and_keeps_every_object_and_value() {
    let world = World::new("converted");
    conversion::generating_chart(&world);
    world.tool("cp", "-r shop old").ok();
    conversion::init(Helm::V4, &world, "shop --write").ok();
    let deploy = |chart: &str, values: &str| {
        Helm::V4.run(&world, &format!("upgrade --install mine {chart} --set fullnameOverride=db,user=me{values}"))
    };
    deploy("old --wait", "").ok();
    // A pod is ready a moment before its Service routes to it.
    eventually("the webhook admits a Widget", || {
        world.kubectl("apply -f -", &widget("users", "owner: a")).code == Some(0)
    });
    let uids = || [CRD, HOOK, "widgets/users", "secrets/db", "secrets/db-tls"].map(|object| world.uid(object));
    let keys = ["user", "password", "url", "id", "htpasswd"];
    let values = || (keys.map(|key| world.secret("db", key)), world.get("secrets/db-tls")["data"].clone());
    let before = (uids(), values());

    // The webhook fails closed on Jobs, so the post Job starts only because of its exemption.
    deploy("shop", ",withWidget=true,owner=the-user").ok();
    assert!((uids(), values()) == before);
    assert_eq!(world.get("widgets/own")["spec"]["owner"], "the-user");
    assert_eq!(fixtures::bundle(&world, HOOK), world.secret("db-tls", "ca.crt"));
    let is_denied = || world.kubectl("apply -f -", &widget("bad", "owner: ''")).stderr.contains("denied the request");
    eventually("the webhook denies a bad Widget", is_denied);

    deploy("shop", ",user=you,adminPassword=second-admin").ok();
    assert_eq!(world.secret("db", "url"), format!("db://you:{}@db", world.secret("db", "password")));
    world.file("htpasswd", &world.secret("db", "htpasswd"));
    world.tool("htpasswd", "-vb htpasswd you second-admin").ok();
    assert!(!world.has("widgets/own") && uids() == before.0);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_converted_chart_guards_a_password_that_lookup_finds_and_exempts_only_its_hooks() {
    let world = World::new("converted-guards");
    conversion::generating_chart(&world);
    conversion::init(Helm::V4, &world, "shop --write").ok();
    let deploy =
        |values: &str| Helm::V4.run(&world, &format!("upgrade --install mine shop --set fullnameOverride=db{values}"));
    deploy("").ok();
    let generated = world.secret("db", "password");
    deploy("").ok();
    deploy(",password=chosen-later").exits(1);
    assert_eq!(world.secret("db", "password"), generated);

    // With no server, the webhook rejects every Job that it is asked about.
    world.delete("services/server");
    let create = |name: &str| {
        let pod = "{spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
        let labels = "{app.kubernetes.io/name: hookwright}";
        let job = format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, labels: {labels}}}, spec: {{template: {pod}}}}}"
        );
        world.kubectl("create --dry-run=server -f -", &job)
    };
    eventually("the webhook is down", || create("any").stderr.contains("failed calling webhook"));
    create("mine-hookwright-post").ok();
    create("mine-hookwright-post-of-a-tenant").exits(1).says("failed calling webhook");
}
