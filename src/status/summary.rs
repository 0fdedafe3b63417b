//! The certificates, Secrets and inventories that `status` examines, and the results.

use std::collections::BTreeSet;

use serde::Serialize;

use super::releases::Installed;
use crate::{
    concurrency::{AT_ONCE, each},
    failure::{Class, Finding, Result},
    k8s::ObjectRef,
    plan::{Certificate, Plan, Secret},
    run::Run,
    steps::{
        apply,
        certificates::{self, health::Checks},
        secrets,
    },
    stored::last_run::RunRecord,
};

#[derive(Default)]
pub struct Subjects {
    pub(super) certificates: Vec<Certificate>,
    pub(super) secrets: Vec<Secret>,
    /// The last runs that warned or failed.
    pub runs: Vec<RunRecord>,
    pub inventories: BTreeSet<ObjectRef>,
    /// An error for each installed plan that could not be read, so that some subjects may be missing.
    pub(super) problems: Vec<String>,
    /// Why `renew` and `rotate` would refuse each plan that has no roles.
    pub(super) refused_plans: Vec<String>,
    /// What a search has found, if no plan was given.
    pub(super) installed: Option<Installed>,
}

impl Subjects {
    pub fn of<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Self {
        let mut subjects = Self::default();
        for plan in plans {
            subjects.add(plan.certificates.clone());
            subjects.secrets.extend(plan.secrets.clone());
            if plan.manifests().next().is_some() {
                subjects.inventories.extend(plan.inventory.clone());
            }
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

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub certificates: Vec<certificates::health::CertificateHealth>,
    pub secrets: Vec<secrets::health::SecretHealth>,
    pub inventories: Vec<apply::health::InventoryHealth>,
    pub runs: Vec<RunRecord>,
    pub refused_plans: Vec<String>,
    pub problems: Vec<String>,
}

impl Status {
    pub async fn read(run: &Run, subjects: &Subjects, checks: Checks) -> Result<Self> {
        let Subjects { runs, problems, refused_plans, .. } = subjects;
        let mut status = Self {
            runs: runs.clone(),
            problems: problems.clone(),
            refused_plans: refused_plans.clone(),
            ..Self::default()
        };
        let read_inventory = async |at: &ObjectRef| Ok(apply::health::health(run, at).await);
        for health in each(&subjects.inventories, AT_ONCE, read_inventory).await? {
            match health {
                Ok(health) => status.inventories.push(health),
                Err(failure) if failure.class == Class::Deadline => return Err(failure),
                Err(failure) => status.problems.push(format!("this inventory cannot be read: {failure}")),
            }
        }
        status.secrets =
            each(&subjects.secrets, AT_ONCE, async |secret| secrets::health::health(&run.cluster, secret).await)
                .await?;
        status.certificates = certificates::health::health(&run.cluster, &subjects.certificates, checks).await?;
        status.certificates.sort_by(|one, other| (&one.namespace, &one.secret).cmp(&(&other.namespace, &other.secret)));
        if let Some(installed) = &subjects.installed {
            installed.attribute(&run.cluster, &mut status.certificates, &mut status.inventories).await;
        }
        Ok(status)
    }

    /// Everything that needs attention. A run's warnings are not among that, because some recur at every run.
    pub fn findings(&self) -> Vec<Finding> {
        let certificates = self
            .certificates
            .iter()
            .filter(|health| !health.left_behind)
            .map(|health| (format!("secret/{}", health.secret), &health.problems));
        let secrets = self.secrets.iter().map(|health| (format!("secret/{}", health.secret), &health.problems));
        let inventories = self
            .inventories
            .iter()
            .filter(|health| !health.left_behind)
            .map(|health| (format!("the inventory of {}", health.plan), &health.problems));
        let all = certificates.chain(secrets).chain(inventories).chain([("status".into(), &self.problems)]);
        let failures = self.runs.iter().filter_map(|run| Some(Finding::new(&run.name, run.outcome.failure.as_ref()?)));
        all.filter(|(_, problems)| !problems.is_empty())
            .map(|(object, problems)| Finding::new(object, problems.join("; ")))
            .chain(failures)
            .collect()
    }
}
