//! Analyses a rendered chart, which is the output of `helm template`. Nothing here needs a cluster.
//!
//! `rendered` parses the output, and `delivery` finds the plans in it. `lint` checks those plans against the rest of
//! the chart, and `init` proposes a plan for a chart that has none.

mod admission;
mod crd_files;
mod delivery;
pub mod init;
mod item;
pub mod lint;
mod origins;
mod pod;
mod rendered;

pub use crd_files::crd_files;
pub use delivery::{PLAN_KEY, RenderedPlan, is_plan, plans};
pub use rendered::Chart;
