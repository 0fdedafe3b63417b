//! Decides each target's bundle: the CAs that its certificates need, and any old CAs that must stay. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{
    change::Change,
    claims::{self, Claim, Claims},
    observed::{AllowedChanges, Observed, Times},
    status::{CertStatus, Notes},
    target::InjectionTarget,
};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{FIELD_MANAGER, Injector, ownership::INJECTED},
    pki::{AltName, Cert},
    plan::certificate::RotateUntil,
    spire,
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
        let mut warn = |warning: String| notes.warnings.push((object.clone(), warning));
        match (&target.live, self.seen.injector_of(target)) {
            (None, _) if target.may_be_missing || self.seen.pass == AllowedChanges::Repair => return Ok(None),
            (Some(live), _) if spire::is_spire_webhook(live) => {
                return Err(Failure::refused(object, spire::OWNS_ITS_BUNDLE, spire::WAIT_INSTEAD));
            }
            (_, Some(Injector { name, annotation })) => {
                warn(format!("left to {name}, whose annotation {annotation} it has"));
                return Ok(None);
            }
            (Some(_), _) if target.slots.is_empty() => warn("it has no webhook to inject into".into()),
            (None, _) if target.slots.is_empty() => notes.awaited.push((object.clone(), "it does not exist".into())),
            _ => {}
        }
        if Claims::read(target.live.as_ref()).is_none() {
            warn(format!(
                "its annotation {INJECTED} cannot be parsed, so no CA is dropped from its bundle. Correct the annotation, or remove it and then run each plan that injects here"
            ));
        }
        let change = self.bundle_update(target);
        if change.is_some() {
            for host in self.services_without_certificate(target) {
                let cause = "which is not a name of any certificate that is injected here. Is the namespace right?";
                notes.warn(object, format!("it calls {host}, {cause}"));
            }
        }
        Ok(change)
    }

    fn bundle_update(&self, target: &InjectionTarget) -> Option<Change> {
        let (seen, wanted, held) = (self.seen, self.seen.cas_required_by(target), target.all_cas());
        let own = seen.plan.iter().flat_map(|certificate| claims::identity(certificate, seen.inventory)).collect();
        let all = Claims::read(if seen.pass == AllowedChanges::Certgen { None } else { target.live.as_ref() });
        let are_claims_known = all.is_some();
        let (ours, others) = all.unwrap_or_default().split(&own);
        let old = held.filtered(|cert| !wanted.contains(cert));
        let reason = |cert: &Cert| {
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
            needed.or(seen.pass.only_adds().then_some(KeepCa::BeforeRelease))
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
        let (seen, stored, status) = (self.seen, &self.seen.secrets[index], &self.statuses[index]);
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

    /// The Services that the target calls, and for which none of the plan's leaf certificates is valid.
    fn services_without_certificate(&self, target: &InjectionTarget) -> BTreeSet<AltName> {
        let subtrees = target.owners.iter().flat_map(|owner| self.seen.subtree(*owner));
        let below = subtrees.filter(|below| !self.seen.plan[*below].profile.is_ca);
        let stored = |index: usize| self.seen.secrets[index].pair.iter().flat_map(|pair| &pair.cert.names);
        let names: Vec<_> =
            below.flat_map(|index| self.seen.plan[index].profile.names.iter().chain(stored(index))).collect();
        let hosts = target.slots.iter().filter_map(|slot| slot.host.clone());
        hosts.filter(|host| !names.is_empty() && !names.iter().any(|name| name.covers(host))).collect()
    }
}
