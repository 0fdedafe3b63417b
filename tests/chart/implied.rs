//! The Jobs and the schedule that follow from a plan's text, with no value.

use crate::support::{
    Value, Workspace,
    helm::{CHARTS, Helm, Job},
    process::Ended,
    text,
    values::render,
};

fn try_render(workspace: &Workspace, values: &str) -> Ended {
    workspace.file("values.yaml", values);
    Helm::V4.run(workspace, &format!("template {CHARTS}/hookwright -f values.yaml"))
}

fn uninstall_jobs(manifests: &[Value]) -> Vec<Job<'_>> {
    Job::all(manifests).into_iter().filter(|job| job.phase().to_lowercase().ends_with("cleanup")).collect()
}

#[test]
fn uninstall_stages_and_prune_imply_their_jobs() {
    let workspace = Workspace::new("implied-uninstall");
    let apply = "{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}}]}";
    let (guard, after) = ("{phase: cleanup, refuse: [configmap/a]}", "{phase: postCleanup, delete: [configmap/a]}");
    for (values, phases, removes_applied) in [
        (format!("plan: {{name: a, stages: [{apply}]}}"), &[][..], false),
        (format!("plan: {{name: a, prune: true, stages: [{apply}]}}"), &["cleanup"], true),
        (format!("plan: {{name: a, stages: [{apply}, {guard}]}}"), &["cleanup"], false),
        (
            format!("plan: {{name: a, stages: [{apply}, {guard}]}}\njobs: {{cleanup: {{enabled: true}}}}"),
            &["cleanup"],
            true,
        ),
        (format!("plan: {{stages: [{guard}, {after}]}}"), &["cleanup", "postCleanup"], false),
        (
            format!("plan: {{stages: [{guard}, {after}]}}\njobs: {{cleanup: {{enabled: false}}}}"),
            &["postCleanup"],
            false,
        ),
        (format!("plan: {{name: a, prune: true, stages: [{apply}]}}\nhooks: false"), &[], false),
    ] {
        let manifests = render(Helm::V4, &workspace, &values, "");
        let jobs = uninstall_jobs(&manifests);
        assert_eq!(jobs.iter().map(Job::phase).collect::<Vec<_>>(), phases, "{values}");
        let has_inventory =
            |job: &Job| job.grants().iter().any(|grant| grant[3].ends_with("-inventory") && grant[4] == "patch");
        assert_eq!(jobs.iter().any(has_inventory), removes_applied, "{values}");
        assert_eq!(jobs.iter().any(|job| job.mount(&workspace).contains("prune")), removes_applied, "{values}");
    }
}

#[test]
fn an_uninstall_deletes_data_only_once_a_value_has_said_so() {
    let workspace = Workspace::new("implied-data");
    for phase in ["cleanup", "postCleanup"] {
        let plan = format!("plan: {{stages: [{{phase: {phase}, delete: [{{target: pvc/a, withData: true}}]}}]}}");
        try_render(&workspace, &plan)
            .exits(1)
            .says(&format!("jobs.{phase}.enabled to true to allow that, or to false"));
        for (switch, count) in [(true, 1), (false, 0)] {
            let manifests = render(Helm::V3, &workspace, &plan, &format!("--set jobs.{phase}.enabled={switch}"));
            assert_eq!(uninstall_jobs(&manifests).len(), count);
        }
    }
}

#[test]
fn a_short_certificate_or_a_rotation_implies_a_schedule_that_fits() {
    let workspace = Workspace::new("implied-renewal");
    for (keys, expected) in [
        ("", None),
        ("duration: 87600h", None),
        ("duration: 1h, external: true", None),
        ("rotation: '2'", Some("17 3 * * *")),
        ("renewBefore: 30d", Some("17 3 * * *")),
        ("duration: 30d", Some("17 3 * * *")),
        ("duration: 30d, renewBefore: 1d", Some("17 */6 * * *")),
        ("duration: 12h", Some("17 * * * *")),
        ("duration: 1h30m", Some("*/5 * * * *")),
    ] {
        let manifests =
            render(Helm::V3, &workspace, &format!("plan: {{certificates: [{{secret: a, service: a, {keys}}}]}}"), "");
        let schedule = manifests.iter().find(|it| it["kind"] == "CronJob").map(|it| text(&it["spec"]["schedule"]));
        assert_eq!(schedule, expected, "{keys}");
        let is_standing = |it: &Value| text(&it["kind"]).ends_with("Binding") && !crate::support::helm::is_hook(it);
        assert_eq!(manifests.iter().any(is_standing), expected.is_some(), "{keys}");
    }
}

#[test]
fn a_schedule_is_refused_only_if_it_is_certain_to_be_too_slow() {
    let workspace = Workspace::new("implied-schedule");
    for (duration, schedule, is_too_slow) in [
        ("12h", "17 3 * * *", true),
        ("12h", "0 */6 * * *", true),
        ("12h", "0 */4 * * *", false),
        ("12h", "0 0-23 * * *", false),
        ("36h", "0 1,13 * * *", false),
        ("30d", "@monthly", true),
        ("30d", "@weekly", false),
        ("15d", "0 0 * * MON", true),
        ("30d", "0 0 1 * MON", false),
    ] {
        let plan = format!("plan: {{certificates: [{{secret: a, service: a, duration: {duration}}}]}}");
        let ended = try_render(&workspace, &format!("{plan}\njobs: {{renew: {{schedule: '{schedule}'}}}}"));
        assert_eq!(ended.stderr.contains("would expire between two runs"), is_too_slow, "{duration} {schedule}");
        ended.exits(is_too_slow.into());
    }
}
