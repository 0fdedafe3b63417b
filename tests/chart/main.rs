//! The chart's templates, `validate`, `init` and `prove`. These tests need Helm, but neither a cluster nor root.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, reason = "these are tests")]

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "shared with the cluster tests, which use the rest")]
mod support;

mod agreement;
mod consumers;
mod convert;
mod delivery;
mod implied;
mod lint;
mod merging;
mod mistakes;
mod mutations;
mod prove;
mod umbrellas;
mod values;
