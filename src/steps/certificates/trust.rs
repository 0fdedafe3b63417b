//! Decides each target's bundle: the CAs that its certificates need, and any old CAs that must stay. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{
    acceptance,
    change::Change,
    claims::{self, Claim, Claims},
    observed::{AllowedChanges, CaNeed, Observed, Times},
    status::{CertStatus, Notes},
    target::InjectionTarget,
};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{FIELD_MANAGER, Injector, ownership::INJECTED},
    pki::Cert,
    plan::certificate::RotateUntil,
    spire,
    warning::Warning,
};

/// Why a target keeps a CA that none of the plan's Secrets lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
enum KeepCa {
    #[display("another plan has injected it")]
    OtherPlan,
    #[display("nothing shows that no other plan needs it")]
    UnreadableClaims,
    #[display("a certificate has yet to move from it")]
    NotMoved,
    #[display("a certificate has moved from it, and its grace period is not over")]
    Retiring,
    #[display("an earlier plan injected it, and a server may still use it")]
    Inherited,
    #[display("someone else has recently replaced the certificate")]
    Replaced,
    #[display("a server may still have a certificate from it")]
    Served,
    #[display("only `post` drops a CA")]
    BeforeRelease,
}

pub struct BundlePlanner<'a> {
    pub seen: &'a Observed<'a>,
    pub statuses: &'a [CertStatus],
    pub times: Times,
}

impl BundlePlanner<'_> {
    pub fn bundle_change(&self, target: &InjectionTarget, notes: &mut Notes) -> Result<Option<Change>> {
        let object = &target.at.object;
        match (&target.live, self.seen.injector_of(target)) {
            (None, _) if target.may_be_missing || self.seen.pass == AllowedChanges::Repair => return Ok(None),
            (Some(live), _) if spire::is_spire_webhook(live) => {
                return Err(Failure::refused(object, spire::OWNS_ITS_BUNDLE, spire::WAIT_INSTEAD));
            }
            (_, Some(Injector { name, annotation })) => {
                notes.warn(
                    object,
                    Warning::SomeoneElses,
                    format!("left to {name}, whose annotation {annotation} it has"),
                );
                return Ok(None);
            }
            (Some(_), _) if target.slots.is_empty() => {
                notes.warn(object, Warning::BundleNeedsNoChange, "it has no webhook to inject into");
            }
            (None, _) if target.slots.is_empty() => notes.awaited.push((object.clone(), "it does not exist".into())),
            _ => {}
        }
        let change = self.bundle_update(target, notes);
        if change.is_none() && self.seen.pass == AllowedChanges::Post {
            let (_, others) = Claims::read(target.live.as_ref()).unwrap_or_default().split(&self.own_identity());
            notes.shortfalls.extend(acceptance::check(self.seen, target, &others.cas(), self.times.now));
        }
        Ok(change)
    }

    fn own_identity(&self) -> BTreeSet<String> {
        self.seen.plan.iter().flat_map(|certificate| claims::identity(certificate, self.seen.inventory)).collect()
    }

    fn bundle_update(&self, target: &InjectionTarget, notes: &mut Notes) -> Option<Change> {
        let seen = self.seen;
        let wanted = self.seen.cas_required_by(target);
        let held = target.all_cas();
        let all = Claims::read(if seen.pass == AllowedChanges::Certgen { None } else { target.live.as_ref() });
        let are_claims_known = all.is_some();
        let (ours, others) = all.unwrap_or_default().split(&self.own_identity());
        let old = held.filtered(|cert| !wanted.contains(cert));
        if !are_claims_known {
            note_damaged_claims(target, !old.is_empty(), notes);
        }
        let mut reason = |cert: &Cert| {
            if !are_claims_known {
                return Some(KeepCa::UnreadableClaims);
            }
            if others.cas().contains(&cert.fingerprint) {
                return Some(KeepCa::OtherPlan);
            }
            let is_drift = target.is_edited() || ours.drift().contains(&cert.fingerprint);
            // A distrusted CA is not kept for the sake of another certificate that shares the target.
            let distrusts = |index: usize| seen.plan[index].distrusted.contains(&cert.fingerprint);
            let all = || target.owners.iter().flat_map(|owner| seen.subtree(*owner));
            let mut below = all().filter(|index| distrusts(*index) || !all().any(distrusts));
            let needed = below.find_map(|index| self.reason_to_keep(index, cert, target, is_drift));
            if needed.is_some() {
                return needed;
            } else if seen.pass.only_adds() {
                return Some(KeepCa::BeforeRelease);
            }
            match seen.ca_needs.get(&cert.fingerprint) {
                None => {
                    notes.unasked_cas.insert(cert.fingerprint.clone());
                    None
                }
                Some(CaNeed::Unneeded) => None,
                // No certificate of any plan has come from a CA that someone added by hand, so doubt does not keep it.
                Some(CaNeed::Unknown(_)) if is_drift => None,
                Some(CaNeed::InUse(failure) | CaNeed::Unknown(failure)) => {
                    notes.shortfalls.push(failure.clone());
                    Some(KeepCa::Served)
                }
            }
        };
        let kept: BTreeMap<_, _> =
            old.iter().filter_map(|cert| Some((cert.fingerprint.clone(), reason(cert)?))).collect();
        let is_kept = |ca: &Cert| kept.contains_key(&ca.fingerprint);
        let bundles: Vec<_> = target.slots.iter().map(|slot| wanted.union(&slot.bundle.filtered(is_kept))).collect();
        let is_changed =
            target.slots.iter().zip(&bundles).any(|(slot, bundle)| !slot.bundle.is_same(bundle) && !bundle.is_empty());

        let claims = self.claims_for_target(target, &kept);
        // A bundle's only user makes no write just for its claim, since some controllers would keep removing that.
        let is_claim_due =
            (!old.is_empty() || !ours.cas().is_empty() || !others.cas().is_empty()) && claims.cas() != ours.cas();
        let claims = (seen.pass != AllowedChanges::Certgen && are_claims_known).then(|| [others.0, claims.0].concat());
        if !(is_changed || is_claim_due && claims.is_some() && !wanted.is_empty()) {
            return None;
        }
        let reasons: BTreeSet<_> = kept.values().map(|reason| format!("; another CA stays, since {reason}")).collect();
        let lead = if is_changed { "injecting the CA bundle" } else { "recording which CAs this plan needs" };
        let write = target.write(&bundles, claims.map(|claims| json!(claims).to_string()));
        Some(Change::Target { object: target.at.object.clone(), write, why: lead.to_owned() + &joined(reasons, "") })
    }

    fn claims_for_target(&self, target: &InjectionTarget, kept: &BTreeMap<String, KeepCa>) -> Claims {
        let kept_for = |is_it: fn(KeepCa) -> bool| {
            kept.iter().filter(move |(_, reason)| is_it(**reason)).map(|(ca, _)| ca.clone())
        };
        let claim = |owner: &usize| Claim {
            by: claims::identity(&self.seen.plan[*owner], self.seen.inventory),
            cas: (self.seen.required_cas(*owner).iter().map(|ca| ca.fingerprint.clone()))
                .chain(kept_for(|reason| !matches!(reason, KeepCa::OtherPlan | KeepCa::BeforeRelease)))
                .collect(),
            drift: kept_for(|reason| reason == KeepCa::BeforeRelease).collect(),
        };
        Claims(target.owners.iter().map(claim).collect())
    }

    /// Returns why a server of this certificate may still depend on `cert`, a CA that only the target still holds.
    fn reason_to_keep(&self, index: usize, cert: &Cert, target: &InjectionTarget, is_drift: bool) -> Option<KeepCa> {
        let seen = self.seen;
        let stored = &self.seen.secrets[index];
        let status = &self.statuses[index];
        if !status.chains_to_current_ca() {
            return Some(KeepCa::NotMoved);
        }
        let joined = target.live.as_ref().and_then(|live| live.managed_fields().last_write(|by| by == FIELD_MANAGER));
        let wanted = seen.cas_required_by(target);
        let is_joining =
            !target.slots.iter().all(|slot| slot.bundle.covers(&wanted)) || seen.is_in_grace(index, joined, self.times);
        let may_drop = seen.rotation_limit(index) == RotateUntil::Done;
        if !(stored.is_ours && status.is_writable()) {
            // Another program replaced the certificate and recorded no time, so use the timestamps in `managedFields`.
            let is_recent = is_joining || seen.is_in_grace(index, seen.replaced_at(index), self.times) || !may_drop;
            return (stored.object.is_some() && !seen.plan[index].grace.0.is_zero() && is_recent)
                .then_some(KeepCa::Replaced);
        }
        if stored.state.switch.iter().any(|switch| switch.retiring.contains(&cert.fingerprint)) {
            Some(KeepCa::Retiring)
        } else {
            // The target recently used another certificate, as before a rollback, so its old CA may still be in use.
            (!is_drift && (is_joining || !may_drop || !seen.has_restarted(index))).then_some(KeepCa::Inherited)
        }
    }
}

/// Without the annotation, nothing shows which plan needs which CA. That matters only if the bundle has an old CA.
fn note_damaged_claims(target: &InjectionTarget, has_old_ca: bool, notes: &mut Notes) {
    let object = &target.at.object;
    let cause = format!("its annotation {INJECTED} cannot be parsed, so no CA can be dropped from its bundle");
    let remedy = "correct the annotation, or remove it and then run each plan that injects here";
    if has_old_ca {
        notes.shortfalls.push(Failure::refused(object, cause, remedy));
    } else {
        notes.warn(object, Warning::BundleNeedsNoChange, format!("{cause}. Before the next rotation, {remedy}"));
    }
}
