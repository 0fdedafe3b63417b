//! The deadline that all the steps of a run share.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Deadline {
    /// Certificates are checked as of this time, so that a run never renews a certificate that it has just issued.
    pub started_at: Timestamp,
    pub at: Instant,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { started_at: Timestamp::now(), at: Instant::now() + timeout }
    }

    pub fn remaining(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Sleeps, but not past the deadline. Returns whether any time is left.
    pub async fn pause(&self, duration: Duration) -> bool {
        tokio::time::sleep(duration.min(self.remaining())).await;
        !self.remaining().is_zero()
    }
}

/// Whether a piece of work that may be skipped was done in full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    Finished,
    Skipped,
}
