//! Keeps Helm, Argo CD and Flux from deleting objects that have moved from a chart's templates into the plan.
//!
//! `pre` must do this, because Helm deletes the objects that have left a release before `post` runs.

use std::collections::{BTreeMap, btree_map::Entry};

use crate::{
    cluster::Extent,
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Object, ObjectRef, kinds, ownership::Protection},
    plan::Plan,
    run::Run,
};

/// Adds the keep annotations to the plan's objects. Returns each CRD's metadata, so that no later step refetches it.
pub async fn add_keep_annotations(run: &Run, plan: &Plan) -> Result<BTreeMap<ObjectRef, Option<Object>>> {
    run.progress().enter("protect");
    let mut objects = Vec::new();
    let mut kinds = BTreeMap::new();
    for (reference, protection) in plan.footprint.protected() {
        // A rollback deletes whatever the failed revision renders, even if Helm never got as far as applying that.
        let is_at_risk = plan.is_rollback() && protection == Protection::UnlessOnlyOurs;
        let protection = if is_at_risk { Protection::Always } else { protection };
        let kind = reference.kind();
        // The manifest's version may only come with the new CRD, so the object is read at one that is served now.
        let served = match (kind.known(), kinds.entry(kind.query())) {
            (Some(built_in), _) if !built_in.may_be_custom() => Some(built_in.clone()),
            (_, Entry::Occupied(found)) => Option::clone(found.get()),
            (_, Entry::Vacant(new)) => {
                new.insert(run.cluster.discovery().find_at_any_version(&kind.query()).await?).clone()
            }
        };
        let namespace = reference.namespace().cloned().unwrap_or_default();
        objects.extend(
            served.map(|resource| (ObjectRef::new(resource, &namespace, reference.name().clone()), protection)),
        );
    }
    let seen = each(objects, AT_ONCE, async |(object, protection)| {
        let live = run.cluster.get(&object, Extent::Metadata).await?;
        let live = run.protect(&object, live, protection).await?;
        Ok(object.resource.is(&kinds::CRD).then_some((object, live)))
    });
    Ok(seen.await?.into_iter().flatten().collect())
}
