//! Finds certificates and inventories without a plan file, from installed plans and from hookwright's annotations.

use super::{Subjects, releases::Installed};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::view::crd::without_schemas,
    k8s::{Namespace, Object, ObjectRef, Resource, kinds, ownership},
    plan::footprint::INVENTORY_SUFFIX,
    steps::certificates::marks,
    stored::{
        installed::{self, InstalledPlan, Unused},
        last_run,
    },
    warning::Warning,
};

/// With no namespace, every namespace is searched.
pub async fn search(cluster: &Cluster, namespace: Option<&Namespace>) -> Result<Subjects> {
    let is_injected = |live: &Object| live.annotation(ownership::INJECTED).is_some();
    let mut subjects = Subjects::default();
    let mut installed = Installed { namespace: namespace.cloned(), ..Installed::default() };
    let mut injected = Vec::new();
    let is_ours =
        |live: &Object| is_injected(live) || installed::is_plan(live) || live.name().ends_with(INVENTORY_SUFFIX);
    for object in find(cluster, &kinds::CONFIG_MAP, namespace, is_ours).await? {
        if object.name.ends_with(INVENTORY_SUFFIX) {
            subjects.inventories.insert(object);
        } else if let Some(live) = cluster.get(&object, Extent::Whole).await? {
            if installed::is_plan(&live) {
                installed.plans.push(InstalledPlan::new(object, &live));
            } else {
                injected.push((object, live));
            }
        }
    }
    add_installed(cluster, &mut subjects, installed).await?;
    let issued = find(cluster, &kinds::SECRET, namespace, marks::is_issued).await?;
    for resource in kinds::HAVE_CA_BUNDLE {
        match find(&cluster.with(RetryPolicy::Optional), &resource, None, is_injected).await {
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                Warning::PartialView.log(format_args!(
                    "{} are checked only if an installed plan names them: {}",
                    resource.plural, error.cause
                ));
            }
            found => {
                for object in found? {
                    let live = cluster.get(&object, Extent::Whole).await?;
                    injected.extend(live.map(|live| (object, without_schemas(live))));
                }
            }
        }
    }
    let mut marked = marks::certificates(issued, &injected);
    marked.retain(|found| namespace.is_none_or(|namespace| found.secret.namespace.as_ref() == Some(namespace)));
    subjects.add(marked);
    subjects.runs = last_run::troubled_runs(cluster, namespace).await;
    Ok(subjects)
}

/// Only metadata is listed, so that no other Secret's values are ever read.
async fn find(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&Namespace>,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<ObjectRef>, ApiError> {
    let mut list = cluster.list(resource, Extent::Metadata).within(namespace);
    let mut found = Vec::new();
    while let Some(live) = list.next().await? {
        if is_wanted(&live) {
            found.extend(live.reference(resource));
        }
    }
    Ok(found)
}

/// A plan that cannot be parsed or trusted is reported, and has no say in what is examined or how.
async fn add_installed(cluster: &Cluster, subjects: &mut Subjects, mut installed: Installed) -> Result<()> {
    let plans = each(&installed.plans, AT_ONCE, async |stored| Ok(stored.load(cluster).await)).await?;
    for (stored, plan) in installed.plans.iter().zip(plans) {
        subjects.inventories.extend(stored.inventory().filter(|at| at.namespace == stored.object.namespace));
        match plan {
            Ok(None) => {}
            Ok(Some(plan)) => {
                installed
                    .releases
                    .extend(plan.certificates.iter().map(|own| (own.secret.clone(), stored.release.clone())));
                subjects.add(plan.certificates);
                subjects.secrets.extend(plan.secrets);
            }
            Err(Unused::WithoutRoles(failure)) => {
                subjects.refused_plans.push(format!("`renew` and `rotate` would refuse {failure}"));
            }
            Err(Unused::Faulty(failure)) => {
                subjects.problems.push(format!("`renew` and `rotate` would refuse {failure}"));
            }
        }
    }
    subjects.installed = Some(installed);
    Ok(())
}
