//! Finds certificates and inventories without a plan file, from installed plans and from hookwright's annotations.

use serde_json::{Value, json};

use super::Subjects;
use crate::{
    chart,
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::{Failure, Result, joined},
    input::{Folder, Source},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, Resource, kinds, ownership},
    plan,
    plan::footprint::INVENTORY_SUFFIX,
    steps::certificates::marks,
};

/// With no namespace, every namespace is searched.
pub async fn search(cluster: &Cluster, namespace: Option<&Namespace>) -> Result<Subjects> {
    let is_injected = |live: &Object| live.annotation(ownership::INJECTED).is_some();
    let (mut subjects, mut injected) = (Subjects::default(), Vec::new());
    let is_ours = |live: &Object| is_injected(live) || chart::is_plan(live) || live.name().ends_with(INVENTORY_SUFFIX);
    for object in find(cluster, &kinds::CONFIG_MAP, namespace, is_ours).await? {
        if object.name.ends_with(INVENTORY_SUFFIX) {
            subjects.inventories.insert(object);
        } else if let Some(live) = cluster.get(&object, Extent::Whole).await? {
            if chart::is_plan(&live) {
                // A plan that cannot be parsed, as from a newer chart, is reported and does not hide the other plans.
                if let Err(failure) = add_installed(&mut subjects, &object, &live) {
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
                tracing::warn!("{} are checked only if an installed plan names them: {}", resource.plural, error.cause);
            }
            found => {
                for object in found? {
                    injected.extend(cluster.get(&object, Extent::Whole).await?.map(|live| (object, live)));
                }
            }
        }
    }
    let mut marked = marks::certificates(issued, &injected);
    marked.retain(|found| namespace.is_none_or(|namespace| found.secret.namespace.as_ref() == Some(namespace)));
    subjects.add(marked);
    Ok(subjects)
}

/// Only metadata is listed, so that no other Secret's values are ever read.
async fn find(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&Namespace>,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<ObjectRef>, ApiError> {
    let (mut list, mut found) = (cluster.list(resource, Extent::Metadata).within(namespace), Vec::new());
    while let Some(live) = list.next().await? {
        found.extend(live.reference(resource).filter(|_| is_wanted(&live)));
    }
    Ok(found)
}

/// Loads only the certificates and the inventory of an installed plan. Its file paths exist only in a Job's pod.
fn add_installed(subjects: &mut Subjects, object: &ObjectRef, live: &Object) -> Result<()> {
    let whole: Value = serde_json::from_str(live["data"][chart::PLAN_KEY].text()).map_err(|error| {
        let cause = format!("its {} cannot be parsed at line {}", chart::PLAN_KEY, error.line());
        Failure::refused(object, cause, "upgrade its release, which writes the plan again; or pass a plan with -f")
    })?;
    let stated = whole["namespace"].text().parse().ok();
    let namespace = stated.or(object.namespace.clone()).unwrap_or_default();
    let applies =
        whole["stages"].items().iter().any(|stage| stage["apply"].items().iter().any(|manifest| !manifest.is_null()));
    if let Some(name) = whole["name"].as_str().filter(|name| applies && !name.is_empty()) {
        let name = format!("{name}{INVENTORY_SUFFIX}").parse::<Name>();
        subjects.inventories.extend(name.map(|name| ObjectRef::new(kinds::CONFIG_MAP, &namespace, name)));
    }
    if whole["certificates"].items().iter().any(|entry| !entry["secret"].text().is_empty()) {
        let part = json!({"certificates": whole["certificates"]}).to_string();
        let source = Source::read(&object.to_string(), part.as_bytes())?;
        subjects.add(plan::load(&source, &Folder::current(), namespace)?.certificates);
    }
    Ok(())
}
