//! The cluster as it would be after the writes that `diff` does not make. Steps cannot tell it from the real one.

mod cascade;
mod overlay;
mod predict;

pub use overlay::{Preview, Previewed};
