//! Checks that the release's namespace outlasts the plan's Jobs, which run in that namespace.

use serde_json::json;

use super::release::LintContext;
use crate::{
    k8s::{Object, ObjectRef, Which, kinds, ownership},
    plan::lint::{Problem, Severity},
    plan::{Target, WhereResult, footprint::Phase},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let home = ObjectRef::cluster_wide(kinds::NAMESPACE, release.chart.namespace.clone());
    let rendered = release.release_object(&home);
    let is_deleted_by_helm = rendered.is_some_and(|item| item.body.annotation(ownership::HELM_KEEP).is_none());
    if is_deleted_by_helm && release.job(Phase::PostCleanup).is_some() {
        let cause = "Helm deletes the release's own namespace at an uninstall, and then cannot create the post-cleanup Job in it";
        let remedy = format!(
            "annotate the namespace with {}: keep, or move the postCleanup stages to cleanup",
            ownership::HELM_KEEP
        );
        problems.push(Severity::Error.at(home.short_name(), cause, remedy));
    }

    // The chart does not show whether a namespace that it does not render has a label, or would pass a `where`.
    let deletes_home = |target: &Target| {
        let is_selected = match &target.selection.which {
            Which::Named(name) => *name == home.name,
            Which::Labelled(_) => rendered.is_some_and(|item| target.selection.includes(&item.body)),
            Which::All => true,
        };
        let by_name = Object(json!({"metadata": {"name": home.name}}));
        let is_by_name = target.tests.iter().all(|test| test.field.is_under(&["metadata", "name"]));
        let known = rendered.map(|item| &item.body).or(is_by_name.then_some(&by_name));
        let passes = known.is_some_and(|namespace| target.evaluate(&home, namespace) == WhereResult::Passes);
        target.selection.kind.is(&kinds::NAMESPACE) && is_selected && passes
    };
    for stage in release.plan().stages.iter().filter(|stage| release.job(stage.phase).is_some()) {
        if stage.delete.iter().any(|deletion| deletes_home(&deletion.target)) {
            let phase = stage.phase;
            let cause = format!(
                "a stage of {phase} deletes the release's own namespace, and with it the Job that runs the stage"
            );
            problems.push(Severity::Error.at(
                home.short_name(),
                cause,
                "delete the namespace after `helm uninstall` has finished",
            ));
        }
    }
}
