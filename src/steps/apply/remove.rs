//! Prune and cleanup: deleting what the inventory lists, and only while it is still ours.

use std::collections::BTreeSet;

use super::{
    decision,
    decision::Remove,
    inventory,
    inventory::{Entry, Inventory},
};
use crate::{
    cluster::{Action, ApiError, Deleting, Extent, Fault, Precondition, RetryPolicy, Write},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    k8s::{Object, ObjectRef, kinds},
    plan::{Plan, footprint::RetiredKind},
    report::Outcome,
    run::{Attempt, Run},
};

/// Deletes what an earlier run applied and the plan no longer names.
pub async fn prune(run: &Run, plan: &Plan) -> Result<()> {
    let Some(at) = plan.inventory.as_ref().filter(|_| plan.prune) else { return Ok(()) };
    run.progress().enter("prune");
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
    run.progress().enter("cleanup");
    let (applied, otherwise_named) = named(run, plan).await?;
    let remover = Remover { run, at, applied, otherwise_named };
    for stage in last_stage_first(inventory::read(run, at).await?.1) {
        let removal = remover.remove_all(&stage).await?;
        run.cluster.until_gone(&removal.deleting).await?;
        forget(run, at, removal.settled).await?;
    }
    while let (Some(live), left) = inventory::read(run, at).await?
        && left.is_empty()
    {
        run.write(at, delete(&live)).await?;
    }
    Ok(())
}

/// What the stages apply, and what the plan needs for another purpose.
async fn named(run: &Run, plan: &Plan) -> Result<(BTreeSet<ObjectRef>, BTreeSet<ObjectRef>)> {
    let mut applied = BTreeSet::new();
    for reference in plan.footprint.applied() {
        applied.insert(run.cluster.resolve(reference).await?.unwrap_or_else(|| reference.guess()));
    }
    let others = plan.footprint.spared().filter(|object| !applied.contains(object)).cloned().collect();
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
    Write::new(Action::Delete { uid: live.uid().into() }, Precondition::of(Some(live)))
}

struct Remover<'a> {
    run: &'a Run,
    at: &'a ObjectRef,
    applied: BTreeSet<ObjectRef>,
    otherwise_named: BTreeSet<ObjectRef>,
}

#[derive(Default)]
struct Removal {
    deleting: Vec<Deleting>,
    /// The entries that the inventory no longer needs.
    settled: Vec<(ObjectRef, Entry)>,
}

impl Remover<'_> {
    async fn remove_all(&self, entries: &[(ObjectRef, Entry)]) -> Result<Removal> {
        let remove = async |(object, entry): &(ObjectRef, Entry)| match self.remove(object, entry).await {
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                let advice = format!(
                    "If the plan no longer applies this kind there, add `{}` to the chart's rbac.retiredKinds, or to `hookwright rbac --retired-kind`",
                    RetiredKind::of(object)
                );
                Ok((Remove::Keep(format!("{error}. {advice}")), None))
            }
            result => Ok(result?),
        };
        let mut removal = Removal::default();
        for ((object, entry), (decision, deleting)) in entries.iter().zip(each(entries, AT_ONCE, remove).await?) {
            if let Remove::Keep(why) | Remove::Release(why) = &decision {
                self.run.report.record(object, Outcome::Kept);
                self.run.report.warn(object, format_args!("not deleted: {why}"));
            }
            removal.deleting.extend(deleting);
            removal.settled.extend((!matches!(decision, Remove::Keep(_))).then(|| (object.clone(), entry.clone())));
        }
        Ok(removal)
    }

    async fn remove(&self, listed: &ObjectRef, entry: &Entry) -> Result<(Remove, Option<Deleting>), ApiError> {
        if self.otherwise_named.contains(listed) {
            return Ok((Remove::Release("the plan names it outside its stages".into()), None));
        }
        let Some(resource) = self.run.cluster.discover_at_any_version(&listed.resource.query()).await? else {
            return Ok((Remove::Gone, None));
        };
        let object = ObjectRef { resource, ..listed.clone() };
        if kinds::HOLD_DATA.iter().any(|kind| object.resource.is(kind)) {
            // The right to read these is optional, so one that cannot be read counts as there.
            let is_gone =
                matches!(self.run.cluster.with(RetryPolicy::Optional).get(&object, Extent::Metadata).await, Ok(None));
            let kept = Remove::Keep(format!("hookwright never deletes a {}", object.resource.kind));
            return Ok((if is_gone { Remove::Gone } else { kept }, None));
        }
        loop {
            let live = self.run.cluster.with(RetryPolicy::Optional).get(&object, Extent::Metadata).await?;
            let decision = decision::removal(
                &object,
                live.as_ref(),
                entry,
                &inventory::mark(self.at),
                self.applied.contains(listed),
            );
            let Some(live) = live.filter(|_| decision == Remove::Delete) else { return Ok((decision, None)) };
            if let Attempt::Done(_) = self.run.write_with(RetryPolicy::Optional, &object, delete(&live)).await? {
                return Ok((decision, Some(Deleting { object, uid: live.uid().into() })));
            }
        }
    }
}
