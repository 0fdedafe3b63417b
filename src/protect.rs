//! Keeps Helm, Argo CD and Flux from deleting what has moved from a chart's templates into the plan.
//!
//! A release deletes what has left it before `post` runs, so this is the first thing that `pre` does.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    cluster::{Action, Extent, Guard, Write},
    failure::Result,
    object::{Fields, KindQuery, Object, ObjectRef, Resource, Selector, kinds, marks},
    plan::{Plan, certificate::Creation},
    rbac::{Rights, Verb},
    run::{AT_ONCE, Attempt, Run, each},
};

/// The metadata that was read of each CRD. Even that much of a large CRD is slow to serve, so it is read once.
pub type Seen = BTreeMap<ObjectRef, Option<Object>>;

pub async fn all(run: &Run, plan: &Plan) -> Result<Seen> {
    run.clock().enter("protect");
    let mut objects = Vec::new();
    let mut kinds = BTreeMap::new();
    for (selector, cover) in named(plan) {
        objects.extend(as_served(run, &selector, &mut kinds).await?.map(|object| (object, cover)));
    }
    let seen = each(objects, AT_ONCE, async |(object, cover)| {
        let live = run.cluster.get(&object, Extent::Metadata).await?;
        let live = one(run, &object, live, cover).await?;
        Ok(object.resource.is(&kinds::CRD).then_some((object, live)))
    });
    Ok(seen.await?.into_iter().flatten().collect())
}

/// The object at a version that is served now. The manifest's own may come only with this release's CRD.
async fn as_served(
    run: &Run,
    selector: &Selector,
    kinds: &mut BTreeMap<KindQuery, Option<Resource>>,
) -> Result<Option<ObjectRef>> {
    let (kind, namespace, name) = match selector.clone() {
        Selector::Known(object) if !object.resource.may_be_custom() => return Ok(Some(object)),
        Selector::Known(object) => (object.resource.query(), object.namespace.unwrap_or_default(), object.name),
        Selector::Unresolved { kind, namespace, name } => (kind, namespace, name),
    };
    if !kinds.contains_key(&kind) {
        kinds.insert(kind.clone(), run.cluster.discover_at_any_version(&kind).await?);
    }
    Ok(kinds.get(&kind).cloned().flatten().map(|resource| ObjectRef::new(resource, &namespace, name)))
}

pub fn rights(plan: &Plan, rights: &mut Rights) {
    for (selector, _) in named(plan) {
        rights.on_selected(&selector, &[Verb::Get, Verb::Patch]);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Always,
    /// No release would delete an object that only we have applied. Leaving it bare lets a user's
    /// own keep annotation be told from ours.
    UnlessOnlyOurs,
    /// For what often exists already and belongs to no release, such as the namespace `default`.
    IfClaimed,
}

fn named(plan: &Plan) -> impl Iterator<Item = (Selector, Cover)> {
    let crds = plan.crds.iter().map(|crd| &crd.object);
    let secrets = plan.certificates.iter().filter(|it| it.managed().is_some_and(|it| it.creation != Creation::Never));
    let always = crds.chain(secrets.map(|certificate| &certificate.secret)).map(|it| (it, Cover::Always));
    let config_maps = plan.certificates.iter().flat_map(|it| &it.inject).filter(|target| target.key.is_some());
    let shared = plan.namespaces.iter().map(|it| &it.object).chain(config_maps.map(|it| &it.object));
    let known = always
        .chain(shared.map(|it| (it, Cover::IfClaimed)))
        .map(|(object, cover)| (Selector::Known(object.clone()), cover));
    known.chain(plan.manifests().map(|manifest| (manifest.selector.clone(), Cover::UnlessOnlyOurs)))
}

/// Returns the object as it is afterwards.
pub async fn one(run: &Run, object: &ObjectRef, mut live: Option<Object>, cover: Cover) -> Result<Option<Object>> {
    while let Some(read) = live.as_ref().filter(|live| needs_cover(object, live, cover)) {
        let patch = json!({"metadata": {"annotations": marks::missing_keeps(Some(read))}});
        let write = Write { manager: marks::KEEP_MANAGER, ..Write::new(Action::Merge(patch), Guard::of(Some(read))) };
        if let Attempt::Done(written) = run.write(object, write.replying(Extent::Metadata)).await? {
            return Ok(written);
        }
        live = run.cluster.get(object, Extent::Metadata).await?;
    }
    Ok(live)
}

fn needs_cover(object: &ObjectRef, live: &Object, cover: Cover) -> bool {
    let is_at_risk = match cover {
        Cover::Always => !(object.resource.is(&kinds::SECRET) && marks::is_cert_managers(live)),
        Cover::UnlessOnlyOurs => marks::claimed_by(live).is_some() || !marks::is_applied_by_us(live),
        Cover::IfClaimed => marks::claimed_by(live).is_some(),
    };
    is_at_risk && !live.is_terminating() && marks::missing_keeps(Some(live)).entries().next().is_some()
}
