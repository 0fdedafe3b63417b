//! Reads and updates a plan's inventory. An object is listed before its apply, and its UID after.

use crate::{
    cluster::{ApiError, Cluster, Extent, RetryPolicy, Write},
    failure::{Failure, Result},
    k8s::{Cascade, Fields, ObjectRef},
    plan::Plan,
    report::Outcome,
    run::{Attempt, Run},
    stored::inventory::{Entries, HelmClaim, Inventory, InventoryEntry, refusal_of_other_release},
};

/// An object to list, with the result of its apply once that is known.
pub type Listing = (ObjectRef, Option<Applied>);

/// The results of an apply that go into the object's inventory entry.
pub struct Applied {
    pub uid: String,
    pub helm: Option<HelmClaim>,
}

pub async fn read(run: &Run, at: &ObjectRef) -> Result<Inventory> {
    match run.cluster.get(at, Extent::Whole).await? {
        Some(live) => Inventory::parse(at, live),
        None => Ok(Inventory::default()),
    }
}

/// Returns a refusal if the plan's inventory belongs to another release.
pub async fn refusal_if_not_owner(cluster: &Cluster, plan: &Plan) -> Result<Option<Failure>, ApiError> {
    let (Some(at), Some(_)) = (&plan.inventory, &plan.release.release) else { return Ok(None) };
    Ok(cluster.get(at, Extent::Metadata).await?.and_then(|live| refusal_of_other_release(&live, plan, at)))
}

/// After a plan has been renamed, moves the entries of its former inventory into its present one.
///
/// Nothing is removed because of an entry alone. Its object must also have this plan's mark, under either name.
pub async fn take_over_former_inventory(run: &Run, plan: &Plan) -> Result<()> {
    if let Some(at) = plan.former_inventory() {
        take_entries(run, plan, &at, |_| true).await?;
    }
    if let Some(at) = plan.unnested_inventory() {
        take_entries(run, plan, &at, |listed| plan.footprint.applied().any(|own| own.refers_to(listed))).await?;
    }
    Ok(())
}

/// Moves entries from another inventory of this release into the plan's, and deletes that inventory once it is empty.
async fn take_entries(run: &Run, plan: &Plan, at: &ObjectRef, is_own: impl Fn(&ObjectRef) -> bool) -> Result<()> {
    loop {
        let other = read(run, at).await?;
        if other.check_release(plan, at).is_err() {
            return Ok(());
        }
        let Some(live) = other.live else { return Ok(()) };
        let (own, rest): (Entries, Entries) = other.entries.into_iter().partition(|(object, _)| is_own(object));
        if own.is_empty() && !rest.is_empty() {
            return Ok(());
        }
        let add_entries = |entries: &mut Entries| {
            for (object, entry) in &own {
                entries.entry(object.clone()).or_insert_with(|| entry.clone());
            }
        };
        update(run, plan, add_entries).await?;
        if rest.is_empty() {
            run.delete(RetryPolicy::UntilDeadline, at, &live, Cascade::Background).await?;
        } else {
            let rest = Inventory { live: Some(live), entries: rest, copied_from: None };
            let Some(content) = rest.content() else { return Ok(()) };
            run.write(at, Write::upsert(content, rest.live.as_ref())).await?;
        }
    }
}

/// Lists `objects` under `stage`. An object that has not been applied yet keeps the UID that it was listed with.
pub async fn record(run: &Run, plan: &Plan, stage: usize, objects: &[Listing]) -> Result<Inventory> {
    if objects.is_empty() {
        return Ok(Inventory::default());
    }
    update(run, plan, |entries| {
        for (object, applied) in objects {
            let entry = entries.entry(object.clone()).or_insert(InventoryEntry { stage, uid: None, helm: None });
            entry.stage = stage;
            if let Some(Applied { uid, helm }) = applied {
                entry.uid = Some(uid.clone());
                entry.helm = *helm;
            }
        }
    })
    .await
}

/// Clears the UID in an object's entry, because the object is about to be recreated with a new UID.
pub async fn clear_uid(run: &Run, plan: &Plan, object: &ObjectRef) -> Result<()> {
    update(run, plan, |entries| entries.get_mut(object).into_iter().for_each(|entry| entry.uid = None)).await.map(drop)
}

/// Edits the stored inventory. This does nothing for a plan without a name, which has no inventory.
pub async fn update(run: &Run, plan: &Plan, edit: impl Fn(&mut Entries)) -> Result<Inventory> {
    let Some(at) = &plan.inventory else { return Ok(Inventory::default()) };
    loop {
        let mut inventory = read(run, at).await?;
        inventory.check_release(plan, at)?;
        run.report.record(at, Outcome::Unchanged);
        let before = inventory.entries.clone();
        edit(&mut inventory.entries);
        let metadata = inventory.missing_metadata(plan);
        if inventory.entries == before && (metadata.entries().next().is_none() || inventory.live.is_none()) {
            return Ok(inventory);
        }
        let mut content = inventory.content().ok_or_else(|| {
            let cause = format!("{} objects are more than a ConfigMap can list", inventory.entries.len());
            Failure::refused(at, cause, "split the plan, or rename its objects over several releases")
        })?;
        content["metadata"] = metadata;
        let write = Write::upsert(content, inventory.live.as_ref()).with_reply(Extent::Metadata);
        if let Attempt::Done(_) = run.write(at, write).await? {
            return Ok(inventory);
        }
    }
}
