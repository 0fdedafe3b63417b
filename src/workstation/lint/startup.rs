//! Finds the pods of hookwright that cannot start: a hook that needs what is not there yet or any more, and an init
//! container that its pod would run as root.

use super::release::LintContext;
use crate::{
    k8s::{ObjectRef, ownership::HELM_KEEP, view::pod::Container},
    plan::footprint::Phase,
    plan::lint::{Problem, Severity},
    workstation::chart::{
        item::{Item, ItemOrigin},
        pod::Pod,
    },
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let own_pods = release.chart.items.iter().filter(|item| item.is_from_hookwright_chart()).filter_map(Pod::of);
    for pod in own_pods.filter(|pod| pod.owner.runs_at("pre-install")) {
        for (need, severity) in needs(pod) {
            if let Some(source) = later_source(release, pod.owner, &need) {
                let cause = format!("its pod needs {}, which {source} creates only after this hook", need.short_name());
                let remedy = format!(
                    "leave it out of hookwright's values, or make it a pre-install and pre-upgrade hook with a weight below {}",
                    pod.owner.weight()
                );
                problems.push(severity.at(pod.owner, cause, remedy));
            }
        }
    }
    if let Some(pod) = release.job(Phase::PostCleanup).and_then(Pod::of) {
        let is_deleted = |item: &Item| !item.is_from_hookwright_chart() && item.body.annotation(HELM_KEEP).is_none();
        for (need, severity) in needs(pod).filter(|(need, _)| release.release_object(need).is_some_and(is_deleted)) {
            let cause = format!("its pod needs {}, which Helm has deleted by then", need.short_name());
            problems.push(severity.at(pod.owner, cause, "leave it out of the values under jobs.postCleanup"));
        }
    }
    for pod in release.chart.pods() {
        let is_wait = |container: &&Container| container.arguments.first().is_some_and(|command| command == "wait");
        if pod.template.containers.iter().filter(is_wait).any(|container| container.is_refused_as_root) {
            let cause = "its init container that waits has runAsNonRoot and takes runAsUser: 0 from the pod, so it cannot start";
            problems.push(Severity::Error.at(
                pod.owner,
                cause,
                "give hookwright.waitContainer a `runAsUser`, such as 65532",
            ));
        }
    }
}

/// A pod can start without a pull secret if its image is public.
fn needs(pod: Pod) -> impl Iterator<Item = (ObjectRef, Severity)> {
    let required = pod.required_objects().into_iter().map(|need| (need, Severity::Error));
    required.chain(pod.pull_secrets().map(|secret| (secret, Severity::Warning)))
}

/// Who creates the object, if that happens only after `hook` has finished.
fn later_source(release: LintContext, hook: &Item, need: &ObjectRef) -> Option<&'static str> {
    let provides = |item: &&Item| item.is_object(need) || item.requested_secret().as_ref() == Some(need);
    let is_earlier = |item: &Item| item.runs_at("pre-install") && item.runs_before(hook);
    let sources: Vec<_> = release.items().filter(provides).collect();
    if sources.iter().any(|item| is_earlier(item)) {
        None
    } else if sources.iter().any(|item| matches!(item.origin, ItemOrigin::Template(_))) {
        Some("the chart")
    } else {
        let is_own_job = release.job(Phase::Pre).is_some_and(|job| job.is_object(&hook.object));
        (is_own_job && release.plan().footprint.created().any(|made| made.refers_to(need))).then_some("the plan")
    }
}
