//! Tests against the real SPIRE, Flux, Argo CD, helmfile, cert-manager, Capsule and Gatekeeper. `e2e/systems` gives
//! each an empty cluster.
//!
//! A test's name must mention each system that it loads, which is how that script knows what it cannot run.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, reason = "these are tests")]

#[path = "../standin/server.rs"]
mod server;
#[path = "../tests/support/mod.rs"]
#[allow(dead_code, reason = "shared with the cluster tests, which use the rest")]
mod support;

mod git;
mod site;
mod workload;

mod argocd;
mod capsule;
mod cert_manager;
mod flux;
mod gatekeeper;
mod helmfile;
mod spire;
