//! The mistakes that `validate` finds in a plan alone, although that plan loads.

use std::fmt::Display;

use serde::Serialize;

use super::Plan;
use crate::k8s::{ObjectRef, kinds};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(PartialEq, Serialize, derive_more::Display)]
#[display("{object}: {cause}. What to do: {remedy}")]
pub struct Problem {
    #[serde(skip)]
    pub severity: Severity,
    pub object: String,
    pub cause: String,
    pub remedy: String,
}

impl Severity {
    pub fn error_if(is_certain: bool) -> Self {
        if is_certain { Self::Error } else { Self::Warning }
    }

    pub fn at(self, object: impl Display, cause: impl Display, remedy: impl Display) -> Problem {
        Problem { severity: self, object: object.to_string(), cause: cause.to_string(), remedy: remedy.to_string() }
    }
}

pub fn check(plan: &Plan) -> Vec<Problem> {
    late_text_sources(plan).chain(deletes_own_namespace(plan)).collect()
}

/// Texts are written before the stages run, so a first install fails on a Secret that only a stage provides.
pub fn late_text_sources(plan: &Plan) -> impl Iterator<Item = Problem> {
    plan.late_text_sources().map(|(secret, source)| {
        let cause =
            format!("a text of {} refers to it, and a stage of post provides it only after that", secret.object.name);
        Severity::Error.at(source.short_name(), cause, "move it into `secrets` or `certificates`")
    })
}

/// Without a chart, the plan's namespace is only probably the one that its Jobs run in.
fn deletes_own_namespace(plan: &Plan) -> Option<Problem> {
    let home = ObjectRef::cluster_wide(kinds::NAMESPACE, plan.scope.namespace.clone());
    let mut targets =
        plan.stages.iter().flat_map(|stage| &stage.delete).filter_map(|deletion| deletion.target.selection.single());
    let cause = "a stage deletes the plan's own namespace, and with it any Job that runs the stage there";
    let problem =
        Severity::Warning.at(home.short_name(), cause, "delete the namespace after `helm uninstall` has finished");
    targets.any(|target| target.refers_to(&home)).then_some(problem)
}
