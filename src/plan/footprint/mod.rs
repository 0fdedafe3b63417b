//! A plan's footprint: every object that it touches, what for, and in which phases.
//!
//! RBAC, protection from Helm, and what prune may take all follow from it. It is worked out from the
//! rows in `table`. The chart reads a generated copy of those rows, so neither has rules of its own.

mod entry;
pub mod row;
pub mod table;
mod uses;

pub use entry::Sources;
pub use row::{Phase, Verb};
pub use table::INVENTORY_SUFFIX;
pub use uses::{Footprint, RetiredKind, Subject};
