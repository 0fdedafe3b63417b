//! What every step works with: the cluster, and the report of what was done to it.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    clock::Clock,
    cluster::{ApiError, Cluster, Fault, Patience, Write},
    failure::Result,
    object::{Object, ObjectRef},
    report::{Outcome, Report},
};

/// Requests in flight for small objects.
pub const AT_ONCE: usize = 8;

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
    pub fn clock(&self) -> &Clock {
        self.cluster.clock()
    }

    /// Writes, and reports the outcome.
    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        self.write_with(Patience::Full, object, write).await
    }

    pub async fn write_with(&self, patience: Patience, object: &ObjectRef, write: Write) -> Result<Attempt, ApiError> {
        match self.cluster.with(patience).write(object, write).await {
            Ok(written) => {
                let outcome = match written.object {
                    None => Outcome::Deleted,
                    Some(_) if written.created => Outcome::Created,
                    Some(_) => Outcome::Configured,
                };
                tracing::debug!("{object} {outcome}");
                self.report.record(object, outcome);
                Ok(Attempt::Done(written.object))
            }
            Err(ApiError { fault: Fault::Conflict, .. }) => {
                tracing::debug!("{object} changed since it was read");
                // Enough to keep a conflict that never ends from becoming a busy loop.
                self.clock().pause(std::time::Duration::from_millis(20)).await;
                Ok(Attempt::Stale)
            }
            Err(error) => Err(error),
        }
    }
}

/// Does `work` for each item, `at_once` at a time, and returns the results in order.
pub async fn each<I: IntoIterator, T>(
    items: I,
    at_once: usize,
    work: impl AsyncFn(I::Item) -> Result<T>,
) -> Result<Vec<T>> {
    let work = &work;
    let numbered =
        stream::iter(items).enumerate().map(|(index, item)| async move { work(item).await.map(|it| (index, it)) });
    let mut results: Vec<(usize, T)> = numbered.buffer_unordered(at_once).try_collect().await?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
