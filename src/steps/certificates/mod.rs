//! Certificates and CA injection.
//!
//! `reconcile` does the I/O. `observed` is what it has read. From that, `status` says where each certificate
//! stands, `rotation` what its next step is, and `trust` what each target should hold. `change` makes the writes.
//! `health` and `marks` serve the `status` command.

pub mod certgen;
mod change;
mod claims;
pub mod health;
pub mod marks;
mod observed;
mod reconcile;
mod reissue;
mod rotation;
mod status;
mod stored;
mod target;
mod trust;

pub use observed::Due;
pub use reconcile::{inject_during, prepare, reconcile, repair_bundles};

#[cfg(test)]
mod tests;
