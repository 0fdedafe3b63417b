//! Follows a command's progress through its phases, and records the outcome once the command has ended.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    cluster::Cluster,
    deadline::Deadline,
    failure::{Failure, joined},
    plan::footprint::Phase,
    report::log,
    stored::last_run::{RunLog, RunOutcome},
};

/// The record may be written after the run's own deadline, so it has one of its own.
const LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Recorder {
    /// Each phase that has begun, with the Secrets that it has left in place.
    begun: RefCell<BTreeMap<Phase, BTreeSet<String>>>,
}

impl Recorder {
    pub fn begin(&self, phase: Phase) {
        self.begun.borrow_mut().entry(phase).or_default();
    }

    pub fn note_secrets_of_pre(&self, secrets: BTreeSet<String>) {
        self.begun.borrow_mut().insert(Phase::Pre, secrets);
    }

    pub fn has_begun(&self) -> bool {
        !self.begun.borrow().is_empty()
    }

    /// The warnings and the failure go to the last phase that began, and each earlier phase is recorded as clean.
    pub async fn record(&self, cluster: &Cluster, run_log: &RunLog, failure: Option<(&Failure, &str)>) {
        let cluster = cluster.until(Deadline::after(LIMIT));
        let phases = self.begun.take();
        let last = phases.keys().last().copied();
        for (phase, secrets) in phases {
            let mut outcome = RunOutcome { secrets, ..RunOutcome::default() };
            if Some(phase) == last {
                outcome.warnings = log::warnings();
                outcome.failure = failure.map(|(failure, step)| {
                    let findings = log::clipped(&joined(&failure.findings, "; "));
                    let remedy = log::clipped(&failure.remedy);
                    format!("{step}: {findings}. What to do: {remedy}")
                });
            }
            run_log.record(&cluster, phase, outcome).await;
        }
    }
}
