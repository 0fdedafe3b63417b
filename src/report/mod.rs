//! Records what a run did to each object, and prints that as text, JSON or a diff.

pub mod colour;
mod diff;
mod entries;
pub mod log;
pub mod output;
pub mod stream;
pub mod table;
pub mod text;

pub use entries::{Outcome, Report};
