//! What every step works with: the cluster, and the report of what was done to it.

use serde_json::json;

use crate::{
    cluster::{Action, ApiError, Cluster, Extent, Fault, Matches, Mode, Precondition, RetryPolicy, Write},
    duration::GoDuration,
    failure::Result,
    k8s::{Object, ObjectRef, Selection, kinds, ownership, ownership::Protection},
    progress::Progress,
    report::{Outcome, Report},
};

pub struct Run {
    pub cluster: Cluster,
    pub report: Report,
}

/// How a guarded write ended, short of a failure.
pub enum Attempt {
    /// With the object as it was stored.
    Done(Option<Object>),
    /// The object had changed since it was read. Read it and decide again.
    Stale,
}

impl Run {
    pub fn progress(&self) -> &Progress {
        self.cluster.progress()
    }

    /// A kind that is not served has no objects. The log says so, since it may be misspelt.
    pub async fn select<'a>(&self, selection: &'a Selection, extent: Extent) -> Result<Matches<'a>, ApiError> {
        let matches = self.cluster.select(selection, extent).await?;
        if !matches.is_served {
            tracing::info!("{selection}: the API server does not serve this kind, so there are none");
        }
        Ok(matches)
    }

    /// Returns whether `work` was done within the limit. Every step can be cut short, as it can be killed.
    pub async fn give_up_after(
        &self,
        limit: Option<GoDuration>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let Some(limit) = limit else { return work.await.map(|()| true) };
        if let Ok(result) = tokio::time::timeout(limit.0, work).await {
            return result.map(|()| true);
        }
        let (step, late) = (self.progress().step(), self.progress().stragglers());
        let causes: String = late.iter().flat_map(|it| ["; ".into(), it.to_string()]).collect();
        tracing::warn!("{step}: gave up after {limit}, and skipped the rest of this stage{causes}");
        Ok(false)
    }

    /// Writes, and reports the outcome.
    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        self.write_with(RetryPolicy::UntilDeadline, object, write).await
    }

    pub async fn write_with(&self, retry: RetryPolicy, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        match self.cluster.with(retry).write(object, write).await {
            Ok(written) => {
                let outcome = match written.object {
                    None => Outcome::Deleted,
                    Some(_) if written.created => Outcome::Created,
                    Some(_) => Outcome::Configured,
                };
                tracing::debug!(
                    "{object} {outcome}{}",
                    if self.cluster.mode() == Mode::Preview { " (dry run)" } else { "" }
                );
                self.report.record(object, outcome);
                Ok(Attempt::Done(written.object))
            }
            Err(ApiError { fault: Fault::Conflict, .. }) => {
                tracing::debug!("{object} changed since it was read");
                // Enough to keep a conflict that never ends from becoming a busy loop.
                self.cluster.deadline().pause(std::time::Duration::from_millis(20)).await;
                Ok(Attempt::Stale)
            }
            Err(error) => Err(error),
        }
    }

    /// Keeps Helm, Argo CD and Flux from deleting the object. Returns its metadata as it is afterwards.
    pub async fn protect(
        &self,
        object: &ObjectRef,
        live: Option<Object>,
        protection: Protection,
    ) -> Result<Option<Object>, ApiError> {
        self.protect_with(RetryPolicy::UntilDeadline, object, live, protection).await
    }

    pub async fn protect_with(
        &self,
        retry: RetryPolicy,
        object: &ObjectRef,
        mut live: Option<Object>,
        protection: Protection,
    ) -> Result<Option<Object>, ApiError> {
        let is_due = |live: &&Object| {
            protection.is_due(live) && !(object.resource.is(&kinds::SECRET) && ownership::is_cert_managers(live))
        };
        while let Some(read) = live.as_ref().filter(is_due) {
            let patch = json!({"metadata": {"annotations": ownership::missing_keeps(Some(read))}});
            let write = Write::new(Action::Merge(patch), Precondition::of(Some(read))).replying(Extent::Metadata);
            if let Attempt::Done(written) = self.write_with(retry, object, write.by(ownership::KEEP_MANAGER)).await? {
                return Ok(written);
            }
            live = self.cluster.get(object, Extent::Metadata).await?;
        }
        Ok(live)
    }
}
