//! From a plan's footprint to the least roles that grant it.

#[cfg(test)]
mod chart;
mod roles;

pub use roles::{Roles, unresolved_kinds};
