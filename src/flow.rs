//! The whole of a run, in order. `diff` is this on a previewing cluster.

use crate::{
    failure::Result,
    plan::{Plan, footprint::Phase},
    run::Run,
    steps::{apply, certificates, certificates::Due, crds, namespaces, protect, wait},
};

pub async fn carry_out(run: &Run, plan: &Plan, phases: &[Phase]) -> Result<()> {
    for phase in phases {
        match phase {
            Phase::Pre => pre(run, plan).await?,
            Phase::Post => post(run, plan).await?,
            Phase::Renew => certificates::reconcile(run, plan, Due::All).await?,
            Phase::Cleanup => apply::cleanup(run, plan).await?,
        }
    }
    Ok(())
}

/// The old release is still running, and may yet stay. So this only adds: `post` switches and drops.
async fn pre(run: &Run, plan: &Plan) -> Result<()> {
    // The next two read objects, perhaps through a conversion webhook whose bundle is wrong.
    certificates::repair_bundles(run, plan).await?;
    let metadata = protect::all(run, plan).await?;
    let crds = crds::check(run, plan, &metadata).await?;

    namespaces::create(run, plan).await?;
    let bundles = certificates::prepare(run, plan).await?;
    if crds.install(&bundles).await? && !bundles.is_empty() {
        certificates::prepare(run, plan).await?;
    }
    Ok(())
}

async fn post(run: &Run, plan: &Plan) -> Result<()> {
    certificates::reconcile(run, plan, Due::NONE).await?;
    crds::migrate(run, plan).await?;
    for (index, stage) in plan.stages.iter().enumerate() {
        run.progress().enter(format_args!("stage {}, wait", index + 1));
        let due: Vec<_> = plan.deferred_targets().filter(|it| stage.wait.iter().any(|wait| wait.is_on(it))).collect();
        certificates::inject_during(run, plan, &due, Box::pin(wait::all(run, &stage.wait))).await?;

        run.progress().enter(format_args!("stage {}, apply", index + 1));
        let install = async |definitions| crds::install_now(run, plan.on_unsafe, definitions).await;
        apply::stage(run, plan, index, &stage.apply, install).await?;
    }
    if plan.deferred_targets().next().is_some() {
        certificates::reconcile(run, plan, Due::All).await?;
    }
    apply::prune(run, plan).await
}
