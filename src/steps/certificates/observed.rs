//! What a run has read of its certificates' Secrets, targets and workloads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{stored::Stored, target::Target};
use crate::{
    k8s::{FIELD_MANAGER, Injector, Object, ObjectRef, readiness, readiness::Pods},
    pki::{Bundle, Cert, later},
    plan::{Certificate, certificate::RotateUntil},
};

/// How much a run may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Only gives the targets that exist the CAs that exist.
    Repair,
    /// The servers and webhooks are still those of the plan before, which this run cannot see. So unless a
    /// certificate is already broken, it only adds names and CAs.
    Pre,
    Post,
    /// `create` and `patch`, which do as kube-webhook-certgen does.
    Certgen,
}

impl Pass {
    pub fn only_adds(self) -> bool {
        matches!(self, Self::Repair | Self::Pre)
    }
}

/// The times that a decision is made at.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// Renewal and grace go by this, so that a run never renews or retires what it has just issued.
    pub started: Timestamp,
    pub now: Timestamp,
}

/// The deferred targets that must exist by now.
#[derive(Clone, Copy)]
pub enum Due<'a> {
    Only(&'a [&'a ObjectRef]),
    All,
}

impl Due<'_> {
    pub const NONE: Self = Self::Only(&[]);

    fn includes(self, target: &ObjectRef) -> bool {
        match self {
            Self::Only(targets) => targets.contains(&target),
            Self::All => true,
        }
    }
}

#[derive(Clone)]
pub struct Observed<'a> {
    pub plan: &'a [Certificate],
    /// The plan's inventory, which tells a named plan from others.
    pub inventory: Option<&'a ObjectRef>,
    pub pass: Pass,
    /// One for each of the plan's certificates.
    pub secrets: Vec<Stored>,
    pub targets: Vec<Target>,
    pub workloads: BTreeMap<ObjectRef, Option<Object>>,
    /// Since when this run has seen each object hold each CA, by fingerprint.
    ///
    /// This is not stored. A run that takes over waits again, which is always safe, and no two
    /// machines' clocks are ever compared for it.
    sightings: BTreeMap<ObjectRef, BTreeMap<String, Timestamp>>,
}

impl<'a> Observed<'a> {
    pub fn new(plan: &'a [Certificate], inventory: Option<&'a ObjectRef>, pass: Pass, due: Due) -> Self {
        let mut targets = BTreeMap::new();
        for (index, certificate) in plan.iter().enumerate() {
            for at in &certificate.inject {
                let target = targets.entry((&at.object, &at.key)).or_insert_with(|| Target::new(at.clone()));
                target.owners.push(index);
                target.may_be_missing &= at.is_deferred && !due.includes(&at.object);
            }
        }
        let workloads = plan.iter().filter_map(Certificate::managed).flat_map(|managed| &managed.restart);
        Self {
            plan,
            inventory,
            pass,
            secrets: plan.iter().map(|certificate| Stored::read(None, &certificate.keys)).collect(),
            targets: targets.into_values().collect(),
            workloads: workloads.map(|workload| (workload.clone(), None)).collect(),
            sightings: BTreeMap::new(),
        }
    }

    /// What to read, in groups that must be read one after another.
    ///
    /// A CA travels from its own Secret through the leaves' to the targets, so they are read the
    /// other way. Whatever CA a target is seen to hold, the later read of its Secret has it too, and
    /// a stale run cannot take a new CA out.
    pub fn read_order(&self) -> Vec<BTreeSet<ObjectRef>> {
        let targets = self.targets.iter().map(|target| &target.at.object).chain(self.workloads.keys());
        let mut by_depth: BTreeMap<usize, BTreeSet<ObjectRef>> = BTreeMap::new();
        for (index, certificate) in self.plan.iter().enumerate() {
            by_depth.entry(self.lineage(index).count()).or_default().insert(certificate.secret.clone());
        }
        [targets.cloned().collect()].into_iter().chain(by_depth.into_values().rev()).collect()
    }

    /// Takes in an object as it was just read, or just written.
    pub fn absorb(&mut self, object: &ObjectRef, live: Option<&Object>, now: Timestamp) {
        let mut held = BTreeSet::new();
        for (certificate, stored) in self.plan.iter().zip(&mut self.secrets).filter(|(it, _)| it.secret == *object) {
            *stored = Stored::read(live.cloned(), &certificate.keys);
            held.extend(stored.trust.iter().map(|cert| cert.fingerprint.clone()));
        }
        let mut slots = Vec::new();
        for target in self.targets.iter_mut().filter(|target| target.at.object == *object) {
            target.absorb(live.cloned());
            slots.extend(target.slots.iter().map(|slot| slot.bundle.clone()).filter(|bundle| !bundle.is_empty()));
        }
        held.extend(slots.iter().flat_map(|bundle| bundle.iter()).map(|cert| cert.fingerprint.clone()));
        if let Some(workload) = self.workloads.get_mut(object) {
            *workload = live.cloned();
        }

        let earlier = self.sightings.remove(object).unwrap_or_default();
        let since = |fingerprint: String| {
            let since = earlier.get(&fingerprint).copied().unwrap_or(now);
            (fingerprint, since)
        };
        self.sightings.insert(object.clone(), held.into_iter().map(since).collect());
    }

    /// A write may have given one webhook entry a CA that another had, so a target's wait starts anew.
    pub fn absorb_own_write(&mut self, object: &ObjectRef, stored: Option<&Object>, now: Timestamp) {
        if self.targets.iter().any(|target| target.at.object == *object) {
            self.sightings.remove(object);
        }
        self.absorb(object, stored, now);
    }

    pub fn live(&self, object: &ObjectRef) -> Option<&Object> {
        let secrets = self.plan.iter().zip(&self.secrets).map(|(wanted, stored)| (&wanted.secret, &stored.object));
        let targets = self.targets.iter().map(|target| (&target.at.object, &target.live));
        secrets.chain(targets).chain(&self.workloads).find(|(at, _)| *at == object)?.1.as_ref()
    }

    pub fn certificate_in(&self, secret: &ObjectRef) -> Option<Cert> {
        let index = self.plan.iter().position(|certificate| certificate.secret == *secret)?;
        self.secrets[index].pair.as_ref().ok().map(|pair| pair.cert.clone())
    }

    /// The CAs that the certificate is under, was under until lately, or is about to be under.
    pub fn wanted(&self, index: usize) -> Bundle {
        self.lineage(index).flat_map(|above| self.secrets[above].trust.to_vec()).collect()
    }

    pub fn wanted_by(&self, target: &Target) -> Bundle {
        target.owners.iter().flat_map(|owner| self.wanted(*owner).to_vec()).collect()
    }

    pub fn held_since(&self, object: &ObjectRef, cert: &Cert) -> Option<Timestamp> {
        self.sightings.get(object)?.get(&cert.fingerprint).copied()
    }

    /// How far a rotation may take this certificate in this run.
    pub fn limit(&self, index: usize) -> RotateUntil {
        let asked =
            self.lineage(index).filter_map(|above| self.plan[above].managed()).map(|managed| managed.rotate_until);
        if self.pass.only_adds() { RotateUntil::Published } else { asked.min().unwrap_or_default() }
    }

    /// Who else fills this target's bundle. `patch` pays no heed to that, as certgen pays none.
    pub fn injector_of(&self, target: &Target) -> Option<Injector> {
        if self.pass == Pass::Certgen { None } else { target.injector() }
    }

    /// The workloads to restart that exist.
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
        time.is_some_and(|time| later(time, self.plan[index].grace.0) >= times.started)
    }

    /// The certificate, then its issuer, and so on up.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.plan[*index].issuer())
    }

    /// The certificate and all that descend from it.
    pub fn subtree(&self, index: usize) -> impl Iterator<Item = usize> {
        (index..self.plan.len()).filter(move |other| self.lineage(*other).any(|above| above == index))
    }

    /// The targets that must trust the certificate: its own, its issuers' and its descendants'.
    pub fn readers(&self, index: usize) -> impl Iterator<Item = &Target> {
        let related: BTreeSet<_> = self.lineage(index).chain(self.subtree(index)).collect();
        self.targets.iter().filter(move |target| target.owners.iter().any(|owner| related.contains(owner)))
    }
}
