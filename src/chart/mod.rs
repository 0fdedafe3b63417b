//! A rendered chart: the output of `helm template`. Nothing here needs a cluster.
//!
//! `rendered` reads it into items, and `pod` says what those refer to. `delivery` finds the plans in it.
//! `lint` holds those plans against the rest, and `init` proposes a plan where there is none.

mod admission;
mod delivery;
pub mod init;
mod item;
pub mod lint;
mod pod;
mod rendered;

pub use delivery::{Delivered, PLAN_KEY, is_plan, plans};
pub use rendered::Chart;
