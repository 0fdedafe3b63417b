//! Checks each plan against the rest of its chart, to find mistakes that would fail a release.
//!
//! A mistake that is certain to fail is an error. One that something outside the chart may fix is a warning.

mod certificates;
mod order;
mod owners;
mod permissions;
mod release;
mod size;
mod targets;
mod uninstall;
mod webhooks;

use release::LintContext;
pub use release::{Problem, Severity};

use super::{delivery::RenderedPlan, rendered::Chart};

pub fn check(chart: &Chart, plans: &[RenderedPlan]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for own in plans {
        let release = LintContext { chart, own, plans };
        for check in [
            targets::check,
            owners::check,
            certificates::check,
            webhooks::check,
            order::check,
            permissions::check,
            uninstall::check,
        ] {
            check(release, &mut problems);
        }
    }
    size::check(chart, plans, &mut problems);
    let mut distinct = Vec::new();
    for problem in problems {
        if !distinct.contains(&problem) {
            distinct.push(problem);
        }
    }
    distinct
}
