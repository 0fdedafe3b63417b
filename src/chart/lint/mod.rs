//! Holds each plan against the rest of its chart, to find what would otherwise cost a failed release.
//!
//! What is certain to fail is an error. What something outside the chart may yet put right is a warning.

mod certificates;
mod order;
mod owners;
mod release;
mod rights;
mod size;
mod targets;
mod uninstall;
mod webhooks;

use release::Release;
pub use release::{Problem, Severity};

use super::{delivery::Delivered, rendered::Chart};

pub fn check(chart: &Chart, plans: &[Delivered]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for own in plans {
        let release = Release { chart, own, plans };
        for check in [
            targets::check,
            owners::check,
            certificates::check,
            webhooks::check,
            order::check,
            rights::check,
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
