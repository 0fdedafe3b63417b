//! Waits by polling at a steady, bounded rate.
//!
//! A watch would need `list` and `watch` permissions on whole kinds, and cannot show that a webhook answers. There is
//! no back-off, so that a long wait ends as promptly as a short one.

use std::{collections::VecDeque, fmt::Display, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    deadline::Deadline,
    failure::{Class, Failure, Finding, Result, joined},
    progress::Progress,
};

/// Keeps a wait under ten requests a second, however many targets it has.
const PER_REQUEST: Duration = Duration::from_millis(108);
/// The first pauses are shorter, because many objects, such as a new CRD, are ready almost at once.
const FIRST_PAUSES_MS: [u64; 7] = [5, 5, 10, 10, 15, 25, 50];
/// How long a check may hang before a second check is started in parallel.
const HEDGE: Duration = Duration::from_millis(400);
const AT_ONCE: usize = 8;

#[derive(Debug, PartialEq)]
pub enum WaitStatus {
    Ready,
    /// The target is not ready yet. This describes its current state.
    Pending(String),
    /// The caller has stopped waiting for this target.
    Cancelled,
}

impl WaitStatus {
    pub fn pending(cause: impl Display) -> Self {
        Self::Pending(cause.to_string())
    }
}

/// Returns when `check` has found every target ready. At the deadline, it fails and lists those that are not.
///
/// Every target must become ready, so polling one of them often is enough. The others are polled in turn and less
/// often, to update the log and to notice a failure.
pub async fn until_ready<T: Display>(
    deadline: Deadline,
    progress: &Progress,
    targets: &[T],
    check: impl AsyncFn(&T) -> Result<WaitStatus>,
    remedy: &str,
) -> Result<()> {
    let look = async |target: &T| -> Result<bool> {
        let status = match with_hedging(async || check(target).await).await {
            // A transient error only means that the target is not ready yet.
            Err(Failure { class: Class::Deadline, findings, .. }) => {
                WaitStatus::Pending(joined(findings.iter().map(|finding| &finding.cause), "; "))
            }
            result => result?,
        };
        if let WaitStatus::Pending(cause) = &status {
            // If the deadline interrupted this check, keep the previous check's result, which says more.
            if !deadline.remaining().is_zero() {
                progress.waiting(target, cause);
            }
        } else if progress.stop_waiting(target) && status == WaitStatus::Ready {
            tracing::info!("{target} is ready");
        }
        Ok(!matches!(status, WaitStatus::Pending(_)))
    };
    let mut ready = vec![false; targets.len()];
    let wait = async {
        let mut first_look = stream::iter(targets).map(&look).buffered(AT_ONCE).enumerate();
        while let Some((index, status)) = first_look.next().await {
            ready[index] = status?;
        }
        let mut pending: VecDeque<_> = (0..targets.len()).filter(|index| !ready[*index]).collect();
        let mut pace = Pace::new(progress);
        while let Some(focus) = pending.pop_front() {
            for round in 1_u32.. {
                ready[focus] = look(&targets[focus]).await?;
                if ready[focus] {
                    break;
                }
                if let Some(other) = pending.pop_front_if(|_| round % 4 == 0) {
                    ready[other] = look(&targets[other]).await?;
                    pending.extend(Some(other).filter(|other| !ready[*other]));
                }
                pace.pause().await;
            }
        }
        Ok(())
    };
    if let Ok(result) = timeout_at(deadline.at, wait).await {
        return result;
    }
    let seen = progress.pending_waits();
    let stragglers = targets.iter().zip(ready).filter(|(_, ready)| !ready).map(|(target, _)| {
        let target = target.to_string();
        let last = seen.iter().find(|finding| finding.object == target).cloned();
        last.unwrap_or_else(|| Finding::new(target, "no answer before the deadline"))
    });
    Err(Failure::new(Class::Deadline, stragglers.collect(), remedy))
}

/// Runs `check`, and starts more checks in parallel while it hangs. A check whose packets are dropped waits for TCP's
/// back-off, whereas a new check sees a recovery at once. The first continues in case the peer is only slow.
async fn with_hedging(check: impl AsyncFn() -> Result<WaitStatus>) -> Result<WaitStatus> {
    let fresh = async {
        sleep(HEDGE).await;
        loop {
            let next = Instant::now() + HEDGE;
            if let Ok(Ok(WaitStatus::Ready)) = timeout(HEDGE, check()).await {
                return Ok(WaitStatus::Ready);
            }
            tokio::time::sleep_until(next).await;
        }
    };
    tokio::select! { biased; status = check() => status, status = fresh => status }
}

/// Sets the pause between polling rounds from the number of requests that recent rounds have made.
struct Pace<'a> {
    progress: &'a Progress,
    first: std::slice::Iter<'static, u64>,
    requests: u32,
    interval: Duration,
    last: Instant,
}

impl<'a> Pace<'a> {
    fn new(progress: &'a Progress) -> Self {
        let first = FIRST_PAUSES_MS.iter();
        let requests = progress.requests();
        Self { progress, first, requests, interval: PER_REQUEST, last: Instant::now() }
    }

    async fn pause(&mut self) {
        let made = self.progress.requests().wrapping_sub(self.requests).clamp(1, 10);
        self.interval = (self.interval * 3 + PER_REQUEST * made) / 4;
        tokio::time::sleep_until(self.last + self.first.next().map_or(self.interval, |ms| Duration::from_millis(*ms)))
            .await;
        self.requests = self.progress.requests();
        self.last = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each target is the second from which it is ready.
    async fn wait_for(deadline: Deadline, progress: &Progress, targets: &[u64], hangs: bool) -> Result<Duration> {
        let started = Instant::now();
        let check = async |from: &u64| {
            progress.count_request();
            if started.elapsed().as_secs() >= *from {
                return Ok(WaitStatus::Ready);
            }
            if hangs {
                sleep(Duration::from_secs(30)).await;
            }
            Ok(WaitStatus::pending(format!("not before {from}")))
        };
        until_ready(deadline, progress, targets, check, "be patient").await.map(|()| started.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_on_many_targets_ends_promptly_and_stays_under_ten_requests_a_second() {
        let (deadline, progress) = (Deadline::after(Duration::from_mins(4)), Progress::default());
        let took = wait_for(deadline, &progress, &[100, 200, 150, 199, 3], false).await.unwrap();
        assert!(took < Duration::from_millis(200_300));
        assert!(progress.requests() < 2_000, "{}", progress.requests());
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_that_hangs_does_not_hide_a_recovery() {
        let (deadline, progress) = (Deadline::after(Duration::from_mins(4)), Progress::default());
        let took = wait_for(deadline, &progress, &[7], true).await.unwrap();
        assert!(took < Duration::from_millis(7_500));
    }

    #[tokio::test(start_paused = true)]
    async fn the_deadline_lists_each_straggler_and_no_other() {
        let (deadline, progress) = (Deadline::after(Duration::from_secs(10)), Progress::default());
        let failure = wait_for(deadline, &progress, &[50, 2, 60], false).await.unwrap_err();
        assert_eq!(failure.class, Class::Deadline);
        assert_eq!(failure.findings, [Finding::new(50, "not before 50"), Finding::new(60, "not before 60")]);
    }
}
