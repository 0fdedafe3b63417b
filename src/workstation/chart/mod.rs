//! A rendered chart, which is the output of `helm template`. Nothing here needs a cluster.
//!
//! `rendered` parses the output, and `delivery` finds the plans in it.

pub mod delivery;
pub mod exemption;
pub mod item;
pub mod pod;
pub mod rendered;
