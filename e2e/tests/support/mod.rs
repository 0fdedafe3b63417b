//! The harness of the cluster tests: a namespace and an identity for each test, on top of `tests/support`.

pub mod api;
pub mod fixtures;
pub mod groups;
#[path = "../../../tests/support/mod.rs"]
#[allow(dead_code, reason = "shared with the tests that need no cluster, which use the rest")]
mod offline;
pub mod proxy;
pub mod webhook;
mod world;

use std::{thread, time::Duration};

pub use offline::*;
pub use world::World;

pub fn pause(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with e2e/test"))
}
