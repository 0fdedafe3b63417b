//! Keeps Helm, Argo CD and Flux from deleting what has moved from a chart's templates into the plan.
//!
//! A release deletes what has left it before `post` runs, so this is the first thing that `pre` does.

use std::collections::BTreeMap;

use crate::{
    cluster::Extent,
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{KindQuery, Object, ObjectRef, Reference, Resource, kinds},
    plan::Plan,
    run::Run,
};

/// Returns the metadata of each CRD. Even that much of a large CRD is slow to serve, so it is read once.
pub async fn all(run: &Run, plan: &Plan) -> Result<BTreeMap<ObjectRef, Option<Object>>> {
    run.progress().enter("protect");
    let mut objects = Vec::new();
    let mut kinds = BTreeMap::new();
    for (reference, protection) in plan.footprint.protected() {
        objects.extend(as_served(run, reference, &mut kinds).await?.map(|object| (object, protection)));
    }
    let seen = each(objects, AT_ONCE, async |(object, protection)| {
        let live = run.cluster.get(&object, Extent::Metadata).await?;
        let live = run.protect(&object, live, protection).await?;
        Ok(object.resource.is(&kinds::CRD).then_some((object, live)))
    });
    Ok(seen.await?.into_iter().flatten().collect())
}

/// The object at a version that is served now. The manifest's own may come only with this release's CRD.
async fn as_served(
    run: &Run,
    reference: &Reference,
    kinds: &mut BTreeMap<KindQuery, Option<Resource>>,
) -> Result<Option<ObjectRef>> {
    let (kind, namespace, name) = match reference.clone() {
        Reference::Known(object) if !object.resource.may_be_custom() => return Ok(Some(object)),
        Reference::Known(object) => (object.resource.query(), object.namespace.unwrap_or_default(), object.name),
        Reference::Unresolved { kind, namespace, name } => (kind, namespace, name),
    };
    if !kinds.contains_key(&kind) {
        kinds.insert(kind.clone(), run.cluster.discover_at_any_version(&kind).await?);
    }
    Ok(kinds.get(&kind).cloned().flatten().map(|resource| ObjectRef::new(resource, &namespace, name)))
}
