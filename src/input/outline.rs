//! The line of every value in a file, so that a message can name one.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{split::split_documents, yaml};

#[derive(Clone, Debug, PartialEq)]
pub enum PathStep {
    Key(String),
    Index(usize),
}

/// A file's documents, keyed by their first line, each with the line offset of the part that it was parsed from.
pub struct Outline(BTreeMap<u64, (u64, Children)>);

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut documents = BTreeMap::new();
        for (lines_before, part) in split_documents(text) {
            for document in yaml::documents(part, DuplicateKeyPolicy::Error).unwrap_or_default() {
                documents.insert(lines_before + document.referenced.line(), (lines_before, document.value));
            }
        }
        Self(documents)
    }

    /// The line of the value at `path` in the document that starts on `line`, or else that of its nearest ancestor.
    pub fn line(&self, mut line: u64, path: &[PathStep]) -> u64 {
        let Some((lines_before, root)) = self.0.get(&line) else { return line };
        let mut children = root;
        for step in path {
            let Some((_, own_line, below)) = children.0.iter().find(|(own, ..)| own == step) else { break };
            line = lines_before + own_line;
            children = below;
        }
        line
    }
}

/// The keys of a map or the items of a list, each with its line and its own children.
#[derive(Default)]
struct Children(Vec<(PathStep, u64, Children)>);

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
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((PathStep::Index(self.0.len()), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, children)) = entries.next_entry::<Spanned<String>, _>()? {
            self.0.push((PathStep::Key(key.value), key.referenced.line(), children));
        }
        Ok(self)
    }
}
