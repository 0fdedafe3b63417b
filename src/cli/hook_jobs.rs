//! What a command does only as one of the chart's Jobs.

use std::time::Duration;

use super::{args::PlanOfReleaseArgs, given::WithoutPlan, session::Session};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, Mode, RetryPolicy},
    deadline::Deadline,
    failure::{Class, Failure, Result},
    flow,
    plan::{Operation, Plan, ReleaseArgs},
    run::Run,
    steps::hooks,
    warning::Warning,
};

/// These requests may come after the run's own deadline, so they have one of their own.
const LIMIT: Duration = Duration::from_secs(5);

impl Session<'_> {
    pub(super) async fn early(&self, PlanOfReleaseArgs { plan, release }: PlanOfReleaseArgs) -> Result<()> {
        let (mut given, run) = self.prepare(plan, WithoutPlan::Fail, Mode::Persist).await?;
        let [plan] = &mut given.plans()[..] else { return Ok(()) };
        plan.release.add(&release);
        plan.operation = Operation::Early;
        if hooks::holds_its_roles(&run.cluster, &release).await {
            let lookout = run.cluster.beside();
            tokio::select! {
                result = Box::pin(flow::early(run, plan)) => return result,
                () = hooks::until_revoked(&lookout, &release) => {}
            }
        }
        tracing::info!("this Job's roles are gone, so another Job has taken over, or this release runs no hooks");
        Ok(())
    }

    /// The last thing that the early Job does, whatever its result.
    pub(super) async fn give_up_permissions(&self, release: &ReleaseArgs) {
        if let Some(cluster) = self.after_the_run().map(|cluster| cluster.with(RetryPolicy::Optional))
            && hooks::holds_its_roles(&cluster, release).await
            && let Err(error) = hooks::revoke(&cluster, &release.revoke).await
        {
            Warning::AsRequested.log(format_args!("this Job's roles are left to the post Job: {error}"));
        }
    }

    /// When Helm's timeout ends first, Helm deletes the hook's account and leaves its Job running.
    pub(super) async fn explain_lost_account(&self, failure: Failure) -> Failure {
        let (Some(cluster), Some(record), Class::Refused) = (self.after_the_run(), self.chart_record(), failure.class)
        else {
            return failure;
        };
        match cluster.with(RetryPolicy::Never).get(&record.config_map, Extent::Metadata).await {
            Err(ApiError { fault: Fault::Unauthorized, .. }) => Failure {
                class: Class::Deadline,
                remedy: "this Job's account has been deleted, which Helm does when its own timeout ends first. Fix what the \
                    Job was waiting for, or give Helm a longer --timeout than the Job's `timeout`"
                    .into(),
                ..failure
            },
            _ => failure,
        }
    }

    /// An ordinary Job is also created by a rollback, which only the record of earlier revisions can show.
    pub(super) async fn is_repeated(&self, run: &Run, plan: &Plan) -> bool {
        match (self.chart_record(), plan.release.once_in) {
            (Some(record), Some(revision)) => !record.begin_revision(&run.cluster, revision).await,
            _ => false,
        }
    }

    fn after_the_run(&self) -> Option<Cluster> {
        Some(self.connected()?.cluster.until(Deadline::after(LIMIT)))
    }
}
