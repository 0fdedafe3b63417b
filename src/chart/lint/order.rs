//! Deadlocks: something that the plan waits for, or that Helm or Argo CD waits for, can only come later.

use super::{
    release::{Problem, Release, Severity},
    targets,
    targets::Named,
};
use crate::{
    chart::{
        item::{Item, Origin, short},
        pod::Pod,
    },
    k8s::{ObjectRef, kinds},
    plan::{certificate::Creation, footprint::Phase},
};

/// Something that a pod needs, and that only the post Job provides.
struct Late {
    object: ObjectRef,
    /// `None` is before the first stage.
    stage: Option<usize>,
    /// False if the pod starts without it, and only may not become ready.
    is_certain: bool,
}

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    let named: Vec<_> = targets::named(release).into_iter().filter(|it| it.blocks).collect();
    if let Some(job) = release.own.job(release.chart, Phase::Pre).filter(|job| job.hook().is_some()) {
        before_the_release(release, job, &named, problems);
    }
    let Some(job) = release.own.job(release.chart, Phase::Post) else { return };
    for target in named.iter().filter(|it| it.phase == Phase::Post) {
        problems.extend(comes_after_the_job(release, job, target));
    }
    for pod in release.chart.pods().filter(|pod| pod.owner.is_ordinary() && pod.owner.object.resource.kind != "CronJob")
    {
        problems.extend(late_for(release, pod).iter().find_map(|late| starved(job, pod.owner, late, &named)));
    }
}

fn before_the_release(release: Release, job: &Item, named: &[Named], problems: &mut Vec<Problem>) {
    for item in named.iter().filter(|it| it.phase == Phase::Pre).filter_map(|it| release.ordinary(&it.object)) {
        let cause = "a deadlock at the first install: a stage of pre waits for it, and Helm makes it only after pre";
        problems.push(Severity::Error.at(item, cause, "move the wait to post, or give its stage a `giveUpAfter`"));
    }
    for secret in release.plan().secrets.iter().filter(|secret| !secret.follows_certificate) {
        for item in secret.sources().iter().filter_map(|source| release.ordinary(source)) {
            let cause =
                format!("a text of {} refers to it in pre, and Helm makes it only after that", secret.object.name);
            problems.push(Severity::Error.at(item, cause, "move it into `secrets` too"));
        }
    }
    let made: Vec<_> = release.plan().footprint.created().map(|it| release.chart.resolve(it)).collect();
    for pod in release.chart.pods().filter(|pod| pod.owner.runs_at("pre-install") && pod.owner.runs_before(job)) {
        if let Some(need) = pod.required_objects().iter().find(|need| made.contains(need)) {
            let cause = format!("a deadlock: this hook needs {}, and runs before the plan has made it", short(need));
            let remedy = format!("give it a helm.sh/hook-weight above {}", job.weight());
            problems.push(Severity::Error.at(pod.owner, cause, remedy));
        }
    }
}

fn comes_after_the_job(release: Release, job: &Item, target: &Named) -> Option<Problem> {
    let item = release.find(&target.object)?;
    let (cause, remedy) = match item.origin {
        Origin::Stage(applied)
            if target.stage.is_some_and(|awaited| awaited <= applied) && release.ordinary(&item.object).is_none() =>
        {
            (
                "a deadlock: the plan waits for it before it applies it".to_owned(),
                "wait for it in a later stage".to_owned(),
            )
        }
        _ if item.is_ordinary() && is_sync_hook(job) && item.wave() > job.wave() => (
            format!(
                "a deadlock between sync waves: it is in wave {}, and the post Job waits for it in wave {}",
                item.wave(),
                job.wave()
            ),
            format!("set argocd.argoproj.io/sync-wave to {} under jobs.post.annotations", item.wave()),
        ),
        _ if item.runs_at("post-install") && job.runs_at("post-install") && !item.runs_before(job) => (
            "a deadlock: the post Job waits for it, and Helm runs this hook only after that Job".into(),
            format!("give it a helm.sh/hook-weight below {}", job.weight()),
        ),
        _ => return None,
    };
    Some(Severity::Error.at(item, cause, remedy))
}

fn late_for(release: Release, pod: Pod) -> Vec<Late> {
    let (needs, mut late) = (pod.required_objects(), Vec::new());
    for item in &release.own.items {
        let Origin::Stage(index) = item.origin else { continue };
        for object in item.requested_secret().into_iter().chain([item.object.clone()]) {
            let is_certain = needs.contains(&object) && release.chart.find(&object).is_none();
            if is_certain || item.is(&kinds::CLUSTER_SPIFFE_ID) && pod.uses_spiffe() {
                late.push(Late { object, stage: Some(index), is_certain });
            }
        }
    }
    for certificate in &release.plan().certificates {
        let is_filled = certificate.managed().is_some_and(|it| it.creation == Creation::Never);
        if is_filled && needs.contains(&certificate.secret) {
            late.push(Late { object: certificate.secret.clone(), stage: None, is_certain: false });
        }
        for target in certificate.inject.iter().filter(|it| it.is_deferred && needs.contains(&it.object)) {
            late.push(Late {
                object: target.object.clone(),
                stage: None,
                is_certain: release.chart.find(&target.object).is_none(),
            });
        }
    }
    late.sort_by_key(|it| !it.is_certain);
    late
}

fn starved(job: &Item, workload: &Item, late: &Late, named: &[Named]) -> Option<Problem> {
    let need = format!(
        "it {} {}",
        if late.is_certain { "cannot start without" } else { "may not be ready without" },
        short(&late.object)
    );
    let is_too_soon = |it: &&Named| it.phase == Phase::Post && workload.is_at(&it.object) && it.stage <= late.stage;
    let (cause, remedy) = if let Some(stage) = named.iter().find(is_too_soon).and_then(|it| it.stage) {
        (
            format!("a deadlock: {need}, which is applied only after stage {} has waited for it", stage + 1),
            "apply that in an earlier stage".to_owned(),
        )
    } else if !is_sync_hook(job) {
        (
            format!(
                "a deadlock under --wait, Flux and Argo CD: {need}, which the post hook provides only once every pod is ready"
            ),
            "set jobs.post.mode to job, or under Argo CD to argocd".into(),
        )
    } else if workload.wave() < job.wave() {
        (
            format!(
                "a deadlock between sync waves: it is in wave {}, and {need}, which the post Job provides in wave {}",
                workload.wave(),
                job.wave()
            ),
            format!("give it argocd.argoproj.io/sync-wave {} or later", job.wave()),
        )
    } else {
        return None;
    };
    Some(Severity::error_if(late.is_certain).at(workload, cause, remedy))
}

/// The chart makes the post Job one in each mode in which it runs beside the release.
fn is_sync_hook(job: &Item) -> bool {
    job.body.annotation("argocd.argoproj.io/hook") == Some("Sync")
}
