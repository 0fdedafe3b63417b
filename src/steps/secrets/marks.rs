//! The annotations in which a generated Secret records where its values came from. No I/O.
//!
//! They hold only the names of keys, and never anything that is made from a value. They are stored in clusters, so
//! later versions must go on reading them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    k8s::{FIELD_MANAGER, Fields, ManagerEntry, Object, ownership},
    plan::{Secret, TemplateKeys},
};

const GIVEN: &str = "hookwright/given";
const KNOWN: &str = "hookwright/keys";
const TEMPLATES: &str = "hookwright/templates";
/// A random marker, which is there from the change of a value until the workloads have been restarted for it.
pub const RESTART: &str = "hookwright/restart";

/// Why hookwright may write a key again.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    Derived,
    Given,
}

/// Who wrote a key that the marks list.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Hookwright,
    /// The Secret has been restored from a backup, which loses the record of who wrote each key.
    Unknown,
    Other,
}

#[derive(Clone, Default)]
pub struct SecretMarks {
    derived: BTreeSet<String>,
    given: BTreeSet<String>,
    /// The keys that a plan has seen with a value, so that one which is missing later is known to be lost.
    pub known: BTreeSet<String>,
    /// What each `secretTemplate` has set. Two plans may share a Secret, so each entry goes by the names of its keys.
    templates: BTreeMap<String, TemplateKeys>,
    pub restart: Option<String>,
}

impl SecretMarks {
    pub fn read(live: Option<&Object>) -> Self {
        let text = |key| live.and_then(|live| live.annotation(key));
        let list = |key| text(key).unwrap_or_default().split_terminator(',').map(String::from).collect();
        Self {
            derived: list(ownership::DERIVED),
            given: list(GIVEN),
            known: list(KNOWN),
            templates: text(TEMPLATES).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            restart: text(RESTART).map(Into::into),
        }
    }

    pub fn provenance(&self, key: &str) -> Option<Provenance> {
        let given = self.given.contains(key).then_some(Provenance::Given);
        given.or(self.derived.contains(key).then_some(Provenance::Derived))
    }

    pub fn set_provenance(&mut self, key: &str, provenance: Option<Provenance>) {
        for (list, own) in [(&mut self.derived, Provenance::Derived), (&mut self.given, Provenance::Given)] {
            if provenance == Some(own) {
                list.insert(key.into())
            } else {
                list.remove(key)
            };
        }
    }

    /// Returns the merge patch of the Secret's metadata that `secretTemplate` asks for, and records what that sets.
    pub fn apply_template(&mut self, secret: &Secret, metadata: &Value) -> Value {
        let names: BTreeSet<_> = secret.keys.iter().map(|key| &*key.name).collect();
        let mut earlier = TemplateKeys::new();
        for (_, keys) in self.templates.extract_if(.., |owner, _| owner.split(',').any(|name| names.contains(name))) {
            for (field, set) in keys {
                earlier.entry(field).or_default().extend(set);
            }
        }
        let (patch, ours) = secret.template.patch(metadata, &earlier, false);
        if !ours.is_empty() {
            self.templates.insert(Vec::from_iter(names).join(","), ours);
        }
        patch
    }

    /// The annotations that differ from those of `before`, as a merge patch.
    pub fn changes_since(&self, before: &Self) -> Value {
        let pairs = self.annotations().into_iter().zip(before.annotations());
        pairs.filter(|(new, old)| new != old).map(|((key, text), _)| (key, text)).collect()
    }

    fn annotations(&self) -> [(&'static str, Option<String>); 5] {
        let list = |keys: &BTreeSet<String>| (!keys.is_empty()).then(|| Vec::from_iter(keys.clone()).join(","));
        [
            (ownership::DERIVED, list(&self.derived)),
            (GIVEN, list(&self.given)),
            (KNOWN, list(&self.known)),
            (TEMPLATES, (!self.templates.is_empty()).then(|| json!(self.templates).to_string())),
            (RESTART, self.restart.clone()),
        ]
    }
}

/// Earlier versions wrote the keys with another field manager.
pub fn is_our_entry(entry: &ManagerEntry) -> bool {
    [ownership::SECRETS_MANAGER, FIELD_MANAGER].contains(&&*entry.manager)
}

pub fn author(live: &Object, key: &str) -> Author {
    let entries = live.managed_fields();
    let owners = entries.owners_of_key(key);
    // Only a copy of the whole Secret makes another field manager the owner of these annotations.
    let is_restore = |entry: &ManagerEntry| [ownership::DERIVED, GIVEN].iter().any(|mark| entry.owns_annotation(mark));
    let is_copied = |entry: &&ManagerEntry| is_restore(entry) || entry.manager == "before-first-apply";
    if !owners.is_empty() && owners.iter().all(|entry| is_our_entry(entry)) {
        Author::Hookwright
    } else if owners.iter().all(is_copied) && live["data"].entries().any(|(name, _)| name == key) {
        Author::Unknown
    } else {
        Author::Other
    }
}
