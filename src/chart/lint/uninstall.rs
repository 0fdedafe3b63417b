//! Checks that the release's namespace outlasts the uninstall Jobs, which run in that namespace.

use super::release::{LintContext, Problem, Severity};
use crate::{
    chart::item::short_name,
    k8s::{ObjectRef, Selection, Which, kinds, ownership},
    plan::{Target, footprint::Phase},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let home = ObjectRef::cluster_wide(kinds::NAMESPACE, release.chart.namespace.clone());
    let has_job = |phase| release.job(phase).is_some();

    let rendered = release.release_object(&home);
    if has_job(Phase::PostCleanup) && rendered.is_some_and(|item| item.body.annotation(ownership::HELM_KEEP).is_none())
    {
        problems.push(Severity::Error.at(
            short_name(&home),
            "Helm deletes the release's own namespace at an uninstall, and then cannot create the post-cleanup Job in it",
            format!("annotate the namespace with {}: keep, or move the postCleanup stages to cleanup", ownership::HELM_KEEP),
        ));
    }

    let includes_home = |selection: &Selection| {
        selection.kind.is(&kinds::NAMESPACE)
            && match &selection.which {
                Which::Named(name) => *name == home.name,
                Which::Labelled(_) => rendered.is_some_and(|item| selection.includes(&item.body)),
                Which::All => true,
            }
    };
    // The chart does not show whether a namespace that it does not render would pass a `where`.
    let passes_where =
        |target: &Target| target.tests.is_empty() || rendered.is_some_and(|item| target.passes(&item.body));
    for stage in release.plan().stages.iter().filter(|stage| stage.phase.is_uninstall() && has_job(stage.phase)) {
        let mut targets = stage.delete.iter().map(|deletion| &deletion.target);
        if targets.any(|target| includes_home(&target.selection) && passes_where(target)) {
            let phase = stage.phase;
            let cause = format!(
                "a stage of {phase} deletes the release's own namespace, and with it the Job that runs the stage"
            );
            problems.push(Severity::Error.at(
                short_name(&home),
                cause,
                "delete the namespace after `helm uninstall` has finished",
            ));
        }
    }
}
