//! Works out what a change of a CRD's structural schema does to existing objects. No I/O.
//!
//! `e2e/tests/oracle/` checks these results against a real API server.

mod comparison;
mod coverage;
mod effects;
mod slot;

pub use comparison::{Comparison, compare};
pub use coverage::{gaps, write_outline};
pub use effects::{Effect, effects, newly_required};

#[cfg(test)]
mod tests;
