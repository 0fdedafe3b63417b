//! A model test: random histories of a release, run with real Helm, the real chart and a real API server.
//!
//! `history` generates the steps, `site` carries them out, and `model` judges what happened. None of them uses any
//! code of the product. `docs/testing.md` lists the environment variables that choose the seeds.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, reason = "these are tests")]

#[path = "../standin/server.rs"]
mod server;
#[path = "../tests/support/mod.rs"]
#[allow(dead_code, reason = "shared with the cluster tests, which use the rest")]
mod support;

mod chart;
mod helms_part;
mod history;
mod jobs;
mod model;
mod obstacle;
mod owners;
mod play;
mod shrink;
mod site;
mod snapshot;
mod values;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use history::History;

/// How many histories run without `E2E_HISTORIES`, whatever the speed of the machine.
const DEFAULT_COUNT: u64 = 12;
/// Helm spends much of its time waiting, so more histories run at once than a small machine has cores.
const AT_ONCE: usize = 6;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
#[ignore = "needs the test cluster"]
fn no_history_of_a_release_loses_data_or_gets_stuck() {
    let first_seed = setting("E2E_HISTORY_SEED").unwrap_or(0);
    let count = setting("E2E_HISTORIES").unwrap_or(DEFAULT_COUNT);
    let may_start = |seed: u64| seed < first_seed + count;
    owners::install_crds();
    let (next_seed, outcomes) = (AtomicU64::new(first_seed), Mutex::new(BTreeMap::new()));
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = Some(next_seed.fetch_add(1, Ordering::Relaxed)).filter(|seed| may_start(*seed)) {
                    let outcome = play::play(&History::generate(seed));
                    match &outcome {
                        Ok(_) => eprintln!("seed {seed}: passed"),
                        Err(violation) => eprintln!("seed {seed}: {violation}"),
                    }
                    outcomes.lock().unwrap().insert(seed, outcome);
                }
            });
        }
    });

    let outcomes = outcomes.into_inner().unwrap();
    let mut tally: BTreeMap<&str, usize> = BTreeMap::new();
    for event in outcomes.values().flatten().flatten() {
        *tally.entry(event).or_default() += 1;
    }
    eprintln!("{} histories. What happened in those that passed: {tally:#?}", outcomes.len());
    let failures: Vec<_> =
        outcomes.iter().filter_map(|(seed, outcome)| Some((seed, outcome.as_ref().err()?))).collect();
    if let Some((seed, violation)) = failures.first() {
        let attempts = setting("E2E_SHRINK_ATTEMPTS").unwrap_or(40);
        let (shortest, violation) = shrink::shrink(History::generate(**seed), (*violation).clone(), attempts);
        panic!(
            "{} histories failed. To repeat the first: E2E_HISTORY_SEED={seed} E2E_HISTORIES=1 e2e/test no_history\n\
             It shrinks to:\n{shortest}{violation}",
            failures.len()
        );
    }
    // One history that is repeated by its seed need not contain a delete.
    let has_deleted = tally.contains_key("hookwright deleted an object");
    assert!(has_deleted || count == 1, "the histories never reached a delete");
}
