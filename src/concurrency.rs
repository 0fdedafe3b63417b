//! Runs requests concurrently on one thread, within limits on their number and on the memory of their objects.

use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use crate::failure::{Failure, Result};

/// How many requests for small objects may be in flight at the same time.
pub const AT_ONCE: usize = 8;
/// How much memory the objects in flight may take together. The work on each holds two or three copies of it.
const BYTES_AT_ONCE: u32 = 8 << 20;

/// Makes work wait until its object fits in memory. An object that is larger than the whole budget goes alone.
pub struct MemoryBudget(Semaphore);

impl Default for MemoryBudget {
    fn default() -> Self {
        Self(Semaphore::new(BYTES_AT_ONCE as usize))
    }
}

impl MemoryBudget {
    /// The bytes stay reserved until the result is dropped.
    pub async fn reserve(&self, bytes: usize) -> impl Sized {
        self.0.acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX).min(BYTES_AT_ONCE)).await
    }
}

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

/// Does `work` for each item of a stream. The next item is read only once the budget has some room for it.
pub async fn for_each<T, E: Into<Failure>>(
    items: impl Stream<Item = Result<T, E>>,
    memory: impl Fn(&T) -> usize,
    work: impl AsyncFn(T) -> Result<()>,
) -> Result<()> {
    let budget = MemoryBudget::default();
    let items = pin!(items.map_err(Into::into));
    let admitted = stream::try_unfold(items, async |mut items| {
        drop(budget.reserve(1).await);
        let Some(item) = items.try_next().await? else { return Ok(None) };
        Ok(Some(((budget.reserve(memory(&item)).await, item), items)))
    });
    admitted.try_for_each_concurrent(AT_ONCE, async |(_reservation, item)| work(item).await).await
}
