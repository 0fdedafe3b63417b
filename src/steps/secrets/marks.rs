//! The annotations in which a generated Secret records where its values came from. No I/O.
//!
//! They hold only the names of keys, and never anything that is made from a value. They are stored in clusters, so
//! later versions must go on reading them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    k8s::{ManagerEntry, Object, ownership},
    plan::{Recipe, Secret, SecretKey, TemplateKeys, TextSegment, ValueSource},
    stored::migrate,
};

const GIVEN: &str = "hookwright/given";
pub const KNOWN: &str = "hookwright/keys";
const LAYOUTS: &str = "hookwright/layouts";
const GIVERS: &str = "hookwright/givers";
const TEMPLATES: &str = "hookwright/templates";
/// A random marker, which is there from the change of a value until the workloads have been restarted for it.
pub const RESTART: &str = "hookwright/restart";

/// Why hookwright may write a key again.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    Derived,
    Given,
}

impl Provenance {
    /// The mark of a value that this recipe has just made. A hash needs none, because its form shows what it is.
    pub fn of_generated(recipe: &Recipe) -> Option<Self> {
        matches!(recipe, Recipe::Text(_) | Recipe::PublicKey(_)).then_some(Self::Derived)
    }
}

#[derive(Clone, Default)]
pub struct SecretMarks {
    derived: BTreeSet<String>,
    given: BTreeSet<String>,
    /// For each key without a recipe, the plans that give its value. There are none if the value was there before.
    pub givers: BTreeMap<String, BTreeSet<String>>,
    /// The keys that a plan has seen with a value, so that one which is missing later is known to be lost.
    pub known: BTreeSet<String>,
    /// For each text with `with`, the layout that its stored value is known to have. See [`layout`].
    layouts: BTreeMap<String, Vec<String>>,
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
            givers: text(GIVERS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            known: list(KNOWN),
            layouts: text(LAYOUTS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            templates: text(TEMPLATES).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            restart: text(RESTART).map(Into::into),
        }
    }

    pub fn provenance(&self, key: &str) -> Option<Provenance> {
        let given = self.given.contains(key).then_some(Provenance::Given);
        given.or(self.derived.contains(key).then_some(Provenance::Derived))
    }

    pub fn has_layout_of(&self, key: &SecretKey) -> bool {
        self.layouts.get(&*key.name) == layout(&key.recipe).as_ref()
    }

    /// Records that the key's value is now as the plan says.
    pub fn set_provenance(&mut self, SecretKey { name, recipe, .. }: &SecretKey, provenance: Option<Provenance>) {
        let key = &**name;
        match layout(recipe) {
            Some(layout) => self.layouts.insert(key.into(), layout),
            None => self.layouts.remove(key),
        };
        for (list, own) in [(&mut self.derived, Provenance::Derived), (&mut self.given, Provenance::Given)] {
            if provenance == Some(own) {
                list.insert(key.into())
            } else {
                list.remove(key)
            };
        }
    }

    /// Drops every record of a key that has been removed on purpose.
    pub fn forget(&mut self, key: &str) {
        self.given.remove(key);
        self.givers.remove(key);
        self.known.remove(key);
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

    fn annotations(&self) -> [(&'static str, Option<String>); 7] {
        let list = |keys: &BTreeSet<String>| (!keys.is_empty()).then(|| Vec::from_iter(keys.clone()).join(","));
        [
            (ownership::DERIVED, list(&self.derived)),
            (GIVEN, list(&self.given)),
            (GIVERS, (!self.givers.is_empty()).then(|| json!(self.givers).to_string())),
            (KNOWN, list(&self.known)),
            (LAYOUTS, (!self.layouts.is_empty()).then(|| json!(self.layouts).to_string())),
            (TEMPLATES, (!self.templates.is_empty()).then(|| json!(self.templates).to_string())),
            (RESTART, self.restart.clone()),
        ]
    }
}

/// For a text with `with`, the name of each shared value in it, in order. Each of the text's own values counts as `with`.
fn layout(recipe: &Recipe) -> Option<Vec<String>> {
    let Recipe::Document { text, with } = recipe else { return None };
    let name = |ValueSource { secret, key }: &ValueSource| match secret {
        Some(secret) => format!("{secret}/{key}"),
        None if with.iter().any(|(own, _)| own == key) => "with".into(),
        None => format!("/{key}"),
    };
    Some(text.iter().filter_map(TextSegment::source).map(name).collect())
}

/// Helm writes the keys of a leaving Secret for the plan.
fn is_our_entry(entry: &ManagerEntry) -> bool {
    entry.manager == ownership::SECRETS_MANAGER || ownership::is_of_leaving_object(entry)
}

pub fn is_an_owner(live: &Object, key: &str) -> bool {
    migrate::owners_of_generated_key(live, key).iter().any(is_our_entry)
}

/// Whether hookwright wrote or claimed the key, and nobody has edited it since.
///
/// A restore from a backup loses that record. The annotations survive it, but an edit does not change them.
pub fn is_the_only_owner(live: &Object, key: &str) -> bool {
    is_an_owner(live, key) && migrate::owners_of_generated_key(live, key).iter().all(is_our_entry)
}
