//! Works out what a change of a CRD's structural schema does to existing objects. No I/O.
//!
//! `e2e/tests/oracle.rs` checks these results against a real API server.

mod comparison;
mod effects;
mod slot;

pub use comparison::{Comparison, compare};
pub use effects::{Effect, effects};

#[cfg(test)]
mod tests;
