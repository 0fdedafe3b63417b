//! What controllers report about an object: its conditions, the progress of a rollout, and Events.

use k8s_openapi::api::{
    apps::v1::{DaemonSetStatus, DeploymentStatus, StatefulSetUpdateStrategy},
    batch::v1::JobStatus,
    core::v1::Event,
};
use serde_json::Value;

use super::{object::Object, parse::typed};
use crate::k8s::{Fields, Resource, kinds};

/// A custom resource may give its conditions any shape, so this does not use the strict type of k8s-openapi.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    /// The generation that the condition describes, if that is not the object's current generation.
    pub outdated_generation: Option<i64>,
}

impl<'a> Condition<'a> {
    /// As in kstatus, a condition is current unless another generation is named, whether as a number or as text:
    /// <https://github.com/kubernetes-sigs/cli-utils/tree/master/pkg/kstatus>
    pub fn of(live: &'a Object, kind: &str) -> Option<Self> {
        let status = &live["status"];
        let found =
            status["conditions"].items().iter().find(|entry| entry["type"].text().eq_ignore_ascii_case(kind))?;
        let number = |value: &Value| value.as_i64().or_else(|| value.text().parse().ok());
        let mut observed = [found, status].into_iter().filter_map(|holder| number(&holder["observedGeneration"]));
        let current = live["metadata"]["generation"].as_i64();
        Some(Self {
            status: found["status"].text(),
            reason: found["reason"].text(),
            message: found["message"].text(),
            outdated_generation: current.and_then(|current| observed.find(|generation| *generation != current)),
        })
    }

    /// The condition, if it is true of the object's current generation.
    pub fn if_true(live: &'a Object, kind: &str) -> Option<Self> {
        Self::of(live, kind).filter(|condition| condition.status == "True" && condition.outdated_generation.is_none())
    }

    pub fn if_false(live: &'a Object, kind: &str) -> Option<Self> {
        Self::of(live, kind).filter(|condition| condition.status == "False")
    }

    pub fn details(self) -> String {
        details(Some(self.reason), Some(self.message))
    }
}

/// Formats `: REASON: MESSAGE` for the end of a sentence, and leaves out whichever part is empty.
pub fn details(reason: Option<&str>, message: Option<&str>) -> String {
    [reason, message].into_iter().flatten().filter(|part| !part.is_empty()).flat_map(|part| [": ", part]).collect()
}

/// Returns `paused` or `suspended` if someone has told the object's controller to stop working on it.
pub fn paused_state(live: &Object) -> Option<&'static str> {
    match (&live["spec"]["paused"], &live["spec"]["suspend"]) {
        (Value::Bool(true), _) => Some("paused"),
        (_, Value::Bool(true)) => Some("suspended"),
        _ => None,
    }
}

/// How many pods a Deployment, a StatefulSet or a DaemonSet has in each state.
pub struct Rollout {
    pub observed_generation: i64,
    pub wanted: i32,
    pub total: i32,
    pub updated: i32,
    pub available: i32,
    /// The pods that `OnDelete` or a partition leaves at the old revision on purpose.
    pub held_back: i32,
}

impl Rollout {
    pub fn of(resource: &Resource, live: &Object) -> Self {
        // A StatefulSet's status has the same names for these counts as a Deployment's.
        let status: DeploymentStatus = typed(&live["status"]);
        let counts = if resource.is(&kinds::DAEMON_SET) {
            let status: DaemonSetStatus = typed(&live["status"]);
            let wanted = Some(status.desired_number_scheduled);
            [wanted, wanted, status.updated_number_scheduled, status.number_available]
        } else {
            let wanted = typed::<Option<i32>>(&live["spec"]["replicas"]).or(Some(1));
            [wanted, status.replicas, status.updated_replicas, status.available_replicas]
        };
        let [wanted, total, updated, available] = counts.map(Option::unwrap_or_default);
        let strategy: StatefulSetUpdateStrategy = typed(&live["spec"]["updateStrategy"]);
        let partition = strategy.rolling_update.and_then(|update| update.partition).unwrap_or_default();
        let held_back = if strategy.type_.as_deref() == Some("OnDelete") { wanted } else { partition };
        let observed_generation = status.observed_generation.unwrap_or_default();
        Self { observed_generation, wanted, total, updated, available, held_back }
    }
}

pub fn job_status(job: &Object) -> JobStatus {
    typed(&job["status"])
}

pub fn event(event: &Object) -> Event {
    typed(event)
}
