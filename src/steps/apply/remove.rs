//! Prune and cleanup: deleting what the inventory lists, and only while it is still ours.

use std::collections::BTreeSet;

use super::{
    decision,
    decision::{Listed, Remove},
    helm_record::HelmRecord,
    inventory,
    inventory::{Entries, Entry, Inventory},
};
use crate::{
    cluster::{ApiError, Deleting, Extent, Fault, RetryPolicy, Write},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    k8s::{Cascade, ObjectRef, Resource, release::Identity},
    plan::{
        Plan,
        footprint::{Phase, RetiredKind},
    },
    report::Outcome,
    run::{Attempt, Run},
};

/// Deletes what an earlier run applied and the plan no longer names.
pub async fn prune(run: &Run, plan: &Plan) -> Result<()> {
    if let Some(former) = &plan.release.former_plan {
        tracing::warn!(
            "this release's plan was {former} before, and had an inventory of its own; {}",
            inventory::LEFT_BEHIND
        );
    }
    let Some(at) = plan.inventory.as_ref().filter(|_| plan.prune) else { return Ok(()) };
    run.progress().enter("prune");
    let inventory = inventory::read(run, at).await?;
    inventory.check_release(plan, at)?;
    let remover = Remover::new(run, plan, at, &inventory).await?;
    let (kept, dropped): (Entries, Entries) =
        inventory.entries.into_iter().partition(|(object, _)| remover.applied.contains(object));
    // A kind that moves to another API group has two names for each object.
    let uids: BTreeSet<_> = kept.into_values().filter_map(|entry| entry.uid).collect();
    for stage in last_stage_first(dropped) {
        let (mut settled, stage): (Vec<_>, Vec<_>) =
            stage.into_iter().partition(|(_, entry)| entry.uid.as_ref().is_some_and(|uid| uids.contains(uid)));
        settled.extend(remover.remove_all(&stage).await?.settled);
        forget(run, plan, settled).await?;
    }
    Ok(())
}

/// Deletes all that the stages applied, waiting for each stage to be gone before the one before it.
pub async fn cleanup(run: &Run, plan: &Plan) -> Result<()> {
    let Some(at) = &plan.inventory else {
        let unnamed = Failure::usage("the plan", "cleanup needs it to have a name", "add `name:` at the top");
        return plan.stages_in(Phase::Cleanup).next().map(drop).ok_or(unnamed);
    };
    run.progress().enter("cleanup");
    let inventory = inventory::read(run, at).await?;
    // This release was refused, and has applied nothing. It must still be possible to uninstall it.
    if inventory.check_release(plan, at).is_err() {
        run.report.record(at, Outcome::Kept);
        run.report.warn(at, "this inventory is another release's, so nothing is removed");
        return Ok(());
    }
    let remover = Remover::new(run, plan, at, &inventory).await?;
    for stage in last_stage_first(inventory.entries) {
        let removal = remover.remove_all(&stage).await?;
        run.cluster.until_gone(&removal.deleting).await?;
        forget(run, plan, removal.settled).await?;
    }
    while let Inventory { live: Some(live), entries, .. } = inventory::read(run, at).await?
        && entries.is_empty()
    {
        run.write(at, Write::delete(&live, Cascade::Background)).await?;
    }
    Ok(())
}

fn last_stage_first(inventory: Entries) -> Vec<Vec<(ObjectRef, Entry)>> {
    let mut entries: Vec<_> = inventory.into_iter().collect();
    entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.stage));
    entries.chunk_by(|a, b| a.1.stage == b.1.stage).map(<[_]>::to_vec).collect()
}

async fn forget(run: &Run, plan: &Plan, settled: Vec<(ObjectRef, Entry)>) -> Result<()> {
    // An entry that another run has renewed meanwhile stays.
    let forget = |inventory: &mut Entries| {
        for (object, entry) in &settled {
            if inventory.get(object) == Some(entry) {
                inventory.remove(object);
            }
        }
    };
    inventory::update(run, plan, forget).await.map(drop)
}

struct Remover<'a> {
    run: &'a Run,
    plan: &'a Plan,
    owner: String,
    identity: Identity,
    /// What the stages apply.
    applied: BTreeSet<ObjectRef>,
    /// What the plan needs for another purpose.
    otherwise_named: BTreeSet<ObjectRef>,
    helms_record: HelmRecord,
}

#[derive(Default)]
struct Removal {
    deleting: Vec<Deleting>,
    /// The entries that the inventory no longer needs.
    settled: Vec<(ObjectRef, Entry)>,
}

impl<'a> Remover<'a> {
    async fn new(run: &'a Run, plan: &'a Plan, at: &ObjectRef, inventory: &Inventory) -> Result<Self> {
        let mut applied = BTreeSet::new();
        for reference in plan.footprint.applied() {
            applied.insert(run.cluster.resolve(reference).await?.unwrap_or_else(|| reference.guess()));
        }
        let otherwise_named = plan.footprint.spared().filter(|object| !applied.contains(object)).cloned().collect();
        let (owner, identity) = (inventory::mark(at), inventory.identity(plan));
        Ok(Self { run, plan, owner, identity, applied, otherwise_named, helms_record: HelmRecord::default() })
    }

    async fn remove_all(&self, entries: &[(ObjectRef, Entry)]) -> Result<Removal> {
        let remove = async |(object, entry): &(ObjectRef, Entry)| match self.remove(object, entry).await {
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                let advice = format!(
                    "If the plan no longer applies this kind there, add `{}` to the chart's rbac.retiredKinds, or to `hookwright rbac --retired-kind`",
                    RetiredKind::of(object)
                );
                Ok((Remove::Keep(format!("{error}. {advice}")), None))
            }
            Err(error @ ApiError { fault: Fault::Unserved, .. }) => Ok((unchecked(&error.cause), None)),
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
        let resource = match self.served(listed).await {
            Ok(resource) => resource,
            Err(decision) => return Ok((decision, None)),
        };
        let (object, cluster) =
            (ObjectRef { resource, ..listed.clone() }, self.run.cluster.with(RetryPolicy::Optional));
        if object.resource.holds_data() {
            // The right to read these is optional, so one that cannot be read counts as there.
            let is_gone = matches!(cluster.get(&object, Extent::Metadata).await, Ok(None));
            let kept = Remove::Keep(format!("hookwright never deletes a {}", object.resource.kind));
            return Ok((if is_gone { Remove::Gone } else { kept }, None));
        }
        let listed =
            Listed { entry, owner: &self.owner, identity: &self.identity, is_in_plan: self.applied.contains(listed) };
        while let Some(live) = cluster.get_served(&object, Extent::Metadata).await? {
            let is_rendered = if listed.needs_helms_record(&live) {
                self.helms_record.renders(&cluster, &self.plan.release, &object).await
            } else {
                Ok(false)
            };
            let decision = decision::removal(&object, &live, &listed, is_rendered);
            if decision != Remove::Delete {
                return Ok((decision, None));
            }
            if let Attempt::Done(_) =
                self.run.write_with(RetryPolicy::Optional, &object, Write::delete(&live, Cascade::Background)).await?
            {
                return Ok((decision, Some(Deleting { object, uid: live.uid().into() })));
            }
        }
        Ok((Remove::Gone, None))
    }

    /// The object's kind at a version that is served, or else what to do with its entry.
    async fn served(&self, listed: &ObjectRef) -> Result<Resource, Remove> {
        let cluster = &self.run.cluster;
        match cluster.with(RetryPolicy::Brief).discover_at_any_version(&listed.resource.query()).await {
            Ok(Some(resource)) => return Ok(resource),
            Ok(None) => {}
            Err(error) => return Err(unchecked(&error.cause)),
        }
        // A CRD keeps its objects while it serves no version. Only its absence proves them gone.
        let crd = ObjectRef::definition_of(&listed.resource);
        Err(match cluster.with(RetryPolicy::Optional).get(&crd, Extent::Metadata).await {
            Ok(None) => Remove::Gone,
            Ok(Some(_)) => unchecked("its CRD serves no version"),
            Err(error) => {
                unchecked(&format!("its kind is not served, and {crd} cannot be read to see if that is gone: {error}"))
            }
        })
    }
}

fn unchecked(cause: &str) -> Remove {
    Remove::Keep(format!("it cannot be checked, so it stays listed: {cause}"))
}
