//! Finds deadlocks, in which the plan, Helm or Argo CD waits for something that is only created later.

use super::{release::LintContext, targets, targets::NamedTarget};
use crate::{
    k8s::{ObjectRef, kinds},
    plan::footprint::Phase,
    plan::lint::late_text_sources,
    plan::lint::{Problem, Severity},
    workstation::chart::{
        item::{Item, ItemOrigin},
        pod::Pod,
    },
};

/// Something that a pod needs, and that only the post Job provides.
struct LateDependency {
    object: ObjectRef,
    /// The index of the stage that provides it. `None` means that it comes before the first stage.
    stage: Option<usize>,
    /// False if the pod can start without it, although the pod may then never become ready.
    is_certain: bool,
}

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    problems.extend(late_text_sources(release.plan()));
    let named: Vec<_> = targets::named_targets(release).into_iter().filter(|target| target.blocks).collect();
    if let Some(job) = release.job(Phase::Pre).filter(|job| job.hook().is_some()) {
        check_pre_dependencies(release, job, &named, problems);
    }
    let Some(job) = release.job(Phase::Post) else { return };
    for target in named.iter().filter(|target| target.phase == Phase::Post) {
        problems.extend(runs_after_post_job(release, job, target));
    }
    let workloads = release.chart.pods().filter(|pod| pod.owner.is_release_object());
    for pod in workloads.filter(|pod| pod.owner.object.resource.kind != "CronJob") {
        let late = late_dependencies(release, pod);
        problems.extend(late.iter().find_map(|late| workload_deadlock(release, pod.owner, late, &named)));
    }
}

fn check_pre_dependencies(release: LintContext, job: &Item, named: &[NamedTarget], problems: &mut Vec<Problem>) {
    let awaited = named.iter().filter(|target| target.phase == Phase::Pre);
    for item in awaited.filter_map(|target| release.release_object(&target.object)) {
        let cause = "a deadlock at the first install: a stage of pre waits for it, and Helm creates it only after pre";
        problems.push(Severity::Error.at(item, cause, "move the wait to post, or give its stage a `giveUpAfter`"));
    }
    for secret in release.plan().secrets.iter().filter(|secret| !secret.follows_certificate) {
        for item in secret.sources().iter().filter_map(|source| release.release_object(source)) {
            let cause =
                format!("a text of {} refers to it in pre, and Helm creates it only after that", secret.object.name);
            problems.push(Severity::Error.at(item, cause, "move it into `secrets` too"));
        }
    }
    let made: Vec<_> = release.plan().footprint.created().map(|reference| release.chart.resolve(&reference)).collect();
    for pod in release.chart.pods().filter(|pod| pod.owner.runs_at("pre-install") && pod.owner.runs_before(job)) {
        if let Some(need) = pod.required_objects().iter().find(|need| made.contains(need)) {
            let cause =
                format!("a deadlock: this hook needs {}, and runs before the plan has created it", need.short_name());
            let remedy = format!("give it a helm.sh/hook-weight above {}", job.weight());
            problems.push(Severity::Error.at(pod.owner, cause, remedy));
        }
    }
}

fn runs_after_post_job(release: LintContext, job: &Item, target: &NamedTarget) -> Option<Problem> {
    let item = release.find(&target.object)?;
    let deadlock = |cause: &str, remedy: &str| Some(Severity::Error.at(item, cause, remedy));
    if let ItemOrigin::Stage(applied) = item.origin
        && target.stage.is_some_and(|awaited| awaited <= applied)
        && release.release_object(&item.object).is_none()
    {
        deadlock("a deadlock: the plan waits for it before it applies it", "wait for it in a later stage")
    } else if let Some(beside) = job_beside_the_release(release, target.stage)
        && item.is_release_object()
        && item.wave() > beside.wave()
    {
        let wave = item.wave();
        let waves = format!("{} waits for it in wave {}", beside.object.short_name(), beside.wave());
        let remedy = format!("set argocd.argoproj.io/sync-wave to {wave} under jobs.post.annotations");
        // The early Job gives up at its deadline, and the sync then goes on.
        let is_final = beside.is_object(&job.object);
        let harm = if is_final { "a deadlock" } else { "a long delay" };
        let cause = format!("{harm} between sync waves: it is in wave {wave}, and {waves}");
        Some(Severity::error_if(is_final).at(item, cause, remedy))
    } else if item.runs_at("post-install") && job.runs_at("post-install") && !item.runs_before(job) {
        let remedy = format!("give it a helm.sh/hook-weight below {}", job.weight());
        deadlock("a deadlock: the post Job waits for it, and Helm runs this hook only after that Job", &remedy)
    } else {
        None
    }
}

fn late_dependencies(release: LintContext, pod: Pod) -> Vec<LateDependency> {
    let needs = pod.required_objects();
    let mut late = Vec::new();
    for item in &release.own.items {
        let ItemOrigin::Stage(index) = item.origin else { continue };
        for object in item.requested_secret().into_iter().chain([item.object.clone()]) {
            let is_certain = needs.contains(&object) && release.chart.find(&object).is_none();
            if is_certain || item.is(&kinds::CLUSTER_SPIFFE_ID) && pod.uses_spiffe() {
                late.push(LateDependency { object, stage: Some(index), is_certain });
            }
        }
    }
    for certificate in &release.plan().certificates {
        if certificate.is_only_filled() && needs.contains(&certificate.secret) {
            late.push(LateDependency { object: certificate.secret.clone(), stage: None, is_certain: false });
        }
        for target in certificate.inject.iter().filter(|target| target.is_deferred && needs.contains(&target.object)) {
            let is_certain = release.chart.find(&target.object).is_none();
            late.push(LateDependency { object: target.object.clone(), stage: None, is_certain });
        }
    }
    late.sort_by_key(|late| !late.is_certain);
    late
}

fn workload_deadlock(
    release: LintContext,
    workload: &Item,
    late: &LateDependency,
    named: &[NamedTarget],
) -> Option<Problem> {
    let verb = if late.is_certain { "cannot start without" } else { "may not be ready without" };
    let need = format!("it {verb} {}", late.object.short_name());
    let is_too_soon = |target: &&NamedTarget| {
        target.phase == Phase::Post && workload.is_object(&target.object) && target.stage <= late.stage
    };
    let deadlock = |cause: String, remedy: &str| Some(Severity::error_if(late.is_certain).at(workload, cause, remedy));
    let wave = workload.wave();
    let provider = job_beside_the_release(release, late.stage);
    let jobs_wave = provider.map(Item::wave).unwrap_or_default();
    if let Some(stage) = named.iter().find(is_too_soon).and_then(|target| target.stage) {
        let cause = format!("a deadlock: {need}, which is applied only after stage {} has waited for it", stage + 1);
        deadlock(cause, "apply that in an earlier stage")
    } else if provider.is_none() {
        let late = "which the post hook provides only once every pod is ready";
        let remedy = "apply that before the first patch or delete of post, or move those to pre";
        deadlock(format!("a deadlock under --wait, Flux and Argo CD: {need}, {late}"), remedy)
    } else if wave < jobs_wave {
        let late = format!("which the plan provides in wave {jobs_wave}");
        let remedy = format!("give it argocd.argoproj.io/sync-wave {jobs_wave} or later");
        deadlock(format!("a deadlock between sync waves: it is in wave {wave}, and {need}, {late}"), &remedy)
    } else {
        None
    }
}

/// The Job that runs this stage, or injects the CAs, without waiting for the release's workloads.
fn job_beside_the_release(release: LintContext<'_>, stage: Option<usize>) -> Option<&Item> {
    let is_early = stage.is_none_or(|stage| release.plan().early_stages().any(|(index, _)| index == stage));
    let early = release.own.early_job.as_ref().and_then(|job| release.chart.find(job));
    release.job(Phase::Post).filter(|job| job.hook().is_none()).or(if is_early { early } else { None })
}
