//! Two API servers behind a proxy that alternates between them, with one of them behind the other.

use std::time::Duration;

use super::lagging::LaggingServer;
use crate::{
    migration::stored,
    support::{
        World, encoded,
        fixtures::{CRD, Foreign, WITH_CRD, configuration, crd, crd_of, version, widget},
        json,
        proxy::{self, Harm},
        webhook::Webhook,
    },
};

/// Longer than the 5 s that Kubernetes itself allows for.
const LAG: Duration = Duration::from_secs(7);
const OWNER: &str = "owner: {type: string}";

#[test]
#[ignore = "needs the test cluster"]
fn a_crd_a_webhook_and_a_migration_are_each_done_only_once_both_servers_agree() {
    let (world, webhook) = (World::new("two-servers"), Webhook::listen());
    let second = LaggingServer::start(&world);
    second.lag_by(LAG);
    let mut is_seconds_turn = false;
    let via = proxy::start(&world, move |_| {
        is_seconds_turn = !is_seconds_turn;
        if is_seconds_turn { Harm::Divert } else { Harm::None }
    });
    let run = |plan: &str| world.hookwright(&format!("run {via}"), plan);
    let applying =
        |wait: &str, widgets: &[String]| format!("stages: [{{wait: [{wait}], apply: [{}]}}]", widgets.join(", "));

    world.file("crd.yaml", &crd(OWNER));
    run(WITH_CRD).ok().says("is not served yet");
    assert_eq!(LaggingServer::status(&world.path("widgets")), 200);
    let widgets: Vec<_> = (0..20).map(|n| widget(&format!("w{n}"), "owner: a")).collect();
    run(&applying("", &widgets)).ok();

    let fields = format!("{OWNER}, size: {{type: integer}}");
    world.file("crd.yaml", &crd(&fields));
    let widgets: Vec<_> = widgets.iter().map(|it| it.replace("owner: a", "owner: a, size: 1")).collect();
    run(&format!("{WITH_CRD}{}", applying("", &widgets))).ok();

    // The server that is behind would admit what the webhook denies.
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    webhook.serve(&tls.cert, &tls.key);
    world.apply(&configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Fail",
    ));
    let probed =
        "{target: validatingwebhookconfiguration/$NS, probe: {apiVersion: $GROUP/v1, kind: Widget, spec: {owner: ''}}}";
    let bad: Vec<_> = (0..4).map(|n| widget(&format!("bad{n}"), "owner: ''")).collect();
    run(&applying(probed, &bad)).exits(3).says("waiting for validatingwebhookconfiguration").says("an owner is needed");

    world.file("crd.yaml", &crd_of(&[version("v2", true, &fields)], ""));
    run("crds: {paths: [crd.yaml], migrate: true}").ok().says("still stores the old version");
    assert_eq!((stored(&world), &world.get(CRD)["status"]["storedVersions"]), ([0, 20], &json!(["v2"])));
    let migrated = world.get("/apis/$GROUP/v2/namespaces/$NS/widgets")["items"].to_string();
    assert_eq!(migrated.matches(r#""spec":{"owner":"a","size":1}"#).count(), 20);
}
