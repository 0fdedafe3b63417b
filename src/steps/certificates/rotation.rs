//! Decides each certificate's next step, from what has been read and the time. No I/O and no randomness.
//!
//! Trust flows one way: from a root's Secret, through the Secrets below it, to the targets. Four
//! rules keep a served certificate trusted throughout, whichever runs act and wherever they stop.
//!
//! 1. A certificate moves to another CA only after all that reads it has held that CA for a while.
//! 2. While anything below is yet to move, bundles only grow.
//! 3. The move records the CAs that it leaves behind, and they go only after the grace period.
//! 4. Before the release has changed, a certificate that works neither moves nor loses anything.
//!
//! Every change in a round is safe by itself, and is written only if its object is still as it was read.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{
    change,
    change::{Change, Material, SecretChange},
    observed::{Observed, Pass, Times},
    reissue::Reissue,
    status,
    status::{CertStatus, Notes},
    stored::{State, Switch},
    target::Target,
    trust::Trust,
};
use crate::{
    failure::Result,
    k8s::{Injector, ObjectRef},
    pki::{Cert, KeyType, Usage, later},
    plan::certificate::{Managed, RotateUntil, Signer},
};

/// Every API server watches its webhook configurations, CRDs and APIServices.
const WATCHED_SETTLE: Duration = Duration::from_secs(5);
/// A mounted ConfigMap or Secret follows its object 30 to 100 s late.
const MOUNTED_SETTLE: Duration = Duration::from_mins(2);
const ROTATIONS_REMEMBERED: usize = 10;

/// Where one certificate is, in the order of a rotation.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// Store the next root beside the present one.
    Stage(&'a Reissue),
    /// The new CA has yet to reach all that reads this certificate. The writes for that are in this round.
    Publish,
    /// This target is left to another injector, which has not given it the new CA.
    AwaitInjector(&'a Target, Injector),
    /// The new CA is published, and must stay so until then.
    Settle(Timestamp),
    /// This run may go no further: it is `pre`, `rotateUntil` says so, or the issuer must go first.
    Hold,
    /// Make the next root the present one.
    Promote(&'a Cert),
    /// A new certificate, with the CA that it will chain to, unless that is yet to be made.
    Issue(&'a Reissue, Option<&'a Cert>),
    /// Under rule 4, a new leaf with all that the old one has, and more.
    Widen(&'a Reissue),
    /// The grace period is over for all below.
    DropOldCa(&'a Switch),
    /// Nothing is due. The old CA, if there is one, is still in its grace period.
    Steady,
}

#[derive(Default)]
pub struct Round {
    pub changes: Vec<Change>,
    /// Secrets that are waiting for a new CA to settle, and until when.
    pub settling: Vec<(ObjectRef, Timestamp)>,
    pub notes: Notes,
}

pub fn decide(seen: &Observed, times: Times) -> Result<Round> {
    let mut round = Round::default();
    let statuses = &status::of_all(seen, times, &mut round.notes)?;
    for target in &seen.targets {
        round.changes.extend(Trust { seen, statuses, times }.change(target, &mut round.notes)?);
    }
    if seen.pass == Pass::Repair {
        return Ok(round);
    }
    let (rotation, is_publishing) = (Rotation { seen, statuses, times }, !round.changes.is_empty());
    for (index, certificate) in seen.plan.iter().enumerate() {
        let Some(managed) = certificate.managed().filter(|_| statuses[index].is_writable()) else { continue };
        if let Some(change) = rotation.take(index, rotation.step(index, managed), &mut round) {
            round.changes.push(Change::Secret(change));
        } else if seen.secrets[index].state.restart_pending && !is_publishing {
            round.changes.extend(rotation.restart(index));
        }
    }
    Ok(round)
}

struct Rotation<'a> {
    seen: &'a Observed<'a>,
    statuses: &'a [CertStatus],
    times: Times,
}

impl<'a> Rotation<'a> {
    fn step(&self, index: usize, managed: &Managed) -> Step<'a> {
        let stored = &self.seen.secrets[index];
        let Some(reason) = self.statuses[index].reissue() else {
            return match &stored.state.switch {
                Some(switch) if self.seen.subtree(index).all(|below| self.has_finished(below)) => {
                    Step::DropOldCa(switch)
                }
                _ => Step::Steady,
            };
        };
        match (managed.signer, &stored.next) {
            (Signer::Issuer(issuer), _) => self.step_under(issuer, index, managed, reason),
            (Signer::Throwaway, _) => Step::Issue(reason, None),
            (Signer::Itself, Ok(next)) if next.end() > self.times.now => {
                if reason.is_broken() {
                    Step::Promote(&next.cert)
                } else if self.seen.limit(index) == RotateUntil::Published {
                    Step::Hold
                } else {
                    self.until_settled(index, managed, &next.cert).unwrap_or(Step::Promote(&next.cert))
                }
            }
            (Signer::Itself, _) if reason.is_broken() => Step::Issue(reason, None),
            (Signer::Itself, _) => Step::Stage(reason),
        }
    }

    fn step_under(&self, issuer: usize, index: usize, managed: &Managed, reason: &'a Reissue) -> Step<'a> {
        let (seen, stored, signer) = (self.seen, &self.seen.secrets[index], &self.seen.secrets[issuer]);
        let can_sign = signer.pair.as_ref().is_ok_and(|pair| pair.cert.is_ca && pair.end() > self.times.now);
        let is_mended_first = self.statuses[issuer].reissue().is_some_and(Reissue::is_broken);
        let Some(anchor) = signer.anchor().filter(|_| can_sign && !is_mended_first) else { return Step::Hold };
        let (issue, is_a_move) = (Step::Issue(reason, Some(anchor)), stored.anchor() != Some(anchor));
        if reason.is_broken() {
            // With its Secret gone, a server may still have the old certificate, and will load the new one at once.
            let must_settle = is_a_move && stored.pair.is_err();
            return if must_settle { self.until_settled(index, managed, anchor).unwrap_or(issue) } else { issue };
        }
        let is_addition =
            matches!(reason, Reissue::LacksNames(_) | Reissue::LacksUsage(_)) && !seen.plan[index].profile.is_ca;
        if seen.pass.only_adds() {
            return if is_addition && !is_a_move { Step::Widen(reason) } else { Step::Hold };
        }
        // Renewing under an issuer that is about to change would be done twice.
        let issuer_goes_first =
            self.statuses[issuer].reissue().is_some() && seen.limit(issuer) != RotateUntil::Published;
        if issuer_goes_first || is_a_move && seen.limit(index) == RotateUntil::Published {
            Step::Hold
        } else if is_a_move {
            self.until_settled(index, managed, anchor).unwrap_or(issue)
        } else {
            issue
        }
    }

    /// Rule 1. `None` once the certificate may move to `anchor`.
    fn until_settled(&self, index: usize, managed: &Managed, anchor: &Cert) -> Option<Step<'a>> {
        let settle = |default| managed.settle.map_or(default, |settle| settle.0);
        let mut readers = Vec::new();
        for target in self.seen.readers(index) {
            if let Some(injector) = self.seen.injector_of(target)
                && !target.held().is_empty()
                && !target.held().contains(anchor)
            {
                if self.seen.secrets[index].pair.is_ok() {
                    return Some(Step::AwaitInjector(target, injector));
                }
                continue;
            }
            let default = if target.at.key.is_some() { MOUNTED_SETTLE } else { WATCHED_SETTLE };
            readers.extend(target.slots.iter().map(|slot| (&target.at.object, &slot.bundle, settle(default))));
        }
        for below in self.seen.subtree(index).filter(|it| self.statuses[*it].is_writable()) {
            let stored = &self.seen.secrets[below];
            // A client verifies its server by the CA in its own mounted Secret.
            let is_client = self.seen.plan[below].profile.usages.contains(&Usage::ClientAuth);
            let settle = settle(if is_client { MOUNTED_SETTLE } else { Duration::ZERO });
            readers.extend(stored.pair.is_ok().then(|| (&self.seen.plan[below].secret, &stored.listed, settle)));
        }
        let mut until = self.times.now;
        // One that trusts no other CA has nothing to lose.
        for (object, held, settle) in readers.into_iter().filter(|(_, held, _)| held.iter().any(|it| it != anchor)) {
            match self.seen.held_since(object, anchor).filter(|_| held.contains(anchor)) {
                Some(since) => until = until.max(later(since, settle)),
                None => return Some(Step::Publish),
            }
        }
        (until > self.times.now).then_some(Step::Settle(until))
    }

    /// Rules 2 and 3: whether no server can still be on this certificate's old CA.
    fn has_finished(&self, index: usize) -> bool {
        let (seen, status) = (self.seen, &self.statuses[index]);
        let moved = if status.is_writable() {
            seen.secrets[index].state.switch.as_ref().map(|it| it.at)
        } else {
            seen.replaced_at(index)
        };
        status.is_in_place()
            && seen.limit(index) == RotateUntil::Done
            && !seen.is_in_grace(index, moved, self.times)
            && seen.has_restarted(index)
    }

    /// The write to the certificate's own Secret, if its step calls for one.
    fn take(&self, index: usize, step: Step, round: &mut Round) -> Option<SecretChange> {
        let (seen, stored) = (self.seen, &self.seen.secrets[index]);
        match step {
            Step::Stage(reason) => {
                let mut change = self.amend(index, Material::Stage, format!("rotating the CA: {reason}"));
                let held = seen.plan[index].managed().filter(|managed| managed.rotate_until == RotateUntil::Published);
                change.state = State { held_for: held.and_then(|it| it.rotation.clone()), ..self.with_rotation(index) };
                return Some(change);
            }
            Step::Promote(anchor) => {
                return Some(self.replace(index, Material::Promote, Some(anchor), "switching to the new CA".into()));
            }
            Step::Issue(reason, anchor) => {
                return Some(self.replace(index, Material::Issue, anchor, format!("issuing a certificate: {reason}")));
            }
            Step::Widen(reason) => {
                let why = format!("issuing a certificate that also keeps all that the old one has: {reason}");
                return Some(self.replace(index, Material::Widen, stored.anchor(), why));
            }
            Step::DropOldCa(switch) => {
                let mut change =
                    self.amend(index, Material::Keep, "the grace period is over, so the old CA is dropped".into());
                let above = seen.plan[index].issuer().map(|issuer| seen.wanted(issuer)).unwrap_or_default();
                let is_needed =
                    |cert: &Cert| !switch.retiring.contains(&cert.fingerprint) || stored.anchor() == Some(cert);
                (change.trust, change.state.switch) = (stored.trust.only(is_needed).and(&above), None);
                return self.unless_immutable(change, &mut round.notes);
            }
            Step::AwaitInjector(target, Injector { name, .. }) => {
                let why = format!(
                    "it is left to {name}, which has not given it the new CA, so no certificate is switched to that"
                );
                round.notes.awaited.push((target.at.object.clone(), why));
            }
            Step::Settle(until) => round.settling.push((seen.plan[index].secret.clone(), until)),
            Step::Publish | Step::Hold | Step::Steady => {}
        }
        self.unless_immutable(self.upkeep(index)?, &mut round.notes)
    }

    /// A new certificate. `anchor` is the CA that it will chain to, unless that is yet to be made.
    fn replace(&self, index: usize, material: Material, anchor: Option<&Cert>, why: String) -> SecretChange {
        let (seen, stored) = (self.seen, &self.seen.secrets[index]);
        let trust = seen.wanted(index);
        let mut state = if material == Material::Promote { stored.state.clone() } else { self.with_rotation(index) };
        if anchor.is_none() || anchor != stored.anchor() {
            // Rule 3. What no Secret accounts for was put there for a server that may still be running.
            let is_stranger = |cert: &Cert| !seen.secrets.iter().any(|secret| secret.trust.contains(cert));
            let strangers: Vec<_> =
                seen.readers(index).flat_map(|target| target.held().only(is_stranger).to_vec()).collect();
            let left = trust.and(&strangers).only(|cert| Some(cert) != anchor);
            let retiring: BTreeSet<_> = left.iter().map(|cert| cert.fingerprint.clone()).collect();
            state.switch = (!retiring.is_empty()).then_some(Switch { at: self.times.now, retiring });
        }
        state.restart_pending |= seen.workloads(index).next().is_some();
        state.held_for = None;
        SecretChange { index, material, trust, state, why }
    }

    fn amend(&self, index: usize, material: Material, why: String) -> SecretChange {
        let stored = &self.seen.secrets[index];
        SecretChange { index, material, trust: stored.trust.clone(), state: stored.state.clone(), why }
    }

    fn with_rotation(&self, index: usize) -> State {
        let mut state = self.seen.secrets[index].state.clone();
        let value = self.seen.plan[index].managed().and_then(|managed| managed.rotation.clone());
        state.rotations.extend(value.filter(|value| !state.rotations.contains(value)));
        state.rotations.drain(..state.rotations.len().saturating_sub(ROTATIONS_REMEMBERED));
        state
    }

    /// What changes in a Secret while its certificate stays.
    fn upkeep(&self, index: usize) -> Option<SecretChange> {
        let (seen, stored, wanted) = (self.seen, &self.seen.secrets[index], &self.seen.plan[index]);
        let pair = stored.pair.as_ref().ok()?;
        let is_settled = self.statuses[index].is_in_place() && self.statuses[index].reissue().is_none();
        let may_drop =
            is_settled && stored.is_ours && stored.state.switch.is_none() && seen.limit(index) == RotateUntil::Done;
        let issuer = wanted.issuer().filter(|issuer| may_drop && seen.secrets[*issuer].pair.is_ok());
        let trust = seen.wanted(issuer.unwrap_or(index));

        let is_recoded =
            wanted.profile.encoding.is_some_and(|it| it != pair.key.encoding) && pair.key.kind != KeyType::Ed25519;
        let is_out_of_order =
            stored.is_ours && stored.anchor().is_some_and(|anchor| stored.listed.first() != Some(anchor));
        let (material, why) = if stored.is_misplaced {
            (Material::Copy, "copying its certificate and key to the keys that the plan names")
        } else if is_recoded && is_settled && !seen.pass.only_adds() {
            (Material::Recode, "its key has another encoding than `privateKey` asks for")
        } else if !trust.is_same(&stored.listed) || is_out_of_order {
            (Material::Keep, "updating its CA bundle")
        } else if change::template_patch(seen, index).is_some() {
            (Material::MetadataOnly, "setting its labels and annotations")
        } else {
            return None;
        };
        Some(SecretChange { trust, ..self.amend(index, material, why.into()) })
    }

    /// Upkeep is not worth failing for.
    fn unless_immutable(&self, change: SecretChange, notes: &mut Notes) -> Option<SecretChange> {
        if change.material == Material::MetadataOnly || !self.seen.secrets[change.index].is_immutable() {
            return Some(change);
        }
        notes.warnings.push((
            self.seen.plan[change.index].secret.clone(),
            format!("it is immutable, so this is left undone: {}", change.why),
        ));
        None
    }

    fn restart(&self, index: usize) -> Vec<Change> {
        let Ok(pair) = &self.seen.secrets[index].pair else { return Vec::new() };
        let mark = change::restart_mark(&self.seen.plan[index].secret, &pair.cert);
        let restarts: Vec<_> =
            self.seen.workloads(index).filter_map(|(object, live)| Change::restart(object, live, &mark)).collect();
        if !restarts.is_empty() {
            return restarts;
        }
        let mut change = self.amend(index, Material::MetadataOnly, "its restarts have been requested".into());
        change.state.restart_pending = false;
        vec![Change::Secret(change)]
    }
}
