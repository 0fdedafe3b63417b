//! The step for `secrets`. Random values and private keys are generated once, and other keys are derived from them.
//!
//! `verdict` judges one key, `generator` makes its value, and `decision` turns the verdicts into one write.

mod decision;
mod generator;
pub mod health;
mod marks;
mod sources;
mod values;
mod verdict;

use serde_json::json;

use self::decision::{Circumstances, SecretPass};
use crate::{
    cluster::{Extent, Write},
    failure::Result,
    k8s::{ObjectRef, ownership::SECRETS_MANAGER, view::workload},
    plan::{Given, Plan, Recipe, Secret},
    report::Outcome,
    run::{Attempt, Run},
};
#[cfg(fuzzing)]
pub use marks::SecretMarks;

pub async fn generate_secrets(run: &Run, plan: &Plan) -> Result<()> {
    let has_dependent_key = |secret: &&Secret| {
        secret.keys.iter().any(|key| matches!(key.given, Given::Value(_)) || matches!(key.recipe, Recipe::Text(_)))
    };
    for secret in plan.secrets.iter().filter(has_dependent_key) {
        ensure(run, plan, secret, SecretPass::Survey).await?;
    }
    for secret in &plan.secrets {
        ensure(
            run,
            plan,
            secret,
            if secret.follows_certificate { SecretPass::Provisional } else { SecretPass::Complete },
        )
        .await?;
    }
    Ok(())
}

/// Updates the `text` keys that include a certificate, because that certificate may just have been reissued.
pub async fn update_certificate_texts(run: &Run, plan: &Plan) -> Result<()> {
    for secret in plan.secrets.iter().filter(|secret| secret.follows_certificate) {
        ensure(run, plan, secret, SecretPass::Complete).await?;
        restart_workloads(run, secret).await?;
    }
    Ok(())
}

/// Restarts for the values that `pre` has changed. That waits until `post`, because the old pods may yet have to stay.
pub async fn restart_for_changed_values(run: &Run, plan: &Plan) -> Result<()> {
    for secret in plan.secrets.iter().filter(|secret| !secret.follows_certificate) {
        restart_workloads(run, secret).await?;
    }
    Ok(())
}

/// If several runs generate values at once, only one write succeeds. The others discard theirs and read again.
async fn ensure(run: &Run, plan: &Plan, secret: &Secret, pass: SecretPass) -> Result<()> {
    run.progress().enter("secrets");
    let object = &secret.object;
    let has_existed = plan.release.earlier_secrets.contains(&object.namespace_and_name());
    let terms = Circumstances { pass, is_rollback: plan.is_rollback(), has_existed };
    loop {
        let live = run.cluster.get_unless_terminating(object).await?;
        let update =
            decision::decide(secret, live.as_ref(), &sources::read_sources(&run.cluster, secret).await?, terms)?;
        if let Some(content) = update.content {
            let write = Write::upsert(content, live.as_ref()).with_manager(SECRETS_MANAGER);
            if let Attempt::Stale = run.write(object, write).await? {
                continue;
            } else if update.keys.is_empty() {
                run.report.explain(object, "setting its labels and annotations");
            } else {
                run.report.explain(object, format_args!("writing the keys {}", update.keys.join(", ")));
            }
        } else if live.is_some() {
            run.report.record(object, Outcome::Unchanged);
        }
        update.warnings.iter().for_each(|warning| run.report.warn(object, warning));
        return Ok(());
    }
}

/// The Secret's marker is removed last, so that a run that is killed halfway is finished by the next one.
async fn restart_workloads(run: &Run, Secret { object, restart, .. }: &Secret) -> Result<()> {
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

#[cfg(test)]
mod tests;
