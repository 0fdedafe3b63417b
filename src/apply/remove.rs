//! Prune and cleanup: deleting what the inventory lists, and only while it is still ours.

use std::collections::BTreeSet;

use serde_json::Value;

use super::inventory::{self, Entry, Inventory};
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Guard, Patience, Write},
    failure::{Failure, Result},
    object::{FIELD_MANAGER, Object, ObjectRef, kinds, marks},
    plan::Plan,
    rbac::{Rights, Verb},
    report::Outcome,
    run::{AT_ONCE, Attempt, Run, each},
    wait::{self, Doomed},
};

/// Deletes what an earlier run applied and the plan no longer names.
pub async fn prune(run: &Run, plan: &Plan) -> Result<()> {
    let Some(at) = plan.inventory.as_ref().filter(|_| plan.prune) else { return Ok(()) };
    run.clock().enter("prune");
    let (_, mut dropped) = inventory::read(run, at).await?;
    let (applied, otherwise_named) = named(run, plan).await?;
    dropped.retain(|object, _| !applied.contains(object));
    let remover = Remover { run, at, applied, otherwise_named };
    for stage in last_stage_first(dropped) {
        forget(run, at, remover.remove_all(&stage).await?.settled).await?;
    }
    Ok(())
}

/// Deletes all that the stages applied, waiting for each stage to be gone before the one before it.
pub async fn cleanup(run: &Run, plan: &Plan) -> Result<()> {
    let unnamed = || Failure::usage("the plan", "cleanup needs it to have a name", "add `name:` at the top");
    let at = plan.inventory.as_ref().ok_or_else(unnamed)?;
    run.clock().enter("cleanup");
    let (applied, otherwise_named) = named(run, plan).await?;
    let remover = Remover { run, at, applied, otherwise_named };
    for stage in last_stage_first(inventory::read(run, at).await?.1) {
        let removal = remover.remove_all(&stage).await?;
        wait::gone(run, &removal.doomed).await?;
        forget(run, at, removal.settled).await?;
    }
    while let (Some(live), left) = inventory::read(run, at).await?
        && left.is_empty()
    {
        run.write(at, delete(&live)).await?;
    }
    Ok(())
}

pub fn prune_rights(plan: &Plan, rights: &mut Rights) {
    if let Some(inventory) = plan.inventory.as_ref().filter(|_| plan.prune) {
        rights.on(inventory, &[Verb::Get, Verb::Patch]);
        deletion_rights(plan, rights);
    }
}

pub fn cleanup_rights(plan: &Plan, rights: &mut Rights) {
    if let Some(inventory) = &plan.inventory {
        rights.on(inventory, &[Verb::Get, Verb::Patch, Verb::Delete]);
        deletion_rights(plan, rights);
    }
}

/// What prune deletes is no longer named by the plan, so it is granted by kind. Never cluster-wide
/// for a namespaced kind, though, which is what a namespace that does not exist yet would take.
fn deletion_rights(plan: &Plan, rights: &mut Rights) {
    for manifest in plan.manifests() {
        let Some(object) = rights.resolve(&manifest.selector).filter(|object| !holds_data(object)) else { continue };
        let by_name = !plan.prune || rights.is_future(object.namespace.as_ref());
        let name = by_name.then_some(&*object.name);
        rights.grant(&object.resource, object.namespace.as_ref(), name, &[Verb::Get, Verb::Delete]);
    }
}

/// What the stages apply, and what the plan names elsewhere.
async fn named(run: &Run, plan: &Plan) -> Result<(BTreeSet<ObjectRef>, BTreeSet<ObjectRef>)> {
    let mut applied = BTreeSet::new();
    for manifest in plan.manifests() {
        let resolved = run.cluster.resolve(&manifest.selector).await?;
        applied.insert(resolved.unwrap_or_else(|| manifest.selector.guess()));
    }
    let certificates = plan.certificates.iter();
    let others = certificates.flat_map(|it| it.inject.iter().map(|target| &target.object).chain([&it.secret]));
    let others = others.chain(plan.crds.iter().map(|it| &it.object)).chain(plan.namespaces.iter().map(|it| &it.object));
    let others = others.filter(|object| !applied.contains(object)).cloned().collect();
    Ok((applied, others))
}

fn last_stage_first(inventory: Inventory) -> Vec<Vec<(ObjectRef, Entry)>> {
    let mut entries: Vec<_> = inventory.into_iter().collect();
    entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.stage));
    entries.chunk_by(|a, b| a.1.stage == b.1.stage).map(<[_]>::to_vec).collect()
}

async fn forget(run: &Run, at: &ObjectRef, settled: Vec<(ObjectRef, Entry)>) -> Result<()> {
    // An entry that another run has renewed meanwhile stays.
    let forget = |inventory: &mut Inventory| {
        for (object, entry) in &settled {
            if inventory.get(object) == Some(entry) {
                inventory.remove(object);
            }
        }
    };
    inventory::update(run, at, forget).await.map(drop)
}

fn delete(live: &Object) -> Write {
    Write::new(Action::Delete { uid: live.uid().into() }, Guard::of(Some(live)))
}

fn holds_data(object: &ObjectRef) -> bool {
    [kinds::CRD, kinds::NAMESPACE, kinds::VOLUME_CLAIM, kinds::VOLUME].iter().any(|kind| object.resource.is(kind))
}

#[derive(Debug, PartialEq)]
enum Fate {
    Gone,
    Delete,
    /// No longer ours: left alone, and forgotten.
    Release(String),
    /// Still ours: left alone, and looked at again by the next run.
    Keep(String),
}

fn fate(object: &ObjectRef, live: Option<&Object>, entry: &Entry, owner: &str, is_in_plan: bool) -> Fate {
    let Some(live) = live else { return Fate::Gone };
    let has_own_keys = |it: &&Value| {
        it["manager"] != FIELD_MANAGER && ["f:data", "f:stringData"].iter().any(|key| !it["fieldsV1"][key].is_null())
    };
    if entry.uid.as_ref().is_some_and(|uid| uid != live.uid()) {
        Fate::Release("someone else has made it anew".into())
    } else if live.annotation(marks::INVENTORY) != Some(owner) {
        Fate::Release("it is not marked as this plan's; another plan or tool has it".into())
    } else if let Some(tool) = marks::claimed_by(live).filter(|_| !is_in_plan) {
        // Helm 3 takes a custom resource back without writing to it, so its old marks must count too.
        Fate::Release(format!("it is marked as {tool}'s, so a chart may have taken it back; delete it by hand if not"))
    } else if object.resource.is(&kinds::SECRET) && marks::is_cert_managers(live) {
        Fate::Release("cert-manager owns it now".into())
    } else if let Some(manager) =
        live.managed_fields().iter().find(has_own_keys).filter(|_| object.resource.is(&kinds::SECRET))
    {
        Fate::Keep(format!("field manager {} has keys of its own in it", manager["manager"]))
    } else if let Some(annotation) = marks::kept_by(live) {
        Fate::Keep(format!("it has the annotation {annotation}"))
    } else {
        Fate::Delete
    }
}

struct Remover<'a> {
    run: &'a Run,
    at: &'a ObjectRef,
    applied: BTreeSet<ObjectRef>,
    otherwise_named: BTreeSet<ObjectRef>,
}

#[derive(Default)]
struct Removal {
    doomed: Vec<Doomed>,
    /// The entries that the inventory no longer needs.
    settled: Vec<(ObjectRef, Entry)>,
}

impl Remover<'_> {
    async fn remove_all(&self, entries: &[(ObjectRef, Entry)]) -> Result<Removal> {
        let remove = async |(object, entry): &(ObjectRef, Entry)| match self.remove(object, entry).await {
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => Ok((Fate::Keep(error.to_string()), None)),
            result => Ok(result?),
        };
        let mut removal = Removal::default();
        for ((object, entry), (fate, doomed)) in entries.iter().zip(each(entries, AT_ONCE, remove).await?) {
            if let Fate::Keep(why) | Fate::Release(why) = &fate {
                self.run.report.record(object, Outcome::Kept);
                self.run.report.warn(object, format_args!("not deleted: {why}"));
            }
            removal.doomed.extend(doomed);
            removal.settled.extend((!matches!(fate, Fate::Keep(_))).then(|| (object.clone(), entry.clone())));
        }
        Ok(removal)
    }

    async fn remove(&self, listed: &ObjectRef, entry: &Entry) -> Result<(Fate, Option<Doomed>), ApiError> {
        if self.otherwise_named.contains(listed) {
            return Ok((Fate::Release("the plan names it outside its stages".into()), None));
        }
        let Some(resource) = self.run.cluster.discover_at_any_version(&listed.resource.query()).await? else {
            return Ok((Fate::Gone, None));
        };
        let object = ObjectRef { resource, ..listed.clone() };
        if holds_data(&object) {
            // No right is asked for on these, so one that cannot be read counts as there.
            let is_gone =
                matches!(self.run.cluster.with(Patience::Optional).get(&object, Extent::Metadata).await, Ok(None));
            let kept = Fate::Keep(format!("hookwright never deletes a {}", object.resource.kind));
            return Ok((if is_gone { Fate::Gone } else { kept }, None));
        }
        loop {
            let live = self.run.cluster.with(Patience::Optional).get(&object, Extent::Metadata).await?;
            let fate = fate(&object, live.as_ref(), entry, &inventory::mark(self.at), self.applied.contains(listed));
            let Some(live) = live.filter(|_| fate == Fate::Delete) else { return Ok((fate, None)) };
            if let Attempt::Done(_) = self.run.write_with(Patience::Optional, &object, delete(&live)).await? {
                return Ok((fate, Some(Doomed { object, uid: live.uid().into() })));
            }
        }
    }
}
