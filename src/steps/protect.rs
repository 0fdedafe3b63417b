//! Keeps Helm, Argo CD and Flux from deleting objects that have moved from a chart's templates into the plan.
//!
//! `pre` must do this, because Helm deletes the objects that have left a release before `post` runs.

use std::collections::BTreeMap;

use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{KindQuery, Object, ObjectRef, Reference, Resource, kinds},
    plan::{
        Plan,
        footprint::{Verb, row::Needs},
    },
    run::Run,
};

/// Adds the keep annotations to the plan's objects. Returns each CRD's metadata, so that no later step refetches it.
pub async fn add_keep_annotations(run: &Run, plan: &Plan) -> Result<BTreeMap<ObjectRef, Option<Object>>> {
    run.progress().enter("protect");
    let mut objects = Vec::new();
    let mut kinds = BTreeMap::new();
    for (reference, needs) in plan.footprint.protected() {
        objects.extend(resolve_served(run, reference, &mut kinds).await?.map(|object| (object, needs)));
    }
    let seen = each(objects, AT_ONCE, async |(object, needs)| {
        let live = run.cluster.get(&object, Extent::Metadata).await?;
        let live = protect_object(run, &object, live, needs).await?;
        Ok(object.resource.is(&kinds::CRD).then_some((object, live)))
    });
    Ok(seen.await?.into_iter().flatten().collect())
}

async fn protect_object(run: &Run, object: &ObjectRef, live: Option<Object>, needs: Needs) -> Result<Option<Object>> {
    let Some(protection) = needs.protection else { return Ok(live) };
    // If the role only allows reading the object, a 403 here is a warning, so that older roles keep working.
    let retry = if needs.verbs.contains(&Verb::Patch) { RetryPolicy::UntilDeadline } else { RetryPolicy::Optional };
    match run.protect_with(retry, object, live.clone(), protection).await {
        Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) if retry == RetryPolicy::Optional => {
            run.report
                .warn(object, format_args!("its release would delete it if the chart stopped rendering it: {error}"));
            Ok(live)
        }
        result => Ok(result?),
    }
}

/// Resolves the object at a version that is served now. The manifest's version may only come with the new CRD.
async fn resolve_served(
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
        kinds.insert(kind.clone(), run.cluster.discovery().find_at_any_version(&kind).await?);
    }
    Ok(kinds.get(&kind).cloned().flatten().map(|resource| ObjectRef::new(resource, &namespace, name)))
}
