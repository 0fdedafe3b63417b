//! The commands that only read files, and need no cluster.

use clap::CommandFactory;
use serde_json::{Value, json};

use super::{
    args::{Cli, InitArgs},
    given,
    given::Input,
};
use crate::{
    chart::{
        Chart,
        init::{self, ConversionRequest, Dependency},
        lint::{self, Problem, Severity},
    },
    failure::{Class, Failure, Finding, Result},
    k8s::Namespace,
    warning::Warning,
};

/// A command's result, as text and as JSON.
pub struct Answer {
    pub text: String,
    pub json: Value,
}

/// Loading has refused every plan that can never run. This finds what would fail only in some states of a release.
pub fn validate(given: &Input) -> Result<Answer> {
    let text = "the plan is valid\n".into();
    let problems = match given {
        Input::Chart(chart, plans) => lint::check(chart, plans),
        Input::Plan(plan) => lint::late_text_sources(plan).chain(lint::deletes_own_namespace(plan)).collect(),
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

pub fn init(InitArgs { chart, values, write, file }: &InitArgs, mut namespace: Option<Namespace>) -> Result<Answer> {
    let rendered = file.as_deref().map(|file| Chart::read(&given::read(file)?, namespace.clone())).transpose()?;
    let misuse = |cause| Err(Failure::usage("the arguments", cause, "write `hookwright init CHART [--write]`"));
    let folder = match (chart, write.as_ref().and_then(Option::as_ref), &rendered) {
        (Some(_), Some(_), _) => return misuse("two charts are named"),
        (Some(folder), None, _) | (None, Some(folder), _) => folder,
        (None, None, Some(rendered)) if write.is_none() && values.is_empty() => {
            let proposal = init::propose(rendered)?;
            let mut json = json!(proposal);
            json["written"] = json!([]);
            return Ok(Answer { text: init::text(&proposal), json });
        }
        (None, None, _) => return misuse("--write and --values need the chart's folder"),
    };
    let dependency = if rendered.is_some() { Dependency::LeftToTheUser } else { Dependency::Copied };
    namespace = namespace.or(rendered.map(|rendered| rendered.namespace));
    let summary = init::convert(&ConversionRequest { folder, values, namespace, dependency, writes: write.is_some() })?;
    Ok(Answer { text: summary.text(), json: json!(summary) })
}

pub fn completion(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hookwright", &mut script);
    String::from_utf8_lossy(&script).into()
}
