//! `status`: each certificate and each inventory, as they are now.

mod search;
mod summary;
mod text;

pub use search::search;
pub use summary::{Status, Subjects};
pub use text::text;
