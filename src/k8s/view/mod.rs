//! Typed, read-only views of the shapes that Kubernetes fixes. No other code reads those shapes by key, so a misspelt
//! field does not compile. `tests/layers.rs` enforces that.

pub mod crd;
pub mod discovery;
pub mod field_set;
pub mod managed_fields;
pub mod object;
mod parse;
pub mod pod;
pub mod policy;
pub mod rbac;
pub mod service;
pub mod status;
pub mod webhook;
pub mod workload;
