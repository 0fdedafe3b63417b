//! A stage's `apply`, and the removal of what stages applied.

mod inventory;
mod remove;

use crate::{
    cluster::{Action, Guard, Patience, Write},
    crds,
    failure::Result,
    object::{Fields, ObjectRef, Selector, kinds, marks},
    plan::{Manifest, Plan},
    poll::{Status, until_ready},
    protect::{self, Cover},
    rbac::{Rights, Verb},
    report::Outcome,
    run::{AT_ONCE, Attempt, Run, each},
    wait::{self, UNSERVED},
};

use inventory::Inventory;
pub use remove::{cleanup, cleanup_rights, prune, prune_rights};

/// Applies in the order written. Neighbours of one kind cannot depend on each other, and go together.
pub async fn stage(run: &Run, plan: &Plan, stage: usize, manifests: &[Manifest]) -> Result<()> {
    // A CRD may define the kind of what follows it, so that cannot be resolved until the CRD is served.
    for part in manifests.chunk_by(|a, b| a.definition.is_none() || b.definition.is_some()) {
        let mut resolved = Vec::new();
        for manifest in part {
            resolved.push((manifest, resolve(run, &manifest.selector).await?));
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
                crds::install_in_stage(run, plan, &definitions).await?;
            }
        }
        inventory::record(run, plan, stage, &applied).await?;
    }
    Ok(())
}

pub fn stage_rights(plan: &Plan, rights: &mut Rights) {
    for manifest in plan.manifests() {
        let Some(object) = rights.resolve(&manifest.selector) else { continue };
        rights.on(&object, Verb::APPLY);
        crds::install_rights(&manifest.definition, rights);
        // The server lets nobody hand out rights that they do not hold, short of these two verbs.
        if object.resource.is(&kinds::ROLE) || object.resource.is(&kinds::CLUSTER_ROLE) {
            rights.on(&object, &[Verb::Escalate]);
        } else if object.resource.group == kinds::RBAC {
            let role = &manifest.body.value()["roleRef"];
            let resource = if role["kind"] == "Role" { kinds::ROLE } else { kinds::CLUSTER_ROLE };
            rights.grant(&resource, object.namespace.as_ref(), Some(role["name"].text()), &[Verb::Bind]);
        }
    }
    if let Some(inventory) = plan.inventory.as_ref().filter(|_| plan.manifests().next().is_some()) {
        rights.on(inventory, Verb::APPLY);
    }
}

/// Waits for a kind that another chart has yet to install. A preview does not wait, and guesses its address.
async fn resolve(run: &Run, selector: &Selector) -> Result<ObjectRef> {
    loop {
        if let Some(object) = run.cluster.resolve(selector).await? {
            return Ok(object);
        }
        if run.cluster.is_preview() {
            return Ok(selector.guess());
        }
        let is_served = async |selector: &&Selector| {
            let found = run.cluster.with(Patience::Polling).resolve(selector).await?;
            Ok(found.map_or(Status::pending(UNSERVED), |_| Status::Ready))
        };
        until_ready(run.clock(), &[selector], is_served, "correct its apiVersion and kind, or install its CRD").await?;
    }
}

/// Returns the object's UID.
async fn one(
    run: &Run,
    plan: &Plan,
    listed: &Inventory,
    manifest: &Manifest,
    object: &ObjectRef,
) -> Result<Option<String>> {
    let mut body = manifest.body.value();
    let owner = plan.inventory.as_ref().map(inventory::mark);
    if let Some(owner) = &owner {
        *body.at(&["metadata", "annotations", marks::INVENTORY]) = owner.as_str().into();
    }
    let stored = loop {
        let live = wait::past_deletion(run, object).await?;
        marks::keep_argo_cd_options(body.at(&["metadata"]), live.as_ref());
        let write = Write::new(Action::Apply(body.clone()), Guard::None);
        if let Some(live) = live {
            if object.resource.is(&kinds::SECRET) && marks::is_cert_managers(&live) {
                run.report.record(object, Outcome::Kept);
                run.report.warn(object, "cert-manager owns this Secret, so it is not written");
                return Ok(None);
            }
            // An apply that changes nothing still counts as a write in audit logs and to admission.
            if run.cluster.predict(object, Some(&live), write.clone()).await?.content() == live.content() {
                run.report.record(object, Outcome::Unchanged);
                break Some(live);
            }
            if let Some(other) = live.annotation(marks::INVENTORY).filter(|it| Some(*it) != owner.as_deref()) {
                run.report.warn(object, format_args!("taken over from the plan whose inventory is {other}"));
            }
        } else if let Some(at) =
            plan.inventory.as_ref().filter(|_| listed.get(object).is_some_and(|it| it.uid.is_some()))
        {
            inventory::unpin(run, at, object).await?;
        }
        if let Attempt::Done(stored) = run.write(object, write).await? {
            break stored;
        }
    };
    // Else the next run's `pre` would be the one to write this.
    let claimed = stored.clone().filter(|stored| marks::claimed_by(stored).is_some());
    protect::one(run, object, claimed, Cover::UnlessOnlyOurs).await?;
    Ok(stored.map(|stored| stored.uid().to_owned()).filter(|uid| !uid.is_empty()))
}
