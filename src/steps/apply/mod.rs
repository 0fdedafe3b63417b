//! A stage's `apply`, and the removal of what stages applied.

mod adoption;
mod decision;
pub mod health;
mod helm_record;
mod inventory;
mod nulls;
mod remove;
mod stage;

pub use remove::{cleanup, prune};
pub use stage::stage;
