//! Certificates and CA injection.
//!
//! `reconcile` does the I/O, and `observed` holds what it has read. `status` decides whether a certificate needs a
//! reissue, `rotation` picks the next step, and `trust` decides each target's bundle. `change` builds the writes.
//! `servers` asks whether an old CA is still in use, and `acceptance` whether a webhook will accept its certificate.
//! `lockout` asks whether a new webhook would keep its own CA from being injected.
//! `health`, `marks` and `probe` serve the `status` command, and `request`, `retirement`, `leak` and `search` serve `rotate`.

mod acceptance;
mod authorship;
pub mod certgen;
mod change;
mod claims;
pub mod health;
mod leak;
mod lockout;
pub mod marks;
mod observed;
mod probe;
mod reconcile;
mod reissue;
mod rendered_bundles;
mod request;
mod retirement;
mod rotation;
mod search;
mod servers;
mod status;
mod stored;
mod target;
mod trust;

pub use lockout::refuse_lockout;
pub use observed::DueTargets;
pub use reconcile::{Shortfalls, inject_during, prepare, reconcile, repair_bundles};
pub use rendered_bundles::{ReinjectArgs, reinject, share_rendered_bundles};
pub use request::{Rotation, RotationRequest};

#[cfg(test)]
mod tests;
