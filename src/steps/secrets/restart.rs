//! Restarts the workloads of a Secret whose values have changed.

use serde_json::json;

use super::marks;
use crate::{
    cluster::{Extent, Write},
    failure::Result,
    k8s::{ObjectRef, ownership::SECRETS_MANAGER, view::workload},
    plan::Secret,
    run::{Attempt, Run},
};

/// The Secret's marker is removed last, so that a run that is killed halfway is finished by the next one.
pub async fn restart_workloads(run: &Run, Secret { object, restart, .. }: &Secret) -> Result<()> {
    while !restart.is_empty()
        && let Some(live) = run.cluster.get(object, Extent::Metadata).await?
        && let Some(marker) = live.annotation(marks::RESTART)
    {
        run.progress().enter("secrets");
        for workload in restart {
            restart_once(run, workload, object, marker).await?;
        }
        let patch = json!({"metadata": {"annotations": {marks::RESTART: null}}});
        if let Attempt::Done(_) = run.write(object, Write::merge(patch, &live).with_manager(SECRETS_MANAGER)).await? {
            break;
        }
    }
    Ok(())
}

async fn restart_once(run: &Run, object: &ObjectRef, secret: &ObjectRef, marker: &str) -> Result<()> {
    while let Some(live) = run.cluster.get(object, Extent::Whole).await?
        && let Some(patch) = workload::restart_patch(&live, secret, marker)
    {
        if let Attempt::Done(_) = run.write(object, Write::merge(patch, &live)).await? {
            run.report.explain(object, format_args!("restarting it for the new values in {}", secret.kind_and_name()));
            break;
        }
    }
    Ok(())
}
