//! The `status` command, which reports the current state of each certificate and each inventory.

mod releases;
mod search;
mod sought;
mod summary;
#[cfg(test)]
mod tests;
mod text;

pub use search::search;
pub use sought::Sought;
pub use summary::{Status, Subjects};
pub use text::text;

pub use crate::steps::certificates::health::Checks;
