//! Reads all that the decision about a CRD depends on, and makes that decision. Writes nothing.

use std::collections::BTreeMap;

use super::{
    advice::{self, Objections},
    clients::{self, OwnRelease},
    decision::{self, Additions, Candidate, CrdDecision, Unsafe},
    objects::Objects,
    outlook,
    precedence::{self, LastWriter, Ruling},
    safety::{self, SafetyVerdict},
};
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Precondition, Write},
    concurrency::{MemoryBudget, each},
    failure::{Failure, Result},
    k8s::{Crd, Object, ObjectRef, crd_record::Writer, crd_update},
    plan::{CrdBundles, Definition, OnUnsafe, Plan},
    run::Run,
    warning::Warning,
};

/// Fewer CRDs than other objects are sent at once, because a large CRD is expensive for the API server.
pub const AT_ONCE: usize = 4;

/// The metadata of the CRDs that an earlier step has already read.
pub type CrdMetadata = BTreeMap<ObjectRef, Option<Object>>;
pub type Decisions<'a> = Vec<(&'a Definition, CrdDecision)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    BeforeHelm,
    /// Helm has applied the release, and any migration is still to come.
    BeforeMigration,
    /// No part of the change is left to a later step.
    Last,
}

pub struct Judge<'a> {
    pub run: &'a Run,
    pub plan: &'a Plan,
    moment: Moment,
    writer: Option<Writer>,
    pub bundles: CrdBundles,
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a Run, plan: &'a Plan, moment: Moment) -> Self {
        Self { run, plan, moment, writer: plan.crd_writer(), bundles: CrdBundles::new() }
    }

    pub fn additions<'d>(&'d self, definition: &'d Definition) -> Additions<'d> {
        Additions {
            writer: self.writer.as_ref(),
            chart: definition.chart.as_ref(),
            bundle: self.bundles.get(&definition.object).map(Vec::as_slice),
        }
    }

    /// Whether changing the storage version and withdrawing old versions are left to the migration in `post`.
    fn defers_to_migration(&self) -> bool {
        self.plan.crd_policy.migrate && self.moment != Moment::Last
    }

    /// Whether to refuse now what the migration would refuse. Under any other `onUnsafe`, the migration only warns.
    pub fn looks_ahead(&self) -> bool {
        self.defers_to_migration() && self.plan.crd_policy.on_unsafe == OnUnsafe::Refuse
    }

    /// Fails if any of the CRDs is refused.
    pub async fn decide_all<'d>(
        &self,
        definitions: Vec<&'d Definition>,
        metadata: &CrdMetadata,
    ) -> Result<Decisions<'d>> {
        let budget = MemoryBudget::default();
        let decide = async |crd: &'d Definition| {
            let _reservation = budget.reserve(crd.body.memory()).await;
            Ok((crd, self.decide(crd, metadata.get(&crd.object)).await?))
        };
        let decisions = each(definitions, AT_ONCE, decide).await?;
        let refused = decisions.iter().filter_map(|(crd, decision)| match decision {
            CrdDecision::Refuse(objections) => Some((&crd.object, objections)),
            _ => None,
        });
        let Some(refusal) = advice::refusal(refused) else { return Ok(decisions) };
        for (definition, decision) in &decisions {
            self.show(definition, decision).await?;
        }
        Err(refusal)
    }

    /// Lets a refused `diff` show what the files would change.
    async fn show(&self, definition: &Definition, decision: &CrdDecision) -> Result<(), ApiError> {
        let object = &definition.object;
        let additions = self.additions(definition);
        let note = match decision {
            CrdDecision::Refuse(_) => "a run would refuse this change",
            CrdDecision::Create | CrdDecision::Update { .. } => {
                "a run would not get this far, since another CRD is refused"
            }
            CrdDecision::Unchanged | CrdDecision::HandOver | CrdDecision::Keep => return Ok(()),
        };
        let write = |live: Option<&Object>| match live {
            Some(live) => Candidate::new(live, definition.body.value(), additions).into_apply(),
            None => Write::new(Action::Apply(decision::new_crd(definition, additions)), Precondition::Absent),
        };
        self.run.show_without_writing(object, write, note).await
    }

    async fn decide(&self, definition: &Definition, metadata: Option<&Option<Object>>) -> Result<CrdDecision> {
        let cluster = &self.run.cluster;
        let object = &definition.object;
        let metadata = match metadata {
            Some(metadata) => metadata.clone(),
            None => cluster.get(object, Extent::Metadata).await?,
        };
        let Some(metadata) = metadata else { return Ok(CrdDecision::Create) };
        let by_metadata = || decision::from_metadata(definition, &metadata, self.writer.as_ref());
        // Only a CRD's status shows whether a migration is due.
        if !self.looks_ahead()
            && let Some(decision) = by_metadata()
        {
            return Ok(decision);
        }
        loop {
            let Some(live) = cluster.get(object, Extent::Whole).await? else { return Ok(CrdDecision::Create) };
            if live.is_terminating() {
                let remedy = "wait until it is gone, then run again. Finalizers on its objects may be holding it";
                return Err(Failure::refused(object, "it is being deleted, with all its objects", remedy));
            }
            if Crd(&live).stored_versions().len() == 1
                && let Some(decision) = by_metadata()
            {
                return Ok(decision);
            }
            match self.decide_update(definition, &live).await {
                Err(ApiError { fault: Fault::Conflict, .. }) => {}
                decision => return Ok(decision?),
            }
        }
    }

    /// Applies the table of precedence, and reports a CRD that is kept.
    pub fn ruling(&self, definition: &Definition, live: &Object, file: Crd) -> Ruling {
        let asked = (self.plan.crd_policy.on_unsafe == OnUnsafe::Keep).then_some(Warning::AsRequested);
        let excuse = self.plan.is_rollback().then_some(Warning::Rollback).or(asked);
        let (warning, reason) = match (precedence::decide(self.plan, live, file, definition.chart.as_ref()), excuse) {
            (Ruling::Keep(reason), _) => (Warning::SomeoneElses, reason),
            (Ruling::Refuse(reason), Some(excuse)) => (excuse, format!("the live CRD is kept, since {reason}")),
            (ruling, _) => return ruling,
        };
        self.run.report.warn(&definition.object, warning, &reason);
        Ruling::Keep(reason)
    }

    async fn decide_update(&self, definition: &Definition, live: &Object) -> Result<CrdDecision, ApiError> {
        let Run { cluster, report } = self.run;
        let object = &definition.object;
        let mut wanted = definition.body.value();
        let downgrade = match self.ruling(definition, live, Crd(&wanted)) {
            Ruling::Apply => None,
            Ruling::Keep(_) => return Ok(CrdDecision::Keep),
            Ruling::Refuse(reason) => Some(reason),
        };
        let objects = Objects { cluster, resource: &definition.defines.resource, live: Crd(live) };
        let mut foreseen = Vec::new();
        if self.defers_to_migration() && crd_update::needs_migration(Crd(live), Crd(&wanted)) {
            if self.looks_ahead() {
                foreseen = outlook::dangers(objects, Crd(&wanted)).await?;
                foreseen.extend(
                    clients::stranded(objects, Crd(&wanted), &self.plan.release, OwnRelease::CheckedLater).await?,
                );
            }
            wanted = crd_update::before_migration(Crd(live), wanted);
        }
        let mut verdict = self.assess(objects, Crd(&wanted)).await?;
        foreseen.retain(|danger| !verdict.dangers.contains(danger));
        verdict.dangers.extend(foreseen);

        let handling = decision::handle_unsafe_change(&verdict, self.plan.crd_policy.on_unsafe);
        let warn = |lead| {
            verdict
                .dangers
                .iter()
                .for_each(|danger| report.warn(object, Warning::AsRequested, format!("{lead}: {danger}")));
        };
        match handling {
            _ if downgrade.is_some() => {
                return Ok(CrdDecision::Refuse(Objections { downgrade, dangers: verdict.dangers }));
            }
            _ if verdict.dangers.is_empty() => {}
            Unsafe::Refused => return Ok(CrdDecision::Refuse(Objections { downgrade, dangers: verdict.dangers })),
            Unsafe::Applied(lead) => warn(lead),
            Unsafe::Kept(lead) => {
                warn(lead);
                return Ok(CrdDecision::Keep);
            }
        }
        let candidate = Candidate::new(live, wanted, self.additions(definition));
        let predicted = cluster.predict(object, Some(live), candidate.first_write()).await?;
        let decision = candidate.decide(&predicted);
        if let CrdDecision::Update { .. } = decision {
            verdict.warnings.iter().for_each(|warning| report.warn(object, Warning::CrdChange, warning));
            if let other @ LastWriter::Other { .. } = LastWriter::of(live) {
                report.explain(object, format_args!("taking over from {other}"));
            }
        }
        Ok(decision)
    }

    /// Checks a change against the CRD's objects, and against the releases that use it.
    async fn assess(&self, objects: Objects<'_>, new: Crd<'_>) -> Result<SafetyVerdict, ApiError> {
        let own = if self.moment == Moment::BeforeHelm { OwnRelease::NotUpgraded } else { OwnRelease::Upgraded };
        let mut verdict = safety::assess(objects, new).await?;
        verdict.dangers.extend(clients::stranded(objects, new, &self.plan.release, own).await?);
        Ok(verdict)
    }
}
