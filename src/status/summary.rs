//! The certificates and inventories that `status` examines, and the results.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    duration::GoDuration,
    failure::Result,
    k8s::ObjectRef,
    plan::{Certificate, Plan},
    run::Run,
    steps::{apply, certificates},
};

/// The certificates and inventories to examine.
#[derive(Default)]
pub struct Subjects {
    certificates: Vec<Certificate>,
    pub(super) inventories: BTreeSet<ObjectRef>,
    /// An error for each installed plan that could not be read, so that some subjects may be missing.
    pub(super) problems: Vec<String>,
}

impl Subjects {
    pub fn of<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Self {
        let mut subjects = Self::default();
        for plan in plans {
            subjects.add(plan.certificates.clone());
            subjects.inventories.extend(plan.inventory.clone().filter(|_| plan.manifests().next().is_some()));
        }
        subjects
    }

    /// If a Secret is listed already, the earlier entry is kept and gains the new entry's injection targets.
    pub(super) fn add(&mut self, certificates: Vec<Certificate>) {
        for new in certificates {
            let Some(known) = self.certificates.iter_mut().find(|known| known.secret == new.secret) else {
                self.certificates.push(new);
                continue;
            };
            for target in new.inject {
                if !known.inject.iter().any(|injection| injection.object == target.object) {
                    known.inject.push(target);
                }
            }
        }
    }
}

#[derive(Serialize)]
pub struct Status {
    pub certificates: Vec<certificates::health::CertificateHealth>,
    pub inventories: Vec<apply::health::InventoryHealth>,
    pub problems: Vec<String>,
}

impl Status {
    pub async fn read(run: &Run, subjects: &Subjects, within: Option<GoDuration>) -> Result<Self> {
        let mut inventories = Vec::new();
        for at in &subjects.inventories {
            inventories.push(apply::health::health(run, at).await?);
        }
        let mut certificates = certificates::health::health(&run.cluster, &subjects.certificates, within).await?;
        certificates.sort_by(|one, other| (&one.namespace, &one.secret).cmp(&(&other.namespace, &other.secret)));
        Ok(Self { certificates, inventories, problems: subjects.problems.clone() })
    }

    pub fn needs_attention(&self) -> bool {
        self.certificates.iter().any(|health| !health.problems.is_empty())
            || self.inventories.iter().any(|health| !health.problems.is_empty())
            || !self.problems.is_empty()
    }
}
