//! Prune and cleanup, which go through the inventory and remove what it lists, last stage first.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{
    inventory,
    remover::{Removal, Remover},
};
use crate::{
    cluster::{Deleting, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    k8s::{Cascade, Object, ObjectRef},
    plan::{Plan, footprint::Phase},
    run::Run,
    stored::inventory::{Entries, HelmClaim, Inventory, InventoryEntry},
    warning::fail_unless_excused,
};

/// How long a controller gets to finish its finalizer before cleanup goes on to a stage that removes that finalizer.
const TIME_FOR_FINALIZERS: Duration = Duration::from_secs(30);

/// Deletes what an earlier run applied and the plan no longer names.
pub async fn prune(run: &Run, plan: &Plan) -> Result<()> {
    let (Some(at), true) = (&plan.inventory, plan.prune) else { return Ok(()) };
    run.progress().enter("prune");
    let inventory = inventory::read(run, at).await?;
    inventory.check_release(plan, at)?;
    let remover = Remover::new(run, plan, &inventory).await?;
    let (remover, dropped) = remover.sparing_applied_objects(inventory.entries);
    let mut failures = Vec::new();
    for stage in last_stage_first(dropped) {
        let removal = remover.remove_all(&stage).await?;
        update_inventory(run, plan, &removal).await?;
        failures.extend(removal.failures);
    }
    match Failure::combined(failures) {
        Some(failure) => fail_unless_excused(plan.excuse(Phase::Post), failure),
        None => Ok(()),
    }
}

/// Whether [`cleanup`] has left objects behind that only a stage can free.
#[derive(PartialEq)]
pub enum CleanupProgress {
    Finished,
    AwaitsStages,
}

/// Deletes everything that the stages applied, last stage first. Each stage's objects are gone before the next.
///
/// `phases_to_come` are the phases whose stages have yet to run. An object is awaited only briefly if those stages remove
/// all of its finalizers, since it might otherwise never go.
pub async fn cleanup(run: &Run, plan: &Plan, phases_to_come: &[Phase]) -> Result<CleanupProgress> {
    let Some(at) = &plan.inventory else {
        if plan.stages_in(Phase::Cleanup).next().is_none() {
            return Err(Failure::usage("the plan", "cleanup needs it to have a name", "add `name:` at the top"));
        }
        return Ok(CleanupProgress::Finished);
    };
    run.progress().enter("cleanup");
    let inventory = inventory::read(run, at).await?;
    inventory.check_release(plan, at)?;
    let remover = Remover::new(run, plan, &inventory).await?;
    let patience_ends = Instant::now() + TIME_FOR_FINALIZERS.min(run.cluster.deadline().remaining() / 4);
    let is_left_to_a_stage =
        |live: &Object| Instant::now() >= patience_ends && stages_remove_finalizers(plan, phases_to_come, live);
    let mut progress = CleanupProgress::Finished;
    for stage in last_stage_first(inventory.entries) {
        let mut removal = remover.remove_all(&stage).await?;
        for failure in std::mem::take(&mut removal.failures) {
            fail_unless_excused(plan.excuse(Phase::Cleanup), failure)?;
        }
        let held = run.cluster.until_gone_unless(&removal.deleting, is_left_to_a_stage).await?;
        // The inventory goes on listing a held object until the cleanup stages have had their turn.
        if !held.is_empty() && phases_to_come.contains(&Phase::Cleanup) {
            removal.settled.retain(|(listed, _)| !held.iter().any(|Deleting { object, .. }| object == listed));
            progress = CleanupProgress::AwaitsStages;
        }
        update_inventory(run, plan, &removal).await?;
    }
    while let Inventory { live: Some(live), entries, .. } = inventory::read(run, at).await?
        && entries.is_empty()
    {
        run.delete(RetryPolicy::UntilDeadline, at, &live, Cascade::Background).await?;
    }
    Ok(progress)
}

/// Whether the stages of these phases name every finalizer that holds the object.
fn stages_remove_finalizers(plan: &Plan, phases: &[Phase], live: &Object) -> bool {
    let stages = plan.stages.iter().filter(|stage| phases.contains(&stage.phase));
    let patches = stages.flat_map(|stage| &stage.patch).filter(|patch| patch.target.selection.includes(live));
    let removed: Vec<_> = patches.flat_map(|patch| &patch.finalizers).collect();
    !live.finalizers().is_empty() && live.finalizers().iter().all(|held| removed.iter().any(|name| held == *name))
}

/// The UIDs of the objects that [`cleanup`] is certain to delete. This writes nothing.
///
/// An object whose owner cannot be determined is left out, and `cleanup` itself reports why.
pub async fn cleanup_would_delete(run: &Run, plan: &Plan) -> BTreeSet<String> {
    let Some(at) = &plan.inventory else { return BTreeSet::new() };
    let Ok(inventory) = inventory::read(run, at).await else { return BTreeSet::new() };
    let Ok(remover) = Remover::new(run, plan, &inventory).await else { return BTreeSet::new() };
    let doomed = async |(listed, entry)| Ok(remover.would_delete(listed, entry).await);
    each(&inventory.entries, AT_ONCE, doomed).await.into_iter().flatten().flatten().collect()
}

fn last_stage_first(inventory: Entries) -> Vec<Vec<(ObjectRef, InventoryEntry)>> {
    let mut entries: Vec<_> = inventory.into_iter().collect();
    entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.stage));
    entries.chunk_by(|a, b| a.1.stage == b.1.stage).map(<[_]>::to_vec).collect()
}

async fn update_inventory(run: &Run, plan: &Plan, removal: &Removal) -> Result<()> {
    let edit = |inventory: &mut Entries| {
        // An entry is kept if another run has updated it in the meantime.
        for (object, entry) in &removal.settled {
            if inventory.get(object) == Some(entry) {
                inventory.remove(object);
            }
        }
        for object in &removal.watched {
            inventory.entry(object.clone()).and_modify(|entry| entry.helm = Some(HelmClaim::Rendered));
        }
    };
    inventory::update(run, plan, edit).await.map(drop)
}
