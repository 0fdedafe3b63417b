//! What a run did to each object, and how that is shown.

pub mod colour;
mod diff;
mod entries;
pub mod log;
pub mod output;
pub mod stream;
pub mod table;
pub mod text;

pub use entries::{Outcome, Report};
