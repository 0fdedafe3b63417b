//! A stage's `apply`, and the removal of what stages applied.

mod adoption;
mod decision;
pub mod health;
mod helm_record;
mod inventory;
mod managers;
mod nulls;
mod owner;
mod remove;
mod remover;
mod sharing;
mod signature;
mod stage;
#[cfg(test)]
mod tests;

pub use inventory::{refusal_if_not_owner, take_over_former_inventory};
pub use remove::{CleanupProgress, cleanup, cleanup_would_delete, prune};
#[cfg(fuzzing)]
pub use signature::Signature;
pub use stage::stage;
