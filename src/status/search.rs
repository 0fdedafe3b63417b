//! Finds certificates and inventories without a plan file, from installed plans and from hookwright's annotations.

use super::Subjects;
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::{Result, joined},
    k8s::view::crd::without_schemas,
    k8s::{Namespace, Object, ObjectRef, Resource, kinds, ownership},
    plan::footprint::INVENTORY_SUFFIX,
    steps::certificates::marks,
    stored::{
        installed::{self, InstalledPlan},
        last_run,
    },
    warning::Warning,
};

/// With no namespace, every namespace is searched.
pub async fn search(cluster: &Cluster, namespace: Option<&Namespace>) -> Result<Subjects> {
    let is_injected = |live: &Object| live.annotation(ownership::INJECTED).is_some();
    let mut subjects = Subjects::default();
    let mut injected = Vec::new();
    let is_ours =
        |live: &Object| is_injected(live) || installed::is_plan(live) || live.name().ends_with(INVENTORY_SUFFIX);
    for object in find(cluster, &kinds::CONFIG_MAP, namespace, is_ours).await? {
        if object.name.ends_with(INVENTORY_SUFFIX) {
            subjects.inventories.insert(object);
        } else if let Some(live) = cluster.get(&object, Extent::Whole).await? {
            if installed::is_plan(&live) {
                // A plan that cannot be parsed, as from a newer chart, is reported and does not hide the other plans.
                if let Err(failure) = add_installed(cluster, &mut subjects, &InstalledPlan::new(object, &live)).await {
                    subjects.problems.push(format!("this plan cannot be read: {}", joined(failure.findings, "; ")));
                }
            } else {
                injected.push((object, live));
            }
        }
    }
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

async fn add_installed(cluster: &Cluster, subjects: &mut Subjects, stored: &InstalledPlan) -> Result<()> {
    subjects.inventories.extend(stored.inventory());
    if let Some(plan) = stored.load(cluster).await? {
        subjects.add(plan.certificates);
        subjects.secrets.extend(plan.secrets);
    }
    Ok(())
}
