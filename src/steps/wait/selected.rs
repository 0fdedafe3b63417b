//! Waits on a set of objects, on a field, or for absence.

use super::object::Observer;
use crate::{
    cluster::{Cluster, Extent, UNSERVED, WaitStatus, why_still_there},
    failure::Result,
    k8s::{Object, ObjectRef, readiness::Readiness},
    plan::{Goal, Target},
};

/// Checks the selected objects, and stops at the first object that determines the result.
pub async fn check_selection(
    cluster: &Cluster,
    observer: &Observer<'_>,
    target: &Target,
    goal: &Goal,
) -> Result<WaitStatus> {
    let is_in_metadata = target.needs_only_metadata() && !matches!(goal, Goal::Each(it) if *it != Readiness::Exists);
    let mut objects =
        cluster.select(&target.selection, if is_in_metadata { Extent::Metadata } else { Extent::Whole }).await?;
    let is_single = target.selection.single().is_some();
    let pending = |object: &ObjectRef, cause: String| {
        WaitStatus::Pending(if is_single { cause } else { format!("{object}: {cause}") })
    };
    let mut status = match goal {
        Goal::Absent => WaitStatus::Ready,
        _ if !objects.is_served => WaitStatus::pending(UNSERVED),
        _ => WaitStatus::pending(if is_single { "it does not exist" } else { "there is none" }),
    };
    while let Some((object, live)) = objects.next().await? {
        status = match (goal, failed_test(target, &object, &live)) {
            (Goal::Absent, None) => return Ok(pending(&object, why_still_there(&live))),
            (Goal::Absent, Some(_)) => continue,
            // A terminating object, such as an old pod, no longer counts as part of the set.
            _ if live.is_terminating() => continue,
            (Goal::Exists, None) => return Ok(WaitStatus::Ready),
            (Goal::Exists, Some(cause)) => pending(&object, cause),
            (Goal::Each(_), Some(cause)) => return Ok(pending(&object, cause)),
            (Goal::Each(readiness), None) => match observer.status_of(&object, &live, readiness).await? {
                WaitStatus::Pending(cause) => return Ok(pending(&object, cause)),
                ready => ready,
            },
        };
    }
    Ok(status)
}

fn failed_test(target: &Target, object: &ObjectRef, live: &Object) -> Option<String> {
    let failed = target.tests.iter().find(|test| !test.passes(live))?;
    Some(failed.explain(live, object.resource.is_called_secret()))
}
