//! A rendered chart, which is the output of `helm template`. Nothing here needs a cluster.
//!
//! `rendered` parses the output, and `delivery` finds the plans in it.

pub mod admission;
pub mod delivery;
pub mod item;
pub mod pod;
pub mod rendered;
