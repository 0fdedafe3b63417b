//! Points at a value in a file, so that a message can name its line.

use std::fmt::Display;

use serde_json::Value;

use super::{
    Source,
    go_template::has_helm_expression,
    outline::{Outline, PathStep},
};
use crate::{failure::Failure, warning::Warning};

#[derive(Clone, derive_more::Display)]
#[display("{}:{}", source.name, source.offset + self.line())]
pub struct Place<'a> {
    source: &'a Source,
    /// The line on which the document starts.
    document: u64,
    path: Vec<PathStep>,
}

impl<'a> Place<'a> {
    pub(super) fn document(source: &'a Source, line: u64) -> Self {
        Self { source, document: line, path: Vec::new() }
    }

    fn step(&self, step: PathStep) -> Self {
        let mut place = self.clone();
        place.path.push(step);
        place
    }

    pub fn key(&self, key: &str) -> Self {
        self.step(PathStep::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.step(PathStep::Index(index))
    }

    pub fn fail(&self, cause: impl Display, remedy: impl Display) -> Failure {
        self.source.fail(self.line(), cause, remedy)
    }

    pub fn warn(&self, reason: Warning, concern: impl Display) {
        reason.log(format_args!("{self}: {concern}"));
    }

    /// The first one-line string in `value`, which is at this place, that holds a Helm expression.
    pub fn helm_expression_in(&self, value: &Value) -> Option<Self> {
        // Tracking the place allocates for every value, so first check cheaply whether any expression is present.
        if !value.to_string().contains("{{") {
            return None;
        }
        match value {
            Value::String(text) => (has_helm_expression(text) && !text.contains('\n')).then(|| self.clone()),
            Value::Array(items) => {
                items.iter().enumerate().find_map(|(at, item)| self.index(at).helm_expression_in(item))
            }
            Value::Object(map) => map.iter().find_map(|(key, item)| self.key(key).helm_expression_in(item)),
            _ => None,
        }
    }

    fn line(&self) -> u64 {
        if self.path.is_empty() {
            return self.document;
        }
        self.source.outline.get_or_init(|| Outline::of(&self.source.text)).line(self.document, &self.path)
    }
}
