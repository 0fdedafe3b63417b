//! A stage's `apply`, and the removal of what stages applied.

mod decision;
mod inventory;
mod remove;
mod stage;

pub use remove::{cleanup, prune};
pub use stage::stage;
