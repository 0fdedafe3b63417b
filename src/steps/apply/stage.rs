//! Applies a stage's manifests.

use serde_json::Value;

use super::{
    adoption, decision,
    helm_record::{HelmRecord, Rendering},
    inventory,
    inventory::{Applied, HelmClaim, Inventory},
    nulls::Nulls,
    owner,
    owner::{Evidence, Intent, Origin, Owner},
    sharing,
    sharing::{Retain, Sharing},
    signature::Signature,
};
use crate::{
    cluster::{Action, ApiError, Fault, Precondition, Write},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result, joined},
    k8s::{
        FIELD_MANAGER, FieldPath, Object, ObjectRef, kinds, managed, ownership, ownership::Protection,
        release::Identity,
    },
    plan::{Definition, Manifest, Plan},
    report::Outcome,
    run::{Attempt, Run},
};

/// Applies in the order written. Neighbours of one kind cannot depend on each other, and go together.
///
/// CRDs are handed to `install`, since they get the same checks in a stage as anywhere else.
pub async fn stage<'a>(
    run: &Run,
    plan: &Plan,
    stage: usize,
    manifests: &'a [Manifest],
    install: impl AsyncFn(Vec<&'a Definition>) -> Result<()>,
) -> Result<()> {
    // A CRD may define the kind of what follows it, so that cannot be resolved until the CRD is served.
    for part in manifests.chunk_by(|a, b| a.definition.is_none() || b.definition.is_some()) {
        let mut resolved = Vec::new();
        for manifest in part {
            resolved.push((manifest, run.cluster.resolve_when_served(&manifest.reference).await?));
        }
        let intents = resolved.iter().map(|(_, object)| (object.clone(), None));
        let inventory = inventory::record(run, plan, stage, &intents.collect::<Vec<_>>()).await?;
        let identity = inventory.identity(plan);
        let applier = Applier {
            run,
            plan,
            signature: Signature::of(plan),
            helms_record: HelmRecord::new(&plan.release, identity.release.clone()),
            identity,
            inventory,
            nulls: Nulls::default(),
        };

        let mut stored = Vec::new();
        for batch in resolved.chunk_by(|(_, a), (_, b)| a.resource == b.resource) {
            run.report.reserve(batch.iter().map(|(_, object)| object));
            let definitions: Vec<_> = batch.iter().filter_map(|(manifest, _)| manifest.definition.as_ref()).collect();
            if definitions.is_empty() {
                let apply = async |(manifest, object): &(&Manifest, ObjectRef)| applier.apply(manifest, object).await;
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

struct Applier<'a> {
    run: &'a Run,
    plan: &'a Plan,
    inventory: Inventory,
    identity: Identity,
    signature: Signature,
    nulls: Nulls,
    helms_record: HelmRecord<'a>,
}

/// What has been found out about an existing object.
struct Verdict {
    owner: Owner,
    origin: Origin,
    rendering: Option<Rendering>,
}

impl Verdict {
    fn retain(&self) -> Retain<'_> {
        match (&self.owner, &self.rendering) {
            (Owner::Adoptable(_), _) => Retain::Nothing,
            (_, Some(Rendering::Renders(manifest))) => Retain::Rendered(manifest),
            // Without the right to read the record, a shared object could otherwise never lose one of the plan's fields.
            (Owner::Unknown(_), Some(Rendering::NoAccess(_))) if !self.origin.is_own() => Retain::Nothing,
            (Owner::Unknown(_), _) => Retain::Everything,
            _ => Retain::Nothing,
        }
    }
}

/// Why one attempt at an object did not succeed.
enum Setback {
    Api(ApiError),
    Refused(Failure),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl Applier<'_> {
    async fn apply(&self, manifest: &Manifest, object: &ObjectRef) -> Result<Option<Applied>> {
        let run = self.run;
        let (stored, helm) = loop {
            let live = run.cluster.get_past_deletion(object).await?;
            if object.resource.is(&kinds::SECRET) && live.as_ref().is_some_and(ownership::is_cert_managers) {
                run.report.record(object, Outcome::Kept);
                run.report.warn(object, "cert-manager owns this Secret, so it is not written");
                return Ok(None);
            }
            let is_new = live.is_none();
            // The inventory has the UID of an object that is gone, and must forget it first.
            if is_new && self.inventory.entries.get(object).is_some_and(|entry| entry.uid.is_some()) {
                inventory::unpin(run, self.plan, object).await?;
            }
            match self.attempt(manifest, object, live).await {
                Ok((Attempt::Done(stored), helm)) => break (stored, helm),
                Ok((Attempt::Stale, _)) | Err(Setback::Api(ApiError { fault: Fault::Conflict, .. })) => {}
                Err(Setback::Api(error @ ApiError { fault: Fault::Invalid | Fault::Denied(_), .. })) if is_new => {
                    return Err(self.with_rivals(object, error.into()));
                }
                Err(Setback::Api(error)) => return Err(error.into()),
                Err(Setback::Refused(failure)) => return Err(failure),
            }
        };
        // Else the next run's `pre` would be the one to write this.
        run.protect(object, stored.clone(), Protection::IfClaimed).await?;
        let Some(stored) = stored.filter(|stored| !stored.uid().is_empty()) else { return Ok(None) };
        // Adoption may just have removed the marks.
        let helm = if self.identity.is_helm_release_of(&stored) { helm } else { None };
        Ok(Some(Applied { uid: stored.uid().into(), helm }))
    }

    async fn attempt(
        &self,
        manifest: &Manifest,
        object: &ObjectRef,
        live: Option<Object>,
    ) -> Result<(Attempt, Option<HelmClaim>), Setback> {
        let Self { run, plan, signature, .. } = self;
        let mut body = self.nulls.body(&run.cluster, manifest, object, live.as_ref()).await?;
        let Some(live) = live else {
            let contents = decision::contents(&object.resource, &body, None);
            signature.sign_as_owner(&mut body, contents);
            // What someone else makes at this very moment must not pass for ours.
            return Ok((run.write(object, Write::new(Action::Apply(body), Precondition::Absent)).await?, None));
        };

        let intent =
            Intent::Apply { manifest: &body, is_inject_target: plan.targets().any(|target| target.object == *object) };
        let evidence = Evidence {
            live: &live,
            intent,
            signature,
            identity: &self.identity,
            entry: self.inventory.entries.get(object),
        };
        let mut rendering = None;
        if evidence.needs_helms_record() {
            rendering = Some(self.helms_record.rendering(&run.cluster, object).await);
        }
        let verdict =
            Verdict { owner: owner::decide(&evidence, rendering.as_ref()), origin: evidence.origin(), rendering };
        self.explain(object, &live, &verdict);
        let helm = match (&verdict.owner, &verdict.rendering) {
            (Owner::Chart, _) => Some(HelmClaim::Rendered),
            (_, rendering) => rendering.as_ref().map(|_| HelmClaim::Marked),
        };

        let Some(claim) = adoption::claim(object, &body, &evidence, &verdict.owner) else {
            return Ok((self.update(object, body, live, &verdict, Need::IfItDiffers).await?, helm));
        };
        let Attempt::Done(Some(claimed)) = run.write(object, claim.write).await? else {
            return Ok((Attempt::Stale, None));
        };
        if claim.is_adoption {
            run.report.explain(object, "adopting it: what its installer set and the manifest lacks goes");
        }
        Ok((self.update(object, body, claimed, &verdict, Need::Always).await?, helm))
    }

    /// Applies to an object that exists.
    async fn update(
        &self,
        object: &ObjectRef,
        mut body: Value,
        live: Object,
        verdict: &Verdict,
        need: Need,
    ) -> Result<Attempt, Setback> {
        let Self { run, plan, signature, .. } = self;
        let as_owner = adoption::applies_as_owner(&verdict.owner, &verdict.origin);
        let manager = if as_owner { FIELD_MANAGER.to_owned() } else { signature.id.sharing_manager() };
        let is_ours_alone =
            matches!(verdict.owner, Owner::Plan | Owner::Adoptable(_)) && signature.others_contents(&live).is_empty();
        let sharing = Sharing {
            live: &live,
            entries: live.managed_fields(),
            manager: &manager,
            signature,
            retain: verdict.retain(),
        };

        let list = if is_ours_alone { None } else { sharing::mergeable_list(&object.resource) };
        let merged_entries = list.map(|list| sharing.merge_list(list, &mut body));
        let has_retained = sharing.retain_dropped_fields(&mut body, list);
        let contents = decision::contents(&object.resource, &body, merged_entries);
        let depends_on_live =
            decision::complete(plan, &mut body, object, Some(&live), &manager) || has_retained || list.is_some();
        if as_owner {
            signature.sign_as_owner(&mut body, contents);
        } else {
            signature.sign_as_sharer(&mut body, contents);
        }
        let unchanged = || {
            run.report.record(object, Outcome::Unchanged);
            Ok(Attempt::Done(Some(live.clone())))
        };
        // This spares the object's webhooks a call.
        if is_ours_alone && need == Need::IfItDiffers && managed::is_applied(&live, &body) {
            return unchanged();
        }

        let write = |body: &Value, depends_on_live| {
            let precondition = if depends_on_live { Precondition::of(Some(&live)) } else { Precondition::None };
            Write::new(Action::Apply(body.clone()), precondition).by(manager.clone())
        };
        // An apply that changes nothing still counts as a write in audit logs and to admission.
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
            if !(as_owner || plan.is_rollback() || matches!(verdict.owner, Owner::Unknown(_))) {
                return Err(Setback::Refused(Failure::refused(object, cause, remedy)));
            }
            run.report.warn(object, format_args!("{cause}, so that is left as it is. To change it, {remedy}"));
            for path in &replaced {
                path.copy_value(&live, &mut body);
            }
            predicted = run.cluster.predict(object, Some(&live), write(&body, true)).await?;
        }
        // A field that two writers want must be owned by both, or it would go when the first of them drops it.
        let owned = |object: &Object| object.managed_fields().apply_by(&manager).map(|ours| ours.fields.clone());
        let gains_fields = !is_ours_alone && owned(&predicted) != owned(&live);
        if need == Need::IfItDiffers && !gains_fields && live.is_unchanged_by(&body, &predicted) {
            return unchanged();
        }
        Ok(run.write(object, write(&body, depends_on_live || !replaced.is_empty())).await?)
    }

    /// Says why the plan only adds to an object. A verdict that the next run will repeat is told only the first time.
    fn explain(&self, object: &ObjectRef, live: &Object, Verdict { owner, origin, .. }: &Verdict) {
        let report = &self.run.report;
        let how_to_adopt = format!("To adopt it, annotate its manifest with {}: \"true\"", owner::ADOPT);
        match owner {
            Owner::Unknown(cause) => report.warn(
                object,
                format_args!(
                    "the chart may render it, and Helm's record cannot be read to tell: {cause}. So the plan only adds to it, and the next run decides again. {how_to_adopt}, or with \"false\" to share it for good"
                ),
            ),
            Owner::Plan | Owner::Adoptable(_) => {}
            _ if origin.is_own() || self.signature.has_shared(live) => {}
            Owner::Chart => report.explain(object, "the release has it too, so the plan only adds to it"),
            Owner::Other(evidence) => {
                let note = format!("{evidence}, so the plan only adds to it, and will never delete it. {how_to_adopt}");
                if *origin != Origin::Found || ownership::claimed_by(live).is_some() && !self.identity.has_marked(live) {
                    report.warn(object, note);
                } else {
                    report.explain(object, note);
                }
            }
        }
    }

    /// A renamed object may need something that its old self still holds, such as a node port or a host name.
    fn with_rivals(&self, object: &ObjectRef, mut failure: Failure) -> Failure {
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

/// When an apply is sent.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    IfItDiffers,
    /// Fields have just changed hands, and only an apply makes the plan an owner of those that had none.
    Always,
}
