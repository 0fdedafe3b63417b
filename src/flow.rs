//! The whole of a run, in order. `diff` is this with a previewing cluster, and `rights` mirrors it.

use crate::{
    apply, certs, crds,
    failure::Result,
    namespaces,
    object::kinds,
    plan::{Phase, Plan},
    protect,
    rbac::Rights,
    run::Run,
    wait,
};

pub async fn carry_out(run: &Run, plan: &Plan, phase: Phase) -> Result<()> {
    if phase.has_pre() {
        pre(run, plan).await?;
    }
    if phase.has_post() {
        post(run, plan).await?;
    }
    Ok(())
}

async fn pre(run: &Run, plan: &Plan) -> Result<()> {
    let seen = protect::all(run, plan).await?;
    namespaces::create(run, plan).await?;
    let bundles = certs::reconcile(run, &plan.certificates, certs::Options::PRE).await?;
    let changed = crds::install(run, plan, seen, &bundles).await?;
    if changed && !bundles.is_empty() {
        certs::reconcile(run, &plan.certificates, certs::Options::PRE).await?;
    }
    Ok(())
}

async fn post(run: &Run, plan: &Plan) -> Result<()> {
    certs::reconcile(run, &plan.certificates, certs::Options::POST).await?;
    crds::migrate(run, plan).await?;
    for (index, stage) in plan.stages.iter().enumerate() {
        run.clock().enter(format_args!("stage {}, wait", index + 1));
        let due: Vec<_> = plan.deferred_targets().filter(|it| stage.wait.iter().any(|wait| wait.is_on(it))).collect();
        certs::inject_during(run, &plan.certificates, &due, Box::pin(wait::all(run, &stage.wait))).await?;
        run.clock().enter(format_args!("stage {}, apply", index + 1));
        apply::stage(run, plan, index, &stage.apply).await?;
    }
    if plan.deferred_targets().next().is_some() {
        renew(run, plan).await?;
    }
    apply::prune(run, plan).await
}

/// The certificates alone, with every target, deferred or not.
pub async fn renew(run: &Run, plan: &Plan) -> Result<()> {
    let options = certs::Options { due: certs::Due::All, ..certs::Options::POST };
    certs::reconcile(run, &plan.certificates, options).await.map(drop)
}

/// What a ServiceAccount is to be allowed to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Duty {
    Pre,
    Post,
    /// `pre` and `post`
    #[default]
    All,
    Renew,
    Cleanup,
}

/// Asks each step of the duty for the rights that it uses.
pub fn rights(plan: &Plan, duty: Duty, rights: &mut Rights) {
    let staged = plan.manifests().filter_map(|it| it.selector.known()).filter(|it| it.resource.is(&kinds::NAMESPACE));
    staged.for_each(|namespace| rights.expect_namespace(namespace));
    if matches!(duty, Duty::Pre | Duty::All) {
        plan.namespaces.iter().for_each(|namespace| rights.expect_namespace(&namespace.object));
        protect::rights(plan, rights);
        namespaces::rights(plan, rights);
        crds::install_rights(&plan.crds, rights);
    }
    if duty != Duty::Cleanup {
        certs::rights(&plan.certificates, rights);
    }
    if matches!(duty, Duty::Post | Duty::All) {
        crds::migration_rights(plan, rights);
        plan.stages.iter().for_each(|stage| wait::rights(&stage.wait, rights));
        apply::stage_rights(plan, rights);
        apply::prune_rights(plan, rights);
    }
    if duty == Duty::Cleanup {
        apply::cleanup_rights(plan, rights);
    }
}
