//! Tests on a real API server, with real Helm. `e2e/test` starts the cluster and runs them inside it.
//! A plain `cargo test` reports them as ignored.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr, reason = "these are tests")]

#[path = "../standin/server.rs"]
mod server;
mod support;

mod adoption;
mod alone;
mod applying;
mod causes;
mod certgen;
mod certificates;
mod chains;
mod changes;
mod chart;
mod clients;
mod compatibility;
mod crds;
mod day_two;
mod deferred;
mod examples;
mod faults;
mod gitops;
mod given;
mod guides;
mod image;
mod incidents;
mod installers;
mod judges;
mod kubeconfigs;
mod leaving;
mod lost_secrets;
mod migration;
mod moving;
mod neighbours;
mod oracle;
mod previews;
mod prune;
mod recipes;
mod recovery;
mod reference;
mod releases;
mod retired;
mod revoked;
mod rights;
mod rotation;
mod secrets;
mod servers;
mod shared_crds;
mod sharing;
mod spire;
mod stages;
mod status;
mod supplied;
mod targets;
mod umbrellas;
mod uninstall;
mod unreadable;
mod unset;
mod waits;
mod writers;
