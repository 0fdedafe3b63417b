//! Runs a bounded number of requests concurrently, on one thread.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use crate::failure::{Failure, Result};

/// How many requests for small objects may be in flight at the same time.
pub const AT_ONCE: usize = 8;

/// Does `work` for each item, `at_once` at a time, and returns the results in order.
pub async fn each<I: IntoIterator, T>(
    items: I,
    at_once: usize,
    work: impl AsyncFn(I::Item) -> Result<T>,
) -> Result<Vec<T>> {
    let work = &work;
    let numbered = stream::iter(items).enumerate();
    let numbered = numbered.map(|(index, item)| async move { work(item).await.map(|result| (index, result)) });
    let mut results: Vec<(usize, T)> = numbered.buffer_unordered(at_once).try_collect().await?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Does `work` for each item of a stream, [`AT_ONCE`] at a time, without collecting the items in memory.
pub async fn for_each<T, E: Into<Failure>>(
    items: impl Stream<Item = Result<T, E>>,
    work: impl AsyncFn(T) -> Result<()>,
) -> Result<()> {
    items.map_err(Into::into).try_for_each_concurrent(AT_ONCE, |item| work(item)).await
}
