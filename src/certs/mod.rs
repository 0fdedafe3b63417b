//! Certificates and CA injection: read, decide a round of writes, make them, and again until none is left.

mod change;
mod issue;
mod judge;
mod key;
mod rotation;
mod snapshot;
mod standing;
mod stored;
mod target;
mod x509;

use std::{cell::Cell, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use crate::{
    cluster::{Action, ApiError, Extent, Fault, Patience, Write},
    crds::Bundles,
    duration::Span,
    failure::{Class, Failure, Finding, Result},
    object::{Object, ObjectRef, kinds},
    plan::certificate::{Certificate, Creation},
    poll::{Status, until_ready},
    rbac::{Rights, Verb},
    report::Outcome,
    run::{AT_ONCE, Attempt, Run, each},
};

use change::Change;
use judge::Times;
pub use snapshot::Due;
use snapshot::Snapshot;

/// Far more rounds than any rotation has. Past it, something undoes our writes as we make them.
const MAX_ROUNDS: usize = 100;
const REINJECT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub absent: Absent,
    pub due: Due<'a>,
    /// Writes with POST and PUT, for the RBAC that charts give kube-webhook-certgen.
    pub avoids_patch: bool,
    /// Also turns an APIService's `insecureSkipTLSVerify` off, as certgen does. The server allows no bundle beside it.
    pub enforces_tls: bool,
    pub is_pre: bool,
}

/// What to do about a target or an external Secret that is not there.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    Skip,
    Await,
    Fail,
}

impl Options<'_> {
    pub const PRE: Self = Self { absent: Absent::Skip, is_pre: true, ..Self::POST };
    pub const POST: Self =
        Self { absent: Absent::Await, due: Due::NONE, avoids_patch: false, enforces_tls: false, is_pre: false };
}

/// Returns the bundles for the CRDs among the targets, as read back from the Secrets.
pub async fn reconcile(run: &Run, plan: &[Certificate], options: Options<'_>) -> Result<Bundles> {
    run.clock().enter("certificates");
    let mut reconciler = Reconciler::new(run, plan, options);
    reconciler.converge().await?;
    Ok(reconciler.crd_bundles())
}

/// Injects the deferred targets that are `due`, once they exist, and then runs `wait`.
///
/// The controller that makes such a target may add an entry to it, or make it anew, while `wait`
/// is waiting for every entry to have a CA. So they are injected again whenever they change.
pub async fn inject_during(
    run: &Run,
    plan: &[Certificate],
    due: &[&ObjectRef],
    wait: impl Future<Output = Result<()>>,
) -> Result<()> {
    if due.is_empty() {
        return wait.await;
    }
    let mut reconciler = Reconciler::new(run, plan, Options { due: Due::Only(due), ..Options::POST });
    reconciler.converge().await?;
    let mut wait = std::pin::pin!(wait);
    loop {
        if let Ok(result) = tokio::time::timeout(REINJECT_EVERY, &mut wait).await {
            return result;
        }
        if reconciler.has_any_changed(due).await? {
            reconciler.converge().await?;
        }
    }
}

pub fn rights(plan: &[Certificate], rights: &mut Rights) {
    const UPDATE: &[Verb] = &[Verb::Get, Verb::Patch];
    for certificate in plan {
        let managed = certificate.managed();
        let verbs =
            managed.map_or(&[Verb::Get][..], |it| if it.creation == Creation::Never { UPDATE } else { Verb::APPLY });
        rights.on(&certificate.secret, verbs);
        managed.iter().flat_map(|managed| &managed.restart).for_each(|workload| rights.on(workload, UPDATE));
        for target in &certificate.inject {
            rights.on(&target.object, if target.key.is_some() { Verb::APPLY } else { UPDATE });
        }
    }
}

struct Reconciler<'a> {
    run: &'a Run,
    seen: Snapshot<'a>,
    options: Options<'a>,
    /// The time that a preview has jumped over instead of waiting.
    skipped: Duration,
}

impl<'a> Reconciler<'a> {
    fn new(run: &'a Run, plan: &'a [Certificate], options: Options<'a>) -> Self {
        Self { run, seen: Snapshot::new(plan, options.is_pre, options.due), options, skipped: Duration::ZERO }
    }

    async fn converge(&mut self) -> Result<()> {
        let run = self.run;
        self.read().await?;
        let mut rounds = 0;
        loop {
            let round = rotation::decide(&self.seen, Times { started: run.clock().started_at, now: self.now() })?;
            round.warnings.iter().for_each(|(object, warning)| run.report.warn(object, warning));
            if !round.changes.is_empty() {
                rounds += 1;
                self.write(round.changes, rounds).await?;
            } else if !round.settling.is_empty() {
                self.settle(&round.settling).await?;
            } else if round.awaited.is_empty() || self.options.absent == Absent::Skip {
                return Ok(());
            } else if run.cluster.is_preview() {
                for (object, why) in &round.awaited {
                    run.report.explain(object, format!("a run would wait: {why}"));
                }
                return Ok(());
            } else {
                self.await_any(&round.awaited).await?;
            }
        }
    }

    fn now(&self) -> Timestamp {
        issue::later(Timestamp::now(), self.skipped)
    }

    async fn read(&mut self) -> Result<()> {
        for group in self.seen.read_order() {
            let read = async |object: &ObjectRef| Ok(self.run.cluster.get(object, Extent::Whole).await?);
            for (object, live) in group.iter().zip(each(&group, AT_ONCE, read).await?) {
                if live.is_some() {
                    self.run.report.record(object, Outcome::Unchanged);
                }
                self.seen.absorb(object, live.as_ref(), self.now());
            }
        }
        Ok(())
    }

    async fn write(&mut self, changes: Vec<Change>, round: usize) -> Result<()> {
        let write = async |change: Change| {
            let (object, write, why) = change.prepare(&self.seen, self.now())?;
            if round > MAX_ROUNDS {
                let cause = format!("it keeps changing back ({why})");
                return Err(Failure::refused(object, cause, "find what else writes it, and let only one of the two"));
            }
            let attempt = self.send(&object, write, &why).await?;
            if let Attempt::Done(_) = attempt {
                self.run.report.explain(&object, why);
            }
            Ok((object, attempt))
        };
        let mut is_stale = false;
        for (object, attempt) in each(changes, AT_ONCE, write).await? {
            match attempt {
                Attempt::Done(stored) => self.seen.absorb_own_write(&object, stored.as_ref(), self.now()),
                Attempt::Stale => is_stale = true,
            }
        }
        if is_stale { self.read().await } else { Ok(()) }
    }

    async fn send(&self, object: &ObjectRef, mut write: Write, why: &str) -> Result<Attempt> {
        let live = self.seen.live(object);
        if let Action::Patch(operations) = &mut write.action
            && self.options.enforces_tls
            && object.resource.is(&kinds::API_SERVICE)
        {
            operations.push(json!({"op": "add", "path": "/spec/insecureSkipTLSVerify", "value": false}));
        }
        let write = if self.options.avoids_patch { write.without_patch(object, live) } else { write };
        // Those charts give no right to change a Secret, so there is no point in waiting for one.
        let is_mending = self.options.avoids_patch && live.is_some() && object.resource.is(&kinds::SECRET);
        let patience = if is_mending { Patience::Optional } else { Patience::Full };
        self.run.write_with(patience, object, write).await.map_err(|mut error: ApiError| {
            if let Fault::Forbidden(_) = error.fault {
                error.cause = format!("{why}; {}", error.cause);
            }
            error.into()
        })
    }

    async fn settle(&mut self, settling: &[(ObjectRef, Timestamp)]) -> Result<()> {
        let (clock, now) = (self.run.clock(), self.now());
        let left = |until: &Timestamp| Duration::try_from(until.duration_since(now)).unwrap_or_default();
        let shortest = settling.iter().map(|(_, until)| left(until)).min().unwrap_or_default();
        if self.run.cluster.is_preview() {
            self.skipped += shortest;
            return Ok(());
        }
        let cause = |until| {
            format!("its new CA is published, and needs {} more to settle", Span::seconds(left(until).as_secs() + 1))
        };
        if shortest >= clock.remaining() {
            let findings = settling.iter().map(|(secret, until)| Finding::new(secret, cause(until)));
            let remedy = "run again with a longer --timeout, or set a shorter `settle`; the old CA is still in use";
            return Err(Failure::new(Class::Deadline, findings.collect(), remedy));
        }
        for (secret, until) in settling {
            clock.expect_wait(secret, cause(until));
        }
        clock.pause(shortest.min(Duration::from_secs(15))).await;
        for (secret, _) in settling {
            clock.stop_waiting(secret);
        }
        self.read().await
    }

    /// Waits until any of the awaited objects changes, then reads everything again.
    async fn await_any(&mut self, awaited: &[(ObjectRef, String)]) -> Result<()> {
        let mut remedy = "see that the chart, or whatever else should make it, does so; or correct its name".to_owned();
        if self.options.absent == Absent::Fail {
            let findings = awaited.iter().map(|(object, why)| Finding::new(object, why));
            return Err(Failure::new(Class::Refused, findings.collect(), remedy));
        }
        let could_be_deferred = |target: &target::Target| {
            target.live.is_none() && !target.at.is_deferred && awaited.iter().any(|(it, _)| *it == target.at.object)
        };
        if self.seen.targets.iter().any(could_be_deferred) {
            remedy += ". If it appears only after a stage has run, give its `inject` entry `deferred: true`";
        }
        let has_changed = Cell::new(false);
        let check = async |object: &&ObjectRef| {
            if !has_changed.get() && self.has_changed(object).await? {
                has_changed.set(true);
            }
            let why = awaited.iter().find(|(it, _)| it == *object).filter(|_| !has_changed.get());
            Ok(why.map_or(Status::Moot, |(_, why)| Status::pending(why)))
        };
        let objects: Vec<_> = awaited.iter().map(|(object, _)| object).collect();
        until_ready(self.run.clock(), &objects, check, &remedy).await?;
        self.read().await
    }

    async fn has_changed(&self, object: &ObjectRef) -> Result<bool> {
        let live = self.run.cluster.with(Patience::Polling).get(object, Extent::Metadata).await?;
        Ok(live.as_ref().map(Object::resource_version) != self.seen.live(object).map(Object::resource_version))
    }

    /// A read that fails for a passing reason counts as no change, since the caller asks again.
    async fn has_any_changed(&self, objects: &[&ObjectRef]) -> Result<bool> {
        for object in objects {
            match self.has_changed(object).await {
                Ok(false) | Err(Failure { class: Class::Deadline, .. }) => {}
                result => return result,
            }
        }
        Ok(false)
    }

    fn crd_bundles(&self) -> Bundles {
        let crds = self.seen.targets.iter().filter(|target| target.at.object.resource.is(&kinds::CRD));
        let bundle = |target: &target::Target| (target.at.object.clone(), self.seen.wanted_by(target).to_pem());
        crds.filter(|target| !target.is_left_to_cert_manager()).map(bundle).filter(|(_, pem)| !pem.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests;
