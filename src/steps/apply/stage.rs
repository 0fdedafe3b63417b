//! Applies a stage's manifests.

use serde_json::Value;

use super::{
    adoption, adoption::Claim, adoption::Origin, decision, decision::Apply, helm_record::HelmRecord, inventory,
    inventory::Inventory, nulls::Nulls,
};
use crate::{
    cluster::{Action, ApiError, Fault, Write},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result, joined},
    k8s::{Object, ObjectRef, Reference, kinds, managed, ownership, ownership::Protection, release::Identity},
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
        let applier = Applier {
            run,
            plan,
            identity: inventory.identity(plan),
            inventory,
            nulls: Nulls::default(),
            helms_record: HelmRecord::default(),
        };

        let mut stored = Vec::new();
        for batch in resolved.chunk_by(|(_, a), (_, b)| a.resource == b.resource) {
            run.report.reserve(batch.iter().map(|(_, object)| object));
            let definitions: Vec<_> = batch.iter().filter_map(|(manifest, _)| manifest.definition.as_ref()).collect();
            if definitions.is_empty() {
                let apply = async |(manifest, object): &(&Manifest, ObjectRef)| applier.apply(manifest, object).await;
                let uids = each(batch, AT_ONCE, apply).await?;
                stored.extend(batch.iter().map(|(_, object)| object.clone()).zip(uids));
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
    nulls: Nulls,
    helms_record: HelmRecord,
}

impl Applier<'_> {
    /// Returns the object's UID.
    async fn apply(&self, manifest: &Manifest, object: &ObjectRef) -> Result<Option<String>> {
        let run = self.run;
        let stored = loop {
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
                Ok(Attempt::Done(stored)) => break stored,
                Ok(Attempt::Stale) | Err(ApiError { fault: Fault::Conflict, .. }) => {}
                Err(error @ ApiError { fault: Fault::Invalid | Fault::Denied(_), .. }) if is_new => {
                    return Err(self.with_rivals(object, error.into()));
                }
                Err(error) => return Err(error.into()),
            }
        };
        // Else the next run's `pre` would be the one to write this.
        run.protect(object, stored.clone(), Protection::IfClaimed).await?;
        Ok(stored.map(|stored| stored.uid().to_owned()).filter(|uid| !uid.is_empty()))
    }

    async fn attempt(
        &self,
        manifest: &Manifest,
        object: &ObjectRef,
        mut live: Option<Object>,
    ) -> Result<Attempt, ApiError> {
        let Self { run, plan, .. } = self;
        let body = self.nulls.body(&run.cluster, manifest, object, live.as_ref()).await?;
        if let Some(read) = &live
            && let Some(claim) = self.claim(object, read, &body).await
        {
            let Attempt::Done(claimed) = run.write(object, claim.write).await? else { return Ok(Attempt::Stale) };
            live = claimed;
            if claim.is_adoption {
                run.report.explain(object, "adopting it: what its installer set and the manifest lacks goes");
            }
        }
        let (body, precondition) = decision::completed(plan, body, object, live.as_ref());
        // This spares the object's webhooks a call.
        if live.as_ref().is_some_and(|live| managed::is_applied(live, &body)) {
            run.report.record(object, Outcome::Unchanged);
            return Ok(Attempt::Done(live));
        }
        let write = Write::new(Action::Apply(body.clone()), precondition);
        if let Some(read) = &live {
            // An apply that changes nothing still counts as a write in audit logs and to admission.
            let predicted = run.cluster.predict(object, Some(read), write.clone()).await?;
            let owner = plan.inventory.as_ref().map(inventory::mark);
            match decision::if_present(read, &body, &predicted, owner.as_deref()) {
                Apply::Unchanged => {
                    run.report.record(object, Outcome::Unchanged);
                    return Ok(Attempt::Done(live));
                }
                Apply::TakeOver(other) => run.report.warn(
                    object,
                    format_args!(
                        "taken over from the plan whose inventory is {other}. If this plan was renamed or moved, {}",
                        inventory::LEFT_BEHIND
                    ),
                ),
                Apply::Update => self.note_if_shared(object, read),
            }
        }
        run.write(object, write).await
    }

    async fn claim(&self, object: &ObjectRef, live: &Object, body: &Value) -> Option<Claim> {
        let is_offered = adoption::is_offered(live, body, &self.identity);
        let claim = adoption::claim(object, live, body, &self.identity, is_offered)?;
        if !(claim.is_adoption && is_offered && self.identity.is_recorded_by_helm(live)) {
            return Some(claim);
        }
        // The plan may only be adding to an object that the chart still renders. An earlier run has noted if so.
        let is_rendered = self.helms_record.renders(&self.run.cluster, &self.plan.release, object).await;
        if is_rendered.unwrap_or(live.annotation(adoption::SHARED).is_some()) {
            return adoption::claim(object, live, body, &self.identity, false);
        }
        Some(claim)
    }

    fn note_if_shared(&self, object: &ObjectRef, live: &Object) {
        if adoption::origin(live) != Origin::Shared || live.managed_fields().iter().any(managed::is_our_apply) {
            return;
        }
        let outcome = format!(
            "so the plan only adds to it, and will never delete it. To adopt it, annotate its manifest with {}: \"true\"",
            adoption::ADOPT
        );
        match ownership::claimed_by(live) {
            Some(_) if self.identity.has_marked(live) => {
                self.run.report.explain(object, "the release has it too, so the plan only adds to it");
            }
            Some(tool) => {
                self.run.report.warn(object, format_args!("{tool} has marked it as another release's, {outcome}"));
            }
            None => self.run.report.explain(object, format_args!("someone else made it, {outcome}")),
        }
    }

    /// A renamed object may need something that its old self still holds, such as a node port or a host name.
    fn with_rivals(&self, object: &ObjectRef, mut failure: Failure) -> Failure {
        let is_dropped = |listed: &&ObjectRef| {
            let is_it = |it: &Reference| it.resolve(|_| Some(listed.resource.clone())).as_ref() == Some(listed);
            !self.plan.footprint.applied().any(is_it)
        };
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
