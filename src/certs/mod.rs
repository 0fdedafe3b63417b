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
use snapshot::Snapshot;

/// Far more rounds than any rotation has. Past it, something undoes our writes as we make them.
const MAX_ROUNDS: usize = 100;

#[derive(Clone, Copy)]
pub struct Options {
    pub absent: Absent,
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

impl Options {
    pub const PRE: Self = Self { absent: Absent::Skip, is_pre: true, ..Self::POST };
    pub const POST: Self = Self { absent: Absent::Await, avoids_patch: false, enforces_tls: false, is_pre: false };
}

/// Returns the bundles for the CRDs among the targets, as read back from the Secrets.
pub async fn reconcile(run: &Run, plan: &[Certificate], options: Options) -> Result<Bundles> {
    run.clock().enter("certificates");
    let mut reconciler =
        Reconciler { run, seen: Snapshot::new(plan, options.is_pre), options, skipped: Duration::ZERO };
    reconciler.read().await?;
    let mut rounds = 0;
    loop {
        let round =
            rotation::decide(&reconciler.seen, Times { started: run.clock().started_at, now: reconciler.now() })?;
        round.warnings.iter().for_each(|(object, warning)| run.report.warn(object, warning));
        if !round.changes.is_empty() {
            rounds += 1;
            reconciler.write(round.changes, rounds).await?;
        } else if !round.settling.is_empty() {
            reconciler.settle(&round.settling).await?;
        } else if round.awaited.is_empty() || options.absent == Absent::Skip {
            return Ok(reconciler.crd_bundles());
        } else if run.cluster.is_preview() {
            round
                .awaited
                .iter()
                .for_each(|(object, why)| run.report.explain(object, format!("a run would wait: {why}")));
            return Ok(reconciler.crd_bundles());
        } else {
            reconciler.await_any(&round.awaited).await?;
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
    options: Options,
    /// The time that a preview has jumped over instead of waiting.
    skipped: Duration,
}

impl Reconciler<'_> {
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
        let remedy = "see that the chart, or whatever else should make it, does so; or correct its name";
        if self.options.absent == Absent::Fail {
            let findings = awaited.iter().map(|(object, why)| Finding::new(object, why));
            return Err(Failure::new(Class::Refused, findings.collect(), remedy));
        }
        let (cluster, has_changed) = (self.run.cluster.with(Patience::Polling), Cell::new(false));
        let check = async |object: &&ObjectRef| {
            if !has_changed.get() {
                let live = cluster.get(object, Extent::Metadata).await?;
                if live.as_ref().map(Object::resource_version) != self.seen.live(object).map(Object::resource_version) {
                    has_changed.set(true);
                }
            }
            let why = awaited.iter().find(|(it, _)| it == *object).filter(|_| !has_changed.get());
            Ok(why.map_or(Status::Moot, |(_, why)| Status::pending(why)))
        };
        let objects: Vec<_> = awaited.iter().map(|(object, _)| object).collect();
        until_ready(self.run.clock(), &objects, check, remedy).await?;
        self.read().await
    }

    fn crd_bundles(&self) -> Bundles {
        let crds = self.seen.targets.iter().filter(|target| target.at.object.resource.is(&kinds::CRD));
        let bundle = |target: &target::Target| (target.at.object.clone(), self.seen.wanted_by(target).to_pem());
        crds.filter(|target| !target.is_left_to_cert_manager()).map(bundle).filter(|(_, pem)| !pem.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests;
