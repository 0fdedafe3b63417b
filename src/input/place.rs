//! Points at a value in a file, so that a message can name its line.

use std::{fmt, fmt::Display};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{Source, yaml};
use crate::failure::Failure;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone)]
pub struct Place<'a> {
    source: &'a Source,
    /// The line on which the document starts.
    document: u64,
    path: Vec<Step>,
}

impl<'a> Place<'a> {
    pub(super) fn document(source: &'a Source, line: u64) -> Self {
        Self { source, document: line, path: Vec::new() }
    }

    pub fn step(&self, step: Step) -> Self {
        let mut place = self.clone();
        place.path.push(step);
        place
    }

    pub fn key(&self, key: &str) -> Self {
        self.step(Step::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.step(Step::Index(index))
    }

    pub fn fail(&self, cause: impl Display, remedy: impl Display) -> Failure {
        self.source.fail(self.line(), cause, remedy)
    }

    pub fn warn(&self, concern: impl Display) {
        tracing::warn!("{self}: {concern}");
    }

    /// The first one-line string in `value`, which is at this place, that holds a Helm expression.
    pub fn helm_expression_in(&self, value: &Value) -> Option<Self> {
        fn reversed_path(value: &Value) -> Option<Vec<Step>> {
            let (step, mut path) = match value {
                Value::String(text) => return (has_helm_expression(text) && !text.contains('\n')).then(Vec::new),
                Value::Array(items) => {
                    items.iter().enumerate().find_map(|(i, item)| reversed_path(item).map(|p| (Step::Index(i), p)))?
                }
                Value::Object(map) => {
                    map.iter().find_map(|(key, item)| reversed_path(item).map(|p| (Step::Key(key.clone()), p)))?
                }
                _ => return None,
            };
            path.push(step);
            Some(path)
        }
        Some(reversed_path(value)?.into_iter().rev().fold(self.clone(), |place, step| place.step(step)))
    }

    /// The line of the value, or of its nearest ancestor where the value itself is absent.
    fn line(&self) -> u64 {
        if self.path.is_empty() {
            return self.document;
        }
        let outline = self.source.outline.get_or_init(|| {
            let outlines = |(before, part)| {
                yaml::documents(part, DuplicateKeyPolicy::Error)
                    .unwrap_or_default()
                    .into_iter()
                    .map(move |node| (before, Outline::new(node)))
            };
            yaml::parts(&self.source.text).flat_map(outlines).collect()
        });
        let Ok(found) = outline.binary_search_by_key(&self.document, |(before, document)| before + document.line)
        else {
            return self.document;
        };
        let (before, mut node) = (outline[found].0, &outline[found].1);
        for step in &self.path {
            let Some((_, child)) = node.children.0.iter().find(|(key, _)| key == step) else { break };
            node = child;
        }
        before + node.line
    }
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.source.offset + self.line())
    }
}

/// Whether the text has an action that belongs to Helm, as opposed to SPIRE's or Prometheus's templates.
pub fn has_helm_expression(text: &str) -> bool {
    const MARKS: [&str; 7] = [".Values", ".Release.", ".Chart.", ".Capabilities.", ".Files.", "include \"", "toYaml "];
    text.split("{{").skip(1).any(|rest| {
        let action = rest.split("}}").next().unwrap_or(rest);
        MARKS.iter().any(|mark| action.contains(mark))
    })
}

/// A document's shape, with a line for each node.
pub struct Outline {
    line: u64,
    children: Children,
}

impl Outline {
    fn new(node: Spanned<Children>) -> Self {
        Self { line: node.referenced.line(), children: node.value }
    }
}

#[derive(Default)]
struct Children(Vec<(Step, Outline)>);

impl<'de> Deserialize<'de> for Children {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! childless {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> de::Visitor<'de> for Children {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    childless!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((Step::Index(self.0.len()), Outline::new(item)));
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, children)) = entries.next_entry::<Spanned<String>, _>()? {
            self.0.push((Step::Key(key.value), Outline { line: key.referenced.line(), children }));
        }
        Ok(self)
    }
}
