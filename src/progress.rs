//! What a run is doing: its step, and what it is waiting for.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::Display,
    time::Duration,
};

use tokio::time::Instant;

use crate::failure::Finding;

/// A wait that stays the same is mentioned this often, so that its log shows it to be alive.
const REMINDER: Duration = Duration::from_secs(15);
/// A wait that is over this soon is not worth a line.
const UNREMARKABLE: Duration = Duration::from_millis(250);
/// Some causes differ every time, by a port number for example.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Progress {
    requests: Cell<u32>,
    step: RefCell<String>,
    waits: RefCell<BTreeMap<String, Waiting>>,
}

struct Waiting {
    cause: String,
    since: Instant,
    logged: Option<(String, Instant)>,
}

impl Progress {
    pub fn count_request(&self) {
        self.requests.set(self.requests.get().wrapping_add(1));
    }

    pub fn requests(&self) -> u32 {
        self.requests.get()
    }

    pub fn enter(&self, step: impl Display) {
        tracing::debug!("step: {step}");
        self.step.replace(step.to_string());
        self.waits.borrow_mut().clear();
    }

    pub fn step(&self) -> String {
        self.step.borrow().clone()
    }

    /// Records why `object` holds the run up, and logs it if that is news or is due a reminder.
    pub fn waiting(&self, object: impl Display, cause: impl Display) {
        let (object, cause) = (object.to_string(), cause.to_string());
        let mut waits = self.waits.borrow_mut();
        let wait = waits.entry(object.clone()).or_insert(Waiting {
            cause: String::new(),
            since: Instant::now(),
            logged: None,
        });
        let is_due = |(said, at): &(String, Instant)| at.elapsed() >= if *said == cause { REMINDER } else { QUIET };
        if wait.since.elapsed() >= UNREMARKABLE && wait.logged.as_ref().is_none_or(is_due) {
            tracing::info!("waiting for {object}: {cause}");
            wait.logged = Some((cause.clone(), Instant::now()));
        }
        wait.cause = cause;
    }

    /// As [`Self::waiting`], for a wait that is known to be long, and so is logged at once.
    pub fn expect_wait(&self, object: impl Display, cause: impl Display) {
        tracing::info!("waiting for {object}: {cause}");
        self.waiting(object, cause);
    }

    /// Returns whether the log has told of this wait.
    pub fn stop_waiting(&self, object: impl Display) -> bool {
        let mut waits = self.waits.borrow_mut();
        !waits.is_empty() && waits.remove(&object.to_string()).is_some_and(|wait| wait.logged.is_some())
    }

    /// Everything that is awaited now, with the last thing seen of it.
    pub fn stragglers(&self) -> Vec<Finding> {
        self.waits.borrow().iter().map(|(object, wait)| Finding::new(object, &wait.cause)).collect()
    }
}
