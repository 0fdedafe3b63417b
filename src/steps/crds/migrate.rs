//! Moves a CRD's objects to its new storage version, and drops the old one.
//!
//! Each step is chosen from the live CRD alone, so any run can go on from where another stopped.

use serde_json::json;

use super::{conversion_check, decision, install::install_now};
use crate::{
    cluster::{Action, Extent, Precondition, RewriteGoal, Write},
    failure::{Class, Finding, Result},
    k8s::{Crd, Object, crd_update},
    plan::{Definition, OnUnsafe, Plan},
    report::Outcome,
    run::{Attempt, Run},
    warning::Warning,
};

pub async fn migrate(run: &Run, plan: &Plan) -> Result<()> {
    for definition in plan.crds.iter().filter(|_| plan.migrate) {
        run.progress().enter("migration");
        let wanted = definition.body.value();
        Migration { run, definition, wanted: Crd(&wanted), on_unsafe: plan.on_unsafe }.run_to_completion().await?;
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum MigrationStep {
    Done,
    SwitchStorage,
    Rewrite,
    /// Stop serving the old version, because a write at that version would add it to `managedFields` again.
    StopServing,
    Drop,
}

fn next_step(live: Crd, wanted: Crd) -> MigrationStep {
    let (target, retiring) = (wanted.storage_version(), crd_update::retiring_versions(live, wanted));
    if !live.is_served(target) || !crd_update::can_migrate(live, wanted) {
        MigrationStep::Done
    } else if live.storage_version() != target {
        MigrationStep::SwitchStorage
    } else if live.stored_versions().len() > 1 {
        MigrationStep::Rewrite
    } else if retiring.iter().any(|name| live.is_served(name)) {
        MigrationStep::StopServing
    } else if retiring.is_empty() {
        MigrationStep::Done
    } else {
        MigrationStep::Drop
    }
}

#[derive(Clone, Copy)]
struct Migration<'a> {
    run: &'a Run,
    definition: &'a Definition,
    wanted: Crd<'a>,
    on_unsafe: OnUnsafe,
}

impl Migration<'_> {
    async fn run_to_completion(&self) -> Result<()> {
        let (Self { run, wanted, .. }, object) = (*self, &self.definition.object);
        let target = wanted.storage_version();
        let resource = self.definition.defines.resource.at(target);
        let mut has_begun = false;
        let mut switched_from = None;
        while let Some(live) = run.cluster.get(object, Extent::Whole).await? {
            let crd = Crd(&live);
            let retiring = crd_update::retiring_versions(crd, wanted);
            let versions = match next_step(crd, wanted) {
                // Even with no version to drop, the CRD needs its final stamp, or the next `pre` would write to it.
                MigrationStep::Done if has_begun => return self.apply_final_crd().await,
                MigrationStep::Done => break,
                MigrationStep::SwitchStorage if !self.objects_fit(crd, "storage is not switched").await? => break,
                MigrationStep::SwitchStorage => {
                    has_begun = true;
                    switched_from = Some(crd.storage_version().to_owned());
                    run.report.explain(object, format!("switching storage from {} to {target}", crd.storage_version()));
                    crd_update::versions_with(crd, "storage", |name| name == target)
                }
                MigrationStep::Rewrite => {
                    run.cluster.until_stored_at(&resource).await?;
                    // Check again, since another tool may have switched storage or a client may have set a field.
                    match self.objects_fit(crd, "no object is rewritten").await {
                        Ok(true) => {}
                        Err(failure) if failure.class != Class::Refused => return Err(failure),
                        refusal => {
                            if let Some(previous) = &switched_from {
                                self.switch_storage_back(previous).await?;
                            }
                            return refusal.map(drop);
                        }
                    }
                    run.report.explain(object, format_args!("rewriting every object at {target}"));
                    run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Storage).await?;
                    // During the rewrite, an object can only be stored at another version if the CRD's spec changes.
                    let now = run.cluster.get(object, Extent::Metadata).await?;
                    let is_same = |now: &Object| (now.uid(), now.generation()) == (live.uid(), live.generation());
                    if let Some(now) = now.filter(is_same) {
                        let trim = Action::MergeStatus(json!({"status": {"storedVersions": [target]}}));
                        run.write(object, Write::new(trim, Precondition::of(Some(&now)))).await?;
                    }
                    has_begun = true;
                    continue;
                }
                MigrationStep::StopServing => {
                    // Which old field became which new one can be observed only while the old version is served.
                    if crd.has_webhook() {
                        run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                    }
                    crd_update::versions_with(crd, "served", |name| crd.is_served(name) && !retiring.contains(&name))
                }
                MigrationStep::Drop => {
                    run.cluster.until_unserved(&resource, &retiring).await?;
                    run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                    run.report.explain(object, format_args!("dropping version {}", retiring.join(", ")));
                    return self.apply_final_crd().await;
                }
            };
            let write = Write::merge(json!({"spec": {"versions": versions}}), &live);
            run.write(object, write.with_reply(Extent::Metadata)).await?;
        }
        Ok(())
    }

    /// While the new version is the storage version, any client's write would erase what the rewrite would have erased.
    ///
    /// Only this run's own switch is undone. After an earlier one, objects may have fields that the old version lacks.
    async fn switch_storage_back(&self, previous: &str) -> Result<()> {
        let object = &self.definition.object;
        let target = self.wanted.storage_version();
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
    async fn apply_final_crd(&self) -> Result<()> {
        install_now(self.run, self.on_unsafe, vec![self.definition]).await
    }

    /// Checks that conversion works and that no object would lose data. Returns false if the CRD must stay as it is.
    ///
    /// `or_else` tells the user, in the warning or the refusal, which step is skipped.
    async fn objects_fit(&self, live: Crd<'_>, or_else: &str) -> Result<bool> {
        let (report, object) = (&self.run.report, &self.definition.object);
        let lost = conversion_check::survey(self.run, self.definition, live, self.wanted.storage_version()).await?;
        let way_on = "; add the field to the new version, convert it in a webhook, or remove it from those objects";
        let dangers: Vec<_> = lost.sentences(way_on).collect();
        if dangers.is_empty() {
            return Ok(true);
        }
        let lead = match self.on_unsafe {
            OnUnsafe::Refuse => {
                let finding = |danger| Finding::new(object, format!("unsafe, so {or_else}: {danger}"));
                return Err(decision::refusal(dangers.iter().map(finding).collect()));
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
        Ok(self.on_unsafe == OnUnsafe::Apply)
    }
}
