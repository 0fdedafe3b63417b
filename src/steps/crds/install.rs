//! Decides about every CRD, then writes those that differ, and waits until they are served.

use super::{
    advice,
    decision::{self, CrdDecision},
    handover,
    judge::{AT_ONCE, CrdMetadata, Decisions, Judge, Moment},
    outlook, served,
};
use crate::{
    cluster::{Action, Extent, Precondition, Write},
    concurrency::each,
    failure::Result,
    k8s::ownership::Protection,
    plan::{CrdBundles, Definition, Plan},
    report::Outcome,
    run::{Attempt, Run},
};

/// Fails if the change to any CRD is refused. Writes nothing.
pub async fn check<'a>(run: &'a Run, plan: &'a Plan, metadata: &CrdMetadata) -> Result<CheckedCrds<'a>> {
    run.progress().enter("crds");
    run.report.reserve(plan.crds.iter().map(|definition| &definition.object));
    let judge = Judge::new(run, plan, Moment::BeforeHelm);
    let mut decisions = judge.decide_all(plan.crds.iter().collect(), metadata).await?;
    let is_left_to_helm = |crd: &Definition| plan.release.left_to_helm.contains(&crd.object.name);
    for (crd, decision) in &decisions {
        if is_left_to_helm(crd) && matches!(decision, CrdDecision::Keep) && !plan.is_rollback() {
            return Err(advice::kept_but_left_to_helm(&crd.object));
        }
    }
    decisions.retain(|(crd, _)| !is_left_to_helm(crd) && !plan.release.is_leaving(&crd.object));
    Ok(CheckedCrds { judge, decisions })
}

/// Updates in `post` the CRDs that Helm has rendered once more as they were.
pub async fn update_leaving(run: &Run, plan: &Plan) -> Result<()> {
    let leaving: Vec<_> = plan.crds.iter().filter(|crd| plan.release.is_leaving(&crd.object)).collect();
    if leaving.is_empty() {
        return Ok(());
    }
    run.progress().enter("crds");
    check_and_install(&Judge::new(run, plan, Moment::BeforeMigration), leaving).await
}

/// Checks and installs the CRDs in one call, without leaving any part of a change to a later migration.
pub async fn install_now(run: &Run, plan: &Plan, mut definitions: Vec<&Definition>) -> Result<()> {
    definitions.retain(|crd| !plan.crd_policy.excludes(&crd.object.name));
    check_and_install(&Judge::new(run, plan, Moment::Last), definitions).await
}

async fn check_and_install(judge: &Judge<'_>, definitions: Vec<&Definition>) -> Result<()> {
    write_all(judge, judge.decide_all(definitions, &CrdMetadata::new()).await?).await.map(drop)
}

/// The plan's CRDs, with a safe decision for each.
pub struct CheckedCrds<'a> {
    judge: Judge<'a>,
    decisions: Decisions<'a>,
}

impl CheckedCrds<'_> {
    /// Returns `Configured` if any CRD was written, and otherwise `Unchanged`.
    pub async fn install(self, bundles: &CrdBundles) -> Result<Outcome> {
        let Self { mut judge, decisions } = self;
        judge.bundles.clone_from(bundles);
        judge.run.progress().enter("crds");
        let is_update = |decision: &CrdDecision| matches!(decision, CrdDecision::Update { .. });
        let updated: Vec<_> =
            decisions.iter().filter(|(_, decision)| is_update(decision)).map(|(crd, _)| *crd).collect();
        // These CRDs were decided before their CA was issued, so they must be decided again with the CA bundle.
        let lacks_bundle =
            |(crd, decision): &(&Definition, CrdDecision)| is_update(decision) && bundles.contains_key(&crd.object);
        let (outdated, mut decisions): (Vec<_>, Vec<_>) = decisions.into_iter().partition(lacks_bundle);
        let outdated = outdated.into_iter().map(|(definition, _)| definition).collect();
        decisions.extend(judge.decide_all(outdated, &CrdMetadata::new()).await?);
        let outcome = write_all(&judge, decisions).await?;
        if judge.looks_ahead() {
            outlook::check_new_versions(&judge.run.cluster, &updated).await?;
        }
        Ok(outcome)
    }
}

/// Returns `Configured` if any CRD was written, and otherwise `Unchanged`.
async fn write_all(judge: &Judge<'_>, mut decisions: Decisions<'_>) -> Result<Outcome> {
    let mut to_serve = Vec::new();
    let mut written = Vec::new();
    while !decisions.is_empty() {
        let carry_out = async |(crd, decision): &(&Definition, CrdDecision)| write(judge, crd, decision).await;
        let results = each(&decisions, AT_ONCE, carry_out).await?;
        let mut stale = Vec::new();
        for ((definition, decision), attempt) in decisions.into_iter().zip(results) {
            if decision.writes() {
                written.push(&definition.object);
            }
            match decision {
                _ if matches!(attempt, Attempt::Stale) => stale.push(definition),
                CrdDecision::Keep => {}
                _ => to_serve.push(definition),
            }
        }
        decisions = judge.decide_all(stale, &CrdMetadata::new()).await?;
    }
    served::wait(judge.run, &to_serve, !written.is_empty()).await?;
    // By now the API server has written each status, so these writes do not conflict with that.
    each(&written, AT_ONCE, async |crd| handover::hand_over(judge.run, crd).await).await?;
    Ok(if written.is_empty() { Outcome::Unchanged } else { Outcome::Configured })
}

async fn write(judge: &Judge<'_>, definition: &Definition, decision: &CrdDecision) -> Result<Attempt> {
    let run = judge.run;
    let object = &definition.object;
    let write = async |action, precondition| {
        run.write(object, Write::new(action, precondition).with_reply(Extent::Metadata)).await
    };
    let attempt = match decision {
        CrdDecision::Unchanged | CrdDecision::HandOver => {
            run.report.record(object, Outcome::Unchanged);
            return Ok(Attempt::Done(None));
        }
        CrdDecision::Keep | CrdDecision::Refuse(_) => {
            run.report.record(object, Outcome::Kept);
            return Ok(Attempt::Done(None));
        }
        CrdDecision::Create => {
            write(Action::Apply(decision::new_crd(definition, judge.additions(definition))), Precondition::Absent)
                .await?
        }
        CrdDecision::Update { precondition, leftovers: None, body } => {
            write(Action::Apply(body.value()), precondition.clone()).await?
        }
        CrdDecision::Update { precondition, leftovers: Some(patch), body } => {
            match write(Action::Merge(patch.value()), precondition.clone()).await? {
                Attempt::Done(live) => write(Action::Apply(body.value()), Precondition::of(live.as_ref())).await?,
                Attempt::Stale => Attempt::Stale,
            }
        }
    };
    let Attempt::Done(written) = attempt else { return Ok(Attempt::Stale) };
    // The apply may have removed a keep annotation that an earlier manifest set to its own value.
    run.protect(object, written, Protection::Always).await?;
    Ok(Attempt::Done(None))
}
