//! Moves a CRD's objects to its new storage version, and drops the old one.
//!
//! Each step is chosen from the live CRD alone, so any run can go on from where another stopped.

use serde_json::json;

use super::{conversion_check, decision, install::install_now};
use crate::{
    cluster::{Action, Extent, Precondition, RewriteGoal, Write},
    failure::{Finding, Result},
    k8s::{Crd, crd_update},
    plan::{Definition, OnUnsafe, Plan},
    report::Outcome,
    run::Run,
};

pub async fn migrate(run: &Run, plan: &Plan) -> Result<()> {
    for definition in plan.crds.iter().filter(|_| plan.migrate) {
        run.progress().enter("migration");
        let wanted = definition.body.value();
        Migration { run, definition, wanted: Crd(&wanted), on_unsafe: plan.on_unsafe }.carry_out().await?;
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Step {
    Done,
    SwitchStorage,
    Rewrite,
    /// A client that still writes the old version would put it back into `managedFields`.
    StopServing,
    Drop,
}

fn next_step(live: Crd, wanted: Crd) -> Step {
    let (target, retiring) = (wanted.storage_version(), crd_update::retiring_versions(live, wanted));
    if !live.is_served(target) || !crd_update::can_migrate(live, wanted) {
        Step::Done
    } else if live.storage_version() != target {
        Step::SwitchStorage
    } else if live.stored_versions().len() > 1 {
        Step::Rewrite
    } else if retiring.iter().any(|name| live.is_served(name)) {
        Step::StopServing
    } else if retiring.is_empty() {
        Step::Done
    } else {
        Step::Drop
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
    async fn carry_out(&self) -> Result<()> {
        let (Self { run, wanted, .. }, object) = (*self, &self.definition.object);
        let target = wanted.storage_version();
        let resource = self.definition.defines.resource.at(target);
        let mut has_begun = false;
        while let Some(live) = run.cluster.get(object, Extent::Whole).await? {
            let crd = Crd(&live);
            let retiring = crd_update::retiring_versions(crd, wanted);
            let versions = match next_step(crd, wanted) {
                // With no version to drop it still needs its stamp, or the next `pre` would write that.
                Step::Done if has_begun => return self.finish().await,
                Step::Done => break,
                Step::SwitchStorage if !self.objects_fit(crd, "storage is not switched").await? => break,
                Step::SwitchStorage => {
                    has_begun = true;
                    run.report
                        .explain(object, format_args!("switching storage from {} to {target}", crd.storage_version()));
                    crd_update::versions_with(crd, "storage", |name| name == target)
                }
                Step::Rewrite => {
                    run.cluster.until_stored_at(&resource).await?;
                    // Another tool may have switched storage with no check, or a client may have set a field since ours.
                    if !self.objects_fit(crd, "no object is rewritten").await? {
                        break;
                    }
                    run.report.explain(object, format_args!("rewriting every object at {target}"));
                    run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Storage).await?;
                    // Only a change of spec can have put objects at another version meanwhile.
                    let now = run.cluster.get(object, Extent::Metadata).await?;
                    if let Some(now) =
                        now.filter(|now| (now.uid(), now.generation()) == (live.uid(), live.generation()))
                    {
                        let trim = Action::MergeStatus(json!({"status": {"storedVersions": [target]}}));
                        run.write(object, Write::new(trim, Precondition::of(Some(&now)))).await?;
                    }
                    has_begun = true;
                    continue;
                }
                Step::StopServing => {
                    // Which field became which can be seen only while the old version is served.
                    if crd.has_webhook() {
                        run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                    }
                    crd_update::versions_with(crd, "served", |name| crd.is_served(name) && !retiring.contains(&name))
                }
                Step::Drop => {
                    run.cluster.until_unserved(&resource, &retiring).await?;
                    run.cluster.rewrite_all(&resource, crd, &retiring, RewriteGoal::Labels).await?;
                    run.report.explain(object, format_args!("dropping version {}", retiring.join(", ")));
                    return self.finish().await;
                }
            };
            let action = Action::Merge(json!({"spec": {"versions": versions}}));
            run.write(object, Write::new(action, Precondition::of(Some(&live))).replying(Extent::Metadata)).await?;
        }
        Ok(())
    }

    /// Applies the CRD as the plan has it, with every check that any other change gets.
    async fn finish(&self) -> Result<()> {
        install_now(self.run, self.on_unsafe, vec![self.definition]).await
    }

    /// Proves conversion, and that the new storage schema has room for every object. False means: keep.
    ///
    /// `or_else` is what a warning or a refusal says is left undone.
    async fn objects_fit(&self, live: Crd<'_>, or_else: &str) -> Result<bool> {
        let (report, object) = (&self.run.report, &self.definition.object);
        let conversion_check::Findings { lost, doubtful } =
            conversion_check::survey(self.run, self.definition, live, self.wanted.storage_version()).await?;
        doubtful.described("; see that the webhook carries it over").for_each(|it| report.warn(object, it));
        let way_on = "; add the field to the new version, convert it in a webhook, or remove it from those objects";
        let dangers: Vec<_> = lost.described(way_on).collect();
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
            report.warn(object, format_args!("{lead}: {danger}"));
        }
        Ok(self.on_unsafe == OnUnsafe::Apply)
    }
}
