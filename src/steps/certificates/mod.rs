//! Certificates and CA injection.
//!
//! `reconcile` does the I/O, and `observed` holds what it has read. `status` decides whether a certificate needs a
//! reissue, `rotation` picks the next step, and `trust` decides each target's bundle. `change` builds the writes.
//! `health` and `marks` serve the `status` command, and `request` and `retirement` serve `rotate`.

pub mod certgen;
mod change;
mod claims;
pub mod health;
pub mod marks;
mod observed;
mod reconcile;
mod reissue;
mod request;
mod retirement;
mod rotation;
mod status;
mod stored;
mod target;
mod trust;

pub use observed::DueTargets;
pub use reconcile::{inject_during, prepare, reconcile, repair_bundles};
pub use request::RotationRequest;

#[cfg(test)]
mod tests;
