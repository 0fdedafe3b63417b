//! Whether an object, as read, is ready. No I/O.

use super::{
    DataKey, Fields, Object, ObjectRef, kinds, pod_diagnosis,
    view::status::{Condition, Rollout, job_status, paused_state},
};
use crate::failure::{Failure, Result};

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Exists,
    Condition(String),
    RolledOut,
    Complete,
    HasEndpoint,
    Served,
    HasData(Vec<DataKey>),
}

/// Explains why the object is not ready, or returns `None` if it is. An error means that it never will be.
pub fn why_not_ready(object: &ObjectRef, live: &Object, readiness: &Readiness) -> Result<Option<String>> {
    let obstacle = match readiness {
        // A complete Job counts even if it is terminating, since `ttlSecondsAfterFinished: 0` deletes it at once.
        Readiness::Complete if why_condition_unmet(live, "Complete").is_none() => None,
        _ if live.is_terminating() => Some("it is being deleted".into()),
        Readiness::Exists | Readiness::HasEndpoint => None,
        Readiness::Condition(kind)
            if kind == "Ready"
                && let Some(busy) = Condition::if_true(live, "Reconciling") =>
        {
            why_condition_unmet(live, kind).or(Some(format!("it is still reconciling{}", busy.details())))
        }
        Readiness::Condition(kind) => why_condition_unmet(live, kind),
        Readiness::RolledOut => rollout(object, live, Pods::Due),
        Readiness::Complete => Some(format!("not complete; {} pods active", job_status(live).active.unwrap_or(0))),
        Readiness::Served => {
            check_names_accepted(object, live)?;
            why_condition_unmet(live, "Established")
        }
        Readiness::HasData(keys) => {
            let filled =
                || live["data"].entries().chain(live["binaryData"].entries()).filter(|(_, value)| *value != "");
            let lacking = keys.iter().find(|key| !filled().any(|(name, _)| *name == ***key));
            let if_empty = filled().next().is_none().then(|| "it has no data".into());
            lacking.map(|key| format!("it has no data under {key}")).or(if_empty)
        }
    };
    let Some(obstacle) = obstacle else { return Ok(None) };
    check_not_failed(object, live)?;
    Ok(Some(paused_state(live).map(|state| format!("it is {state}; ")).unwrap_or_default() + &obstacle))
}

/// Fails if the object's controller has given up on its current generation.
fn check_not_failed(object: &ObjectRef, live: &Object) -> Result<()> {
    let kind = &object.resource;
    let look = format!("look at `kubectl describe {object}`, fix it, and run again");
    let logs = format!("read its log with `kubectl logs {object}`, fix it, and run again");
    let (cause, remedy) = if kind.is(&kinds::JOB)
        && let Some(failed) = Condition::if_true(live, "Failed").or(Condition::if_true(live, "FailureTarget"))
    {
        (format!("the Job failed{}", failed.details()), logs)
    } else if kind.is(&kinds::POD)
        && let Some(details) = pod_diagnosis::failure_details(live)
    {
        (format!("the pod failed{details}"), logs)
    } else if kind.is(&kinds::DEPLOYMENT)
        && let Some(progress @ Condition { reason: "ProgressDeadlineExceeded", outdated_generation: None, .. }) =
            Condition::of(live, "Progressing")
    {
        (format!("its rollout failed{}", progress.details()), look)
    } else if let Some(stalled) = Condition::if_true(live, "Stalled") {
        (format!("it is Stalled{}", stalled.details()), look)
    } else {
        return Ok(());
    };
    Err(Failure::refused(object, cause, remedy))
}

pub fn check_names_accepted(object: &ObjectRef, crd: &Object) -> Result<()> {
    let Some(refusal) = Condition::if_false(crd, "NamesAccepted") else { return Ok(()) };
    let cause = format!("its names clash with another CRD's in the same group{}", refusal.details());
    Err(Failure::refused(object, cause, "change the name that is taken, or remove the other CRD"))
}

/// Explains why the condition does not count as true, or returns `None` if it does.
pub fn why_condition_unmet(live: &Object, kind: &str) -> Option<String> {
    let Some(condition) = Condition::of(live, kind) else { return Some(format!("it has no {kind} condition yet")) };
    if condition.status == "True" {
        Some(format!("{kind} is true only of the older generation {}", condition.outdated_generation?))
    } else {
        Some(format!("{kind} is {}{}", condition.status, condition.details()))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    All,
    /// Every pod except those that `OnDelete` or a partition deliberately leaves at the old revision.
    Due,
}

/// Why the current generation of a workload is not rolled out and available.
pub fn rollout(object: &ObjectRef, live: &Object, pods: Pods) -> Option<String> {
    let Rollout { observed_generation, wanted, total, updated, available, held_back } =
        Rollout::of(&object.resource, live);
    if observed_generation < live.generation() {
        return Some(format!("its controller has not seen generation {} yet", live.generation()));
    }
    let failure = Condition::of(live, "ReplicaFailure").filter(|failure| failure.status == "True");
    let stuck = failure.or(Condition::if_false(live, "Progressing")).map(Condition::details);
    let shortfall = if updated < wanted.saturating_sub(if pods == Pods::All { 0 } else { held_back }) {
        format!("{updated} of {wanted} pods are updated")
    } else if total > wanted && available < total {
        // Old pods remain until the new ones are available, so the message is about the new pods.
        let new = available.saturating_sub(total.saturating_sub(updated)).max(0);
        format!("{new} of {updated} new pods are available")
    } else if total > wanted {
        format!("{} old pods are still there", total.saturating_sub(wanted))
    } else if available < wanted {
        format!("{available} of {wanted} pods are available")
    } else {
        return None;
    };
    Some(shortfall + &stuck.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::{Name, Namespace, Resource};

    fn obstacle(resource: Resource, spec: &Value, status: &Value) -> Option<String> {
        let live = Object(json!({"metadata": {"generation": 2}, "spec": spec, "status": status}));
        rollout(&ObjectRef::new(resource, &Namespace::default(), Name::fixed("a")), &live, Pods::Due)
    }

    #[test]
    fn the_available_pods_of_an_old_revision_do_not_count() {
        let one = json!({"replicas": 1});
        let stale = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
        assert!(obstacle(kinds::DEPLOYMENT, &one, &stale).unwrap().contains("generation 2"));
        let surging = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 1});
        assert_eq!(obstacle(kinds::DEPLOYMENT, &one, &surging).unwrap(), "0 of 1 new pods are available");
        let leaving = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 2});
        assert_eq!(obstacle(kinds::DEPLOYMENT, &one, &leaving).unwrap(), "1 old pods are still there");
    }

    #[test]
    fn pods_that_a_strategy_holds_back_are_not_awaited() {
        let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1, "availableReplicas": 3});
        let with =
            |strategy| obstacle(kinds::STATEFUL_SET, &json!({"replicas": 3, "updateStrategy": strategy}), &status);
        assert_eq!(with(json!({"rollingUpdate": {"partition": 2}})), None);
        assert_eq!(with(json!({"type": "OnDelete"})), None);
        assert_eq!(with(json!({})).unwrap(), "1 of 3 pods are updated");
    }

    #[test]
    fn conditions_count_only_for_the_current_generation() {
        let object = ObjectRef::new(kinds::DEPLOYMENT, &Namespace::default(), Name::fixed("a"));
        let is =
            |kind: &str, generation: Value| json!({"type": kind, "status": "True", "observedGeneration": generation});
        let timed_out = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        for (observed, conditions, expected) in [
            (json!(2), json!([is("Ready", Value::Null)]), "Ok(None)"),
            (json!("5d8f7c"), json!([is("Ready", Value::Null)]), "Ok(None)"),
            (Value::Null, json!([is("Ready", 1.into())]), "older generation 1"),
            (json!("1"), json!([is("Ready", Value::Null)]), "older generation 1"),
            (json!(1), json!([is("Ready", 2.into())]), "older generation 1"),
            (json!(2), json!([is("Ready", 2.into()), is("Reconciling", 2.into())]), "still reconciling"),
            (json!(2), json!([is("Stalled", 2.into())]), "it is Stalled"),
            (json!(1), json!([is("Stalled", Value::Null)]), "no Ready condition"),
            (json!(2), json!([timed_out]), "its rollout failed"),
            (json!(1), json!([timed_out]), "no Ready condition"),
        ] {
            let status = json!({"observedGeneration": observed, "conditions": conditions});
            let live = Object(json!({"metadata": {"generation": 2}, "status": status}));
            let found = format!("{:?}", super::why_not_ready(&object, &live, &Readiness::Condition("Ready".into())));
            assert!(found.contains(expected), "{status}: {found}");
        }
    }
}
