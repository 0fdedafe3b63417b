//! Turns a plan's footprint into the smallest roles that allow it.

#[cfg(test)]
mod chart;
mod roles;

pub use roles::{Roles, unresolved_kinds};
