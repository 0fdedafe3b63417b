//! A preview of the cluster, with the writes that `diff` would make. Steps cannot tell it from the real cluster.

mod cascade;
mod overlay;
mod predict;

pub use overlay::{Preview, Previewed};
