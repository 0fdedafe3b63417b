//! Whether an object, as read, is ready. No I/O.

use std::net::IpAddr;

use serde_json::Value;

use super::name::DataKey;
use crate::{
    failure::{Failure, Result},
    k8s::{Fields, Object, ObjectRef, kinds},
};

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

/// Why it is not ready, if it is not. An error means that it never will be.
pub fn obstacle(object: &ObjectRef, live: &Object, readiness: &Readiness) -> Result<Option<String>> {
    Ok(match readiness {
        _ if live.is_terminating() => Some("it is being deleted".into()),
        Readiness::Exists | Readiness::HasEndpoint => None,
        Readiness::Condition(kind) => unmet(live, kind),
        Readiness::RolledOut => rollout(object, live, Pods::Due),
        Readiness::Complete => {
            if let Some(failed) = live.condition("Failed").filter(|failed| failed["status"] == "True") {
                let remedy = format!("read its log with `kubectl logs {object}`, mend it, and run again");
                return Err(Failure::refused(object, format!("the Job failed{}", reason(failed)), remedy));
            }
            unmet(live, "Complete").map(|_| format!("not complete; {} pods active", live["status"]["active"].number()))
        }
        Readiness::Served => {
            name_clash(object, live)?;
            unmet(live, "Established")
        }
        Readiness::HasData(keys) => {
            let filled =
                || live["data"].entries().chain(live["binaryData"].entries()).filter(|(_, value)| *value != "");
            let lacking = keys.iter().find(|key| !filled().any(|(name, _)| *name == ***key));
            lacking
                .map(|key| format!("it has no data under {key}"))
                .or(filled().next().is_none().then(|| "it has no data".into()))
        }
    })
}

pub fn name_clash(object: &ObjectRef, crd: &Object) -> Result<()> {
    match crd.condition("NamesAccepted").filter(|accepted| accepted["status"] == "False") {
        None => Ok(()),
        Some(accepted) => Err(Failure::refused(
            object,
            format!("its names clash with another CRD's in the same group{}", reason(accepted)),
            "change the name that is taken, or remove the other CRD",
        )),
    }
}

/// Why the condition does not count as true.
pub fn unmet(live: &Object, kind: &str) -> Option<String> {
    let Some(condition) = live.condition(kind) else { return Some(format!("it has no {kind} condition yet")) };
    let observed = condition["observedGeneration"].as_i64().or(live["status"]["observedGeneration"].as_i64());
    if condition["status"] == "True" {
        observed
            .filter(|it| *it < live.generation())
            .map(|it| format!("{kind} is true only of the older generation {it}"))
    } else {
        Some(format!("{kind} is {}{}", condition["status"].text(), reason(condition)))
    }
}

fn reason(condition: &Value) -> String {
    let parts = [&condition["reason"], &condition["message"]].map(Fields::text);
    parts.iter().filter(|part| !part.is_empty()).flat_map(|part| [": ", part]).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    All,
    /// Not those that `OnDelete` or a partition leaves at the old revision on purpose.
    Due,
}

/// Why the current generation of a workload is not rolled out and available.
pub fn rollout(object: &ObjectRef, live: &Object, pods: Pods) -> Option<String> {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |key: &str| status[key].number();
    if count("observedGeneration") < live.generation() {
        return Some(format!("its controller has not seen generation {} yet", live.generation()));
    }
    let [wanted, total, updated, available] = if object.resource.is(&kinds::DAEMON_SET) {
        ["desiredNumberScheduled", "desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"].map(count)
    } else {
        [
            spec["replicas"].as_i64().unwrap_or(1),
            count("replicas"),
            count("updatedReplicas"),
            count("availableReplicas"),
        ]
    };
    let strategy = &spec["updateStrategy"];
    let held = if pods == Pods::All {
        0
    } else if strategy["type"] == "OnDelete" {
        wanted
    } else {
        strategy["rollingUpdate"]["partition"].number()
    };
    let stuck = ["ReplicaFailure", "Progressing"]
        .iter()
        .zip(["True", "False"])
        .find_map(|(kind, bad)| live.condition(kind).filter(|condition| condition["status"] == bad).map(reason));
    let shortfall = if updated < wanted.saturating_sub(held) {
        format!("{updated} of {wanted} pods are updated")
    } else if total > wanted {
        format!("{} old pods are still there", total.saturating_sub(wanted))
    } else if available < wanted {
        format!("{available} of {wanted} pods are available")
    } else {
        return None;
    };
    Some(shortfall + &stuck.unwrap_or_default())
}

/// The ready addresses of an EndpointSlice. The API defines an absent `ready` as true.
pub fn addresses(slice: &Object) -> impl Iterator<Item = IpAddr> {
    let ready = slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
    ready.filter_map(|endpoint| endpoint["addresses"][0].text().parse().ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        assert_eq!(obstacle(kinds::DEPLOYMENT, &one, &surging).unwrap(), "1 old pods are still there");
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
    fn a_condition_about_an_older_generation_is_not_met() {
        let conditions = json!([{"type": "Ready", "status": "True", "observedGeneration": 1}]);
        let live = Object(json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}}));
        assert!(unmet(&live, "ready").unwrap().contains("older generation 1"));
    }
}
