//! The whole of a run, in order. `diff` is this on a previewing cluster.

use crate::{
    failure::Result,
    plan::{Plan, footprint::Phase},
    run::Run,
    steps::{apply, certificates, crds, namespaces, protect, wait},
};

pub async fn carry_out(run: &Run, plan: &Plan, phases: &[Phase]) -> Result<()> {
    for phase in phases {
        match phase {
            Phase::Pre => pre(run, plan).await?,
            Phase::Post => post(run, plan).await?,
            Phase::Renew => renew(run, plan).await?,
            Phase::Cleanup => apply::cleanup(run, plan).await?,
        }
    }
    Ok(())
}

async fn pre(run: &Run, plan: &Plan) -> Result<()> {
    let metadata = protect::all(run, plan).await?;
    let crds = crds::check(run, plan, &metadata).await?;
    namespaces::create(run, plan).await?;
    let bundles = certificates::reconcile(run, &plan.certificates, certificates::Options::PRE).await?;
    if crds.install(&bundles).await? && !bundles.is_empty() {
        certificates::reconcile(run, &plan.certificates, certificates::Options::PRE).await?;
    }
    Ok(())
}

async fn post(run: &Run, plan: &Plan) -> Result<()> {
    certificates::reconcile(run, &plan.certificates, certificates::Options::POST).await?;
    crds::migrate(run, plan).await?;
    for (index, stage) in plan.stages.iter().enumerate() {
        run.progress().enter(format_args!("stage {}, wait", index + 1));
        let due: Vec<_> = plan.deferred_targets().filter(|it| stage.wait.iter().any(|wait| wait.is_on(it))).collect();
        certificates::inject_during(run, &plan.certificates, &due, Box::pin(wait::all(run, &stage.wait))).await?;

        run.progress().enter(format_args!("stage {}, apply", index + 1));
        let install = async |definitions| crds::install_now(run, plan.on_unsafe, definitions).await;
        apply::stage(run, plan, index, &stage.apply, install).await?;
    }
    if plan.deferred_targets().next().is_some() {
        renew(run, plan).await?;
    }
    apply::prune(run, plan).await
}

/// The certificates alone, with every target, deferred or not.
async fn renew(run: &Run, plan: &Plan) -> Result<()> {
    let options = certificates::Options { due: certificates::Due::All, ..certificates::Options::POST };
    certificates::reconcile(run, &plan.certificates, options).await.map(drop)
}
