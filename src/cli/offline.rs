//! The commands that only look at files.

use clap::CommandFactory;
use serde_json::{Value, json};

use super::{
    args::{Cli, InitArgs},
    given,
    given::Given,
};
use crate::{
    chart::{
        Chart, init, lint,
        lint::{Problem, Severity},
    },
    failure::{Class, Failure, Finding, Result},
    k8s::Namespace,
    plan::footprint::Phase,
};

/// A result, in each of the two formats.
pub struct Answer {
    pub text: String,
    pub json: Value,
}

/// Loading has made the checks of a plan by itself.
pub fn validate(given: &Given) -> Result<Answer> {
    let text = "the plan is valid\n".into();
    let (chart, plans) = match given {
        Given::Chart(chart, plans) => (chart, plans),
        Given::Plan(plan) => {
            for phase in
                [Phase::Cleanup, Phase::PostCleanup].into_iter().filter(|it| plan.stages_in(*it).next().is_some())
            {
                tracing::warn!(
                    "the stages of phase {phase} run only if the chart has jobs.{phase}.enabled, which is off by default"
                );
            }
            return Ok(Answer { text, json: json!({"valid": true}) });
        }
    };
    let (errors, warnings): (Vec<_>, Vec<_>) =
        lint::check(chart, plans).into_iter().partition(|it| it.severity == Severity::Error);
    for warning in &warnings {
        tracing::warn!("{warning}");
    }
    match &errors[..] {
        [] => Ok(Answer { text, json: json!({"valid": true, "warnings": warnings}) }),
        [Problem { object, cause, remedy, .. }] => Err(Failure::usage(object, cause, remedy)),
        _ => {
            let findings = errors.iter().map(|it| Finding::new(&it.object, format!("{}; {}", it.cause, it.remedy)));
            Err(Failure::new(Class::Usage, findings.collect(), "mend each, and validate again"))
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
