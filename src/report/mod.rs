//! What a run did to each object, and how that is shown.

mod diff;
mod entries;
pub mod log;
pub mod output;
pub mod stream;
pub mod text;

pub use entries::{Outcome, Report};
