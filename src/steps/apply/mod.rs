//! A stage's `apply`, and the removal of what stages applied.

mod adoption;
mod decision;
mod evidence;
pub mod health;
mod helm_record;
mod inventory;
mod nulls;
mod owner;
mod remove;
mod remover;
mod rendered_twice;
mod sharing;
mod stage;
#[cfg(test)]
mod tests;

pub use inventory::{refusal_if_not_owner, take_over_former_inventory};
pub use remove::{CleanupProgress, cleanup, cleanup_would_delete, prune};
pub use rendered_twice::restore_charts_manifests;
pub use stage::stage;
