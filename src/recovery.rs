//! Advice on how to recover from each state in which Helm leaves a release after a hook has failed.
//!
//! Helm itself says only that a Job failed. `docs/recovery.md` has the same commands, and tests run them.

use crate::{
    failure::Failure,
    k8s::release::NamespacedName,
    plan::{Plan, footprint::Phase},
    warning::Warning,
};

/// Adds recovery advice to the failure's remedy. Advice that may not apply to this release is only logged.
pub fn advise(plan: &Plan, phase: Phase, mut failure: Failure) -> Failure {
    let Some(NamespacedName { namespace, name }) = &plan.release.release else { return failure };
    let clear_pending = format!(
        "roll back again, or allow upgrades again with `kubectl delete secret -n {namespace} -l owner=helm,name={name},status=pending-rollback`"
    );
    match phase {
        Phase::Pre | Phase::Post if plan.is_rollback() => {
            failure.remedy = format!("{}. Helm leaves the release pending-rollback: {clear_pending}", failure.remedy);
        }
        Phase::Cleanup if plan.is_helm_uninstall() => {
            failure.remedy = format!(
                "{}. Helm leaves the release uninstalling: uninstall again, skip this Job with `helm uninstall {name} -n {namespace} --no-hooks`, or keep the release with `helm rollback {name} REVISION -n {namespace}`",
                failure.remedy
            );
        }
        Phase::Pre | Phase::Post => {
            if phase == Phase::Post {
                tracing::info!(
                    "if this run is part of a rollback, Helm leaves the release pending-rollback: {clear_pending}"
                );
            }
            if plan.stages.iter().any(|stage| stage.phase.is_uninstall()) {
                Warning::AdviceOnFailure.log(
                    "a tool that answers a failed upgrade by uninstalling, as k3s does unless its HelmChart has `failurePolicy: abort`, would now run this plan's uninstall stages"
                );
            }
        }
        Phase::Renew | Phase::Cleanup | Phase::PostCleanup => {}
    }
    failure
}
