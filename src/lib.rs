//! hookwright is a command-line program. The library exists for its `main`, and promises nothing else.
//!
//! `flow` has the whole of a run, and `docs/architecture.md` is the map.

#![forbid(unsafe_code)]
// Some helpers stand beside their types although only `workstation` calls them. The full build finds real dead code.
#![cfg_attr(not(feature = "workstation"), allow(dead_code, unused_imports))]

// Each group of modules may use only the groups that are listed below it.
mod cli;

#[cfg_attr(not(feature = "workstation"), path = "workstation/absent.rs")]
mod workstation;

mod flow;
mod status;

mod steps;

mod guards;

mod rbac;
mod recovery;
mod run;
mod stored;
mod webhook_server;

mod plan;
mod report;

mod cluster;
mod spire;
mod web;

mod concurrency;
mod deadline;
mod duration;
mod failure;
mod input;
mod k8s;
mod pki;
mod progress;
mod warning;

#[cfg(fuzzing)]
pub mod fuzz;

const USER_AGENT: &str = concat!("hookwright/", env!("CARGO_PKG_VERSION"));
/// The YAML parser recurses with large frames, up to the nesting limit. Stack pages that are unused cost no memory.
const PARSER_STACK: usize = 16 << 20;

/// Runs the command that the process's arguments name.
#[must_use]
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// Property tests run the same cases every time. `PROPTEST_CASES` asks for more of them.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x686f_6f6b);
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|count| count.parse().ok()).unwrap_or(cases);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
