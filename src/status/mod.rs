//! The `status` command, which reports the current state of each certificate and each inventory.

mod search;
mod summary;
#[cfg(test)]
mod tests;
mod text;

pub use search::search;
pub use summary::{Status, Subjects};
pub use text::text;
