//! Why a pod is not ready. No I/O.

use serde_json::Value;

use super::{Fields, Object, readiness::reason};

/// In order of how much each says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// It is being scheduled or made, or for a Job, is at work.
    Moving,
    /// It runs, and may be either slow or broken.
    Unready,
    /// It will stay as it is until someone mends something.
    Stuck,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub outlook: Outlook,
    pub cause: String,
}

/// `None` if nothing is the matter. A termination message is left out, since a program may put anything there.
pub fn diagnose(pod: &Object) -> Option<Diagnosis> {
    let status = &pod["status"];
    let is_ready = pod.condition("Ready").is_some_and(|it| it["status"] == "True");
    if is_ready || pod.is_terminating() || status["phase"] == "Succeeded" {
        return None;
    }
    let containers = ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|key| status[key].items());
    // Reversed, since the last of equals is picked, and the first container is the one that holds the others up.
    let worst = containers.rev().filter_map(container).max_by_key(|(outlook, _)| *outlook);
    let (outlook, state) = match (pod.condition("PodScheduled").filter(|it| it["status"] == "False"), worst) {
        (Some(unscheduled), _) => (Outlook::Stuck, format!(" is unschedulable{}", reason(unscheduled))),
        (None, Some((Outlook::Stuck, state))) => (Outlook::Stuck, state),
        _ if status["phase"] == "Failed" => (Outlook::Stuck, format!(" failed{}", reason(status))),
        (None, Some(worst)) => worst,
        (None, None) if status["phase"] == "Running" => {
            (Outlook::Unready, " has a readiness gate that is not met".into())
        }
        (None, None) => (Outlook::Moving, " is starting".into()),
    };
    Some(Diagnosis { outlook, cause: format!("pod {}{state}", pod.name()) })
}

fn container(status: &Value) -> Option<(Outlook, String)> {
    let (state, waiting) = (&status["state"], &status["state"]["waiting"]);
    let exit = state.get("terminated").or(status["lastState"].get("terminated"));
    let exited = |exit: &Value| format!("exit code {} ({})", exit["exitCode"], exit["reason"].text());
    let has_restarted = status["restartCount"].number() > 0 || waiting["reason"] == "CrashLoopBackOff";
    let (outlook, text) = match (waiting["reason"].text(), exit) {
        _ if status["ready"] == true => return None,
        // The kubelet goes back and forth between these two.
        ("ErrImagePull" | "ImagePullBackOff", _) => {
            (Outlook::Stuck, format!("is in ImagePullBackOff: {}", waiting["message"].text()))
        }
        ("" | "CrashLoopBackOff", Some(exit)) if has_restarted => {
            (Outlook::Stuck, format!("is in CrashLoopBackOff, with {}", exited(exit)))
        }
        ("", Some(exit)) if exit["exitCode"] == 0 => return None,
        ("", Some(exit)) => (Outlook::Stuck, format!("ended with {}", exited(exit))),
        ("", None) => (Outlook::Unready, "is running, and is not ready".into()),
        ("ContainerCreating" | "PodInitializing", _) => (Outlook::Moving, "is being created".into()),
        _ => (Outlook::Stuck, format!("cannot start{}", reason(waiting))),
    };
    Some((outlook, format!(": container {} {text}", status["name"].text())))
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
