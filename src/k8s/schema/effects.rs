//! Works out what a change of a CRD's schema does to one object.

use std::collections::BTreeSet;

use serde_json::Value;

use super::slot::{JsonType, Slot};
use crate::k8s::{FieldSet, FieldStep, Fields, Object, contains};

/// What a schema change does to one field. Each variant holds the field's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Effect {
    /// The value can no longer be read, and the next write erases it.
    #[display("drops {_0}")]
    Dropped(String),
    /// The value stays, and is no longer valid.
    #[display("retypes {_0}")]
    Retyped(String),
    #[display("changes the default of {_0}")]
    DefaultChanged(String),
}

impl Effect {
    pub fn is_loss(&self) -> bool {
        !matches!(self, Self::DefaultChanged(_))
    }

    /// Whether both effects are about the same field, or one field is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_inside = |inner: &str, outer: &str| {
            let rest = inner.strip_prefix(outer.trim_end_matches(".*"));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        is_inside(self.path(), other.path()) || is_inside(other.path(), self.path())
    }

    fn path(&self) -> &str {
        let (Self::Dropped(path) | Self::Retyped(path) | Self::DefaultChanged(path)) = self;
        path
    }
}

/// The effects that the schema `new` would have on `object`, which was read under the schema `old`.
pub fn effects(object: &Object, old: &Value, new: &Value) -> BTreeSet<Effect> {
    let entries = object.managed_fields();
    let owners = entries.iter().map(|entry| &entry.fields).collect();
    let old = Slot::root(old);
    let new = Slot::root(new);
    let ownership = Ownership::Partly(owners);
    let mut found = BTreeSet::new();
    FieldCursor { old, new, ownership, path: String::new(), is_item: false }.walk(object, &mut found);
    found
}

/// The paths of the fields that `object` lacks, and that the schema `new` requires although `old` did not.
pub fn newly_required(object: &Object, old: &Value, new: &Value) -> BTreeSet<String> {
    fn walk(value: &Value, old: Slot, new: Slot, path: &str, found: &mut BTreeSet<String>) {
        if !matches!(new, Slot::Typed { .. }) {
            return;
        }
        let is_new = |key: &&Value| value.is_object() && !old.schema()["required"].items().contains(key);
        for key in new.schema()["required"].items().iter().filter(is_new).map(Fields::text) {
            if value.get(key).is_none() && new.field(Some(key)).default().is_none() {
                found.insert(format!("{path}.{key}"));
            }
        }
        for (key, child) in value.entries() {
            let shown = if new.schema()["properties"].get(key).is_some() { key } else { "*" };
            walk(child, old.field(Some(key)), new.field(Some(key)), &format!("{path}.{shown}"), found);
        }
        for item in value.items() {
            walk(item, old.item(), new.item(), &format!("{path}[]"), found);
        }
    }
    let mut found = BTreeSet::new();
    walk(object, Slot::root(old), Slot::root(new), "", &mut found);
    found
}

struct FieldCursor<'a> {
    old: Slot<'a>,
    new: Slot<'a>,
    ownership: Ownership<'a>,
    path: String,
    is_item: bool,
}

impl FieldCursor<'_> {
    fn walk(&self, value: &Value, found: &mut BTreeSet<Effect>) {
        let Self { old, new, path, .. } = self;
        let kind = JsonType::of(value);
        if matches!((old, new), (Slot::Pruned, _) | (Slot::Free, Slot::Free)) {
            return;
        }
        let is_filled_in = is_default(value, *old);
        if is_filled_in && !matches!(new, Slot::Pruned) && old.default() != new.default() {
            found.insert(Effect::DefaultChanged(path.clone()));
        }
        // A field does not count as used if it only holds its default value and no field manager has set it.
        let is_used = !(is_filled_in && self.ownership.is_unowned());
        if !new.keeps(kind, self.is_item) {
            if is_used {
                found.insert(Effect::Dropped(path.clone()));
            }
            return;
        }
        // A value that was already invalid under the old schema is not blamed on this change.
        if is_used && old.accepts(kind) && !new.accepts(kind) {
            found.insert(Effect::Retyped(path.clone()));
        }
        for (key, child) in value.entries() {
            self.field(key).walk(child, found);
        }
        for item in value.items() {
            let ownership = self.ownership.of_list_item(item);
            let path = format!("{path}[]");
            FieldCursor { old: old.item(), new: new.item(), ownership, path, is_item: true }.walk(item, found);
        }
        // The new schema may add a default, which gives a value to a field that the user left out on purpose.
        for (key, _) in old.schema()["properties"].entries() {
            if value.is_object() && value.get(key).is_none() && new.field(Some(key)).default().is_some() {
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
            // Keys that the schema does not list are user data and may be countless, so they are all reported as `*`.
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
    /// The field is inside an atomic map or list, where a default cannot be told from a value that a user chose.
    Wholly,
    /// The part of each owner's field set that starts at this field.
    Partly(Vec<&'a FieldSet>),
}

impl Ownership<'_> {
    fn is_unowned(&self) -> bool {
        matches!(self, Self::Partly(owners) if owners.is_empty())
    }

    fn field(&self, key: &str) -> Self {
        self.child_ownership(|step| matches!(step, FieldStep::Key(own) if own == key))
    }

    fn of_list_item(&self, item: &Value) -> Self {
        self.child_ownership(|step| step.names(item))
    }

    fn child_ownership(&self, is_child: impl Fn(&FieldStep) -> bool) -> Self {
        match self {
            Self::Partly(owners) if owners.iter().all(|set| !set.is_empty()) => {
                let children = owners.iter().flat_map(|set| &set.children).filter(|(step, _)| is_child(step));
                Self::Partly(children.map(|(_, set)| set).collect())
            }
            _ => Self::Wholly,
        }
    }
}
