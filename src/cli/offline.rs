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
        Chart, init,
        lint::{self, Problem, Severity},
    },
    failure::{Class, Failure, Finding, Result},
    k8s::Namespace,
    plan::footprint::Phase,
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
        Input::Plan(plan) => {
            let has_stages = |phase: &Phase| plan.stages_in(*phase).next().is_some();
            for phase in [Phase::Cleanup, Phase::PostCleanup].into_iter().filter(has_stages) {
                tracing::warn!(
                    "the stages of phase {phase} run only if the chart has jobs.{phase}.enabled, which is off by default"
                );
            }
            lint::late_text_sources(plan).chain(lint::deletes_own_namespace(plan)).collect()
        }
    };
    let (errors, warnings): (Vec<_>, Vec<_>) =
        problems.into_iter().partition(|problem| problem.severity == Severity::Error);
    for warning in &warnings {
        tracing::warn!("{warning}");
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

pub fn init(InitArgs { file, write }: &InitArgs, namespace: Option<Namespace>) -> Result<Answer> {
    let proposal = init::propose(&Chart::read(&given::read(file)?, namespace)?)?;
    let written = write.as_deref().map(|folder| init::write(&proposal, folder)).transpose()?.unwrap_or_default();
    let mut json = json!(proposal);
    json["written"] = json!(written);
    Ok(Answer { text: init::text(&proposal, &written), json })
}

pub fn completion(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hookwright", &mut script);
    String::from_utf8_lossy(&script).into()
}
