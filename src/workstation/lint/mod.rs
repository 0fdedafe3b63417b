//! Checks each plan against the rest of its chart, to find mistakes that would fail a release.
//!
//! A mistake that is certain to fail is an error. One that something outside the chart may fix is a warning.

mod certificates;
mod drift;
mod order;
mod owners;
mod permissions;
mod release;
mod size;
mod startup;
mod targets;
mod twins;
mod uninstall;
mod webhooks;

use std::collections::BTreeSet;

use release::LintContext;
pub use size::{LIMIT as RELEASE_LIMIT, stored_size};

use super::chart::{delivery::RenderedPlan, rendered::Chart};
use crate::plan::lint::Problem;

pub fn check(chart: &Chart, plans: &[RenderedPlan]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for own in plans {
        let release = LintContext { chart, own, plans };
        targets::check(release, &mut problems);
        owners::check(release, &mut problems);
        certificates::check(release, &mut problems);
        webhooks::check(release, &mut problems);
        order::check(release, &mut problems);
        permissions::check(release, &mut problems);
        uninstall::check(release, &mut problems);
        startup::check(release, &mut problems);
        drift::check(release, &mut problems);
    }
    twins::check(chart, &mut problems);
    size::check(chart, plans, &mut problems);
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.to_string()));
    problems
}
