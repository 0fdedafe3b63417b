//! Charts as Helm loads them, and their renderings. No command here contacts a cluster or a server.

mod files;
mod parallel;
mod program;
mod setting;

pub use files::{ChartFiles, ChartFolder, Subchart};
pub use parallel::in_parallel;
pub use program::{HelmError, Renderer};
pub use setting::{Assignments, Setting, ValueKeys};
