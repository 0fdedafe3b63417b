//! Runs one Helm on each core.

use std::{
    num::NonZero,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use crate::failure::Result;

const MOST_THREADS: usize = 8;

/// Does the work for each item, and returns the results in the items' order. No further item is begun after an error.
pub fn in_parallel<T: Sync, R: Send>(
    activity: &str,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return };
            if index.is_multiple_of(50) {
                tracing::info!("{activity}: {} of {}", index + 1, items.len());
            }
            // Loading a plan logs its warnings, which would be repeated for each rendering.
            let result = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || work(item));
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) {
            // If no thread can be started, this one does all the work.
            let _ = thread::Builder::new().stack_size(crate::PARSER_STACK).spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
