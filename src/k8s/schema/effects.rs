//! What a change of schema does to one object.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

use super::slot::{Kind, Slot};
use crate::k8s::{FieldSet, FieldStep, Fields, Object, contains};

/// Each with its field's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The value can no longer be read, and the next write erases it.
    Dropped(String),
    /// The value stays, and is no longer valid.
    Retyped(String),
    DefaultChanged(String),
}

impl Effect {
    pub fn is_loss(&self) -> bool {
        !matches!(self, Self::DefaultChanged(_))
    }

    /// Whether the two are about one field, or one is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_inside = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer.trim_end_matches(".*"))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        is_inside(self.path(), other.path()) || is_inside(other.path(), self.path())
    }

    fn path(&self) -> &str {
        let (Self::Dropped(path) | Self::Retyped(path) | Self::DefaultChanged(path)) = self;
        path
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dropped(path) => write!(f, "drops {path}"),
            Self::Retyped(path) => write!(f, "retypes {path}"),
            Self::DefaultChanged(path) => write!(f, "changes the default of {path}"),
        }
    }
}

/// What `new` would do to `object`, which was read under `old`.
pub fn effects(object: &Object, old: &Value, new: &Value) -> BTreeSet<Effect> {
    let entries = object.managed_fields();
    let owners = entries.iter().map(|entry| &entry.fields).collect();
    let (old, new, ownership) = (Slot::root(old), Slot::root(new), Ownership::Partly(owners));
    let mut found = BTreeSet::new();
    Place { old, new, ownership, path: String::new(), is_item: false }.walk(object, &mut found);
    found
}

struct Place<'a> {
    old: Slot<'a>,
    new: Slot<'a>,
    ownership: Ownership<'a>,
    path: String,
    is_item: bool,
}

impl Place<'_> {
    fn walk(&self, value: &Value, found: &mut BTreeSet<Effect>) {
        let (Self { old, new, path, .. }, kind) = (self, Kind::of(value));
        if matches!((old, new), (Slot::Pruned, _) | (Slot::Free, Slot::Free)) {
            return;
        }
        let is_filled_in = is_default(value, *old);
        if is_filled_in && !matches!(new, Slot::Pruned) && old.default() != new.default() {
            found.insert(Effect::DefaultChanged(path.clone()));
        }
        // A default that nobody set is not use.
        let is_used = !(is_filled_in && self.ownership.is_nobodys());
        if !new.keeps(kind, self.is_item) {
            found.extend(is_used.then(|| Effect::Dropped(path.clone())));
            return;
        }
        // A value that the old schema did not accept either is not this change's doing.
        if is_used && old.accepts(kind) && !new.accepts(kind) {
            found.insert(Effect::Retyped(path.clone()));
        }
        for (key, child) in value.entries() {
            self.field(key).walk(child, found);
        }
        for item in value.items() {
            let (ownership, path) = (self.ownership.item(item), format!("{path}[]"));
            Place { old: old.item(), new: new.item(), ownership, path, is_item: true }.walk(item, found);
        }
        // A field that was left out on purpose now has a value.
        for (key, _) in
            old.schema()["properties"].entries().filter(|(key, _)| value.is_object() && value.get(key).is_none())
        {
            if new.field(Some(key)).default().is_some() {
                found.insert(Effect::DefaultChanged(format!("{path}.{key}")));
            }
        }
    }

    fn field(&self, key: &str) -> Self {
        let is_listed = [self.old, self.new].iter().any(|slot| slot.schema()["properties"].get(key).is_some());
        Self {
            old: self.old.field(Some(key)),
            new: self.new.field(Some(key)),
            ownership: self.ownership.field(key),
            // Any other key is data, of which there may be no end.
            path: format!("{}.{}", self.path, if is_listed { key } else { "*" }),
            is_item: false,
        }
    }
}

/// Whether defaulting alone could have produced the value.
fn is_default(value: &Value, slot: Slot) -> bool {
    slot.default().is_some_and(|default| {
        let is_filled_in =
            |(key, child): (&String, &Value)| default[key] == *child || is_default(child, slot.field(Some(key)));
        default == value || value.is_object() && contains(value, default) && value.entries().all(is_filled_in)
    })
}

/// Who owns a field, by `managedFields`.
enum Ownership<'a> {
    /// It is inside something that is owned as a whole, so a default there cannot be told from a choice.
    Wholly,
    /// The owners' field sets, from this field down.
    Partly(Vec<&'a FieldSet>),
}

impl Ownership<'_> {
    fn is_nobodys(&self) -> bool {
        matches!(self, Self::Partly(owners) if owners.is_empty())
    }

    fn field(&self, key: &str) -> Self {
        self.below(|step| matches!(step, FieldStep::Key(own) if own == key))
    }

    fn item(&self, item: &Value) -> Self {
        self.below(|step| step.names(item))
    }

    fn below(&self, is_child: impl Fn(&FieldStep) -> bool) -> Self {
        match self {
            Self::Partly(owners) if owners.iter().all(|set| !set.is_empty()) => {
                let children = owners.iter().flat_map(|set| &set.children).filter(|(step, _)| is_child(step));
                Self::Partly(children.map(|(_, set)| set).collect())
            }
            _ => Self::Wholly,
        }
    }
}
