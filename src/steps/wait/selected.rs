//! Waits on a set of objects, on a field, or for absence.

use super::object::Observer;
use crate::{
    cluster::{Extent, RetryPolicy, UNSERVED, WaitStatus, why_still_there},
    failure::Result,
    k8s::{ObjectRef, Which, kinds, readiness::Readiness, view::pod},
    plan::{Goal, Target, WhereResult},
    run::Run,
};

/// Checks the selected objects, and stops at the first object that determines the result.
pub async fn check_selection(run: &Run, observer: &Observer<'_>, target: &Target, goal: &Goal) -> Result<WaitStatus> {
    let selection = &target.selection;
    let is_set_of_pods = selection.kind.is(&kinds::POD) && !matches!(selection.which, Which::Named(_));
    let asks_for_phase =
        target.tests.iter().any(|test| ["phase", "reason"].iter().any(|key| test.field.is_under(&["status", key])));
    let needs_status = is_set_of_pods || matches!(goal, Goal::Each(readiness) if *readiness != Readiness::Exists);
    let extent = if target.needs_only_metadata() && !needs_status { Extent::Metadata } else { Extent::Whole };
    let mut objects = run.cluster.with(RetryPolicy::Polling).select(selection, extent).await?;

    let is_single = selection.single().is_some();
    let pending = |object: &ObjectRef, cause: String| {
        WaitStatus::Pending(if is_single { cause } else { format!("{object}: {cause}") })
    };
    let mut status = match goal {
        Goal::Absent => WaitStatus::Ready,
        _ if !objects.is_served => WaitStatus::pending(UNSERVED),
        _ => WaitStatus::pending(if is_single { "it does not exist" } else { "there is none" }),
    };
    while let Some((object, live)) = objects.next().await? {
        let result = target.evaluate(&object, &live);
        let is_ruled_out = matches!(result, WhereResult::Fails(_));
        let obstacle = match result {
            WhereResult::Passes => None,
            WhereResult::Fails(cause) | WhereResult::CannotCompare(cause) => Some(cause),
        };
        // A pod that has ended stays until someone deletes it, so it counts only if `where` asks for that very state.
        if is_set_of_pods
            && pod::has_ended(&live)
            && !live.is_terminating()
            && !(asks_for_phase && obstacle.is_none())
            && !matches!(goal, Goal::Exists)
        {
            continue;
        }
        status = match (goal, obstacle) {
            (Goal::Absent, _) if is_ruled_out => continue,
            (Goal::Absent, doubt) => return Ok(pending(&object, doubt.unwrap_or_else(|| why_still_there(&live)))),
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
