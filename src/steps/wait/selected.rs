//! Waits on a set of objects, on a field, or for absence.

use super::object::Observer;
use crate::{
    cluster::{Extent, RetryPolicy, UNSERVED, WaitStatus, why_still_there},
    failure::Result,
    k8s::{Object, ObjectRef, Which, kinds, readiness::Readiness, view::pod},
    plan::{Goal, Target, WhereResult},
    run::Run,
};

/// What one selected object means for the whole wait.
#[derive(Debug, PartialEq)]
enum Effect {
    /// The object does not count.
    Ignored,
    /// The wait is over, whatever the other objects are.
    Satisfies,
    /// The wait goes on, whatever the other objects are. This says why.
    Blocks(String),
    /// The object is not the awaited one, but another one may be. This says why.
    FallsShort(String),
    /// The wait goes on unless the object is ready.
    MustBeReady,
}

/// Checks the selected objects, and stops at the first object that determines the result.
pub async fn check_selection(run: &Run, observer: &Observer<'_>, target: &Target, goal: &Goal) -> Result<WaitStatus> {
    let selection = &target.selection;
    let needs_status =
        is_set_of_pods(target) || matches!(goal, Goal::Each(readiness) if *readiness != Readiness::Exists);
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
        status = match (effect_of(target, goal, &object, &live), goal) {
            (Effect::Satisfies, _) => return Ok(WaitStatus::Ready),
            (Effect::Blocks(cause), _) => return Ok(pending(&object, cause)),
            (Effect::FallsShort(cause), _) => pending(&object, cause),
            (Effect::MustBeReady, Goal::Each(readiness)) => {
                match observer.status_of(&object, &live, readiness).await? {
                    WaitStatus::Pending(cause) => return Ok(pending(&object, cause)),
                    ready => ready,
                }
            }
            (Effect::Ignored | Effect::MustBeReady, _) => continue,
        };
    }
    Ok(status)
}

fn is_set_of_pods(target: &Target) -> bool {
    target.selection.kind.is(&kinds::POD) && !matches!(target.selection.which, Which::Named(_))
}

fn effect_of(target: &Target, goal: &Goal, object: &ObjectRef, live: &Object) -> Effect {
    let result = target.evaluate(object, live);
    let asks_for_phase =
        target.tests.iter().any(|test| ["phase", "reason"].iter().any(|key| test.field.is_under(&["status", key])));
    // A pod that has ended stays until someone deletes it, so it counts only if `where` asks for that very state.
    let is_leftover = is_set_of_pods(target) && pod::has_ended(live) && !live.is_terminating();
    let is_asked_for = matches!(goal, Goal::Exists) || asks_for_phase && result == WhereResult::Passes;
    if is_leftover && !is_asked_for {
        return Effect::Ignored;
    }
    match (goal, result) {
        (Goal::Absent, WhereResult::Fails(_)) => Effect::Ignored,
        (Goal::Absent, WhereResult::CannotCompare(cause)) => Effect::Blocks(cause),
        (Goal::Absent, WhereResult::Passes) => Effect::Blocks(why_still_there(live)),
        // A terminating object, such as an old pod, no longer counts as part of the set.
        _ if live.is_terminating() => Effect::Ignored,
        (Goal::Exists, WhereResult::Passes) => Effect::Satisfies,
        (Goal::Exists, WhereResult::Fails(cause) | WhereResult::CannotCompare(cause)) => Effect::FallsShort(cause),
        (Goal::Each(_), WhereResult::Passes) => Effect::MustBeReady,
        (Goal::Each(_), WhereResult::Fails(cause) | WhereResult::CannotCompare(cause)) => Effect::Blocks(cause),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        k8s::{Name, Namespace},
        plan::{Wait, wait_targets},
    };

    #[test]
    fn each_pod_of_a_set_has_the_effect_that_its_state_and_the_goal_call_for() {
        let pod =
            |phase: &str, version: &str| json!({"metadata": {"labels": {"v": version}}, "status": {"phase": phase}});
        let mut terminating = pod("Running", "1");
        terminating["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
        let pods =
            [pod("Running", "1"), pod("Running", "3"), pod("Running", "latest"), pod("Failed", "1"), terminating];
        let old = "where: {field: .metadata.labels.v, below: '2'}";
        // The columns are for an old pod, a new one, one that cannot be compared, a failed one and a terminating one.
        for (options, expected) in [
            ("for: absent".into(), "Blocks Blocks Blocks Ignored Blocks"),
            (format!("for: absent, {old}"), "Blocks Ignored Blocks Ignored Blocks"),
            (
                "for: absent, where: {field: .status.phase, equals: Failed}".into(),
                "Ignored Ignored Ignored Blocks Ignored",
            ),
            (format!("for: exists, {old}"), "Satisfies FallsShort FallsShort Satisfies Ignored"),
            ("condition: Ready".into(), "MustBeReady MustBeReady MustBeReady Ignored Ignored"),
            (old.to_owned(), "MustBeReady Blocks Blocks Ignored Ignored"),
        ] {
            let waits =
                wait_targets(&[format!("{{target: pod, selector: a, {options}}}")], Namespace::default()).unwrap();
            let Wait::Selected { target, goal } = &waits[0] else { panic!("{options} selects no set") };
            let object = ObjectRef::new(kinds::POD, &Namespace::default(), Name::fixed("a"));
            let effects = pods.clone().map(|pod| format!("{:?}", effect_of(target, goal, &object, &Object(pod))));
            assert_eq!(effects.each_ref().map(|text| text.split('(').next().unwrap()).join(" "), expected, "{options}");
        }
    }
}
