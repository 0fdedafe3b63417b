//! The steps of a run, in order. `diff` runs the same steps against a preview of the cluster.

use std::collections::BTreeSet;

use crate::{
    cluster::{ApiError, Fault, Mode, RetryPolicy},
    deadline::Completion,
    failure::{Class, Failure, Result, joined},
    k8s::ObjectRef,
    plan::{Plan, Stage, Wait, footprint::Phase},
    recovery,
    report::Outcome,
    run::Run,
    steps::{
        apply,
        apply::CleanupProgress,
        certificates,
        certificates::{DueTargets, Rotation, RotationRequest, Shortfalls},
        crds, delete, hooks, namespaces, patch, protect, refuse, secrets, targets, wait,
    },
    stored::events,
    warning::Warning,
};

pub async fn run_phases(run: &Run, plan: &Plan, phases: &[Phase]) -> Result<()> {
    for phase in phases {
        let result = match phase {
            Phase::Pre => pre(run, plan).await,
            Phase::Post => post(run, plan).await,
            Phase::Renew => renew(run, plan).await,
            Phase::Cleanup => cleanup(run, plan).await,
            Phase::PostCleanup => post_cleanup(run, plan).await,
        };
        result.map_err(|failure| recovery::advise(plan, *phase, failure))?;
        if *phase != Phase::Post {
            hooks::revoke(&run.cluster, &plan.release.revoke).await?;
        }
    }
    Ok(())
}

/// The old release is still running, and stays if the upgrade fails. So `pre` only adds, and `post` removes.
async fn pre(run: &Run, plan: &Plan) -> Result<()> {
    if plan.manifests().next().is_some() && !plan.is_rollback() {
        apply::refusal_if_not_owner(&run.cluster, plan).await?.map_or(Ok(()), Err)?;
    }
    let secrets = secrets::check(run, plan).await?;
    // The three steps after this repair read objects, perhaps through a conversion webhook whose CA bundle is wrong.
    certificates::repair_bundles(run, plan).await?;
    check_targets_and_refusals(run, plan, Phase::Pre).await?;
    let metadata = protect::add_keep_annotations(run, plan).await?;
    certificates::share_rendered_bundles(run, plan).await?;
    let crds = crds::check(run, plan, &metadata).await?;

    namespaces::create(run, plan).await?;
    secrets.claim_texts().await?;
    let bundles = certificates::prepare(run, plan).await?;
    if crds.install(&bundles).await? == Outcome::Configured && !bundles.is_empty() {
        certificates::prepare(run, plan).await?;
    }
    secrets.write().await?;
    run_stages(run, plan, Phase::Pre).await?;
    // This comes after the stages, which may have given the namespace a label that exempts it.
    certificates::refuse_lockout(run, plan).await?;
    Ok(hooks::restart_early_job(&run.cluster, &plan.release).await?)
}

/// The part of `post` that a pod may need in order to become ready. An installer that waits would never get to `post`.
///
/// The release may still fail, so this only adds. It ends at the first patch or delete, on which later stages may rely.
pub async fn early(run: &Run, plan: &Plan) -> Result<()> {
    repair_bundles_for_refusals(run, plan).await?;
    refuse::check_refusals(run, plan, Phase::Post, &BTreeSet::new()).await?;
    certificates::reconcile(run, plan, DueTargets::NONE).await?.fail_unless_excused(None)?;
    for (index, stage) in plan.early_stages() {
        run.give_up_after(stage.give_up_after, Box::pin(wait_and_apply(run, plan, index, stage))).await?;
    }
    if plan.deferred_targets().next().is_some() && !plan.stages_in(Phase::Post).any(|(_, stage)| stage.has_changes()) {
        certificates::reconcile(run, plan, DueTargets::All).await?.fail_unless_excused(None)?;
    }
    Ok(())
}

async fn post(run: &Run, plan: &Plan) -> Result<()> {
    hooks::revoke(&run.cluster, &plan.release.revoke).await?;
    repair_bundles_for_refusals(run, plan).await?;
    apply::restore_charts_manifests(run, plan).await?;
    check_targets_and_refusals(run, plan, Phase::Post).await?;
    secrets::update_leaving(run, plan).await?;
    crds::update_leaving(run, plan).await?;
    let shortfalls = update_certificates(run, plan, Phase::Post, DueTargets::NONE).await?;
    secrets::restart_for_changed_values(run, plan).await?;
    shortfalls.fail_unless_excused(plan.excuse(Phase::Post))?;
    crds::migrate(run, plan).await?;
    apply::take_over_former_inventory(run, plan).await?;
    let applies = run_stages(run, plan, Phase::Post).await?;
    if plan.deferred_targets().next().is_some() {
        let shortfalls = update_certificates(run, plan, Phase::Post, DueTargets::All).await?;
        shortfalls.fail_unless_excused(plan.excuse(Phase::Post))?;
    }
    if applies == Completion::Finished {
        apply::prune(run, plan).await?;
    } else if plan.prune {
        Warning::AsRequested
            .log("nothing is pruned, because a stage was given up and may not have applied the replacements");
    }
    Ok(())
}

/// A refusal may read objects through a conversion webhook.
async fn repair_bundles_for_refusals(run: &Run, plan: &Plan) -> Result<()> {
    if plan.stages_in(Phase::Post).any(|(_, stage)| !stage.refuse.is_empty()) {
        certificates::repair_bundles(run, plan).await?;
    }
    Ok(())
}

async fn renew(run: &Run, plan: &Plan) -> Result<()> {
    update_certificates(run, plan, Phase::Renew, DueTargets::All).await?.fail_unless_excused(None)
}

/// Reconciles the certificates, and then the texts that contain them.
async fn update_certificates(run: &Run, plan: &Plan, phase: Phase, due: DueTargets<'_>) -> Result<Shortfalls> {
    secrets::prepare_for_new_certificates(run, plan, phase).await?;
    let mut shortfalls = certificates::reconcile(run, plan, due).await?;
    shortfalls.note(secrets::update_certificate_texts(run, plan, phase).await);
    Ok(shortfalls)
}

/// Replaces one certificate now. The first plan issues it, and any others have it as an issuer or inject it.
///
/// The key may have leaked, so whatever else is wrong with a plan fails the run only after the replacement.
pub async fn rotate(run: &Run, plans: &mut [Plan], rotation: &Rotation) -> Result<()> {
    let Some(issuing) = plans.first_mut() else { return Ok(()) };
    let request = RotationRequest::make(run, issuing, rotation).await?;
    let shortfalls = update_certificates(run, issuing, Phase::Renew, DueTargets::All).await?;
    let mut shortfalls = request.confirm(run, issuing, shortfalls).await?;
    if !request.is_resumed {
        events::record(
            &run.cluster,
            &rotation.secret,
            "Rotated",
            "`hookwright rotate` has replaced this certificate and its key",
        )
        .await;
    }
    shortfalls.add(renew_each(run, plans.iter().skip(1)).await?);
    match (&rotation.leaked_root, run.cluster.mode()) {
        (None, _) => {}
        (Some(root), Mode::Persist) => shortfalls = drop_old_ca(run, plans, &request, root).await?,
        (Some(root), Mode::Preview) => {
            let holders = request.remaining_trust(run).await?;
            let holders = joined(holders.iter().map(|holder| &holder.object), ", ");
            run.report.explain(
                root,
                format_args!("once every server has its new certificate, the old CA must leave {holders}"),
            );
        }
    }
    shortfalls.fail_unless_excused(None)
}

async fn drop_old_ca(run: &Run, plans: &mut [Plan], request: &RotationRequest, root: &ObjectRef) -> Result<Shortfalls> {
    for plan in plans.iter_mut() {
        request.until_servers_have_moved(run, plan).await?;
        request.end_grace(run, plan).await?;
    }
    // A plan keeps a CA in a shared target while another plan claims it there, so the first may need a second turn.
    let mut shortfalls = renew_each(run, plans.iter().chain(plans.first())).await?;
    let search = request.confirm_no_trust_is_left(run, &plans[0]).await;
    if search.is_ok() {
        events::record(
            &run.cluster,
            root,
            "OldCADropped",
            "`hookwright rotate --drop-old` has found no bundle that still trusts the old CA",
        )
        .await;
    }
    shortfalls.note(search);
    Ok(shortfalls)
}

async fn renew_each(run: &Run, plans: impl Iterator<Item = &Plan>) -> Result<Shortfalls> {
    let mut shortfalls = Shortfalls::default();
    for plan in plans {
        shortfalls.add(update_certificates(run, plan, Phase::Renew, DueTargets::All).await?);
    }
    Ok(shortfalls)
}

async fn cleanup(run: &Run, plan: &Plan) -> Result<()> {
    if belongs_to_another_release(run, plan).await? {
        return Ok(());
    }
    let mut about_to_go = BTreeSet::new();
    if plan.stages_in(Phase::Cleanup).any(|(_, stage)| !stage.refuse.is_empty()) {
        about_to_go = apply::cleanup_would_delete(run, plan).await;
    }
    let stages = || plan.stages_in(Phase::Cleanup).map(|(_, stage)| stage);
    targets::check(run, stages().flat_map(|stage| &stage.refuse).map(|refusal| &refusal.target)).await?;
    refuse::check_refusals(run, plan, Phase::Cleanup, &about_to_go).await?;
    let removal = async {
        targets::check(
            run,
            stages().flat_map(|stage| stage.changes().map(|(_, target)| target).chain(stage.awaited_targets())),
        )
        .await?;
        let progress = apply::cleanup(run, plan, &[Phase::Cleanup, Phase::PostCleanup]).await?;
        run_stages(run, plan, Phase::Cleanup).await?;
        if progress == CleanupProgress::AwaitsStages {
            apply::cleanup(run, plan, &[Phase::PostCleanup]).await?;
        }
        Ok::<_, Failure>(())
    };
    match removal.await {
        // A retry would fail in the same way, and only a `refuse` entry is allowed to block an uninstall.
        Err(failure) if failure.class == Class::Refused && plan.is_helm_uninstall() => {
            Warning::Uninstall
                .log(format_args!("the uninstall continues, and the rest of cleanup is skipped: {failure}"));
            Ok(())
        }
        result => result,
    }
}

async fn post_cleanup(run: &Run, plan: &Plan) -> Result<()> {
    if belongs_to_another_release(run, plan).await? {
        return Ok(());
    }
    check_targets_and_refusals(run, plan, Phase::PostCleanup).await?;
    run_stages(run, plan, Phase::PostCleanup).await.map(drop)
}

async fn check_targets_and_refusals(run: &Run, plan: &Plan, phase: Phase) -> Result<()> {
    if !plan.is_rollback() {
        targets::check(
            run,
            plan.stages_in(phase).flat_map(|(_, stage)| stage.targets().chain(stage.awaited_targets())),
        )
        .await?;
    }
    refuse::check_refusals(run, plan, phase, &BTreeSet::new()).await
}

/// A release whose install was refused because another release uses its plan name must still be able to uninstall.
async fn belongs_to_another_release(run: &Run, plan: &Plan) -> Result<bool> {
    let refusal = match apply::refusal_if_not_owner(&run.cluster.with(RetryPolicy::Optional), plan).await {
        // The plan's namespace may be gone by now, and with it the inventory and the Job's permission to read that.
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => None,
        refusal => refusal?,
    };
    if let (Some(_), Some(inventory)) = (&refusal, &plan.inventory) {
        run.report.record(inventory, Outcome::Kept);
        run.report.warn(
            inventory,
            Warning::SomeoneElses,
            "this inventory belongs to another release, so nothing is removed and no stage runs",
        );
    }
    Ok(refusal.is_some())
}

/// Runs the stages of one phase. The result is `Skipped` if `giveUpAfter` cut short a stage that applies objects.
async fn run_stages(run: &Run, plan: &Plan, phase: Phase) -> Result<Completion> {
    let mut applies = Completion::Finished;
    for (index, stage) in plan.stages_in(phase) {
        let completion = run.give_up_after(stage.give_up_after, Box::pin(run_stage(run, plan, index, stage))).await?;
        if completion == Completion::Skipped && !stage.apply.is_empty() {
            applies = Completion::Skipped;
        }
    }
    Ok(applies)
}

async fn run_stage(run: &Run, plan: &Plan, index: usize, stage: &Stage) -> Result<()> {
    // Every field is named, so that a new verb does not compile until it is run. `refuse` runs once for the phase.
    let Stage { wait: _, apply: _, patch, delete, refuse: _, phase, give_up_after: _, position: _ } = stage;
    wait_and_apply(run, plan, index, stage).await?;
    if plan.is_rollback() && stage.has_changes() {
        tracing::info!("stage {}: a rollback skips its patches and deletes", index + 1);
        return Ok(());
    }
    enter(run, index, "patch");
    // A kind may have appeared since the phase began.
    targets::check(run, stage.changes().map(|(_, target)| target)).await?;
    patch::patch_targets(run, patch, plan.excuse(*phase)).await?;
    enter(run, index, "delete");
    delete::delete_targets(run, plan, *phase, delete).await
}

async fn wait_and_apply(run: &Run, plan: &Plan, index: usize, stage: &Stage) -> Result<()> {
    enter(run, index, "wait");
    // A rollback skips patches and deletes, so it must not wait for their effects.
    let follows_changes = plan.stages_before(stage.phase, index).any(Stage::has_changes);
    let is_skipped = |wait: &&Wait| plan.is_rollback() && follows_changes && wait.may_await_a_change();
    let waits: Vec<_> = stage.wait.iter().filter(|wait| !is_skipped(wait)).collect();
    let is_due = |target: &&_| stage.phase == Phase::Post && waits.iter().any(|wait| wait.is_on(target));
    let due: Vec<_> = plan.deferred_targets().filter(is_due).collect();
    certificates::inject_during(run, plan, &due, Box::pin(wait::until_all_ready(run, &waits))).await?;

    enter(run, index, "apply");
    let install = async |definitions| crds::install_now(run, plan, definitions).await;
    apply::stage(run, plan, index, &stage.apply, install).await
}

fn enter(run: &Run, stage: usize, part: &str) {
    run.progress().enter(format_args!("stage {}, {part}", stage + 1));
}
