//! The context that every step gets: the cluster, and the report of what the run has done.

use std::{rc::Rc, time::Duration};

use serde_json::json;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, Matches, Mode, RetryPolicy, Write},
    deadline::Completion,
    duration::GoDuration,
    failure::Result,
    k8s::{Cascade, Object, ObjectRef, Selection, kinds, ownership, ownership::Protection},
    progress::Progress,
    report::{Outcome, Report},
    warning::Warning,
};

pub struct Run {
    pub cluster: Cluster,
    pub report: Rc<Report>,
}

/// The result of a write with a precondition, when that write did not fail.
pub enum Attempt {
    /// The write succeeded. This holds the object as the API server stored it.
    Done(Option<Object>),
    /// The object changed after it was read. The caller must read it again and make a new decision.
    Stale,
}

impl Run {
    pub fn progress(&self) -> &Progress {
        self.cluster.progress()
    }

    /// A run that reports to the same place, and has a step and waits of its own.
    pub fn beside(&self) -> Self {
        Self { cluster: self.cluster.beside(), report: self.report.clone() }
    }

    /// Selects objects. A kind that is not served has none, and that is logged because the kind may be misspelt.
    pub async fn select<'a>(&self, selection: &'a Selection, extent: Extent) -> Result<Matches<'a>, ApiError> {
        let matches = self.cluster.select(selection, extent).await?;
        if !matches.is_served {
            tracing::info!("{selection}: the API server does not serve this kind, so there are none");
        }
        Ok(matches)
    }

    /// Cancels `work` if it exceeds the limit. That is safe, because every step must survive a kill at any point.
    pub async fn give_up_after(
        &self,
        limit: Option<GoDuration>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Completion> {
        let Some(limit) = limit else { return work.await.map(|()| Completion::Finished) };
        let mut work = std::pin::pin!(work);
        let mut allowed = limit.0;
        // A refusal such as a 403 is retried for some seconds. It is no slowness, so its outcome is awaited.
        loop {
            if let Ok(result) = tokio::time::timeout(allowed, &mut work).await {
                return result.map(|()| Completion::Finished);
            }
            if !self.progress().is_retrying_a_refusal() {
                break;
            }
            allowed = Duration::from_millis(20);
        }
        let step = self.progress().step();
        let late = self.progress().pending_waits();
        let causes: String = late.iter().flat_map(|finding| ["; ".into(), finding.to_string()]).collect();
        Warning::AsRequested
            .log(format_args!("{step}: gave up after {limit}, and skipped the rest of this stage{causes}"));
        Ok(Completion::Skipped)
    }

    /// Makes the write, and records its outcome in the report.
    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        self.write_with(RetryPolicy::UntilDeadline, object, write).await
    }

    pub async fn write_with(&self, retry: RetryPolicy, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        let written = self.cluster.with(retry).write(object, write).await;
        let outcome = |created| if created { Outcome::Created } else { Outcome::Configured };
        self.record(object, written.map(|written| (outcome(written.created), Some(written.object)))).await
    }

    /// Makes `diff` show a change that a run would not make, with a note that says why. A real run does nothing here.
    pub async fn show_without_writing(
        &self,
        object: &ObjectRef,
        write: impl FnOnce(Option<&Object>) -> Write,
        note: &str,
    ) -> Result<(), ApiError> {
        if self.cluster.mode() == Mode::Preview {
            let live = self.cluster.get(object, Extent::Whole).await?;
            self.report.record(object, if live.is_some() { Outcome::Configured } else { Outcome::Created });
            self.report.explain(object, note);
            let write = write(live.as_ref());
            self.cluster.assume_written(object, live, write).await;
        }
        Ok(())
    }

    /// Deletes the object if it is still as it was read, and records that in the report.
    pub async fn delete(
        &self,
        retry: RetryPolicy,
        object: &ObjectRef,
        read: &Object,
        cascade: Cascade,
    ) -> Result<Attempt, ApiError> {
        let deleted = self.cluster.with(retry).delete(object, read, cascade).await;
        self.record(object, deleted.map(|()| (Outcome::Deleted, None))).await
    }

    async fn record(
        &self,
        object: &ObjectRef,
        result: Result<(Outcome, Option<Object>), ApiError>,
    ) -> Result<Attempt, ApiError> {
        match result {
            Ok((outcome, stored)) => {
                let note = if self.cluster.mode() == Mode::Preview { " (dry run)" } else { "" };
                tracing::debug!("{object} {outcome}{note}");
                self.report.record(object, outcome);
                Ok(Attempt::Done(stored))
            }
            Err(ApiError { fault: Fault::Conflict, .. }) => {
                tracing::debug!("{object} changed since it was read");
                // A short pause keeps an endless conflict from becoming a busy loop.
                self.cluster.deadline().pause(Duration::from_millis(20)).await;
                Ok(Attempt::Stale)
            }
            Err(error) => Err(error),
        }
    }

    /// Adds the annotations that stop Helm, Argo CD and Flux from deleting the object. Returns the updated metadata.
    pub async fn protect(
        &self,
        object: &ObjectRef,
        mut live: Option<Object>,
        protection: Protection,
    ) -> Result<Option<Object>, ApiError> {
        while let Some(read) = &live
            && !(object.resource.is(&kinds::SECRET) && ownership::is_managed_by_cert_manager(read))
            && let Some(annotations) = protection.missing_from(read)
        {
            let patch = json!({"metadata": {"annotations": annotations}});
            let write = Write::merge(patch, read).with_reply(Extent::Metadata).with_manager(ownership::KEEP_MANAGER);
            if let Attempt::Done(written) = self.write(object, write).await? {
                return Ok(written);
            }
            live = self.cluster.get(object, Extent::Metadata).await?;
        }
        Ok(live)
    }
}
