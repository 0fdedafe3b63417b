//! Decides each certificate's next step, from what has been read and the time. No I/O and no randomness.
//!
//! A new CA spreads from the root's Secret to the Secrets below it, and then to the targets. Four rules keep a served
//! certificate trusted at all times, however many runs act and wherever they stop.
//!
//! 1. A certificate moves to another CA only after all its clients have trusted that CA for the settle time.
//! 2. CAs are only added to bundles until every certificate below the root has moved.
//! 3. A move records the CAs that it replaces, and those are removed only after the grace period, once no server needs them.
//! 4. In `pre`, a working certificate neither changes its CA nor loses a name or a usage.
//!
//! Every change in a round is safe by itself, and is written only if its object is still as it was read.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{
    change::{self, Change, Material, SecretChange},
    observed::{AllowedChanges, CaNeed, Observed, Times},
    reissue::Reissue,
    status::{self, CertStatus, Notes},
    stored::{RotationState, Switch},
    target::InjectionTarget,
    trust::BundlePlanner,
};
use crate::{
    failure::{Failure, Result},
    k8s::{Injector, ObjectRef},
    pki::{Cert, KeyType, Usage, later},
    plan::certificate::{Managed, RotateUntil, Signer},
};

/// A short settle time is enough for webhook configurations, CRDs and APIServices, which API servers watch.
const WATCHED_SETTLE: Duration = Duration::from_secs(5);
/// A change to a ConfigMap or a Secret takes 30 to 100 s to reach a pod's volume.
pub const MOUNTED_SETTLE: Duration = Duration::from_mins(2);
const ROTATIONS_REMEMBERED: usize = 10;

/// The next step for one certificate. The variants are in the order of a rotation.
#[derive(Clone, Copy)]
enum RotationStep<'a> {
    /// Store the next root CA beside the current one.
    Stage(&'a Reissue),
    /// Some clients of this certificate do not trust the new CA yet. This round's writes add the CA for them.
    Publish,
    /// Another injector manages this target, and has not added the new CA to it yet.
    AwaitInjector(&'a InjectionTarget, Injector),
    /// The new CA is published everywhere. Wait until this time before using it.
    Settle(Timestamp),
    /// Do nothing in this run, because this is `pre`, `rotateUntil` stops here, or the issuer must change first.
    Hold,
    /// Replace the current root CA with the next one.
    Promote(&'a Cert),
    /// Issue a new certificate. This also holds the root that it will chain to, if that root exists already.
    Issue(&'a Reissue, Option<&'a Cert>),
    /// Issue a leaf with the old leaf's names and usages as well as the new ones, as rule 4 requires in `pre`.
    Widen(&'a Reissue),
    /// Remove the old CA, because the grace period has ended for every certificate below it.
    DropOldCa(&'a Switch),
    /// There is nothing to do. An old CA, if there is one, is still in its grace period.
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
    let statuses = &status::statuses(seen, times, &mut round.notes)?;
    for target in seen.targets.iter().filter(|target| !seen.leaving.contains(&target.at.object)) {
        round.changes.extend(BundlePlanner { seen, statuses, times }.bundle_change(target, &mut round.notes)?);
    }
    if seen.pass == AllowedChanges::Repair {
        return Ok(round);
    }
    let rotation = RotationPlanner { seen, statuses, times };
    let is_publishing = !round.changes.is_empty();
    for (index, certificate) in seen.plan.iter().enumerate() {
        if !statuses[index].is_writable() || seen.leaving.contains(&certificate.secret) {
            continue;
        }
        let Some(managed) = certificate.managed() else { continue };
        if let Some(change) = rotation.change_for_step(index, rotation.step(index, managed), &mut round) {
            round.changes.push(Change::Secret(change));
        } else if seen.secrets[index].state.restart_pending && !is_publishing {
            round.changes.extend(rotation.restart(index));
        }
    }
    Ok(round)
}

struct RotationPlanner<'a> {
    seen: &'a Observed<'a>,
    statuses: &'a [CertStatus],
    times: Times,
}

impl<'a> RotationPlanner<'a> {
    fn step(&self, index: usize, managed: &Managed) -> RotationStep<'a> {
        let stored = &self.seen.secrets[index];
        let Some(reason) = self.statuses[index].reissue() else {
            return match &stored.state.switch {
                Some(switch) if self.seen.subtree(index).all(|below| self.has_left_old_ca(below)) => {
                    RotationStep::DropOldCa(switch)
                }
                _ => RotationStep::Steady,
            };
        };
        match (managed.signer, &stored.next) {
            (Signer::Issuer(issuer), _) => self.step_under(issuer, index, managed, reason),
            (Signer::Throwaway, _) => RotationStep::Issue(reason, None),
            (Signer::Itself, Ok(next)) if next.end() > self.times.now => {
                if reason.is_broken() {
                    RotationStep::Promote(&next.cert)
                } else if self.seen.rotation_limit(index) == RotateUntil::Published {
                    RotationStep::Hold
                } else {
                    self.step_before_moving(index, managed, &next.cert).unwrap_or(RotationStep::Promote(&next.cert))
                }
            }
            (Signer::Itself, _) if reason.is_broken() => RotationStep::Issue(reason, None),
            (Signer::Itself, _) => RotationStep::Stage(reason),
        }
    }

    fn step_under(&self, issuer: usize, index: usize, managed: &Managed, reason: &'a Reissue) -> RotationStep<'a> {
        let seen = self.seen;
        let stored = &self.seen.secrets[index];
        let signer = &self.seen.secrets[issuer];
        let can_sign = signer.pair.as_ref().is_ok_and(|pair| pair.cert.is_ca) && signer.end() > Some(self.times.now);
        let is_mended_first = self.statuses[issuer].reissue().is_some_and(Reissue::is_broken);
        if !can_sign || is_mended_first {
            return RotationStep::Hold;
        }
        let Some(anchor) = signer.anchor() else { return RotationStep::Hold };
        let issue = RotationStep::Issue(reason, Some(anchor));
        let is_a_move = stored.anchor() != Some(anchor);
        if reason.is_broken() {
            // A server may still serve the certificate of a deleted Secret, and will load the new one at once.
            let must_settle = is_a_move && stored.pair.is_err();
            return if must_settle { self.step_before_moving(index, managed, anchor).unwrap_or(issue) } else { issue };
        }
        let is_addition =
            matches!(reason, Reissue::LacksNames(_) | Reissue::LacksUsage(_)) && !seen.plan[index].profile.is_ca;
        if seen.pass.only_adds() {
            return if is_addition && !is_a_move { RotationStep::Widen(reason) } else { RotationStep::Hold };
        }
        // If the issuer is about to change, renew after that change, to avoid issuing the certificate twice.
        let issuer_goes_first =
            self.statuses[issuer].reissue().is_some() && seen.rotation_limit(issuer) != RotateUntil::Published;
        if issuer_goes_first || is_a_move && seen.rotation_limit(index) == RotateUntil::Published {
            RotationStep::Hold
        } else if is_a_move {
            self.step_before_moving(index, managed, anchor).unwrap_or(issue)
        } else {
            issue
        }
    }

    /// Applies rule 1. Returns the step that must come first, or `None` once the certificate may move to `anchor`.
    fn step_before_moving(&self, index: usize, managed: &Managed, anchor: &Cert) -> Option<RotationStep<'a>> {
        let settle = |default| managed.settle.map_or(default, |settle| settle.0);
        let mut readers = Vec::new();
        for target in self.seen.trusting_targets(index) {
            if let Some(injector) = self.seen.injector_of(target)
                && !target.all_cas().is_empty()
                && !target.all_cas().contains(anchor)
            {
                if self.seen.secrets[index].pair.is_ok() {
                    return Some(RotationStep::AwaitInjector(target, injector));
                }
                continue;
            }
            let default = if target.at.key.is_some() { MOUNTED_SETTLE } else { WATCHED_SETTLE };
            readers.extend(target.slots.iter().map(|slot| (&target.at.object, &slot.bundle, settle(default))));
        }
        for below in self.seen.subtree(index).filter(|below| self.statuses[*below].is_writable()) {
            let stored = &self.seen.secrets[below];
            // A client verifies its server with the CA in its own mounted Secret, so that Secret must settle too.
            let is_client = self.seen.plan[below].profile.usages.contains(&Usage::ClientAuth);
            let settle = settle(if is_client { MOUNTED_SETTLE } else { Duration::ZERO });
            if stored.pair.is_ok() {
                readers.push((&self.seen.plan[below].secret, &stored.listed, settle));
            }
        }
        let mut until = self.times.now;
        // A reader that trusts no other CA cannot be broken by the move, so it needs no settle time.
        for (object, held, settle) in readers.into_iter().filter(|(_, held, _)| held.iter().any(|ca| ca != anchor)) {
            match self.seen.held_since(object, anchor) {
                Some(since) if held.contains(anchor) => until = until.max(later(since, settle)),
                _ => return Some(RotationStep::Publish),
            }
        }
        (until > self.times.now).then_some(RotationStep::Settle(until))
    }

    /// Applies rules 2 and 3. Returns whether every server is certain to have left this certificate's old CA.
    fn has_left_old_ca(&self, index: usize) -> bool {
        let seen = self.seen;
        let status = &self.statuses[index];
        let moved = if status.is_writable() {
            seen.secrets[index].state.switch.as_ref().map(|switch| switch.at)
        } else {
            seen.replaced_at(index)
        };
        status.chains_to_current_ca()
            && seen.rotation_limit(index) == RotateUntil::Done
            && !seen.is_in_grace(index, moved, self.times)
            && seen.has_restarted(index)
    }

    fn reason_to_keep_old_ca(&self, switch: &Switch) -> Option<&'a Failure> {
        switch.retiring.iter().find_map(|ca| match self.seen.ca_needs.get(ca)? {
            CaNeed::InUse(failure) | CaNeed::Unknown(failure) => Some(failure),
            CaNeed::Unneeded => None,
        })
    }

    /// Returns the change to the certificate's own Secret, if this step needs one.
    fn change_for_step(&self, index: usize, step: RotationStep, round: &mut Round) -> Option<SecretChange> {
        let seen = self.seen;
        let stored = &self.seen.secrets[index];
        match step {
            RotationStep::Stage(reason) => {
                let held = seen.plan[index].managed().filter(|managed| managed.rotate_until == RotateUntil::Published);
                let held_for = held.and_then(|managed| managed.rotation.clone());
                let change = self.change_without_reissue(index, Material::Stage, format!("rotating the CA: {reason}"));
                return Some(SecretChange { state: RotationState { held_for, ..self.with_rotation(index) }, ..change });
            }
            RotationStep::Promote(anchor) => {
                return Some(self.replace(index, Material::Promote, Some(anchor), "switching to the new CA".into()));
            }
            RotationStep::Issue(reason, anchor) => {
                return Some(self.replace(index, Material::Issue, anchor, format!("issuing a certificate: {reason}")));
            }
            RotationStep::Widen(reason) => {
                let why = format!("issuing a certificate that also keeps the old one's names and usages: {reason}");
                return Some(self.replace(index, Material::Widen, stored.anchor(), why));
            }
            RotationStep::DropOldCa(switch) if let Some(failure) = self.reason_to_keep_old_ca(switch) => {
                round.notes.shortfalls.push(failure.clone());
            }
            RotationStep::DropOldCa(switch) => {
                let is_leaked = !seen.plan[index].distrusted.is_empty();
                let cause = if is_leaked { "no server needs the old CA any more" } else { "the grace period is over" };
                let why = format!("{cause}, so the old CA is dropped");
                let mut change = self.change_without_reissue(index, Material::Keep, why);
                let above = seen.plan[index].issuer().map(|issuer| seen.required_cas(issuer)).unwrap_or_default();
                let is_needed =
                    |cert: &Cert| !switch.retiring.contains(&cert.fingerprint) || stored.anchor() == Some(cert);
                change.trust = stored.trust.filtered(is_needed).union(&above);
                change.state.switch = None;
                let is_anchor = |ca: &String| stored.anchor().is_some_and(|anchor| anchor.fingerprint == *ca);
                let unasked = switch.retiring.iter().filter(|ca| !is_anchor(ca) && !seen.ca_needs.contains_key(*ca));
                round.notes.unasked_cas.extend(unasked.cloned());
                return self.skip_if_immutable(change, &mut round.notes);
            }
            RotationStep::AwaitInjector(target, Injector { name, .. }) => {
                let why = format!(
                    "it is left to {name}, which has not given it the new CA, so no certificate is switched to that"
                );
                round.notes.awaited.push((target.at.object.clone(), why));
            }
            RotationStep::Settle(until) => round.settling.push((seen.plan[index].secret.clone(), until)),
            RotationStep::Publish | RotationStep::Hold | RotationStep::Steady => {}
        }
        self.skip_if_immutable(self.maintenance_change(index)?, &mut round.notes)
    }

    /// Builds the change that issues a new certificate. `anchor` is its root, if that root exists already.
    fn replace(&self, index: usize, material: Material, anchor: Option<&Cert>, why: String) -> SecretChange {
        let seen = self.seen;
        let stored = &self.seen.secrets[index];
        let trust = seen.required_cas(index);
        let mut state = if material == Material::Promote { stored.state.clone() } else { self.with_rotation(index) };
        if anchor.is_none() || anchor != stored.anchor() {
            // Rule 3: a running server may need a target's CA that no Secret lists, so that CA retires gradually too.
            let is_stranger = |cert: &Cert| !seen.secrets.iter().any(|secret| secret.trust.contains(cert));
            let in_targets = seen.trusting_targets(index).flat_map(|target| target.all_cas().to_vec());
            let strangers: Vec<_> = in_targets.filter(is_stranger).collect();
            let left = trust.union(&strangers).filtered(|cert| Some(cert) != anchor);
            let retiring: BTreeSet<_> = left.iter().map(|cert| cert.fingerprint.clone()).collect();
            state.switch = (!retiring.is_empty()).then_some(Switch { at: self.times.now, retiring });
        }
        state.restart_pending |= seen.workloads(index).next().is_some();
        state.held_for = None;
        SecretChange { index, material, trust, state, why }
    }

    fn change_without_reissue(&self, index: usize, material: Material, why: String) -> SecretChange {
        let stored = &self.seen.secrets[index];
        SecretChange { index, material, trust: stored.trust.clone(), state: stored.state.clone(), why }
    }

    fn with_rotation(&self, index: usize) -> RotationState {
        let mut state = self.seen.secrets[index].state.clone();
        let value = self.seen.plan[index].managed().and_then(|managed| managed.rotation.clone());
        state.rotations.extend(value.filter(|value| !state.rotations.contains(value)));
        state.rotations.drain(..state.rotations.len().saturating_sub(ROTATIONS_REMEMBERED));
        state
    }

    /// The change to a Secret whose certificate stays the same, such as a new CA bundle or new labels.
    fn maintenance_change(&self, index: usize) -> Option<SecretChange> {
        let seen = self.seen;
        let stored = &self.seen.secrets[index];
        let wanted = &self.seen.plan[index];
        let pair = stored.pair.as_ref().ok()?;
        let is_settled = self.statuses[index].chains_to_current_ca() && self.statuses[index].reissue().is_none();
        let may_drop = is_settled
            && stored.is_ours
            && stored.state.switch.is_none()
            && seen.rotation_limit(index) == RotateUntil::Done;
        let issuer = wanted.issuer().filter(|issuer| may_drop && seen.secrets[*issuer].pair.is_ok());
        let trust = seen.required_cas(issuer.unwrap_or(index));

        let is_recoded = wanted.profile.encoding.is_some_and(|encoding| encoding != pair.key.encoding)
            && pair.key.kind != KeyType::Ed25519;
        let is_out_of_order =
            stored.is_ours && stored.anchor().is_some_and(|anchor| stored.listed.first() != Some(anchor));
        let (material, why) = if stored.is_misplaced {
            (Material::Copy, "copying its certificate and key to the keys that the plan names")
        } else if is_recoded && is_settled && !seen.pass.only_adds() {
            (Material::Recode, "its key has another encoding than `privateKey` asks for")
        } else if !trust.is_same(&stored.listed) || is_out_of_order {
            (Material::Keep, "updating its CA bundle")
        } else if change::template_patch(seen, index).is_some() || seen.missing_release_label(index).is_some() {
            (Material::MetadataOnly, "setting its labels and annotations")
        } else {
            return None;
        };
        Some(SecretChange { trust, ..self.change_without_reissue(index, material, why.into()) })
    }

    /// An immutable Secret does not hold up the other certificates, so the run fails for it only at the end.
    fn skip_if_immutable(&self, change: SecretChange, notes: &mut Notes) -> Option<SecretChange> {
        if change.material == Material::MetadataOnly || !self.seen.secrets[change.index].is_immutable() {
            return Some(change);
        }
        let cause = format!("it is immutable, so this change cannot be made: {}", change.why);
        let remedy = "recreate it without `immutable`, with the same data, and run again";
        notes.shortfalls.push(Failure::refused(&self.seen.plan[change.index].secret, cause, remedy));
        None
    }

    fn restart(&self, index: usize) -> Vec<Change> {
        let Ok(pair) = &self.seen.secrets[index].pair else { return Vec::new() };
        let secret = &self.seen.plan[index].secret;
        let restarts: Vec<_> = self
            .seen
            .workloads(index)
            .filter_map(|(object, live)| Change::restart(object, live, secret, &pair.cert))
            .collect();
        if !restarts.is_empty() {
            return restarts;
        }
        let mut change =
            self.change_without_reissue(index, Material::MetadataOnly, "its restarts have been requested".into());
        change.state.restart_pending = false;
        vec![Change::Secret(change)]
    }
}
