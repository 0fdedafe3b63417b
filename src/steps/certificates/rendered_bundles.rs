//! Keeps a webhook's CA bundle in the upgrade in which the chart stops rendering it, and so Helm removes it.

use std::time::Duration;

use tokio::time::Instant;

use super::reconcile;
use crate::{
    cluster::{Extent, Write},
    failure::Result,
    k8s::{FieldPath, ManagerEntry, Object, WebhookClient, managed},
    plan::Plan,
    run::{Attempt, Run},
};

/// Helm applies webhooks last, so in a large release that may be long after it has created this Job.
const TIME_FOR_HELM: Duration = Duration::from_mins(1);
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Becomes an owner of each such bundle. A server-side apply removes only the fields that nobody else owns.
pub async fn share_rendered_bundles(run: &Run, plan: &Plan) -> Result<()> {
    for target in plan.targets().filter(|target| target.key.is_none() && plan.release.is_leaving(&target.object)) {
        while let Some(live) = run.cluster.get(&target.object, Extent::Whole).await?
            && let Some(entries) = managed::share_fields(&live, helms_bundles(&live))
            && let Attempt::Stale = run.write(&target.object, Write::merge(entries.to_patch(), &live)).await?
        {}
    }
    Ok(())
}

/// Puts back each bundle as soon as Helm has removed it, and ends once Helm owns none.
pub async fn reinject(run: &Run, plan: &Plan) -> Result<()> {
    let end = Instant::now() + TIME_FOR_HELM.min(run.cluster.deadline().remaining() / 2);
    loop {
        let mut is_helm_done = true;
        for target in plan.targets().filter(|target| target.key.is_none()) {
            let live = run.cluster.get(&target.object, Extent::Whole).await?;
            is_helm_done &= live.is_none_or(|live| helms_bundles(&live).is_empty());
        }
        reconcile::inject_existing_cas(run, plan).await?;
        if is_helm_done || Instant::now() >= end {
            return Ok(());
        }
        run.cluster.deadline().pause(CHECK_EVERY).await;
    }
}

fn helms_bundles(live: &Object) -> Vec<FieldPath> {
    let entries = live.managed_fields();
    let fields = WebhookClient::all(live).into_iter().map(|client| client.bundle_field());
    fields.filter(|field| entries.owners(field).into_iter().any(ManagerEntry::is_helms)).collect()
}
