//! One module for each thing that a plan can do. Each step reads, decides in a pure function, and then writes.
//!
//! No step imports another, because `flow` orders them. No step can tell `diff` from `run`.

pub mod apply;
pub mod certificates;
pub mod crds;
pub mod delete;
pub mod hooks;
pub mod namespaces;
pub mod patch;
pub mod protect;
pub mod refuse;
pub mod secrets;
pub mod targets;
pub mod wait;
