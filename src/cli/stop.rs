//! Stops the process's work when a signal arrives or the deadline passes.

use std::time::Duration;

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep_until},
};

/// The time that output gets even after a signal or the deadline, so that a stopped run can still say why.
pub const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Stop {
    // SIGTERM needs a handler, because a container's first process ignores any signal that it does not handle.
    terminate: Option<Signal>,
    interrupt: Option<Signal>,
    at: Instant,
}

pub enum Stopped {
    By(&'static str),
    Late,
}

impl Stop {
    pub fn listen(at: Instant) -> Self {
        Self { terminate: signal(SignalKind::terminate()).ok(), interrupt: signal(SignalKind::interrupt()).ok(), at }
    }

    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        let received = async |signal: &mut Option<Signal>| signal.as_mut()?.recv().await;
        let name = tokio::select! {
            biased;
            Some(()) = received(&mut self.terminate) => "SIGTERM",
            Some(()) = received(&mut self.interrupt) => "SIGINT",
            result = work => return Ok(result),
            () = sleep_until(self.at.max(Instant::now() + LAST_WORDS)) => return Err(Stopped::Late),
        };
        self.at = Instant::now();
        Err(Stopped::By(name))
    }
}
