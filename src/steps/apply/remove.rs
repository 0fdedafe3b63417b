//! Prune and cleanup, which delete the objects in the inventory that still belong to the plan.

use std::collections::BTreeSet;

use super::{
    decision::{self, Remove},
    helm_record::{HelmRecord, Rendering},
    inventory::{self, Entries, HelmClaim, Inventory, InventoryEntry},
    owner::{self, Evidence, Intent},
    signature::Signature,
};
use crate::{
    cluster::{ApiError, Deleting, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    k8s::{Cascade, Object, ObjectRef, kinds, ownership, release::Identity},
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
            "this release's plan was {former} before, and had an inventory of its own; that inventory is left behind, \
             and nothing will prune what only it lists: run `hookwright cleanup` on a plan with the old name and namespace"
        );
    }
    let Some(at) = plan.inventory.as_ref().filter(|_| plan.prune) else { return Ok(()) };
    run.progress().enter("prune");
    let inventory = inventory::read(run, at).await?;
    inventory.check_release(plan, at)?;
    let mut remover = Remover::new(run, plan, &inventory).await?;
    let (kept, dropped): (Entries, Entries) =
        inventory.entries.into_iter().partition(|(object, _)| remover.applied.contains(object));
    remover.uids_in_use = kept.into_values().filter_map(|entry| entry.uid).collect();
    for stage in last_stage_first(dropped) {
        let removal = remover.remove_all(&stage).await?;
        update_inventory(run, plan, &removal).await?;
    }
    Ok(())
}

/// Deletes everything that the stages applied, last stage first. Each stage's objects are gone before the next.
pub async fn cleanup(run: &Run, plan: &Plan) -> Result<()> {
    let Some(at) = &plan.inventory else {
        let unnamed = Failure::usage("the plan", "cleanup needs it to have a name", "add `name:` at the top");
        return plan.stages_in(Phase::Cleanup).next().map(drop).ok_or(unnamed);
    };
    run.progress().enter("cleanup");
    let inventory = inventory::read(run, at).await?;
    inventory.check_release(plan, at)?;
    let remover = Remover::new(run, plan, &inventory).await?;
    for stage in last_stage_first(inventory.entries) {
        let removal = remover.remove_all(&stage).await?;
        run.cluster.until_gone(&removal.deleting).await?;
        update_inventory(run, plan, &removal).await?;
    }
    while let Inventory { live: Some(live), entries, .. } = inventory::read(run, at).await?
        && entries.is_empty()
    {
        run.delete(RetryPolicy::UntilDeadline, at, &live, Cascade::Background).await?;
    }
    Ok(())
}

/// The UIDs of the objects that [`cleanup`] is certain to delete. This writes nothing.
///
/// An object whose owner cannot be determined is left out, and `cleanup` itself reports why.
pub async fn cleanup_would_delete(run: &Run, plan: &Plan) -> BTreeSet<String> {
    let Some(at) = &plan.inventory else { return BTreeSet::new() };
    let Ok(inventory) = inventory::read(run, at).await else { return BTreeSet::new() };
    let Ok(remover) = Remover::new(run, plan, &inventory).await else { return BTreeSet::new() };
    let doomed = async |(listed, entry): (&ObjectRef, &InventoryEntry)| {
        let Ok(object) = remover.locate(listed).await else { return Ok(None) };
        match remover.decide(&object, entry).await {
            Ok((Remove::Delete, Some(live))) => Ok(Some(live.uid().to_owned())),
            _ => Ok(None),
        }
    };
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

struct Remover<'a> {
    run: &'a Run,
    plan: &'a Plan,
    signature: Signature,
    identity: Identity,
    /// The objects that the plan's stages still apply.
    applied: BTreeSet<ObjectRef>,
    /// The UIDs of the applied objects. When a kind moves to another API group, one object has two addresses.
    uids_in_use: BTreeSet<String>,
    /// The objects that the plan needs outside its stages.
    otherwise_named: BTreeSet<ObjectRef>,
    helms_record: HelmRecord<'a>,
}

#[derive(Default)]
struct Removal {
    deleting: Vec<Deleting>,
    /// The entries that the inventory no longer needs.
    settled: Vec<(ObjectRef, InventoryEntry)>,
    /// See [`Remove::Watch`].
    watched: Vec<ObjectRef>,
}

impl<'a> Remover<'a> {
    async fn new(run: &'a Run, plan: &'a Plan, inventory: &Inventory) -> Result<Self> {
        let mut applied = BTreeSet::new();
        for reference in plan.footprint.applied() {
            applied.insert(run.cluster.discovery().resolve(&reference).await?.unwrap_or_else(|| reference.guess()));
        }
        let otherwise_named = plan.footprint.spared().filter(|object| !applied.contains(object)).collect();
        let (signature, identity) = (Signature::of(plan), inventory.identity(plan));
        let helms_record = HelmRecord::new(&plan.release, identity.release.clone());
        Ok(Self {
            run,
            plan,
            signature,
            identity,
            applied,
            uids_in_use: BTreeSet::new(),
            otherwise_named,
            helms_record,
        })
    }

    async fn remove_all(&self, entries: &[(ObjectRef, InventoryEntry)]) -> Result<Removal> {
        let remove = async |(object, entry): &(ObjectRef, InventoryEntry)| match self.remove(object, entry).await {
            // The last run left this object to the chart, and this run has no permission to prune it in Helm's place.
            Err(ApiError { fault: Fault::Forbidden(_), .. }) if entry.helm == Some(HelmClaim::Rendered) => {
                Ok((Remove::Forget("the chart rendered it, and this run may not read it".into()), None))
            }
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                let advice = format!(
                    "If the plan no longer applies this kind there, add `{}` to the chart's rbac.retiredKinds, or to `hookwright rbac --retired-kind`",
                    RetiredKind::of(object)
                );
                Ok((Remove::Keep(format!("{error}. {advice}")), None))
            }
            Err(error @ ApiError { fault: Fault::Unserved, .. }) => Ok((keep_unchecked(&error.cause), None)),
            result => Ok(result?),
        };
        let (mut removal, report) = (Removal::default(), &self.run.report);
        for ((object, entry), (decision, deleting)) in entries.iter().zip(each(entries, AT_ONCE, remove).await?) {
            match &decision {
                Remove::Keep(why) | Remove::Forget(why) => {
                    report.record(object, Outcome::Kept);
                    report.warn(object, format_args!("not deleted: {why}"));
                }
                Remove::Watch => {
                    report.record(object, Outcome::Kept);
                    report.explain(object, format_args!("not deleted: {}", decision::RENDERED_AGAIN));
                    removal.watched.push(object.clone());
                }
                Remove::Gone | Remove::Delete => {}
            }
            removal.deleting.extend(deleting);
            if matches!(decision, Remove::Gone | Remove::Delete | Remove::Forget(_)) {
                removal.settled.push((object.clone(), entry.clone()));
            }
        }
        Ok(removal)
    }

    async fn remove(&self, listed: &ObjectRef, entry: &InventoryEntry) -> Result<(Remove, Option<Deleting>), ApiError> {
        if entry.uid.as_ref().is_some_and(|uid| self.uids_in_use.contains(uid)) {
            return Ok((Remove::Gone, None));
        }
        let object = match self.locate(listed).await {
            Ok(object) => object,
            Err(decision) => return Ok((decision, None)),
        };
        loop {
            let (decision, live) = self.decide(&object, entry).await?;
            let (Remove::Delete, Some(live)) = (&decision, live) else { return Ok((decision, None)) };
            if let Attempt::Done(_) =
                self.run.delete(RetryPolicy::Optional, &object, &live, Cascade::Background).await?
            {
                return Ok((decision, Some(Deleting { object, uid: live.uid().into() })));
            }
        }
    }

    /// Reads the object, and decides whether to delete it.
    async fn decide(&self, object: &ObjectRef, entry: &InventoryEntry) -> Result<(Remove, Option<Object>), ApiError> {
        let cluster = self.run.cluster.with(RetryPolicy::Optional);
        if object.resource.holds_data() {
            // Reading these kinds is an optional permission, so an object that cannot be read is assumed to exist.
            let is_gone = matches!(cluster.get(object, Extent::Metadata).await, Ok(None));
            let kept = Remove::Keep(format!("hookwright never deletes a {}", object.resource.kind));
            return Ok((if is_gone { Remove::Gone } else { kept }, None));
        }
        let is_judged_by_content = decision::holds_keys(&object.resource) || object.resource.is(&kinds::STATEFUL_SET);
        let extent = if is_judged_by_content { Extent::Whole } else { Extent::Metadata };
        let live = cluster.get_served(object, extent).await?;
        let Some(live) = live.filter(|live| !self.uids_in_use.contains(live.uid())) else {
            return Ok((Remove::Gone, None));
        };

        let is_uninstall = self.applied.contains(object) || self.plan.is_helm_uninstall();
        let intent = if is_uninstall { Intent::Uninstall } else { Intent::Prune };
        let evidence =
            Evidence { live: &live, intent, signature: &self.signature, identity: &self.identity, entry: Some(entry) };
        let rendering = self.helms_record.rendering(&cluster, object, evidence.needs_helm_release_record()).await;
        let chart_keeps_it = match &rendering {
            Some(Rendering::Renders(manifest)) => !manifest["metadata"]["annotations"][ownership::HELM_KEEP].is_null(),
            _ => false,
        };
        let decision =
            decision::removal(object, &evidence, owner::decide(&evidence, rendering.as_ref()), chart_keeps_it);
        Ok((decision, Some(live)))
    }

    /// Resolves the object at a version that is served. If there is none, the error says what to do with its entry.
    async fn locate(&self, listed: &ObjectRef) -> Result<ObjectRef, Remove> {
        if self.otherwise_named.contains(listed) || self.plan.release.spares(listed) {
            return Err(Remove::Forget("the plan names it outside its stages".into()));
        }
        let cluster = &self.run.cluster;
        match cluster.with(RetryPolicy::Brief).discovery().find_at_any_version(&listed.resource.query()).await {
            Ok(Some(resource)) => return Ok(ObjectRef { resource, ..listed.clone() }),
            Ok(None) => {}
            Err(error) => return Err(keep_unchecked(&error.cause)),
        }
        // A CRD that serves no version still has its objects. Only the absence of the CRD proves that they are gone.
        let crd = ObjectRef::definition_of(&listed.resource);
        Err(match cluster.with(RetryPolicy::Optional).get(&crd, Extent::Metadata).await {
            Ok(None) => Remove::Gone,
            Ok(Some(_)) => keep_unchecked("its CRD serves no version"),
            Err(error) => keep_unchecked(&format!(
                "its kind is not served, and {crd} cannot be read to see if that is gone: {error}"
            )),
        })
    }
}

fn keep_unchecked(cause: &str) -> Remove {
    Remove::Keep(format!("it cannot be checked, so it stays listed: {cause}"))
}
