//! `diff` on a rendered chart, beside what the hooks of that release then do.

use std::collections::BTreeSet;

use crate::support::{
    World,
    app::{self, Change},
    fixtures::{HOOK, config_map, crd, widget},
    helm::{self, Helm},
    items, text,
};

const WAIT: &str = "{wait: [deployment/server]}";

/// Releases the chart, and holds the objects that the diff named equal to those that the Jobs wrote.
#[track_caller]
fn release(world: &World, changes: &[Change]) -> String {
    app::write(world, changes);
    world.writes();
    let diff = app::piped(world, "app", "diff -o json");
    assert_eq!(world.writes(), [""; 0]);
    let results = diff.json()["results"].take();
    let differing = items(&results).iter().filter(|it| it["diff"].is_string());
    let predicted: BTreeSet<_> = differing.map(|it| text(&it["name"]).to_owned()).collect();
    diff.exits(i32::from(!predicted.is_empty()));

    Helm::V4.run(world, "upgrade --install app app").ok();
    let name = |write: &String| write.split('?').next().unwrap().rsplit('/').next().unwrap().to_owned();
    assert_eq!(predicted, world.writes().iter().map(name).collect());
    app::piped(world, "app", "diff").ok();
    results.to_string()
}

#[test]
#[ignore = "needs the test cluster"]
fn it_names_what_the_hooks_write_to_objects_that_helm_has_yet_to_make_or_change() {
    let world = World::new("preview");
    let patch = (
        WAIT,
        "{patch: [{target: svc/server, where: {field: .metadata.labels.v, equals: two}, merge: {metadata: {labels: {seen: 'yes'}}}}]}",
    );
    let first = release(&world, &[patch]);
    assert!(first.contains("+    caBundle:") && !first.contains("+webhooks:"), "{first}");
    assert_eq!(release(&world, &[patch]).matches("\"diff\":null").count(), 3);

    let entry = "webhooks:\n  - {name: new.$GROUP, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: server, namespace: $NS}}}\n";
    let labelled = ("Service\nmetadata: {", "Service\nmetadata: {labels: {v: two}, ");
    let second = release(&world, &[patch, labelled, ("webhooks:\n", entry)]);
    assert!(second.contains("+    seen:") && !second.contains("+    v:"), "{second}");
    assert_eq!(second.matches("+    caBundle:").count(), 1, "{second}");
    assert_eq!(items(&world.get(HOOK)["webhooks"]).len(), 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn it_knows_an_object_that_the_chart_takes_back_from_one_that_is_dropped() {
    let world = World::new("preview-prune");
    let (back, dropped) = (config_map("back"), config_map("dropped"));
    let prunes = ("name: app\n", "name: app\n    prune: true\n");
    let plan = |objects: &str| format!("{{apply: [{}, {objects}]}}", config_map("stays"));
    release(&world, &[prunes, (WAIT, &plan("")), ("", &back), ("", &dropped)]);
    release(&world, &[prunes, (WAIT, &plan(&format!("{back}, {dropped}")))]);
    assert!(release(&world, &[prunes, (WAIT, &plan("")), ("", &back)]).contains("the chart renders it again"));
    assert!(world.has("configmaps/back") && !world.has("configmaps/dropped"));
    app::piped(&world, "app --set hookwright.jobs.cleanup.enabled=false", "diff --phase cleanup")
        .ok()
        .says("renders no Job for cleanup");
    app::piped(&world, "app", "diff --phase cleanup").exits(1).says("configmap/stays deleted");
}

#[test]
#[ignore = "needs the test cluster"]
fn it_gives_the_verdict_on_a_crd_that_the_chart_delivers_as_a_file() {
    let world = World::new("preview-crd");
    let template = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "files/*")) }}"#;
    helm::parent(
        &world,
        "app",
        &[("values.yaml", "plan: {crds: {paths: [files]}}"), ("templates/plan.yaml", template)],
    );
    world.apply(&format!("{}---\n{}", crd("old: {type: string}"), widget("a", "old: used")));
    world.file("app/files/widgets.yaml", &crd("new: {type: string}"));
    app::piped(&world, "app", "diff").exits(3).says("unsafe: it drops").says("spec.old");
    app::piped(&world, "app", "diff --take-over").exits(2).says("overrides.crds");
    world
        .file("app/values.yaml", "{plan: {crds: {paths: [files]}}, hookwright: {overrides: {crds: {takeOver: true}}}}");
    app::piped(&world, "app", "diff --on-unsafe apply").exits(1).says("-              old:");
    app::piped(&world, "app", "crds").ok().says("new:");
}

#[test]
#[ignore = "needs the test cluster"]
fn it_shows_a_new_certificates_names_and_dates_and_logs_nothing_as_done() {
    let world = World::new("preview-log");
    let secrets = "name: app\n    namespace: ''\n    secrets: [{secret: db, keys: {a: {random: 8}}}]\n";
    app::write(&world, &[("name: app\n", secrets), ("service: server,", "service: server, duration: 48h,")]);
    let diff = app::piped(&world, "app", "diff -n elsewhere").exits(1);
    assert_eq!(diff.stderr, "");
    let end = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48)).to_string();
    let names =
        "the new certificate is for server, server.$NS, server.$NS.svc, server.$NS.svc.cluster.local, valid from 20";
    let diff =
        diff.says("# secret/server-tls created (dry run)").says(&world.fill(names)).says(&format!("until {end:.7}"));
    diff.never_says("BEGIN").never_says("LS0t").never_says("elsewhere");
    let manifests = Helm::V4.template(&world, "app app");
    assert!(helm::rendered_plan(&world, &manifests).contains(&world.fill(r#""namespace": "$NS""#)));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_failure_is_the_last_line_of_a_hooks_log_and_helm_prints_it_whole() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "last-line");
        let many: Vec<_> = (0..300).map(|n| config_map(&format!("{n}-{}", "x".repeat(200)))).collect();
        // The early Job stops at the `delete`, so only the post Job creates the objects.
        let apply = format!("{{apply: [{}]}}", many.join(", "));
        let plan = ["{delete: [configmap/absent]}", &apply, "{wait: [secret/one, secret/two]}"].join("\n      - ");
        app::write(&world, &[(WAIT, &plan), ("  plan:", "  hookLogs: true\n  jobs: {post: {timeout: 25s}}\n  plan:")]);
        let mut printed = helm.run(&world, "install app app").exits(1);
        // Helm 4 prints each read of the log as one record, which may end in the middle of a line.
        printed.stderr = printed.stderr.replace("\"\nlevel=INFO msg=\"", "");
        let last =
            world.kubectl("logs job/app-hookwright-post --tail 1", "").ok().says("the first being secret/one").stdout;
        assert!(last.len() < 1_000 && last.contains("What to do:"), "{last}");
        printed.says(last.trim()).says("xxx created");
    }
}
