//! Moves a CRD's objects to its new storage version, and drops the old one.
//!
//! Each step is chosen from the live CRD alone, so any run can go on from where another stopped.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    advice::{self, Objections},
    clients::{self, OwnRelease},
    conversion_check, handover,
    install::install_now,
    judge::{Judge, Moment},
    objects::Objects,
    precedence::Ruling,
};
use crate::{
    cluster::{Action, Cluster, Extent, Precondition, RetryPolicy, RewriteGoal, Write},
    concurrency::MemoryBudget,
    failure::{Class, Failure, Finding, Result},
    k8s::{Crd, Object, crd_update},
    plan::{Definition, OnUnsafe, Plan},
    report::Outcome,
    run::{Attempt, Run},
    warning::Warning,
};

/// Much of a turn is spent waiting, since the first list after each change of a CRD takes a tenth of a second.
const TURNS: usize = 16;
/// With less time left, another attempt would only replace a failure's cause with "the deadline passed".
const TIME_FOR_A_RETRY: Duration = Duration::from_secs(1);

/// Migrates all CRDs side by side. One that fails does not stop the others.
pub async fn migrate(run: &Run, plan: &Plan) -> Result<()> {
    if !plan.crd_policy.migrate {
        return Ok(());
    }
    run.progress().enter("migration");
    let turns = Turns { count: Semaphore::new(TURNS), memory: MemoryBudget::default() };
    let migrations = plan.crds.iter().map(|definition| {
        let cluster = run.cluster.with(RetryPolicy::Brief);
        let migration =
            Migration { run, plan, definition, cluster, has_begun: false, switched_from: None, settled_at: None };
        Box::pin(migration.finish(&turns))
    });
    let mut failures: Vec<_> = join_all(migrations).await.into_iter().filter_map(Result::err).collect();
    failures.sort_by_key(|failure| failure.class.exit_code());
    Failure::combined(failures).map_or(Ok(()), Err)
}

/// Limits how many migrations work at once. One that waits for the API servers holds neither a turn nor its CRD.
struct Turns {
    count: Semaphore,
    memory: MemoryBudget,
}

#[derive(Debug, PartialEq)]
enum MigrationStep {
    Done,
    SwitchStorage,
    Rewrite,
    /// Stop serving the old version, because a write at that version would add it to `managedFields` again.
    StopServing,
    Drop,
    /// No version is left to drop, but one that the plan's CRD keeps is still to be withdrawn.
    Finish,
}

fn next_step(live: Crd, wanted: Crd) -> MigrationStep {
    let target = wanted.storage_version();
    let retiring = crd_update::retiring_versions(live, wanted);
    if !live.is_served(target) || !wanted.is_served(target) || !crd_update::needs_migration(live, wanted) {
        MigrationStep::Done
    } else if live.storage_version() != target {
        MigrationStep::SwitchStorage
    } else if live.stored_versions().len() > 1 {
        MigrationStep::Rewrite
    } else if retiring.iter().any(|name| live.is_served(name)) {
        MigrationStep::StopServing
    } else if retiring.is_empty() {
        MigrationStep::Finish
    } else {
        MigrationStep::Drop
    }
}

/// What a migration does after a step.
enum Next {
    Step,
    /// It waits until every API server stores the new version. This holds the CRD's generation.
    AwaitStorage(i64),
    End,
}

struct Migration<'a> {
    run: &'a Run,
    plan: &'a Plan,
    definition: &'a Definition,
    /// This gives up soon on a webhook that is down, so that the other migrations get their turns.
    cluster: Cluster,
    has_begun: bool,
    /// The storage version that this run has replaced.
    switched_from: Option<String>,
    /// The generation of the CRD that every API server is known to have.
    settled_at: Option<i64>,
}

impl Migration<'_> {
    async fn finish(mut self, turns: &Turns) -> Result<()> {
        let result = self.take_steps(turns).await;
        // A migration that has stopped halfway must not keep others from writing the CRD.
        let handed_over =
            if self.has_begun { handover::hand_over(self.run, &self.definition.object).await } else { Ok(()) };
        result.and(handed_over)
    }

    async fn take_steps(&mut self, turns: &Turns) -> Result<()> {
        let definition = self.definition;
        loop {
            let turn = (turns.count.acquire().await, turns.memory.reserve(definition.body.memory()).await);
            let next = Box::pin(self.take_step()).await;
            drop(turn);
            match next {
                Ok(Next::Step) => {}
                Ok(Next::AwaitStorage(generation)) => {
                    // `next_step` has found the new storage version served, so this resource is at that version.
                    self.run.cluster.until_stored_at(&definition.defines.resource).await?;
                    self.settled_at = Some(generation);
                }
                Ok(Next::End) => return Ok(()),
                Err(failure)
                    if failure.class == Class::Deadline && self.cluster.deadline().remaining() > TIME_FOR_A_RETRY => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn take_step(&mut self) -> Result<Next> {
        let run = self.run;
        let Definition { object, defines, body, .. } = self.definition;
        let Some(live) = self.cluster.get(object, Extent::Whole).await? else { return Ok(Next::End) };
        let file = body.value();
        let crd = Crd(&live);
        let wanted = Crd(&file);
        let target = wanted.storage_version();
        let step = next_step(crd, wanted);
        if !self.has_begun && (step == MigrationStep::Done || !self.may_begin(&live, wanted).await?) {
            return Ok(Next::End);
        }
        self.has_begun = true;
        let resource = defines.resource.at(target);
        let retiring = crd_update::retiring_versions(crd, wanted);
        let versions = match step {
            // Even with no version to drop, the CRD needs its final stamp, or the next `pre` would write to it.
            MigrationStep::Done | MigrationStep::Finish => return self.apply_final_crd().await,
            MigrationStep::SwitchStorage if !self.objects_fit(crd, target, "storage is not switched").await? => {
                return Ok(Next::End);
            }
            MigrationStep::SwitchStorage => {
                self.switched_from = Some(crd.storage_version().to_owned());
                run.report.explain(object, format!("switching storage from {} to {target}", crd.storage_version()));
                crd_update::versions_with(crd, "storage", |name| name == target)
            }
            MigrationStep::Rewrite if self.settled_at != Some(live.generation()) => {
                return Ok(Next::AwaitStorage(live.generation()));
            }
            MigrationStep::Rewrite => return self.rewrite(&live, target, &retiring).await,
            MigrationStep::StopServing => {
                // Which old field became which new one can be observed only while the old version is served.
                if crd.has_webhook() {
                    self.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                }
                crd_update::versions_with(crd, "served", |name| crd.is_served(name) && !retiring.contains(&name))
            }
            MigrationStep::Drop => {
                self.cluster.until_unserved(&resource, &retiring).await?;
                self.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                run.report.explain(object, format_args!("dropping version {}", retiring.join(", ")));
                return self.apply_final_crd().await;
            }
        };
        let write = Write::merge(json!({"spec": {"versions": versions}}), &live);
        run.write(object, write.with_reply(Extent::Metadata)).await?;
        Ok(Next::Step)
    }

    /// Checks that the file may replace the live CRD, and that no release needs a version that will go.
    async fn may_begin(&self, live: &Object, wanted: Crd<'_>) -> Result<bool> {
        let object = &self.definition.object;
        match Judge::new(self.run, self.plan, Moment::Last).ruling(self.definition, live, wanted) {
            Ruling::Apply => {}
            Ruling::Keep(_) => {
                self.run.report.record(object, Outcome::Kept);
                return Ok(false);
            }
            Ruling::Refuse(reason) => {
                let objections = Objections { downgrade: Some(reason), dangers: Vec::new() };
                return advice::refusal([(object, &objections)]).map_or(Ok(false), Err);
            }
        }
        let stranded =
            clients::stranded(self.objects(Crd(live)), wanted, &self.plan.release, OwnRelease::Upgraded).await?;
        self.may_go_on(stranded, "nothing is migrated")
    }

    async fn rewrite(&self, live: &Object, target: &str, retiring: &[&str]) -> Result<Next> {
        let run = self.run;
        let object = &self.definition.object;
        // Check again, since another tool may have switched storage or a client may have set a field.
        match self.objects_fit(Crd(live), target, "no object is rewritten").await {
            Ok(true) => {}
            Err(failure) if failure.class != Class::Refused => return Err(failure),
            refusal => {
                if let Some(previous) = self.version_to_return_to(Crd(live), refusal.is_err()).await {
                    self.switch_storage_back(target, previous).await?;
                }
                return refusal.map(|_| Next::End);
            }
        }
        // If another run has switched storage back meanwhile, the dry runs since then have proven nothing.
        if self.if_unchanged(live).await?.is_none() {
            return Ok(Next::Step);
        }
        run.report.explain(object, format_args!("rewriting every object at {target}"));
        let resource = self.definition.defines.resource.at(target);
        self.cluster.rewrite_all(&resource, Crd(live), retiring, RewriteGoal::Storage).await?;
        // During the rewrite, an object can only be stored at another version if the CRD's spec changes.
        if let Some(now) = self.if_unchanged(live).await? {
            let trim = Action::MergeStatus(json!({"status": {"storedVersions": [target]}}));
            run.write(object, Write::new(trim, Precondition::of(Some(&now)))).await?;
        }
        Ok(Next::Step)
    }

    /// The CRD's metadata, if its spec is still that of `read`.
    async fn if_unchanged(&self, read: &Object) -> Result<Option<Object>> {
        let now = self.cluster.get(&self.definition.object, Extent::Metadata).await?;
        Ok(now.filter(|now| (now.uid(), now.generation()) == (read.uid(), read.generation())))
    }

    /// Since an earlier run's switch, objects may have gained fields that the old version lacks, so that is checked.
    async fn version_to_return_to<'a>(&'a self, live: Crd<'a>, is_refused: bool) -> Option<&'a str> {
        if self.switched_from.is_some() || !is_refused {
            return self.switched_from.as_deref();
        }
        let mut others = live.stored_versions().into_iter().filter(|version| *version != live.storage_version());
        let (Some(previous), None) = (others.next(), others.next()) else { return None };
        let misfits = conversion_check::survey(self.objects(live), previous).await.ok()?;
        misfits.into_sentences().is_empty().then_some(previous)
    }

    /// While the new version is the storage version, any client's write would erase what the rewrite would have erased.
    async fn switch_storage_back(&self, target: &str, previous: &str) -> Result<()> {
        let object = &self.definition.object;
        while let Some(live) = self.run.cluster.get(object, Extent::Whole).await? {
            let crd = Crd(&live);
            if crd.storage_version() != target || !crd.has_version(previous) {
                break;
            }
            let versions = crd_update::versions_with(crd, "storage", |name| name == previous);
            let write = Write::merge(json!({"spec": {"versions": versions}}), &live).with_reply(Extent::Metadata);
            if let Attempt::Done(_) = self.run.write(object, write).await? {
                self.run.report.explain(object, format_args!("switching storage back to {previous}"));
            }
        }
        Ok(())
    }

    /// Applies the plan's final CRD, with the same safety checks as any other CRD change.
    async fn apply_final_crd(&self) -> Result<Next> {
        install_now(self.run, self.plan, vec![self.definition]).await.map(|()| Next::End)
    }

    fn objects<'a>(&'a self, live: Crd<'a>) -> Objects<'a> {
        Objects { cluster: &self.cluster, resource: &self.definition.defines.resource, live }
    }

    /// Checks that conversion works and that no object would lose data.
    async fn objects_fit(&self, live: Crd<'_>, target: &str, or_else: &str) -> Result<bool> {
        self.may_go_on(conversion_check::survey(self.objects(live), target).await?.into_sentences(), or_else)
    }

    /// Handles the dangers as `onUnsafe` says. Returns false if the CRD must stay as it is.
    ///
    /// `or_else` tells the user, in the warning or the refusal, which step is skipped.
    fn may_go_on(&self, dangers: Vec<String>, or_else: &str) -> Result<bool> {
        let report = &self.run.report;
        let object = &self.definition.object;
        let on_unsafe = self.plan.crd_policy.on_unsafe;
        let lead = match on_unsafe {
            _ if dangers.is_empty() => return Ok(true),
            OnUnsafe::Refuse => {
                let finding = |danger| Finding::new(object, format!("unsafe, so {or_else}: {danger}"));
                return Err(advice::unsafe_change(dangers.iter().map(finding).collect()));
            }
            OnUnsafe::Keep => {
                report.record(object, Outcome::Kept);
                format!("{or_else}, since that is unsafe")
            }
            OnUnsafe::Apply => "unsafe, but migrated as asked".into(),
        };
        for danger in dangers {
            report.warn(object, Warning::AsRequested, format_args!("{lead}: {danger}"));
        }
        Ok(on_unsafe == OnUnsafe::Apply)
    }
}
