//! Decides what to write next, from a snapshot and the time. No I/O and no randomness.
//!
//! Trust flows one way: from a root's Secret, through the Secrets below it, to the targets. Three
//! rules keep a served certificate trusted throughout, whichever runs act and wherever they stop.
//!
//! 1. A certificate moves to another CA only after all that reads it has held that CA for a while.
//! 2. While anything below is yet to move, bundles only grow.
//! 3. The move records the CAs that it leaves behind, and they go only after the grace period.
//!
//! Every change in a round is safe by itself, and is written only if its object is still as it was read.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{
    change::{Change, Material, SecretChange, restart_mark},
    observed::Observed,
    reissue::Times,
    status::{CertStatus, assess},
    stored::{State, Switch},
    target::Target,
};
use crate::{
    failure::{Failure, Result},
    k8s::{FIELD_MANAGER, Object, ObjectRef, readiness, readiness::Pods},
    pki::{Bundle, Cert, KeyType, Usage, later},
    plan::certificate::{Managed, Signer},
    spire,
};

/// Every API server watches its webhook configurations, CRDs and APIServices.
const WATCHED_SETTLE: Duration = Duration::from_secs(5);
/// A mounted ConfigMap or Secret follows its object 30 to 100 s late.
const MOUNTED_SETTLE: Duration = Duration::from_mins(2);
const ROTATIONS_REMEMBERED: usize = 10;

#[derive(Default)]
pub struct Round {
    pub changes: Vec<Change>,
    /// Secrets that are waiting for a new CA to settle, and until when.
    pub settling: Vec<(ObjectRef, Timestamp)>,
    /// What someone else has yet to make or mend.
    pub awaited: Vec<(ObjectRef, String)>,
    pub warnings: Vec<(ObjectRef, String)>,
}

pub fn decide(seen: &Observed, times: Times) -> Result<Round> {
    let mut round = Round::default();
    let statuses = assess(seen, times, &mut round)?;
    let decider = Decider { seen, statuses, times };
    for target in &seen.targets {
        decider.target(target, &mut round)?;
    }
    let is_publishing = !round.changes.is_empty();
    for (index, certificate) in seen.plan.iter().enumerate() {
        let Some(managed) = certificate.managed().filter(|_| decider.statuses[index].is_writable) else { continue };
        if let Some(change) = decider.secret(index, managed, &mut round) {
            round.changes.push(Change::Secret(change));
        } else if seen.secrets[index].state.restart_pending && !is_publishing {
            decider.restart(index, &mut round);
        }
    }
    Ok(round)
}

struct Decider<'a> {
    seen: &'a Observed<'a>,
    statuses: Vec<CertStatus>,
    times: Times,
}

impl Decider<'_> {
    fn target(&self, target: &Target, round: &mut Round) -> Result<()> {
        let object = &target.at.object;
        match &target.live {
            None if target.may_be_missing => return Ok(()),
            Some(live) if spire::is_its_webhook(live) => {
                return Err(Failure::refused(
                    object,
                    spire::OWNS_ITS_BUNDLE,
                    "move it from `inject` to a stage's `wait`",
                ));
            }
            Some(_) if target.is_left_to_cert_manager() => {
                round
                    .warnings
                    .push((object.clone(), "left to cert-manager, whose inject-ca-from annotation it has".into()));
                return Ok(());
            }
            Some(_) if target.slots.is_empty() => {
                round.warnings.push((object.clone(), "it has no webhook to inject into".into()));
            }
            None if target.slots.is_empty() => round.awaited.push((object.clone(), "it does not exist".into())),
            _ => {}
        }
        let wanted = self.seen.wanted_by(target);
        let below: BTreeSet<_> = target.owners.iter().flat_map(|owner| self.seen.subtree(*owner)).collect();
        let bundle = |held: &Bundle| {
            let has_joined = held.covers(&wanted);
            wanted.and(&held.only(|cert| below.iter().any(|index| self.may_need(*index, cert, target, has_joined))))
        };
        let bundles: Vec<_> = target.slots.iter().map(|slot| bundle(&slot.bundle)).collect();
        if target.slots.iter().zip(&bundles).any(|(slot, bundle)| !slot.bundle.is_same(bundle) && !bundle.is_empty()) {
            round.changes.push(Change::Target { object: object.clone(), write: target.write(&bundles) });
        }
        Ok(())
    }

    /// Whether a server of this certificate may still depend on a CA that only the target holds.
    fn may_need(&self, index: usize, cert: &Cert, target: &Target, has_joined: bool) -> bool {
        let (stored, grace) = (&self.seen.secrets[index], self.seen.plan[index].grace.0);
        if !self.statuses[index].is_in_place {
            return true;
        }
        let is_recent = |time: Timestamp| later(time, grace) >= self.times.started;
        let joined = target.live.as_ref().and_then(|live| live.last_written(|by| by == FIELD_MANAGER));
        let is_joining = !has_joined || joined.is_some_and(is_recent);
        if stored.is_ours && self.statuses[index].is_writable {
            let is_retiring = stored.state.switch.iter().any(|switch| switch.retiring.contains(&cert.fingerprint));
            // An earlier plan injected it, and the target has since moved to this certificate, as in a rollback.
            let is_inherited = !target.is_edited() && (is_joining || self.seen.is_pre || !self.has_restarted(index));
            return is_retiring || is_inherited;
        }
        // Someone else put this certificate here, and recorded nothing. The server's own times stand in.
        let replaced =
            stored.object.as_ref().and_then(|secret| secret.last_written(|by| !by.starts_with(FIELD_MANAGER)));
        stored.object.is_some() && !grace.is_zero() && (is_joining || replaced.is_some_and(is_recent))
    }

    fn secret(&self, index: usize, managed: &Managed, round: &mut Round) -> Option<SecretChange> {
        let (stored, status) = (&self.seen.secrets[index], &self.statuses[index]);
        let is_working = stored.pair.as_ref().is_ok_and(|pair| pair.end() > self.times.started);
        let change = match (managed.signer, &status.reason) {
            (_, None) => None,
            (Signer::Itself, Some(reason)) if is_working => match &stored.next {
                Ok(next) if next.end() > self.times.now => self
                    .has_settled(index, managed, &next.cert, round)
                    .then(|| self.replace(index, Material::Promote, Some(&next.cert), "switching to the new CA")),
                _ => Some(SecretChange {
                    state: self.with_rotation(index),
                    ..self.amend(index, Material::Stage, format!("rotating the CA: {reason}"))
                }),
            },
            (Signer::Itself | Signer::Throwaway, Some(reason)) => {
                Some(self.replace(index, Material::Issue, None, reason))
            }
            (Signer::Issuer(issuer), Some(reason)) => {
                // Renewing under an issuer that is about to change would be done twice.
                let is_ready =
                    self.statuses[issuer].can_sign && !(is_working && self.statuses[issuer].reason.is_some());
                let anchor = self.seen.secrets[issuer].anchor().filter(|_| is_ready);
                let is_expired = stored.pair.is_ok() && !is_working;
                let is_safe = |it: &&Cert| {
                    is_expired || stored.anchor() == Some(it) || self.has_settled(index, managed, it, round)
                };
                anchor.filter(is_safe).map(|anchor| self.replace(index, Material::Issue, Some(anchor), reason))
            }
        };
        change.or_else(|| self.upkeep(index))
    }

    /// Rule 1.
    fn has_settled(&self, index: usize, managed: &Managed, anchor: &Cert, round: &mut Round) -> bool {
        let settle = |default| managed.settle.map_or(default, |settle| settle.0);
        let mut readers = Vec::new();
        for target in self.seen.readers(index) {
            if target.is_left_to_cert_manager() && !target.held().is_empty() && !target.held().contains(anchor) {
                if self.seen.secrets[index].pair.is_err() {
                    continue;
                }
                let why = "it is left to cert-manager, which has not given it the new CA, so no certificate is switched to that";
                round.awaited.push((target.at.object.clone(), why.into()));
                return false;
            }
            let default = if target.at.key.is_some() { MOUNTED_SETTLE } else { WATCHED_SETTLE };
            readers.extend(target.slots.iter().map(|slot| (&target.at.object, &slot.bundle, settle(default))));
        }
        for below in self.seen.subtree(index).filter(|it| self.statuses[*it].is_writable) {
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
                // The write that publishes it is in this round.
                None => return false,
            }
        }
        round.settling.extend((until > self.times.now).then(|| (self.seen.plan[index].secret.clone(), until)));
        until == self.times.now
    }

    /// A new certificate. `anchor` is the CA that it will chain to, unless that is yet to be made.
    fn replace(&self, index: usize, material: Material, anchor: Option<&Cert>, why: &str) -> SecretChange {
        let (seen, stored) = (self.seen, &self.seen.secrets[index]);
        let trust = self.seen.wanted(index);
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
        state.restart_pending |= self.workloads(index).next().is_some();
        SecretChange { index, material, trust, state, why: why.into() }
    }

    fn amend(&self, index: usize, material: Material, why: impl Into<String>) -> SecretChange {
        let stored = &self.seen.secrets[index];
        SecretChange { index, material, trust: stored.trust.clone(), state: stored.state.clone(), why: why.into() }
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
        let (stored, status, wanted) = (&self.seen.secrets[index], &self.statuses[index], &self.seen.plan[index]);
        let pair = stored.pair.as_ref().ok()?;
        let mut change = self.amend(index, Material::Keep, "updating its CA bundle");
        change.trust = self.seen.wanted(index);
        let is_settled = status.is_in_place && status.reason.is_none();
        match (&stored.state.switch, wanted.issuer()) {
            (Some(switch), _) if is_settled && self.seen.subtree(index).all(|below| self.has_finished(below)) => {
                let is_needed =
                    |cert: &Cert| !switch.retiring.contains(&cert.fingerprint) || stored.anchor() == Some(cert);
                let above = wanted.issuer().map(|issuer| self.seen.wanted(issuer)).unwrap_or_default();
                change.trust = stored.trust.only(is_needed).and(&above);
                change.state.switch = None;
                change.why = "the grace period is over, so the old CA is dropped".into();
            }
            (None, Some(issuer)) if is_settled && stored.is_ours => change.trust = self.seen.wanted(issuer),
            _ => {}
        }
        if wanted.profile.encoding.is_some_and(|encoding| encoding != pair.key.encoding)
            && pair.key.kind != KeyType::Ed25519
            && is_settled
        {
            change.material = Material::Recode;
            change.why = "its key has another encoding than `privateKey` asks for".into();
        }
        let is_same =
            change.material == Material::Keep && change.state == stored.state && change.trust.is_same(&stored.listed);
        let is_in_order = !stored.is_ours || stored.anchor().is_none_or(|anchor| stored.listed.first() == Some(anchor));
        (!is_same || !is_in_order).then_some(change)
    }

    /// Whether no server can still be on this certificate's old CA.
    fn has_finished(&self, index: usize) -> bool {
        let (state, grace) = (&self.seen.secrets[index].state, self.seen.plan[index].grace.0);
        self.statuses[index].is_in_place
            && state.switch.as_ref().is_none_or(|switch| later(switch.at, grace) < self.times.started)
            && self.has_restarted(index)
    }

    fn has_restarted(&self, index: usize) -> bool {
        !self.seen.secrets[index].state.restart_pending
            && self.workloads(index).all(|(object, live)| readiness::rollout(object, live, Pods::All).is_none())
    }

    fn restart(&self, index: usize, round: &mut Round) {
        let stored = &self.seen.secrets[index];
        let Ok(pair) = &stored.pair else { return };
        let mark = restart_mark(&self.seen.plan[index].secret, &pair.cert);
        let before = round.changes.len();
        round.changes.extend(self.workloads(index).filter_map(|(object, live)| Change::restart(object, live, &mark)));
        if round.changes.len() == before {
            let mut change = self.amend(index, Material::Keep, "its restarts have been requested");
            change.state.restart_pending = false;
            round.changes.push(Change::Secret(change));
        }
    }

    /// The workloads to restart that exist.
    fn workloads(&self, index: usize) -> impl Iterator<Item = (&ObjectRef, &Object)> {
        let named = self.seen.plan[index].managed().into_iter().flat_map(|managed| &managed.restart);
        named.filter_map(|object| Some((object, self.seen.workloads.get(object)?.as_ref()?)))
    }
}
