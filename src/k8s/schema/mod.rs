//! What a change of structural schema does to objects. No I/O.
//!
//! `e2e/tests/oracle.rs` holds the verdicts equal to what a real API server does.

mod comparison;
mod effects;
mod slot;

pub use comparison::{Comparison, compare};
pub use effects::{Effect, effects};

#[cfg(test)]
mod tests;
