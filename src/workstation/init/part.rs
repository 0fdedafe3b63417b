//! A part of a conversion, which is made whole or not at all.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::edit::Edit;
use crate::{
    k8s::Resource,
    workstation::{helm::ValueKeys, template::Scope},
};

#[derive(Clone, Default)]
pub struct Part {
    pub description: String,
    /// The changes to each template, by its index. Those to a dependency's go into a copy.
    pub edits: BTreeMap<usize, Vec<Edit>>,
    /// The code of dependencies that the chart gets a copy of, because it has to change.
    pub copied: BTreeSet<Scope>,
    /// The chart's own code that prints a marker, itself or through other definitions.
    pub marked: BTreeSet<Scope>,
    /// Entries of the plan's `certificates`, and of its `stages`, as lines of a template.
    pub certificates: String,
    pub stages: String,
    /// What the plan's Jobs take over from each replaced Job.
    pub job_values: Vec<JobValues>,
    /// The templates that the plan includes by name.
    pub templates: BTreeSet<usize>,
    pub generated_keys: BTreeSet<String>,
    pub staged_kinds: BTreeSet<Resource>,
    pub crd_folders: Option<CrdSwitch>,
    /// If the part is a dependency's, the names of the objects that the dependency must stop rendering.
    pub dependency: Option<DependencyWork>,
    pub switch: Option<Switch>,
    /// What changes for the chart's users.
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct JobValues {
    pub plain: String,
    /// The same under the conditions of the Job.
    pub guarded: String,
}

#[derive(Clone)]
pub enum CrdSwitch {
    Expression(String),
    /// Actions that set the variable `$upgradesCRDs`.
    Statements(String),
}

#[derive(Clone)]
pub struct DependencyWork {
    /// One of the dependency's templates.
    pub file: usize,
    pub objects: BTreeSet<String>,
    pub kind: WorkKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WorkKind {
    Secrets,
    Certgen,
    Crds,
}

/// The value of a dependency that stops the dependency from rendering what the plan takes over.
#[derive(Clone)]
pub struct Switch {
    pub dependency: ValueKeys,
    /// The keys within the dependency's own values.
    pub value: ValueKeys,
    pub original: Value,
    pub converted: Value,
}

impl Switch {
    pub fn keys(&self) -> ValueKeys {
        ValueKeys([&self.dependency.0[..], &self.value.0].concat())
    }

    /// The header of a branch, in the dependency's context, that holds while the dependency leaves the work to the plan.
    pub fn header(&self) -> String {
        let is_path = self.value.0.iter().all(|key| key.chars().all(|c| c.is_ascii_alphanumeric()));
        let keys = crate::failure::joined(self.value.0.iter().map(|key| format!("{key:?}")), " ");
        let value = if is_path { format!(".Values.{}", self.value) } else { format!("(index .Values {keys})") };
        match &self.converted {
            Value::Bool(true) => format!("if {value}"),
            Value::Bool(false) => format!("if not {value}"),
            other => format!("if eq (toString {value}) {other}"),
        }
    }
}

impl Part {
    pub fn named(description: String) -> Self {
        Self { description, ..Self::default() }
    }

    pub fn edit(&mut self, file: usize, edits: impl IntoIterator<Item = Edit>) {
        self.edits.entry(file).or_default().extend(edits);
    }
}

#[derive(Default)]
pub struct Choice {
    /// A part comes after those that it may need.
    pub parts: Vec<Part>,
    /// What is not converted, each with its reason.
    pub left: Vec<String>,
}

impl Choice {
    pub fn leave(&mut self, part: &Part, reason: impl std::fmt::Display) {
        let text = format!("{}: {reason}", part.description);
        tracing::info!("leaving {text}");
        self.left.push(text);
    }

    /// Keeps a part whose draft has succeeded.
    pub fn offer(&mut self, part: Part, draft: Result<(), String>) {
        match draft {
            Ok(()) => self.parts.push(part),
            Err(reason) => self.leave(&part, reason),
        }
    }
}
