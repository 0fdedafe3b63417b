//! Deletes the objects of inventory entries, if they still belong to the plan and take no data along.

use std::collections::BTreeSet;

use super::{
    decision::{self, Remove},
    evidence::{Evidence, Intent},
    helm_record::{HelmRecord, Rendering},
    owner,
};
use crate::{
    cluster::{ApiError, Deleting, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    guards::data::{self, DataGuard, DataVerdict},
    k8s::{Cascade, Object, ObjectRef, kinds, ownership, release::Identity},
    plan::{Plan, footprint::RetiredKind},
    report::Outcome,
    run::{Attempt, Run},
    stored::{
        inventory::{Entries, HelmClaim, Inventory, InventoryEntry},
        migrate,
        signature::{self, Signature},
    },
    warning::Warning,
};

pub struct Remover<'a> {
    run: &'a Run,
    plan: &'a Plan,
    signature: Signature,
    identity: Identity,
    /// This has no entries.
    inventory: Inventory,
    /// The objects that the plan's stages still apply.
    applied: BTreeSet<ObjectRef>,
    /// The UIDs of the applied objects. When a kind moves to another API group, one object has two addresses.
    uids_in_use: BTreeSet<String>,
    /// The objects that the plan needs outside its stages.
    otherwise_named: BTreeSet<ObjectRef>,
    helms_record: HelmRecord<'a>,
    guard: DataGuard<'a>,
}

#[derive(Default)]
pub struct Removal {
    pub deleting: Vec<Deleting>,
    /// The entries that the inventory no longer needs.
    pub settled: Vec<(ObjectRef, InventoryEntry)>,
    /// See [`Remove::Watch`].
    pub watched: Vec<ObjectRef>,
    /// One for each object that is kept only because something could not be read or deleted.
    pub failures: Vec<Failure>,
}

/// An object that is to be deleted, as it was read.
struct Doomed {
    object: ObjectRef,
    live: Object,
    /// If the object's dependents must be kept, this says why.
    reason_to_orphan: Option<String>,
}

/// Why an entry's object is not deleted.
#[derive(derive_more::From)]
enum NotDeleted {
    Decided(Remove),
    /// Something that the decision needs cannot be read. The other objects are still removed.
    #[from(skip)]
    Undecided(Failure),
    Api(ApiError),
    Fatal(Failure),
}

impl<'a> Remover<'a> {
    pub async fn new(run: &'a Run, plan: &'a Plan, inventory: &Inventory) -> Result<Self> {
        let mut applied = BTreeSet::new();
        for reference in plan.footprint.applied() {
            applied.insert(run.cluster.discovery().resolve(&reference).await?.unwrap_or_else(|| reference.guess()));
        }
        let identity = inventory.identity(plan);
        Ok(Self {
            run,
            plan,
            signature: Signature::of(plan),
            uids_in_use: BTreeSet::new(),
            otherwise_named: plan.footprint.spared().filter(|object| !applied.contains(object)).collect(),
            applied,
            helms_record: HelmRecord::new(&plan.release, identity.release.clone()),
            identity,
            inventory: Inventory {
                live: inventory.live.clone(),
                entries: Entries::new(),
                copied_from: inventory.copied_from.clone(),
            },
            guard: DataGuard::new(&run.cluster),
        })
    }

    /// Prepares for a prune. Also returns the entries that have left the plan.
    pub fn sparing_applied_objects(self, entries: Entries) -> (Self, Entries) {
        let (kept, dropped): (Entries, Entries) =
            entries.into_iter().partition(|(object, _)| self.applied.contains(object));
        let uids_in_use = kept.into_values().filter_map(|entry| entry.uid).collect();
        (Self { uids_in_use, ..self }, dropped)
    }

    /// The UID of the entry's object, if that is certain to be deleted.
    pub async fn would_delete(&self, listed: &ObjectRef, entry: &InventoryEntry) -> Option<String> {
        self.decide(listed, entry).await.ok().map(|doomed| doomed.live.uid().into())
    }

    pub async fn remove_all(&self, entries: &[(ObjectRef, InventoryEntry)]) -> Result<Removal> {
        let remove = async |(object, entry): &(ObjectRef, InventoryEntry)| Ok(self.remove(object, entry).await);
        self.guard.forget().await;
        let report = &self.run.report;
        let mut removal = Removal::default();
        for ((object, entry), result) in entries.iter().zip(each(entries, AT_ONCE, remove).await?) {
            let decision = match result.map_err(|reason| explain_api_error(reason, object, entry)) {
                Ok(deleting) => {
                    removal.deleting.push(deleting);
                    Remove::Delete
                }
                Err(NotDeleted::Decided(decision)) => decision,
                Err(NotDeleted::Undecided(failure)) => {
                    report.record(object, Outcome::Kept);
                    removal.failures.push(failure);
                    continue;
                }
                Err(NotDeleted::Api(error)) => return Err(error.into()),
                Err(NotDeleted::Fatal(failure)) => return Err(failure),
            };
            match &decision {
                Remove::Keep(warning, why) | Remove::Forget(warning, why) => {
                    report.record(object, Outcome::Kept);
                    report.warn(object, *warning, format_args!("not deleted: {why}"));
                }
                Remove::Watch => {
                    report.record(object, Outcome::Kept);
                    report.explain(object, format_args!("not deleted: {}", decision::RENDERED_AGAIN));
                    removal.watched.push(object.clone());
                }
                Remove::Gone | Remove::Delete => {}
            }
            if matches!(decision, Remove::Gone | Remove::Delete | Remove::Forget(..)) {
                removal.settled.push((object.clone(), entry.clone()));
            }
        }
        Ok(removal)
    }

    async fn remove(&self, listed: &ObjectRef, entry: &InventoryEntry) -> Result<Deleting, NotDeleted> {
        loop {
            let Doomed { object, live, reason_to_orphan } = self.decide(listed, entry).await?;
            let cascade = if reason_to_orphan.is_some() { Cascade::Orphan } else { Cascade::Background };
            if let Attempt::Done(_) = self.run.delete(RetryPolicy::Optional, &object, &live, cascade).await? {
                if let Some(cause) = reason_to_orphan {
                    data::warn_of_kept_dependents(&self.run.report, &object, &cause);
                }
                return Ok(Deleting { object, uid: live.uid().into() });
            }
        }
    }

    /// Reads the object, and decides whether to delete it.
    async fn decide(&self, listed: &ObjectRef, entry: &InventoryEntry) -> Result<Doomed, NotDeleted> {
        if entry.uid.as_ref().is_some_and(|uid| self.uids_in_use.contains(uid)) {
            return Err(Remove::Gone.into());
        }
        let object = self.locate(listed).await?;
        let live = self.read_if_own(&object, entry).await?;
        let reason_to_orphan = match self.guard.check(&object, &live, Cascade::Background).await? {
            DataVerdict::Safe => None,
            DataVerdict::SafeIfOrphaning(cause) => Some(cause),
            DataVerdict::TakesData(what) => {
                let why = format!("{what}. If that data may go, use a `delete` with `withData: true`");
                return Err(Remove::Keep(Warning::HoldsData, why).into());
            }
            DataVerdict::CannotTell(cause) => return Err(NotDeleted::Undecided(data::cannot_tell(&object, &cause))),
        };
        Ok(Doomed { object, live, reason_to_orphan })
    }

    /// Returns the object if it belongs to this plan alone.
    async fn read_if_own(&self, object: &ObjectRef, entry: &InventoryEntry) -> Result<Object, NotDeleted> {
        let cluster = self.run.cluster.with(RetryPolicy::Optional);
        if object.resource.holds_data() {
            // Reading these kinds is an optional permission, so an object that cannot be read is assumed to exist.
            let is_gone = matches!(cluster.get(object, Extent::Metadata).await, Ok(None));
            let kept = Remove::Keep(Warning::HoldsData, format!("hookwright never deletes a {}", object.resource.kind));
            return Err(if is_gone { Remove::Gone } else { kept }.into());
        }
        let is_judged_by_content = signature::holds_keys(&object.resource) || object.resource.is(&kinds::STATEFUL_SET);
        let extent = if is_judged_by_content { Extent::Whole } else { Extent::Metadata };
        let live = match cluster.get_served(object, extent).await {
            Err(ApiError { fault: Fault::Forbidden(_), .. }) if self.has_lost_its_namespace(object).await => None,
            live => live?,
        };
        let mut live = live.filter(|live| !self.uids_in_use.contains(live.uid())).ok_or(Remove::Gone)?;
        let migration = || migrate::stage_object(&object.resource, &live, &self.signature, &self.identity);
        if let Some(patch) = self.inventory.mark_for_copy(&live).or_else(migration) {
            json_patch::merge(&mut live.0, &patch);
        }

        let is_uninstall = self.applied.contains(object) || self.plan.is_helm_uninstall();
        let intent = if is_uninstall { Intent::Uninstall } else { Intent::Prune };
        let evidence =
            Evidence { live: &live, intent, signature: &self.signature, identity: &self.identity, entry: Some(entry) };
        let rendering =
            if evidence.needs_helm_record() { Some(self.helms_record.rendering(&cluster, object).await) } else { None };
        let chart_keeps_it = match &rendering {
            Some(Rendering::Renders(manifest)) => !manifest["metadata"]["annotations"][ownership::HELM_KEEP].is_null(),
            _ => false,
        };
        let owner = owner::decide(&evidence.facts(rendering.as_ref()));
        tracing::debug!("{object}: its owner is {owner:?}");
        match decision::removal(object, &evidence, owner, chart_keeps_it) {
            Remove::Delete => Ok(live),
            other => Err(other.into()),
        }
    }

    /// A namespace that is gone or terminating can hold no Role, and takes its objects along.
    async fn has_lost_its_namespace(&self, object: &ObjectRef) -> bool {
        let Some(name) = object.namespace.clone() else { return false };
        let cluster = self.run.cluster.with(RetryPolicy::Optional);
        let namespace = ObjectRef::cluster_wide(kinds::NAMESPACE, name);
        cluster.get(&namespace, Extent::Metadata).await.is_ok_and(|live| live.is_none_or(|live| live.is_terminating()))
    }

    /// Resolves the object at a version that is served.
    async fn locate(&self, listed: &ObjectRef) -> Result<ObjectRef, NotDeleted> {
        if self.otherwise_named.contains(listed) || self.plan.release.spares(listed) {
            return Err(Remove::Forget(Warning::NeededByThePlan, "the plan names it outside its stages".into()).into());
        }
        let cluster = &self.run.cluster;
        match cluster.with(RetryPolicy::Brief).discovery().find_at_any_version(&listed.resource.query()).await {
            Ok(Some(resource)) => return Ok(ObjectRef { resource, ..listed.clone() }),
            Ok(None) => {}
            Err(error) => {
                let cause = format!("it is not deleted, since its API does not answer: {}", error.cause);
                return Err(NotDeleted::Undecided(Failure::refused(listed, cause, "fix that API, and run again")));
            }
        }
        // A CRD that serves no version still has its objects. Only the absence of the CRD proves that they are gone.
        let crd = ObjectRef::definition_of(&listed.resource);
        let decision = match cluster.with(RetryPolicy::Optional).get(&crd, Extent::Metadata).await {
            Ok(None) => Remove::Gone,
            Ok(Some(_)) => keep_unserved("its CRD serves no version"),
            Err(error) => keep_unserved(&format!(
                "its kind is not served, and {crd} cannot be read to see if that is gone: {error}"
            )),
        };
        Err(decision.into())
    }
}

/// Some errors concern only one object, and must not stop the removal of the others.
fn explain_api_error(reason: NotDeleted, object: &ObjectRef, entry: &InventoryEntry) -> NotDeleted {
    let NotDeleted::Api(error) = reason else { return reason };
    match &error.fault {
        // The last run left this object to the chart, and this run has no permission to prune it in Helm's place.
        Fault::Forbidden(_) if entry.helm == Some(HelmClaim::Rendered) => {
            Remove::Forget(Warning::MarkedByHelm, "the chart rendered it, and this run may not read it".into()).into()
        }
        Fault::Forbidden(_) => {
            let remedy = format!(
                "if the plan no longer applies this kind there, and the chart cannot look up its inventory, add `{}` to the chart's rbac.retiredKinds, or to `hookwright rbac --retired-kind`. Otherwise, or if that namespace is gone, add the missing rule to rbac.extraRules",
                RetiredKind::of(object)
            );
            NotDeleted::Undecided(Failure::refused(object, format!("it is not deleted: {error}"), remedy))
        }
        Fault::Unserved => keep_unserved(&error.cause).into(),
        _ => error.into(),
    }
}

fn keep_unserved(cause: &str) -> Remove {
    Remove::Keep(Warning::KindNotServed, format!("it cannot be checked, so it stays listed: {cause}"))
}
