//! The `validate` command, which only reads files and needs no cluster.

use serde_json::json;

use super::given::Input;
use crate::{
    failure::{Class, Failure, Finding, Result},
    plan::lint::{self, Problem, Severity},
    report::output::Answer,
    warning::Warning,
};

/// Loading has refused every plan that can never run. This finds what would fail only in some states of a release.
pub fn validate(given: &Input) -> Result<Answer> {
    let text = "the plan is valid\n".into();
    let problems = match given {
        Input::Chart(chart) => chart.problems(),
        Input::Plan(plan) => lint::check(plan),
    };
    let (errors, warnings): (Vec<_>, Vec<_>) =
        problems.into_iter().partition(|problem| problem.severity == Severity::Error);
    for warning in &warnings {
        Warning::PlanAdvice.log(format_args!("{warning}"));
    }
    match &errors[..] {
        [] if warnings.is_empty() && matches!(given, Input::Plan(_)) => {
            Ok(Answer { text, json: json!({"valid": true}) })
        }
        [] => Ok(Answer { text, json: json!({"valid": true, "warnings": warnings}) }),
        [Problem { object, cause, remedy, .. }] => Err(Failure::usage(object, cause, remedy)),
        _ => {
            let findings =
                errors.iter().map(|error| Finding::new(&error.object, format!("{}; {}", error.cause, error.remedy)));
            Err(Failure::new(Class::Usage, findings.collect(), "fix each problem, and validate again"))
        }
    }
}
