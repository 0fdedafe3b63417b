//! Tells which release each certificate belongs to, and what an uninstalled release has left behind.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::{ApiError, Cluster, Extent, RetryPolicy},
    k8s::{
        Namespace, ObjectRef, kinds,
        view::pod::{self, PodTemplate},
    },
    steps::{apply::health::InventoryHealth, certificates::health::CertificateHealth},
    stored::installed::InstalledPlan,
};

/// The plans that a search has found, whether or not they are trusted.
#[derive(Default)]
pub struct Installed {
    /// The namespace that was searched. With none, all were.
    pub namespace: Option<Namespace>,
    pub plans: Vec<InstalledPlan>,
    /// The release of each certificate of a trusted plan.
    pub releases: BTreeMap<ObjectRef, Option<String>>,
}

impl Installed {
    pub async fn attribute(
        &self,
        cluster: &Cluster,
        certificates: &mut [CertificateHealth],
        inventories: &mut [InventoryHealth],
    ) {
        for inventory in inventories {
            inventory.left_behind = inventory.release.as_deref().is_some_and(|release| self.is_uninstalled(release));
        }
        let mut without_plan = BTreeMap::<_, Vec<_>>::new();
        for health in certificates {
            let namespace = health.namespace.clone().unwrap_or_default();
            let may_have_it =
                |plan: &InstalledPlan| plan.object.namespace == health.namespace && plan.mentions(&health.secret);
            if let Some(release) = self.releases.get(&ObjectRef::new(kinds::SECRET, &namespace, health.secret.clone()))
            {
                health.release = release.clone().or(health.release.take());
            } else if !self.plans.iter().any(may_have_it) && (self.namespace.is_none() || health.release.is_some()) {
                // In one namespace, a certificate that names no release is taken to be from a plan in a file.
                without_plan.entry(namespace).or_default().push(health);
            }
        }
        for (namespace, certificates) in without_plan {
            let Ok(used) = secrets_of_pods(cluster, &namespace).await else { continue };
            let is_used = |health: &CertificateHealth| {
                used.contains(&*health.secret) || health.targets.iter().any(|target| target.is_webhook)
            };
            let needed: Vec<_> = certificates
                .iter()
                .filter(|health| is_used(health))
                .flat_map(|health| health.certificates.clone())
                .collect();
            for health in certificates {
                health.left_behind =
                    !is_used(health) && !health.certificates.first().is_some_and(|own| needed.contains(own));
            }
        }
    }

    fn is_uninstalled(&self, release: &str) -> bool {
        let home = release.split('/').next().unwrap_or_default();
        self.namespace.as_ref().is_none_or(|searched| **searched == *home)
            && self.plans.iter().all(|plan| plan.release.as_deref() != Some(release))
    }
}

/// The Secrets that the running pods of a namespace mount, or take variables from.
async fn secrets_of_pods(cluster: &Cluster, namespace: &Namespace) -> Result<BTreeSet<String>, ApiError> {
    let mut pods = cluster.with(RetryPolicy::OptionalAndBrief).list(&kinds::POD, Extent::Whole).within(Some(namespace));
    let mut used = BTreeSet::new();
    while let Some(live) = pods.next().await? {
        if pod::has_ended(&live) {
            continue;
        }
        let Some(template) = PodTemplate::of(&kinds::POD, &live) else { continue };
        let variables =
            template.containers.iter().flat_map(|own| &own.env_sources).map(|own| (&own.resource, &own.name));
        let named = template.mounts.iter().map(|own| (&own.resource, &own.name)).chain(variables);
        used.extend(named.filter(|(resource, _)| resource.is(&kinds::SECRET)).map(|(_, name)| name.clone()));
    }
    Ok(used)
}
