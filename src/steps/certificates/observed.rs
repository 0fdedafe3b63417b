//! What a run has read of its certificates' Secrets, targets and workloads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{stored::StoredSecret, target::InjectionTarget};
use crate::{
    failure::Failure,
    k8s::{FIELD_MANAGER, Injector, Object, ObjectRef, ownership, readiness, readiness::Pods},
    pki::{Bundle, Cert, later},
    plan::{Certificate, certificate::RotateUntil},
};

/// Which changes the current phase is allowed to make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllowedChanges {
    /// Only inject existing CAs into existing targets.
    Repair,
    /// The old release's servers are still running, and this run does not know their plan. So it only adds names and
    /// CAs, unless a certificate is already broken.
    Pre,
    /// Like `Pre`, but it waits for the objects that Helm is creating.
    Early,
    Post,
    /// The commands `create` and `patch`, which behave like kube-webhook-certgen.
    Certgen,
}

impl AllowedChanges {
    pub fn only_adds(self) -> bool {
        matches!(self, Self::Repair | Self::Pre | Self::Early)
    }
}

/// The start of the run and the current time, which decisions take as arguments.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// Renewal and grace periods use this time, so that a run never renews or retires what it has just issued.
    pub started: Timestamp,
    pub now: Timestamp,
}

/// Which of the deferred injection targets must exist at this point in the run.
#[derive(Clone, Copy)]
pub enum DueTargets<'a> {
    Only(&'a [&'a ObjectRef]),
    All,
}

impl DueTargets<'_> {
    pub const NONE: Self = Self::Only(&[]);

    fn includes(self, target: &ObjectRef) -> bool {
        if let Self::Only(targets) = self { targets.contains(&target) } else { true }
    }
}

/// What the webhooks' servers have shown of a CA that is due to be dropped. A failure says why the CA must stay.
#[derive(Clone)]
pub enum CaNeed {
    Unneeded,
    Unknown(Failure),
    InUse(Failure),
}

impl CaNeed {
    /// Adds the answer of one more server.
    pub fn strengthen(&mut self, other: &Self) {
        if matches!((&*self, other), (Self::Unneeded, _) | (Self::Unknown(_), Self::InUse(_))) {
            *self = other.clone();
        }
    }
}

#[derive(Clone)]
pub struct Observed<'a> {
    pub plan: &'a [Certificate],
    /// The plan's inventory, whose name identifies this plan in a target's claims.
    pub inventory: Option<&'a ObjectRef>,
    pub pass: AllowedChanges,
    /// The objects that Helm is about to render once more as they are, and that this pass must not change.
    pub leaving: BTreeSet<ObjectRef>,
    /// Whether only an upgrade renews this plan's certificates.
    pub has_no_renewal: bool,
    /// The value of the label that each Secret gets for backups. certgen's commands set none.
    pub release_label: Option<&'a str>,
    /// The Secret of each of the plan's certificates, in the plan's order.
    pub secrets: Vec<StoredSecret>,
    pub targets: Vec<InjectionTarget>,
    pub workloads: BTreeMap<ObjectRef, Option<Object>>,
    /// The servers' answers about each CA that was due to be dropped, by fingerprint.
    pub ca_needs: BTreeMap<String, CaNeed>,
    /// When this run first saw each CA, by fingerprint, in each object.
    ///
    /// This is not stored. A later run waits again, which is always safe and never compares two machines' clocks.
    sightings: BTreeMap<ObjectRef, BTreeMap<String, Timestamp>>,
}

impl<'a> Observed<'a> {
    pub fn new(
        plan: &'a [Certificate],
        inventory: Option<&'a ObjectRef>,
        pass: AllowedChanges,
        due: DueTargets,
    ) -> Self {
        let mut targets = BTreeMap::new();
        for (index, certificate) in plan.iter().enumerate() {
            for at in &certificate.inject {
                let target = targets.entry((&at.object, &at.key)).or_insert_with(|| InjectionTarget::new(at.clone()));
                target.owners.push(index);
                target.may_be_missing &= at.is_deferred && !due.includes(&at.object);
            }
        }
        let workloads = plan.iter().filter_map(Certificate::managed).flat_map(|managed| &managed.restart);
        Self {
            plan,
            inventory,
            pass,
            leaving: BTreeSet::new(),
            has_no_renewal: false,
            release_label: None,
            secrets: plan.iter().map(|certificate| StoredSecret::read(None, &certificate.keys)).collect(),
            targets: targets.into_values().collect(),
            workloads: workloads.map(|workload| (workload.clone(), None)).collect(),
            // `rotate --drop-old` has asked the servers before it distrusts a CA.
            ca_needs: plan
                .iter()
                .flat_map(|wanted| &wanted.distrusted)
                .map(|ca| (ca.clone(), CaNeed::Unneeded))
                .collect(),
            sightings: BTreeMap::new(),
        }
    }

    /// The objects to read, in groups that must be read one after another.
    ///
    /// A new CA goes from its own Secret to the leaves' Secrets and then to the targets, so reads go in the reverse
    /// order. Any CA that is seen in a target is then also seen in its Secret, and a slow run cannot remove a new CA.
    pub fn read_order(&self) -> Vec<BTreeSet<ObjectRef>> {
        let targets = self.targets.iter().map(|target| &target.at.object).chain(self.workloads.keys());
        let mut by_depth: BTreeMap<usize, BTreeSet<ObjectRef>> = BTreeMap::new();
        for (index, certificate) in self.plan.iter().enumerate() {
            by_depth.entry(self.lineage(index).count()).or_default().insert(certificate.secret.clone());
        }
        [targets.cloned().collect()].into_iter().chain(by_depth.into_values().rev()).collect()
    }

    /// Records an object's state after a read or a write.
    pub fn record_object(&mut self, object: &ObjectRef, live: Option<&Object>, now: Timestamp) {
        let mut held = BTreeSet::new();
        let secrets = self.plan.iter().zip(&mut self.secrets);
        for (certificate, stored) in secrets.filter(|(certificate, _)| certificate.secret == *object) {
            *stored = StoredSecret::read(live.cloned(), &certificate.keys);
            held.extend(stored.trust.iter().map(|cert| cert.fingerprint.clone()));
        }
        for target in self.targets.iter_mut().filter(|target| target.at.object == *object) {
            target.set_live(live.cloned());
            held.extend(target.all_cas().iter().map(|cert| cert.fingerprint.clone()));
        }
        if let Some(workload) = self.workloads.get_mut(object) {
            *workload = live.cloned();
        }

        let earlier = self.sightings.remove(object).unwrap_or_default();
        let since = |ca: &String| (ca.clone(), earlier.get(ca).copied().unwrap_or(now));
        self.sightings.insert(object.clone(), held.iter().map(since).collect());
    }

    /// Also restarts a target's settle time, because the write may have added a CA to only some of its webhooks.
    pub fn record_own_write(&mut self, object: &ObjectRef, stored: Option<&Object>, now: Timestamp) {
        if self.targets.iter().any(|target| target.at.object == *object) {
            self.sightings.remove(object);
        }
        self.record_object(object, stored, now);
    }

    pub fn live(&self, object: &ObjectRef) -> Option<&Object> {
        let secrets = self.plan.iter().zip(&self.secrets).map(|(wanted, stored)| (&wanted.secret, &stored.object));
        let targets = self.targets.iter().map(|target| (&target.at.object, &target.live));
        secrets.chain(targets).chain(&self.workloads).find(|(at, _)| *at == object)?.1.as_ref()
    }

    /// The value of the label for backups, if the certificate's Secret still needs that.
    pub fn missing_release_label(&self, index: usize) -> Option<&str> {
        self.release_label.filter(|value| ownership::lacks_release_label(self.secrets[index].object.as_ref(), value))
    }

    pub fn certificate_in(&self, secret: &ObjectRef) -> Option<Cert> {
        let index = self.plan.iter().position(|certificate| certificate.secret == *secret)?;
        self.secrets[index].pair.as_ref().ok().map(|pair| pair.cert.clone())
    }

    /// The CAs that clients of this certificate must trust: its current CA, a recently replaced one, and the next one.
    pub fn required_cas(&self, index: usize) -> Bundle {
        self.lineage(index).flat_map(|above| self.secrets[above].trust.to_vec()).collect()
    }

    pub fn cas_required_by(&self, target: &InjectionTarget) -> Bundle {
        target.owners.iter().flat_map(|owner| self.required_cas(*owner).to_vec()).collect()
    }

    pub fn held_since(&self, object: &ObjectRef, cert: &Cert) -> Option<Timestamp> {
        self.sightings.get(object)?.get(&cert.fingerprint).copied()
    }

    /// How far a rotation may take this certificate in this run.
    pub fn rotation_limit(&self, index: usize) -> RotateUntil {
        let asked =
            self.lineage(index).filter_map(|above| self.plan[above].managed()).map(|managed| managed.rotate_until);
        if self.pass.only_adds() { RotateUntil::Published } else { asked.min().unwrap_or_default() }
    }

    /// The other program that injects this target's bundle, if any. The `patch` command ignores it, as certgen does.
    pub fn injector_of(&self, target: &InjectionTarget) -> Option<Injector> {
        if self.pass == AllowedChanges::Certgen { None } else { target.injector() }
    }

    /// The workloads under the certificate's `restart` that currently exist.
    pub fn workloads(&self, index: usize) -> impl Iterator<Item = (&ObjectRef, &Object)> {
        let named = self.plan[index].managed().into_iter().flat_map(|managed| &managed.restart);
        named.filter_map(|object| Some((object, self.workloads.get(object)?.as_ref()?)))
    }

    pub fn has_restarted(&self, index: usize) -> bool {
        !self.secrets[index].state.restart_pending
            && self.workloads(index).all(|(object, live)| readiness::rollout(object, live, Pods::All).is_none())
    }

    /// When someone other than hookwright last wrote the certificate's Secret, by the API server's clock.
    pub fn replaced_at(&self, index: usize) -> Option<Timestamp> {
        self.secrets[index].object.as_ref()?.managed_fields().last_write(|by| !by.starts_with(FIELD_MANAGER))
    }

    /// Whether this certificate's grace period, counted from `time`, is still running.
    pub fn is_in_grace(&self, index: usize, time: Option<Timestamp>, times: Times) -> bool {
        let wanted = &self.plan[index];
        wanted.distrusted.is_empty() && time.is_some_and(|time| later(time, wanted.grace.0) >= times.started)
    }

    /// The index of the certificate, then of its issuer, and so on up to the root.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.plan[*index].issuer())
    }

    /// The indexes of the certificate and of all the certificates below it.
    pub fn subtree(&self, index: usize) -> impl Iterator<Item = usize> {
        (index..self.plan.len()).filter(move |other| self.lineage(*other).any(|above| above == index))
    }

    /// The indexes of the leaves that the target's bundle is meant for.
    pub fn leaves_trusted_by(&self, target: &InjectionTarget) -> impl Iterator<Item = usize> {
        let below = target.owners.iter().flat_map(|owner| self.subtree(*owner));
        below.filter(|index| !self.plan[*index].profile.is_ca)
    }

    /// The targets that must trust the certificate: its own, its issuers' and its descendants'.
    pub fn trusting_targets(&self, index: usize) -> impl Iterator<Item = &InjectionTarget> {
        let related: BTreeSet<_> = self.lineage(index).chain(self.subtree(index)).collect();
        self.targets.iter().filter(move |target| target.owners.iter().any(|owner| related.contains(owner)))
    }
}
