//! A plan's footprint: every object that the plan touches, for which purpose, and in which phases.
//!
//! RBAC, the keep annotations and the limits of prune are all derived from the footprint, which is computed from the
//! rows in `table`. The chart reads a generated copy of those rows, and of those in `release_table`, so it has no
//! rules of its own.

mod entry;
pub mod release_table;
pub mod row;
pub mod table;
mod uses;

pub use entry::Sources;
pub use row::{Phase, Verb};
pub use table::INVENTORY_SUFFIX;
pub use uses::{Footprint, RetiredKind, UseSubject};
