//! Tracks and logs the step that a run is in, and the objects that the run is waiting for.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::Display,
    rc::Rc,
    time::Duration,
};

use tokio::time::Instant;

use crate::failure::Finding;

/// How often the log repeats a wait whose cause has not changed, to show that the run is still alive.
const REMINDER: Duration = Duration::from_secs(15);
/// A wait that ends within this time is not logged.
const UNREMARKABLE: Duration = Duration::from_millis(250);
/// The shortest gap between log lines for one wait. Some causes differ on every attempt, as by a port number.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Progress {
    requests: Cell<u32>,
    step: RefCell<String>,
    waits: RefCell<BTreeMap<String, Waiting>>,
    /// When each expected wait was last logged. A caller that pauses in a loop ends its wait after every pause.
    announced: RefCell<BTreeMap<String, Instant>>,
    /// Each request that was refused and is being retried holds a clone of this.
    refusals: Rc<()>,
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
        self.announced.borrow_mut().clear();
    }

    pub fn step(&self) -> String {
        self.step.borrow().clone()
    }

    /// Records why the run is waiting for `object`. Logs the cause if it has changed, or if a reminder is due.
    pub fn waiting(&self, object: impl Display, cause: impl Display) {
        let object = object.to_string();
        let cause = cause.to_string();
        let mut waits = self.waits.borrow_mut();
        let new = Waiting { cause: String::new(), since: Instant::now(), logged: None };
        let wait = waits.entry(object.clone()).or_insert(new);
        let is_due = |(said, at): &(String, Instant)| at.elapsed() >= if *said == cause { REMINDER } else { QUIET };
        if wait.since.elapsed() >= UNREMARKABLE && wait.logged.as_ref().is_none_or(is_due) {
            tracing::info!("waiting for {object}: {cause}");
            wait.logged = Some((cause.clone(), Instant::now()));
        }
        wait.cause = cause;
    }

    /// Like [`Self::waiting`], but logs at once, because the caller knows that the wait will be long.
    pub fn expect_wait(&self, object: impl Display, cause: impl Display) {
        let line = format!("waiting for {object}: {cause}");
        let mut announced = self.announced.borrow_mut();
        if announced.get(&line).is_none_or(|at| at.elapsed() >= REMINDER) {
            tracing::info!("{line}");
            announced.insert(line, Instant::now());
        }
        self.waiting(object, cause);
    }

    /// Ends the wait for `object`. Returns whether the wait was ever logged.
    pub fn stop_waiting(&self, object: impl Display) -> bool {
        let mut waits = self.waits.borrow_mut();
        !waits.is_empty() && waits.remove(&object.to_string()).is_some_and(|wait| wait.logged.is_some())
    }

    /// Marks a request as refused, for as long as the caller keeps the result and retries in case a cache is stale.
    pub fn retry_refusal(&self) -> impl Drop + use<> {
        self.refusals.clone()
    }

    pub fn is_retrying_a_refusal(&self) -> bool {
        Rc::strong_count(&self.refusals) > 1
    }

    /// The objects that the run is still waiting for, each with the last state that was seen.
    pub fn pending_waits(&self) -> Vec<Finding> {
        self.waits.borrow().iter().map(|(object, wait)| Finding::new(object, &wait.cause)).collect()
    }
}
