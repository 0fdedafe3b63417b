//! Counts the objects that each effect of a CRD change applies to, and names a few of them.

use std::{collections::BTreeMap, fmt::Display};

use crate::{failure::joined, k8s::Object};

/// The affected objects, keyed by the effect, such as `drops .spec.size (v1)`.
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
            affected.examples.push(name_of(object));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A sentence for each effect. `relation`, such as "used by", comes before the objects, and `ending` after them.
    pub fn sentences(self, relation: &str, ending: &str) -> impl Iterator<Item = String> {
        self.0.into_iter().map(move |(effect, Affected { count, examples })| {
            format!(
                "it {effect}, {relation} {}{}{ending}",
                examples.join(", "),
                and_more_suffix(count - examples.len())
            )
        })
    }
}

pub fn name_of(object: &Object) -> String {
    format!("{}/{}", object.namespace(), object.name()).trim_start_matches('/').into()
}

pub fn list_first_few(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    joined(items.by_ref().take(5), ", ") + &and_more_suffix(items.count())
}

fn and_more_suffix(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}
