//! Counts the objects that a change affects, and names a few of each.

use std::{collections::BTreeMap, fmt::Display};

use crate::{failure::joined, k8s::Object};

/// By what the change does, such as `drops .spec.size (v1)`.
#[derive(Default)]
pub struct Survey(BTreeMap<String, Affected>);

#[derive(Default)]
struct Affected {
    count: usize,
    examples: Vec<String>,
}

impl Survey {
    pub fn add(&mut self, effect: String, object: &Object) {
        let affected = self.0.entry(effect).or_default();
        affected.count += 1;
        if affected.examples.len() < 3 {
            affected.examples.push(format!("{}/{}", object.namespace(), object.name()).trim_start_matches('/').into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A sentence for each effect, with `ending` after it.
    pub fn described(self, ending: &str) -> impl Iterator<Item = String> {
        self.0.into_iter().map(move |(effect, Affected { count, examples })| {
            format!("it {effect}, used by {}{}{ending}", examples.join(", "), more(count - examples.len()))
        })
    }
}

pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    joined(items.by_ref().take(5), ", ") + &more(items.count())
}

fn more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}
