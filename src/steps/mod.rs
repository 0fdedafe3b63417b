//! One module for each thing that a plan can do. Each reads, decides in a pure function, and writes.
//!
//! No step imports another: `flow` puts them in order. None can tell `diff` from `run`.

pub mod apply;
pub mod certificates;
pub mod crds;
pub mod delete;
pub mod namespaces;
pub mod patch;
pub mod protect;
pub mod refuse;
pub mod secrets;
pub mod wait;
