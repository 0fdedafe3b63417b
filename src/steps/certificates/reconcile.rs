//! The reconcile loop for certificates: read, decide on a round of writes, make them, and repeat until none is left.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{
    change::Change,
    observed::{AllowedChanges, DueTargets, Observed, Times},
    rotation, servers,
    target::InjectionTarget,
};
use crate::{
    cluster::{Action, ApiError, Awaited, Extent, Fault, Precondition, RetryPolicy, Write},
    concurrency::{AT_ONCE, each},
    duration::GoDuration,
    failure::{Class, Failure, Finding, Result},
    k8s::{ObjectRef, kinds, view::crd::without_schemas},
    plan::{Certificate, CrdBundles, Operation, Plan, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
    warning::{Warning, fail_unless_excused},
};

/// No rotation needs nearly this many rounds. If the limit is reached, something else is undoing our writes.
const MAX_ROUNDS: usize = 100;
const REINJECT_EVERY: Duration = Duration::from_secs(1);

/// What the plan asks for and a reconcile could not do. The caller finishes its own work before it fails on that.
#[must_use]
#[derive(Default)]
pub struct Shortfalls(Vec<Failure>);

impl Shortfalls {
    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Records the failure of other work, which must not stop a rotation halfway.
    pub fn note(&mut self, result: Result<()>) {
        self.0.extend(result.err());
    }

    pub fn fail_unless_excused(self, excuse: Option<Warning>) -> Result<()> {
        Failure::combined(self.0).map_or(Ok(()), |failure| fail_unless_excused(excuse, failure))
    }
}

/// Injects existing CAs into existing webhooks, and writes nothing else.
pub async fn repair_bundles(run: &Run, plan: &Plan) -> Result<()> {
    // Only CRD checks and refusals read through a conversion webhook before `prepare`, which repairs bundles anyway.
    let has_reads =
        !plan.crds.is_empty() || plan.stages.iter().any(|stage| !stage.apply.is_empty() || !stage.refuse.is_empty());
    if has_reads && plan.targets().any(|target| target.key.is_none()) {
        run.progress().enter("certificates");
        // `prepare` or `reconcile` follows, and finds the same shortfalls.
        drop(Reconciler::new(run, plan, AllowedChanges::Repair, DueTargets::NONE).converge().await?);
    }
    Ok(())
}

/// Makes only the changes that keep the old release working. Returns the CA bundle for each CRD that is a target.
pub async fn prepare(run: &Run, plan: &Plan) -> Result<CrdBundles> {
    run.progress().enter("certificates");
    let mut reconciler = Reconciler::new(run, plan, AllowedChanges::Pre, DueTargets::NONE);
    reconciler.converge().await?.fail_unless_excused(plan.excuse(Phase::Pre))?;
    Ok(reconciler.crd_bundles())
}

/// Makes every change that `post` may make now. It waits for each external Secret, and for each target that is not deferred or is `due`.
pub async fn reconcile(run: &Run, plan: &Plan, due: DueTargets<'_>) -> Result<Shortfalls> {
    run.progress().enter("certificates");
    Reconciler::new(run, plan, changes_in_post(plan), due).converge().await
}

fn changes_in_post(plan: &Plan) -> AllowedChanges {
    if plan.operation == Operation::Early { AllowedChanges::Early } else { AllowedChanges::Post }
}

/// Reads the plan's Secrets, targets and workloads, and writes nothing.
pub async fn observe<'a>(run: &'a Run, plan: &'a Plan) -> Result<Observed<'a>> {
    let mut reconciler = Reconciler::new(run, plan, AllowedChanges::Post, DueTargets::All);
    reconciler.read().await?;
    Ok(reconciler.seen)
}

/// Runs `create` or `patch`. `avoids_patch` writes with POST and PUT, which is all that certgen's usual RBAC allows.
pub async fn as_certgen(run: &Run, certificate: &Certificate, avoids_patch: bool) -> Result<()> {
    run.progress().enter("certificates");
    let seen = Observed::new(std::slice::from_ref(certificate), None, AllowedChanges::Certgen, DueTargets::All);
    Reconciler { run, seen, avoids_patch, awaits_targets: true }.converge().await?.fail_unless_excused(None)
}

/// Injects the deferred targets that are `due` as soon as they exist, and then runs `wait`.
///
/// A controller may add a webhook to such a target, or recreate it, while `wait` needs every webhook to have a CA. So
/// the targets are injected again whenever they change.
pub async fn inject_during(
    run: &Run,
    plan: &Plan,
    due: &[&ObjectRef],
    wait: impl Future<Output = Result<()>>,
) -> Result<()> {
    if due.is_empty() {
        return wait.await;
    }
    let mut reconciler = Reconciler::new(run, plan, changes_in_post(plan), DueTargets::Only(due));
    let excuse = plan.excuse(Phase::Post);
    reconciler.converge().await?.fail_unless_excused(excuse)?;
    let mut wait = std::pin::pin!(wait);
    loop {
        if let Ok(result) = tokio::time::timeout(REINJECT_EVERY, &mut wait).await {
            return result;
        }
        if reconciler.has_any_changed(due).await? {
            reconciler.converge().await?.fail_unless_excused(excuse)?;
        }
    }
}

struct Reconciler<'a> {
    run: &'a Run,
    seen: Observed<'a>,
    avoids_patch: bool,
    /// Whether a target that does not exist may be about to be created.
    awaits_targets: bool,
}

impl<'a> Reconciler<'a> {
    fn new(run: &'a Run, plan: &'a Plan, pass: AllowedChanges, due: DueTargets) -> Self {
        let mut seen = Observed::new(&plan.certificates, plan.inventory.as_ref(), pass, due);
        seen.has_no_renewal = plan.release.no_renewal;
        seen.release_label = Some(plan.release.label());
        if pass.only_adds() {
            let objects = seen.read_order().into_iter().flatten();
            seen.leaving = objects.filter(|object| plan.release.is_leaving(object)).collect();
        }
        Self { run, seen, avoids_patch: false, awaits_targets: !plan.release.is_installed }
    }

    async fn converge(&mut self) -> Result<Shortfalls> {
        let run = self.run;
        self.read().await?;
        let mut rounds = 0;
        loop {
            let round =
                rotation::decide(&self.seen, Times { started: run.cluster.deadline().started_at, now: self.now() })?;
            round.notes.warnings.iter().for_each(|(object, reason, text)| run.report.warn(object, *reason, text));
            if !round.notes.unasked_cas.is_empty() && self.asks_servers() {
                let needs = servers::needs_for(&run.cluster, &self.seen, round.notes.unasked_cas).await?;
                self.seen.ca_needs.extend(needs);
            } else if !round.changes.is_empty() {
                rounds += 1;
                self.write(round.changes, rounds).await?;
            } else if !round.settling.is_empty() {
                self.settle(&round.settling).await?;
            } else if let Some(failure) = self.only_lacks_targets(&round.notes.awaited) {
                return Ok(Shortfalls([round.notes.shortfalls, vec![failure]].concat()));
            } else if round.notes.awaited.is_empty()
                || matches!(self.seen.pass, AllowedChanges::Repair | AllowedChanges::Pre)
                || !self.wait_for_any_change(round.notes.awaited).await?
            {
                return Ok(Shortfalls(round.notes.shortfalls));
            }
        }
    }

    fn only_lacks_targets(&self, awaited: &[(ObjectRef, String)]) -> Option<Failure> {
        let is_missing =
            |object: &ObjectRef| self.seen.targets.iter().any(|own| own.at.object == *object && own.live.is_none());
        let is_final =
            !self.awaits_targets && !awaited.is_empty() && awaited.iter().all(|(object, _)| is_missing(object));
        let findings = awaited.iter().map(|(object, why)| Finding::new(object, why));
        is_final
            .then(|| Failure::new(Class::Refused, findings.collect(), "upgrade its release, which creates it again"))
    }

    /// certgen's roles cannot find a server.
    fn asks_servers(&self) -> bool {
        self.seen.pass == AllowedChanges::Post
    }

    fn now(&self) -> Timestamp {
        self.run.cluster.now()
    }

    async fn read(&mut self) -> Result<()> {
        for group in self.seen.read_order() {
            let read =
                async |object: &ObjectRef| Ok(self.run.cluster.get(object, Extent::Whole).await?.map(without_schemas));
            for (object, live) in group.iter().zip(each(&group, AT_ONCE, read).await?) {
                if live.is_some() {
                    self.run.report.record(object, Outcome::Unchanged);
                }
                self.seen.record_object(object, live.as_ref(), self.now());
            }
        }
        Ok(())
    }

    async fn write(&mut self, changes: Vec<Change>, round: usize) -> Result<()> {
        let write = async |change: Change| {
            let (object, write, why) = change.prepare(&self.seen, self.now())?;
            if round > MAX_ROUNDS {
                let cause = format!("it keeps changing back ({why})");
                let remedy = "find out which other program writes it, and let only one of the two write it";
                return Err(Failure::refused(object, cause, remedy));
            }
            let Attempt::Done(stored) = self.send(&object, write, &why).await? else {
                return Ok((object, Attempt::Stale));
            };
            self.run.report.explain(&object, why);
            Ok((object, Attempt::Done(stored.map(without_schemas))))
        };
        let mut is_stale = false;
        for (object, attempt) in each(changes, AT_ONCE, write).await? {
            match attempt {
                Attempt::Done(stored) => {
                    let before = self.seen.certificate_in(&object);
                    self.seen.record_own_write(&object, stored.as_ref(), self.now());
                    if let Some(new) = self.seen.certificate_in(&object).filter(|cert| Some(cert) != before.as_ref()) {
                        self.run.report.explain(&object, format_args!("the new certificate is {new}"));
                    }
                }
                Attempt::Stale => is_stale = true,
            }
        }
        if is_stale { self.read().await } else { Ok(()) }
    }

    async fn send(&self, object: &ObjectRef, mut write: Write, why: &str) -> Result<Attempt> {
        let live = self.seen.live(object);
        // Like certgen, clear `insecureSkipTLSVerify`. The API server rejects an APIService with that and a bundle.
        if let Action::Patch(operations) = &mut write.action
            && self.seen.pass == AllowedChanges::Certgen
            && object.resource.is(&kinds::API_SERVICE)
        {
            operations.push(json!({"op": "add", "path": "/spec/insecureSkipTLSVerify", "value": false}));
        }
        let write = if self.avoids_patch { write.without_patch(object, live) } else { write };
        // certgen's usual RBAC does not allow changing a Secret, so a 403 here is final and is not retried.
        let is_mending = self.avoids_patch && live.is_some() && object.resource.is(&kinds::SECRET);
        let retry = if is_mending { RetryPolicy::Optional } else { RetryPolicy::UntilDeadline };
        self.run.write_with(retry, object, write).await.map_err(|mut error: ApiError| {
            if let Fault::Forbidden(_) = error.fault {
                error.cause = format!("{why}; {}", error.cause);
            }
            error.into()
        })
    }

    async fn settle(&mut self, settling: &[(ObjectRef, Timestamp)]) -> Result<()> {
        let now = self.now();
        let left = |until: &Timestamp| Duration::try_from(until.duration_since(now)).unwrap_or_default();
        let shortest = settling.iter().map(|(_, until)| left(until)).min().unwrap_or_default();
        let reason = |(secret, until): &(ObjectRef, Timestamp)| {
            let left = GoDuration::seconds(left(until).as_secs() + 1);
            Finding::new(secret, format!("its new CA is published, and needs {left} more to settle"))
        };
        let remedy = "run again with a longer --timeout, or set a shorter `settle`; the old CA is still in use";
        self.run.cluster.pause(shortest, settling.iter().map(reason).collect(), remedy).await?;
        self.read().await
    }

    /// Waits for one of the awaited objects to change, and returns whether one did. If so, reads everything again.
    async fn wait_for_any_change(&mut self, awaited: Vec<(ObjectRef, String)>) -> Result<bool> {
        let mut remedy = "check that the chart or another program creates it, or correct its name".to_owned();
        if self.seen.pass == AllowedChanges::Certgen {
            let findings = awaited.iter().map(|(object, why)| Finding::new(object, why));
            return Err(Failure::new(Class::Refused, findings.collect(), remedy));
        }
        let could_be_deferred = |target: &InjectionTarget| {
            target.live.is_none()
                && !target.at.is_deferred
                && awaited.iter().any(|(object, _)| *object == target.at.object)
        };
        if self.seen.targets.iter().any(could_be_deferred) {
            remedy += ". If it appears only after a stage has run, give its `inject` entry `deferred: true`";
        }
        let as_read = |(object, cause)| Awaited { read: Precondition::of(self.seen.live(&object)), object, cause };
        let awaited: Vec<_> = awaited.into_iter().map(as_read).collect();
        let has_changed = self.run.cluster.until_any_changes(&awaited, &remedy).await?;
        if has_changed {
            self.read().await?;
        }
        Ok(has_changed)
    }

    /// A read that fails for a transient reason counts as no change, since the caller asks again.
    async fn has_any_changed(&self, objects: &[&ObjectRef]) -> Result<bool> {
        for object in objects {
            match self.run.cluster.has_changed(object, &Precondition::of(self.seen.live(object))).await {
                Ok(false) | Err(Failure { class: Class::Deadline, .. }) => {}
                result => return result,
            }
        }
        Ok(false)
    }

    fn crd_bundles(&self) -> CrdBundles {
        let crds = self.seen.targets.iter().filter(|target| target.at.object.resource.is(&kinds::CRD));
        let bundle = |target: &InjectionTarget| (target.at.object.clone(), self.seen.cas_required_by(target).to_pem());
        crds.filter(|target| target.injector().is_none()).map(bundle).filter(|(_, pem)| !pem.is_empty()).collect()
    }
}
