//! Why a pod is not ready. No I/O.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus};

use super::{
    Object,
    view::{
        pod,
        status::{Condition, details},
    },
};

/// How likely a pod is to become ready without help. Later variants are more useful to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// The pod is being scheduled or started, or it is a Job's pod that is still working.
    Moving,
    /// The pod is running but is not ready, so it may be either slow or broken.
    Unready,
    /// The pod will not become ready until someone fixes something.
    Stuck,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub outlook: Outlook,
    pub cause: String,
}

/// Returns `None` for a healthy pod. Termination messages are left out, because they may contain secrets.
pub fn diagnose(pod: &Object) -> Option<Diagnosis> {
    let status = pod::status(pod);
    let phase = status.phase.unwrap_or_default();
    let is_ready = Condition::of(pod, "Ready").is_some_and(|ready| ready.status == "True");
    if is_ready || pod.is_terminating() || phase == "Succeeded" {
        return None;
    }
    let containers = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
    // `max_by_key` picks the last of equals, but the first container is the one that blocks the others.
    let worst = containers.rev().filter_map(diagnose_container).max_by_key(|(outlook, _)| *outlook);
    let (outlook, state) = match (Condition::if_false(pod, "PodScheduled"), worst) {
        (Some(unscheduled), _) => (Outlook::Stuck, format!(" is unschedulable{}", unscheduled.details())),
        (None, Some((Outlook::Stuck, state))) => (Outlook::Stuck, state),
        _ if let Some(details) = failure_details(pod) => (Outlook::Stuck, format!(" failed{details}")),
        (None, Some(worst)) => worst,
        (None, None) if phase == "Running" => (Outlook::Unready, " has a readiness gate that is not met".into()),
        (None, None) => (Outlook::Moving, " is starting".into()),
    };
    Some(Diagnosis { outlook, cause: format!("pod {}{state}", pod.name()) })
}

/// The reason and the message of a pod in the phase `Failed`.
pub fn failure_details(pod: &Object) -> Option<String> {
    let status = pod::status(pod);
    (status.phase? == "Failed").then(|| details(status.reason.as_deref(), status.message.as_deref()))
}

fn diagnose_container(status: ContainerStatus) -> Option<(Outlook, String)> {
    let state = status.state.unwrap_or_default();
    let exit = state.terminated.or(status.last_state.and_then(|last| last.terminated));
    let waiting = state.waiting.unwrap_or_default();
    let reason = waiting.reason.unwrap_or_default();
    let message = waiting.message.unwrap_or_default();
    let exited =
        |exit: ContainerStateTerminated| format!("exit code {} ({})", exit.exit_code, exit.reason.unwrap_or_default());
    let (outlook, text) = match (reason.as_str(), exit) {
        _ if status.ready => return None,
        // The kubelet alternates between these two reasons, so they get one message that does not keep changing.
        ("ErrImagePull" | "ImagePullBackOff", _) => (Outlook::Stuck, format!("is in ImagePullBackOff: {message}")),
        ("" | "CrashLoopBackOff", Some(exit)) if status.restart_count > 0 || !reason.is_empty() => {
            (Outlook::Stuck, format!("is in CrashLoopBackOff, with {}", exited(exit)))
        }
        ("", Some(exit)) if exit.exit_code == 0 => return None,
        ("", Some(exit)) => (Outlook::Stuck, format!("ended with {}", exited(exit))),
        ("", None) => (Outlook::Unready, "is running, and is not ready".into()),
        ("ContainerCreating" | "PodInitializing", _) => (Outlook::Moving, "is being created".into()),
        _ => (Outlook::Stuck, format!("cannot start{}", details(Some(&reason), Some(&message)))),
    };
    Some((outlook, format!(": container {} {text}", status.name)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_container_that_holds_the_others_up_is_the_one_named() {
        let waiting = |name, reason| json!({"name": name, "state": {"waiting": {"reason": reason}}});
        let ended = |code, restarts| json!({"name": "init", "restartCount": restarts, "state": {"terminated": {"exitCode": code, "reason": "Error", "message": "hunter2"}}});
        for (init, main, outlook, expected) in [
            (ended(0, 0), "ContainerCreating", Outlook::Moving, "main is being created"),
            (ended(7, 2), "PodInitializing", Outlook::Stuck, "init is in CrashLoopBackOff, with exit code 7 (Error)"),
            (ended(7, 0), "PodInitializing", Outlook::Stuck, "init ended with exit code 7 (Error)"),
            (waiting("init", "ErrImagePull"), "PodInitializing", Outlook::Stuck, "init is in ImagePullBackOff: "),
            (ended(0, 0), "InvalidImageName", Outlook::Stuck, "main cannot start: InvalidImageName"),
        ] {
            let status = json!({"initContainerStatuses": [init], "containerStatuses": [waiting("main", main)]});
            let found = diagnose(&Object(json!({"metadata": {"name": "a"}, "status": status})));
            assert_eq!(found, Some(Diagnosis { outlook, cause: format!("pod a: container {expected}") }));
        }
    }
}
