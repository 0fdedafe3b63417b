//! Decides about every CRD, then writes those that differ, and waits until they are served.

use std::collections::BTreeMap;

use super::{
    decision::{self, Candidate, CrdDecision, Unsafe},
    safety, served,
};
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Precondition, Write},
    concurrency::{MemoryBudget, each},
    failure::{Failure, Finding, Result, joined},
    k8s::{Crd, Object, ObjectRef, crd_update, ownership::Protection},
    plan::{CrdBundles, Definition, OnUnsafe, Plan},
    report::Outcome,
    run::{Attempt, Run},
    warning::Warning,
};

/// Fewer CRDs than other objects are sent at once, because a large CRD is expensive for the API server.
const AT_ONCE: usize = 4;

/// The metadata of the CRDs that an earlier step has already read.
type CrdMetadata = BTreeMap<ObjectRef, Option<Object>>;
type Decisions<'a> = Vec<(&'a Definition, CrdDecision)>;

/// Fails if the change to any CRD is unsafe. Writes nothing.
pub async fn check<'a>(run: &'a Run, plan: &'a Plan, metadata: &CrdMetadata) -> Result<CheckedCrds<'a>> {
    run.progress().enter("crds");
    run.report.reserve(plan.crds.iter().map(|definition| &definition.object));
    let installer =
        Installer { run, on_unsafe: plan.on_unsafe, defers_to_migration: plan.migrate, bundles: CrdBundles::new() };
    let mut decisions = installer.decide_all(plan.crds.iter().collect(), metadata).await?;
    let is_left_to_helm = |crd: &Definition| plan.release.left_to_helm.contains(&crd.object.name);
    for (crd, decision) in &decisions {
        if is_left_to_helm(crd) && matches!(decision, CrdDecision::Keep) && !plan.is_rollback() {
            let cause =
                "it must be kept as it is, but Helm would apply the chart's version while it moves into the plan";
            return Err(Failure::refused(&crd.object, cause, "set `crds.onUnsafe: keep` for this upgrade"));
        }
    }
    decisions.retain(|(crd, _)| !is_left_to_helm(crd) && !plan.release.is_leaving(&crd.object));
    Ok(CheckedCrds { installer, decisions })
}

/// Updates in `post` the CRDs that Helm has rendered once more as they were.
pub async fn update_leaving(run: &Run, plan: &Plan) -> Result<()> {
    let leaving: Vec<_> = plan.crds.iter().filter(|crd| plan.release.is_leaving(&crd.object)).collect();
    if leaving.is_empty() {
        return Ok(());
    }
    run.progress().enter("crds");
    let installer =
        Installer { run, on_unsafe: plan.on_unsafe, defers_to_migration: plan.migrate, bundles: CrdBundles::new() };
    installer.write_all(installer.decide_all(leaving, &CrdMetadata::new()).await?).await.map(drop)
}

/// The plan's CRDs, with a safe decision for each.
pub struct CheckedCrds<'a> {
    installer: Installer<'a>,
    decisions: Decisions<'a>,
}

impl CheckedCrds<'_> {
    /// Returns `Configured` if any CRD was written, and otherwise `Unchanged`.
    pub async fn install(self, bundles: &CrdBundles) -> Result<Outcome> {
        let installer = Installer { bundles: bundles.clone(), ..self.installer };
        installer.run.progress().enter("crds");
        // These CRDs were decided before their CA was issued, so they must be decided again with the CA bundle.
        let lacks_bundle = |(definition, decision): &(&Definition, CrdDecision)| {
            matches!(decision, CrdDecision::Update { .. }) && bundles.contains_key(&definition.object)
        };
        let (outdated, mut decisions): (Vec<_>, Vec<_>) = self.decisions.into_iter().partition(lacks_bundle);
        let outdated = outdated.into_iter().map(|(definition, _)| definition).collect();
        decisions.extend(installer.decide_all(outdated, &CrdMetadata::new()).await?);
        installer.write_all(decisions).await
    }
}

/// Checks and installs the CRDs in one call, without leaving any part of a change to a later migration.
pub async fn install_now(run: &Run, on_unsafe: OnUnsafe, definitions: Vec<&Definition>) -> Result<()> {
    let installer = Installer { run, on_unsafe, defers_to_migration: false, bundles: CrdBundles::new() };
    installer.write_all(installer.decide_all(definitions, &CrdMetadata::new()).await?).await.map(drop)
}

struct Installer<'a> {
    run: &'a Run,
    on_unsafe: OnUnsafe,
    /// If this is true, changing the storage version and dropping old versions are left to the migration in `post`.
    defers_to_migration: bool,
    bundles: CrdBundles,
}

impl Installer<'_> {
    fn bundle_for(&self, definition: &Definition) -> Option<&[u8]> {
        self.bundles.get(&definition.object).map(Vec::as_slice)
    }

    async fn decide_all<'d>(&self, definitions: Vec<&'d Definition>, metadata: &CrdMetadata) -> Result<Decisions<'d>> {
        let budget = MemoryBudget::default();
        let decide = async |crd: &'d Definition| {
            let _reservation = budget.reserve(crd.body.memory()).await;
            Ok((crd, self.decide(crd, metadata.get(&crd.object)).await?))
        };
        let decisions = each(definitions, AT_ONCE, decide).await?;
        let mut findings = Vec::new();
        for (definition, decision) in &decisions {
            if let CrdDecision::Refuse(dangers) = decision {
                let finding = |danger| Finding::new(&definition.object, format!("unsafe: {danger}"));
                findings.extend(dangers.iter().map(finding));
            }
        }
        if findings.is_empty() { Ok(decisions) } else { Err(decision::refusal(findings)) }
    }

    async fn decide(&self, definition: &Definition, metadata: Option<&Option<Object>>) -> Result<CrdDecision> {
        let (cluster, object) = (&self.run.cluster, &definition.object);
        let metadata = match metadata {
            Some(metadata) => metadata.clone(),
            None => cluster.get(object, Extent::Metadata).await?,
        };
        if let Some(decision) = decision::from_metadata(definition, metadata.as_ref()) {
            return Ok(decision);
        }
        loop {
            let Some(live) = cluster.get(object, Extent::Whole).await? else { return Ok(CrdDecision::Create) };
            if live.is_terminating() {
                let remedy = "wait until it is gone, then run again. Finalizers on its objects may be holding it";
                return Err(Failure::refused(object, "it is being deleted, with all its objects", remedy));
            }
            match self.decide_update(definition, &live).await {
                Err(ApiError { fault: Fault::Conflict, .. }) => {}
                decision => return Ok(decision?),
            }
        }
    }

    async fn decide_update(&self, definition: &Definition, live: &Object) -> Result<CrdDecision, ApiError> {
        let (Run { cluster, report }, object) = (self.run, &definition.object);
        let mut wanted = definition.body.value();
        if self.defers_to_migration && crd_update::can_migrate(Crd(live), Crd(&wanted)) {
            wanted = crd_update::before_migration(Crd(live), wanted);
        }
        let verdict = safety::assess(cluster, &definition.defines.resource, Crd(live), Crd(&wanted)).await?;
        if !verdict.dangers.is_empty() {
            let warn = |lead| {
                verdict
                    .dangers
                    .iter()
                    .for_each(|danger| report.warn(object, Warning::AsRequested, format!("{lead}: {danger}")));
            };
            match decision::handle_unsafe_change(&verdict, self.on_unsafe) {
                Unsafe::Refused => return Ok(CrdDecision::Refuse(verdict.dangers)),
                Unsafe::Applied(lead) => warn(lead),
                Unsafe::Kept(lead) => {
                    warn(lead);
                    return Ok(CrdDecision::Keep);
                }
            }
        }
        let candidate = Candidate::new(live, wanted, self.bundle_for(definition));
        let predicted = cluster.predict(object, Some(live), candidate.first_write()).await?;
        let decision = candidate.decide(&predicted);
        if let CrdDecision::Update { .. } = decision {
            verdict.warnings.iter().for_each(|warning| report.warn(object, Warning::CrdChange, warning));
            let others = crd_update::other_installers(live);
            if !others.is_empty() {
                report.explain(object, format_args!("taking over from field manager {}", joined(others, ", ")));
            }
        }
        Ok(decision)
    }

    /// Returns `Configured` if any CRD was written, and otherwise `Unchanged`.
    async fn write_all(&self, mut decisions: Decisions<'_>) -> Result<Outcome> {
        let (mut to_serve, mut has_written) = (Vec::new(), false);
        while !decisions.is_empty() {
            let carry_out = async |(crd, decision): &(&Definition, CrdDecision)| self.write(crd, decision).await;
            let results = each(&decisions, AT_ONCE, carry_out).await?;
            let mut stale = Vec::new();
            for ((definition, decision), attempt) in decisions.into_iter().zip(results) {
                has_written |= matches!(decision, CrdDecision::Create | CrdDecision::Update { .. });
                match decision {
                    _ if matches!(attempt, Attempt::Stale) => stale.push(definition),
                    CrdDecision::Keep => {}
                    _ => to_serve.push(definition),
                }
            }
            decisions = self.decide_all(stale, &CrdMetadata::new()).await?;
        }
        served::wait(self.run, &to_serve, has_written).await?;
        Ok(if has_written { Outcome::Configured } else { Outcome::Unchanged })
    }

    async fn write(&self, definition: &Definition, decision: &CrdDecision) -> Result<Attempt> {
        let (run, object) = (self.run, &definition.object);
        let write = async |action, precondition| {
            run.write(object, Write::new(action, precondition).with_reply(Extent::Metadata)).await
        };
        let attempt = match decision {
            CrdDecision::Unchanged => {
                run.report.record(object, Outcome::Unchanged);
                return Ok(Attempt::Done(None));
            }
            CrdDecision::Keep | CrdDecision::Refuse(_) => {
                run.report.record(object, Outcome::Kept);
                return Ok(Attempt::Done(None));
            }
            CrdDecision::Create => {
                write(Action::Apply(decision::new_crd(definition, self.bundle_for(definition))), Precondition::Absent)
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
}
