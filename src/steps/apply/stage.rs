//! Applies a stage's manifests.

use serde_json::{Value, json};

use super::{
    adoption, decision,
    evidence::{Evidence, Intent},
    helm_record::{HelmRecord, Rendering},
    inventory::{self, Applied},
    nulls::Nulls,
    owner::{self, Origin, Owner},
    sharing::Sharing,
};
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Precondition, Write},
    concurrency::{AT_ONCE, MemoryBudget, each},
    failure::{Failure, Result, joined},
    k8s::{
        FIELD_MANAGER, FieldPath, Object, ObjectRef, kinds, managed, ownership, ownership::Protection,
        release::Identity,
    },
    plan::{Compact, Definition, Manifest, Operation, Plan, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
    stored::{
        inventory::{HelmClaim, Inventory},
        migrate,
        signature::{Contents, Signature, mergeable_list},
    },
    warning::{Warning, fail_unless_excused},
};

/// Applies the manifests in order. Adjacent manifests of one kind are independent, and are applied concurrently.
///
/// CRDs are passed to `install`, so that they get the same safety checks as the CRDs under `crds`.
pub async fn stage<'a>(
    run: &Run,
    plan: &Plan,
    stage: usize,
    manifests: &'a [Manifest],
    install: impl AsyncFn(Vec<&'a Definition>) -> Result<()>,
) -> Result<()> {
    // The manifests are split after each CRD, because the kind that it defines cannot be resolved until it is served.
    for part in manifests.chunk_by(|a, b| a.definition.is_none() || b.definition.is_some()) {
        let mut resolved = Vec::new();
        for manifest in part {
            resolved.push((manifest, run.cluster.resolve_when_served(&manifest.reference).await?));
        }
        if plan.operation == Operation::Early {
            resolved = without_those_changing_hands(run, plan, resolved).await?;
        }
        let intents = resolved.iter().map(|(_, object)| (object.clone(), None));
        let inventory = inventory::record(run, plan, stage, &intents.collect::<Vec<_>>()).await?;
        let identity = inventory.identity(plan);
        let signature = Signature::of(plan);
        let helms_record = HelmRecord::new(&plan.release, identity.release.clone());
        let applier = Applier { run, plan, inventory, identity, signature, nulls: Nulls::default(), helms_record };

        let mut stored = Vec::new();
        let budget = MemoryBudget::default();
        for batch in resolved.chunk_by(|(_, a), (_, b)| a.resource == b.resource) {
            run.report.reserve(batch.iter().map(|(_, object)| object));
            let definitions: Vec<_> = batch.iter().filter_map(|(manifest, _)| manifest.definition.as_ref()).collect();
            if definitions.is_empty() {
                let apply = async |(manifest, object): &(&Manifest, ObjectRef)| {
                    let _reservation = budget.reserve(manifest.body.memory()).await;
                    applier.apply(manifest, object).await
                };
                let results = each(batch, AT_ONCE, apply).await?;
                stored.extend(batch.iter().map(|(_, object)| object.clone()).zip(results));
            } else {
                install(definitions).await?;
            }
        }
        inventory::record(run, plan, stage, &stored).await?;
    }
    Ok(())
}

/// An object that a release or another plan has marked may be moving into this plan, which only the post Job can tell.
/// Such an object exists already, so no pod is waiting for it.
async fn without_those_changing_hands<'a>(
    run: &Run,
    plan: &Plan,
    resolved: Vec<(&'a Manifest, ObjectRef)>,
) -> Result<Vec<(&'a Manifest, ObjectRef)>> {
    let own_mark = Signature::of(plan).inventory_mark();
    let is_marked = |live: Object| {
        ownership::claimed_by(&live).is_some() && live.annotation(ownership::INVENTORY).is_none()
            || live.annotation(ownership::INVENTORY).is_some_and(|mark| Some(mark) != own_mark.as_deref())
            || live.annotation(ownership::LEAVING).is_some()
    };
    let keep = async |(manifest, object): (&'a Manifest, ObjectRef)| {
        let only_adds = Object(manifest.body.value()).annotation(owner::ADOPT) == Some("false");
        let is_left = !only_adds && run.cluster.get(&object, Extent::Metadata).await?.is_some_and(is_marked);
        Ok((!is_left).then_some((manifest, object)))
    };
    Ok(each(resolved, AT_ONCE, keep).await?.into_iter().flatten().collect())
}

struct Applier<'a> {
    run: &'a Run,
    plan: &'a Plan,
    inventory: Inventory,
    identity: Identity,
    signature: Signature,
    nulls: Nulls,
    helms_record: HelmRecord<'a>,
}

/// Who owns an existing object, how the plan came to have it, and what Helm's record says of it.
struct OwnershipVerdict {
    owner: Owner,
    origin: Origin,
    rendering: Option<Rendering>,
}

impl OwnershipVerdict {
    /// The fields that must stay in the object, even if they have left the plan's manifest.
    fn retained<'a>(&'a self, live: &'a Object) -> &'a Value {
        match (&self.owner, &self.rendering) {
            (Owner::PlanOnRequest, _) => &Value::Null,
            (_, Some(Rendering::Renders(manifest))) => manifest,
            // The chart may render any field.
            (Owner::Unknown(_), _) => live,
            _ => &Value::Null,
        }
    }
}

type ApplyResult = Result<(Attempt, Option<HelmClaim>), ApplyError>;

/// Why one attempt to apply an object did not succeed.
#[derive(derive_more::From)]
enum ApplyError {
    Api(ApiError),
    Refused(Failure),
}

impl Applier<'_> {
    async fn apply(&self, manifest: &Manifest, object: &ObjectRef) -> Result<Option<Applied>> {
        let run = self.run;
        let (stored, helm) = loop {
            let live = run.cluster.get_unless_terminating(object).await?;
            if object.resource.is(&kinds::SECRET) && live.as_ref().is_some_and(ownership::is_managed_by_cert_manager) {
                run.report.record(object, Outcome::Kept);
                run.report.warn(object, Warning::SomeoneElses, "cert-manager owns this Secret, so it is not written");
                return Ok(None);
            }
            let is_new = live.is_none();
            // The inventory has the UID of a deleted object, which would make the new object look like someone else's.
            if is_new && self.inventory.entries.get(object).is_some_and(|entry| entry.uid.is_some()) {
                inventory::clear_uid(run, self.plan, object).await?;
            }
            match self.try_apply(manifest, object, live).await {
                Ok((Attempt::Done(stored), helm)) => break (stored, helm),
                Ok((Attempt::Stale, _)) | Err(ApplyError::Api(ApiError { fault: Fault::Conflict, .. })) => {}
                Err(ApplyError::Api(error @ ApiError { fault: Fault::Invalid | Fault::Denied(_), .. })) if is_new => {
                    return Err(self.add_rename_hint(object, error.into()));
                }
                Err(ApplyError::Api(error)) => return Err(error.into()),
                Err(ApplyError::Refused(failure)) => return Err(failure),
            }
        };
        // Add the keep annotations now, so that the next run's `pre` has nothing to write.
        // Helm's next upgrade deletes a leaving object without them, even if its adoption has removed Helm's marks.
        let protection = if self.plan.release.is_leaving(object) { Protection::Always } else { Protection::IfClaimed };
        run.protect(object, stored.clone(), protection).await?;
        let Some(stored) = stored.filter(|stored| !stored.uid().is_empty()) else { return Ok(None) };
        // Adoption may just have removed Helm's marks from the object.
        let has_lost_marks = helm == Some(HelmClaim::Marked) && !self.identity.is_helm_release_of(&stored);
        let helm = if has_lost_marks { None } else { helm };
        Ok(Some(Applied { uid: stored.uid().into(), helm }))
    }

    async fn try_apply(&self, manifest: &Manifest, object: &ObjectRef, live: Option<Object>) -> ApplyResult {
        let Self { run, plan, signature, .. } = self;
        let mut body = self.nulls.body(&run.cluster, manifest, object, live.as_ref()).await?;
        let Some(mut live) = live else {
            let contents = Contents::of(&object.resource, &body);
            signature.sign_as_owner(&mut body, contents);
            // The precondition keeps an object that someone else has just created from being recorded as the plan's.
            return Ok((run.write(object, Write::new(Action::Apply(body), Precondition::Absent)).await?, None));
        };

        let migration = || migrate::stage_object(&object.resource, &live, signature, &self.identity);
        if let Some(patch) = self.inventory.mark_for_copy(&live).or_else(migration) {
            let Attempt::Done(Some(migrated)) = run.write(object, Write::merge(patch, &live)).await? else {
                return Ok((Attempt::Stale, None));
            };
            live = migrated;
        }

        let intent =
            Intent::Apply { manifest: &body, is_inject_target: plan.targets().any(|target| target.object == *object) };
        let entry = self.inventory.entries.get(object);
        let evidence = Evidence { live: &live, intent, signature, identity: &self.identity, entry };
        let rendering = if evidence.needs_helm_record() {
            Some(self.helms_record.rendering(&run.cluster, object).await)
        } else {
            None
        };
        let facts = evidence.facts(rendering.as_ref());
        let verdict = OwnershipVerdict { owner: owner::decide(&facts), origin: facts.origin, rendering };
        tracing::debug!("{object}: its owner is {:?}", verdict.owner);
        self.report_sharing(object, &live, &verdict);
        let helm = match (&verdict.owner, &verdict.rendering) {
            (Owner::Chart, _) => Some(HelmClaim::Rendered),
            (_, rendering) => rendering.as_ref().map(|_| HelmClaim::Marked),
        };

        let Some(claim) = adoption::ownership_transfer(object, &body, &evidence, &verdict.owner) else {
            return Ok((self.update(object, body, live, &verdict, SendApply::IfItDiffers).await?, helm));
        };
        drop(live);
        let Attempt::Done(Some(claimed)) = run.write(object, claim.write).await? else {
            return Ok((Attempt::Stale, None));
        };
        if claim.is_adoption {
            run.report.explain(object, "adopting it: fields that its installer set and the manifest lacks are removed");
        }
        Ok((self.update(object, body, claimed, &verdict, SendApply::Always).await?, helm))
    }

    /// Applies the manifest to an object that exists already.
    async fn update(
        &self,
        object: &ObjectRef,
        mut body: Value,
        live: Object,
        verdict: &OwnershipVerdict,
        need: SendApply,
    ) -> Result<Attempt, ApplyError> {
        let Self { run, plan, signature, .. } = self;
        let as_owner = adoption::applies_as_owner(&verdict.owner, &verdict.origin);
        let manager = if as_owner { FIELD_MANAGER.to_owned() } else { signature.id.sharing_manager() };
        let is_ours_alone = verdict.owner.is_the_plan() && signature.others_contents(&live).is_empty();
        let retained = verdict.retained(&live);
        let sharing = Sharing { live: &live, entries: live.managed_fields(), manager: &manager, signature, retained };

        let list = if is_ours_alone { None } else { mergeable_list(&object.resource) };
        let merged_entries = list.map(|list| sharing.merge_list(list, &mut body));
        let obsolete = adoption::obsolete_strategy(object, &live, &body);
        let has_retained = sharing.retain_dropped_fields(&mut body, list, &obsolete);
        let mut contents = Contents::of(&object.resource, &body);
        if let Some(own_entries) = merged_entries {
            contents.entries = own_entries;
        }
        let depends_on_live =
            decision::add_preserved_fields(plan, &mut body, object, &live, &manager) || has_retained || list.is_some();
        if as_owner {
            signature.sign_as_owner(&mut body, contents);
        } else {
            signature.sign_as_sharer(&mut body, contents);
        }
        let unchanged = |live| {
            run.report.record(object, Outcome::Unchanged);
            Ok(Attempt::Done(Some(live)))
        };
        // Skipping the dry run here saves a call to the object's admission webhooks.
        if is_ours_alone && need == SendApply::IfItDiffers && managed::is_applied(&live, &body) {
            return unchanged(live);
        }

        // The body is kept as text from here on, so that no more than two copies of a large object are trees at once.
        let metadata = json!({"metadata": body["metadata"]});
        let mut body = Compact::new(&std::mem::take(&mut body));
        let as_read = Precondition::of(Some(&live));
        // The verdict holds only for this object. A version would also fail whenever a controller writes the status.
        let same_object = Precondition::Uid(live.uid().into());
        let write = |body: &Compact, depends_on_live| {
            let precondition = if depends_on_live { as_read.clone() } else { same_object.clone() };
            Write::new(Action::Apply(body.value()), precondition).with_manager(manager.clone())
        };
        // Try a dry run first, because even an apply that changes nothing appears as a write in audit logs.
        let mut predicted = run.cluster.predict(object, Some(&live), write(&body, depends_on_live)).await?;
        let mut replaced = if is_ours_alone { Vec::new() } else { sharing.replaced_fields(&predicted) };
        replaced.retain(|path| list.is_none_or(|list| *path != FieldPath::of(&[list])));
        if !replaced.is_empty() {
            let fields = joined(&replaced, ", ");
            let cause = format!(
                "applying would replace the whole of {fields}, which has entries that the plan did not put there"
            );
            let remedy = format!(
                "add those entries to the manifest, use a `patch` to replace them, or adopt the object with {}: \"true\"",
                owner::ADOPT
            );
            fail_unless_excused(plan.excuse(Phase::Post), Failure::refused(object, cause, remedy))?;
            let mut kept = body.value();
            for path in &replaced {
                path.copy_value(&live, &mut kept);
            }
            body = Compact::new(&kept);
            predicted = run.cluster.predict(object, Some(&live), write(&body, true)).await?;
        }
        // If two writers set a field, both must own it. Otherwise it would be removed when the only owner drops it.
        let owned = |object: &Object| object.managed_fields().apply_by(&manager).map(|ours| ours.fields.clone());
        let gains_fields = !is_ours_alone && owned(&predicted) != owned(&live);
        if need == SendApply::IfItDiffers && !gains_fields && live.is_unchanged_by(&metadata, &predicted) {
            return unchanged(live);
        }
        drop((live, predicted));
        Ok(run.write(object, write(&body, depends_on_live || !replaced.is_empty())).await?)
    }

    /// Reports why the plan only shares this object. A verdict that will not change is reported only in the first run.
    fn report_sharing(&self, object: &ObjectRef, live: &Object, verdict: &OwnershipVerdict) {
        let OwnershipVerdict { owner, origin, .. } = verdict;
        let report = &self.run.report;
        let how_to_adopt = format!("To adopt it, annotate its manifest with {}: \"true\"", owner::ADOPT);
        match owner {
            Owner::Unknown(cause) => {
                let effect = "So the plan only adds to it, and the next run decides again";
                let remedy = format!("{how_to_adopt}, or with \"false\" to share it permanently");
                report.warn(
                    object,
                    Warning::MarkedByHelm,
                    format_args!("{}: {cause}. {effect}. {remedy}", decision::MAY_BE_RENDERED),
                );
            }
            Owner::Plan | Owner::PlanOnRequest | Owner::PlanAfterChart => {}
            _ if origin.is_own() || self.signature.has_shared(live) => {}
            Owner::Chart => report.explain(object, "the release has it too, so the plan only adds to it"),
            Owner::Other(evidence) => {
                let note = format!("{evidence}, so the plan only adds to it, and will never delete it. {how_to_adopt}");
                if *origin != Origin::Found || ownership::claimed_by(live).is_some() && !self.identity.has_marked(live)
                {
                    report.warn(object, Warning::SomeoneElses, note);
                } else {
                    report.explain(object, note);
                }
            }
        }
    }

    /// Adds a hint for a renamed object, whose predecessor may still hold a node port or a host name that it needs.
    fn add_rename_hint(&self, object: &ObjectRef, mut failure: Failure) -> Failure {
        let is_dropped = |listed: &&ObjectRef| !self.plan.footprint.applied().any(|applied| applied.refers_to(listed));
        let alike = self.inventory.entries.keys().filter(|listed| listed.resource.is(&object.resource));
        let rivals: Vec<_> = alike.filter(is_dropped).take(3).collect();
        if !rivals.is_empty() {
            failure.remedy = format!(
                "if it clashes with {}, which has left the plan, delete that first: prune comes only after every stage. Otherwise {}",
                joined(rivals, " or "),
                failure.remedy
            );
        }
        failure
    }
}

/// Whether an apply is sent even if a dry run shows no change.
#[derive(Clone, Copy, PartialEq)]
enum SendApply {
    IfItDiffers,
    /// Field ownership has just changed, and only an apply makes the plan an owner of the fields that have none.
    Always,
}
