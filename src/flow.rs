//! The whole of a run, in order. `diff` is this on a previewing cluster.

use std::collections::BTreeSet;

use crate::{
    failure::{Class, Result},
    plan::{Plan, Stage, Wait, footprint::Phase},
    recovery,
    report::Outcome,
    run::Run,
    steps::{apply, certificates, certificates::Due, crds, delete, namespaces, patch, protect, refuse, secrets, wait},
};

pub async fn carry_out(run: &Run, plan: &Plan, phases: &[Phase]) -> Result<()> {
    for phase in phases {
        let result = match phase {
            Phase::Pre => pre(run, plan).await,
            Phase::Post => post(run, plan).await,
            Phase::Renew => renew(run, plan).await,
            Phase::Cleanup => cleanup(run, plan).await,
            Phase::PostCleanup => post_cleanup(run, plan).await,
        };
        result.map_err(|failure| recovery::advise(plan, *phase, failure))?;
    }
    Ok(())
}

/// The old release is still running, and may yet stay. So this only adds: `post` switches and drops.
async fn pre(run: &Run, plan: &Plan) -> Result<()> {
    if plan.manifests().next().is_some() && !plan.is_rollback() {
        apply::other_release(run, plan).await?.map_or(Ok(()), Err)?;
    }
    // The next three read objects, perhaps through a conversion webhook whose bundle is wrong.
    certificates::repair_bundles(run, plan).await?;
    refuse::all(run, plan, Phase::Pre, &BTreeSet::new()).await?;
    let metadata = protect::all(run, plan).await?;
    let crds = crds::check(run, plan, &metadata).await?;

    namespaces::create(run, plan).await?;
    let bundles = certificates::prepare(run, plan).await?;
    if crds.install(&bundles).await? && !bundles.is_empty() {
        certificates::prepare(run, plan).await?;
    }
    secrets::make(run, plan).await?;
    stages(run, plan, Phase::Pre).await.map(drop)
}

async fn post(run: &Run, plan: &Plan) -> Result<()> {
    if plan.stages_in(Phase::Post).any(|(_, stage)| !stage.refuse.is_empty()) {
        certificates::repair_bundles(run, plan).await?;
    }
    refuse::all(run, plan, Phase::Post, &BTreeSet::new()).await?;
    certificates::reconcile(run, plan, Due::NONE).await?;
    secrets::follow_certificates(run, plan).await?;
    crds::migrate(run, plan).await?;
    let has_applied_all = stages(run, plan, Phase::Post).await?;
    if plan.deferred_targets().next().is_some() {
        certificates::reconcile(run, plan, Due::All).await?;
        secrets::follow_certificates(run, plan).await?;
    }
    if has_applied_all {
        apply::prune(run, plan).await?;
    } else if plan.prune {
        tracing::warn!("nothing is pruned, since a stage that was given up may hold what is to replace it");
    }
    Ok(())
}

async fn renew(run: &Run, plan: &Plan) -> Result<()> {
    certificates::reconcile(run, plan, Due::All).await?;
    secrets::follow_certificates(run, plan).await
}

async fn cleanup(run: &Run, plan: &Plan) -> Result<()> {
    if is_another_releases(run, plan).await? {
        return Ok(());
    }
    let mut about_to_go = BTreeSet::new();
    if plan.stages_in(Phase::Cleanup).any(|(_, stage)| !stage.refuse.is_empty()) {
        about_to_go = apply::cleanup_would_delete(run, plan).await;
    }
    refuse::all(run, plan, Phase::Cleanup, &about_to_go).await?;
    let removal = async {
        apply::cleanup(run, plan).await?;
        stages(run, plan, Phase::Cleanup).await.map(drop)
    };
    match removal.await {
        // Another try would end the same way, and only a `refuse` may keep a release from being uninstalled.
        Err(failure) if failure.class == Class::Refused && plan.is_helm_uninstall() => {
            tracing::warn!("the uninstall goes on, and the rest of cleanup is left undone: {failure}");
            Ok(())
        }
        result => result,
    }
}

async fn post_cleanup(run: &Run, plan: &Plan) -> Result<()> {
    if is_another_releases(run, plan).await? {
        return Ok(());
    }
    refuse::all(run, plan, Phase::PostCleanup, &BTreeSet::new()).await?;
    stages(run, plan, Phase::PostCleanup).await.map(drop)
}

/// A release that was refused for its plan's name has done nothing, and it must still be possible to uninstall it.
async fn is_another_releases(run: &Run, plan: &Plan) -> Result<bool> {
    let refusal = apply::other_release(run, plan).await?;
    if let (Some(_), Some(inventory)) = (&refusal, &plan.inventory) {
        run.report.record(inventory, Outcome::Kept);
        run.report.warn(inventory, "this inventory is another release's, so nothing is removed and no stage runs");
    }
    Ok(refusal.is_some())
}

/// Returns false if a stage with something to apply was given up.
async fn stages(run: &Run, plan: &Plan, phase: Phase) -> Result<bool> {
    let mut has_applied_all = true;
    for (index, stage) in plan.stages_in(phase) {
        let is_done = run.give_up_after(stage.give_up_after, Box::pin(one_stage(run, plan, index, stage))).await?;
        has_applied_all &= is_done || stage.apply.is_empty();
    }
    Ok(has_applied_all)
}

async fn one_stage(run: &Run, plan: &Plan, index: usize, stage: &Stage) -> Result<()> {
    let enter = |part: &str| run.progress().enter(format_args!("stage {}, {part}", index + 1));
    // Every field is named, so that a new verb does not compile until it is run. `refuse` is checked for the whole phase.
    let Stage { wait, apply, patch, delete, refuse: _, phase, give_up_after: _, position: _ } = stage;
    enter("wait");
    // A rollback has skipped whatever was to make the object go or change.
    let follows_changes = plan.stages_before(*phase, index).any(Stage::has_changes);
    let is_moot = |wait: &&Wait| plan.is_rollback() && follows_changes && wait.may_await_a_change();
    let waits: Vec<_> = wait.iter().filter(|wait| !is_moot(wait)).collect();
    let is_due = |target: &&_| *phase == Phase::Post && waits.iter().any(|wait| wait.is_on(target));
    let due: Vec<_> = plan.deferred_targets().filter(is_due).collect();
    certificates::inject_during(run, plan, &due, Box::pin(wait::all(run, &waits))).await?;

    enter("apply");
    let install = async |definitions| crds::install_now(run, plan.on_unsafe, definitions).await;
    apply::stage(run, plan, index, apply, install).await?;

    if plan.is_rollback() && stage.has_changes() {
        tracing::info!("stage {}: a rollback skips its patches and deletes", index + 1);
        return Ok(());
    }
    enter("patch");
    patch::all(run, patch).await?;
    enter("delete");
    delete::all(run, plan, *phase, delete).await
}
