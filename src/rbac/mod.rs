//! Turns a plan's footprint into the smallest roles that allow it.

mod roles;

pub use roles::{Roles, unresolved_kinds};
