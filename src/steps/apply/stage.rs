//! Applies a stage's manifests.

use super::{decision, decision::Apply, inventory, inventory::Inventory};
use crate::{
    cluster::{ApiError, Fault, Precondition},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{ObjectRef, ownership::Protection},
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
        let listed = inventory::record(run, plan, stage, &intents.collect::<Vec<_>>()).await?;

        let mut applied = Vec::new();
        for batch in resolved.chunk_by(|(_, a), (_, b)| a.resource == b.resource) {
            run.report.reserve(batch.iter().map(|(_, object)| object));
            let definitions: Vec<_> = batch.iter().filter_map(|(manifest, _)| manifest.definition.as_ref()).collect();
            if definitions.is_empty() {
                let apply =
                    async |(manifest, object): &(&Manifest, ObjectRef)| one(run, plan, &listed, manifest, object).await;
                let uids = each(batch, AT_ONCE, apply).await?;
                applied.extend(batch.iter().map(|(_, object)| object.clone()).zip(uids));
            } else {
                install(definitions).await?;
            }
        }
        inventory::record(run, plan, stage, &applied).await?;
    }
    Ok(())
}

/// Returns the object's UID.
async fn one(
    run: &Run,
    plan: &Plan,
    listed: &Inventory,
    manifest: &Manifest,
    object: &ObjectRef,
) -> Result<Option<String>> {
    let owner = plan.inventory.as_ref().map(inventory::mark);
    let stored = loop {
        let live = run.cluster.get_past_deletion(object).await?;
        let Some(write) = decision::write(plan, manifest, object, live.as_ref()) else {
            run.report.record(object, Outcome::Kept);
            run.report.warn(object, "cert-manager owns this Secret, so it is not written");
            return Ok(None);
        };
        let decision = match &live {
            None => decision::if_absent(listed.get(object)),
            // An apply that changes nothing still counts as a write in audit logs and to admission.
            Some(live) => match run.cluster.predict(object, Some(live), write.clone()).await {
                Err(ApiError { fault: Fault::Conflict, .. }) if write.precondition != Precondition::None => continue,
                predicted => decision::if_present(live, &predicted?, owner.as_deref()),
            },
        };
        match decision {
            Apply::Unchanged => {
                run.report.record(object, Outcome::Unchanged);
                break live;
            }
            Apply::Create | Apply::Update => {}
            Apply::Recreate => inventory::unpin(run, plan, object).await?,
            Apply::TakeOver(other) => {
                run.report.warn(object, format_args!("taken over from the plan whose inventory is {other}"));
            }
        }
        if let Attempt::Done(stored) = run.write(object, write).await? {
            break stored;
        }
    };
    // Else the next run's `pre` would be the one to write this.
    run.protect(object, stored.clone(), Protection::IfClaimed).await?;
    Ok(stored.map(|stored| stored.uid().to_owned()).filter(|uid| !uid.is_empty()))
}
