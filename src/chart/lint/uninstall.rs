//! An uninstall Job runs in the release's namespace, so that namespace must outlast the Job.

use super::release::{Problem, Release, Severity};
use crate::{
    chart::item::short,
    k8s::{ObjectRef, Selection, Which, kinds, ownership},
    plan::footprint::Phase,
};

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    let home = ObjectRef::cluster_wide(kinds::NAMESPACE, release.chart.namespace.clone());
    let has_job = |phase| release.own.job(release.chart, phase).is_some();

    let rendered = release.ordinary(&home);
    if has_job(Phase::PostCleanup) && rendered.is_some_and(|item| item.body.annotation(ownership::HELM_KEEP).is_none())
    {
        problems.push(Severity::Error.at(
            short(&home),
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
    for stage in release.plan().stages.iter().filter(|stage| stage.phase.is_uninstall() && has_job(stage.phase)) {
        if stage.delete.iter().any(|deletion| includes_home(&deletion.target.selection)) {
            problems.push(Severity::Error.at(
                short(&home),
                format!(
                    "a stage of {} deletes the release's own namespace, and with it the Job that runs the stage",
                    stage.phase
                ),
                "delete the namespace after `helm uninstall` has finished",
            ));
        }
    }
}
