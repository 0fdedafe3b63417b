//! Certificates and CA injection.

pub mod certgen;
mod change;
mod observed;
mod reconcile;
mod reissue;
mod rotation;
mod status;
mod stored;
mod target;

pub use observed::Due;
pub use reconcile::{Options, inject_during, reconcile};

#[cfg(test)]
mod tests;
