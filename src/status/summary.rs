//! What `status` looks at, and what it has found.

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

/// What to look at.
#[derive(Default)]
pub struct Subjects {
    certificates: Vec<Certificate>,
    pub(super) inventories: BTreeSet<ObjectRef>,
    /// What should have been among these, and could not be read.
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

    /// Of two for one Secret, the first stays, with the targets of both.
    pub(super) fn add(&mut self, certificates: Vec<Certificate>) {
        for new in certificates {
            let Some(known) = self.certificates.iter_mut().find(|it| it.secret == new.secret) else {
                self.certificates.push(new);
                continue;
            };
            for target in new.inject {
                known.inject.extend((!known.inject.iter().any(|it| it.object == target.object)).then_some(target));
            }
        }
    }
}

#[derive(Serialize)]
pub struct Status {
    pub certificates: Vec<certificates::health::Health>,
    pub inventories: Vec<apply::health::Health>,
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
        let problems =
            self.certificates.iter().map(|it| &it.problems).chain(self.inventories.iter().map(|it| &it.problems));
        problems.flatten().chain(&self.problems).next().is_some()
    }
}
