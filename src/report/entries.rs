//! What a run did to each object.

use std::{cell::RefCell, collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{cluster::Mode, k8s::ObjectRef};

/// In order of weight: when two steps touch one object, the weightier outcome is the one shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Unchanged,
    Configured,
    Kept,
    Created,
    Deleted,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unchanged => "unchanged",
            Self::Configured => "configured",
            Self::Kept => "kept",
            Self::Created => "created",
            Self::Deleted => "deleted",
        })
    }
}

#[derive(Clone)]
pub struct Entry {
    pub object: ObjectRef,
    pub outcome: Outcome,
    /// Reasons and safety verdicts.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Report {
    /// A preview's notes are shown with its diffs. In a log they would read as if they had happened.
    is_preview: bool,
    entries: RefCell<BTreeMap<ObjectRef, Entry>>,
    order: RefCell<BTreeMap<ObjectRef, usize>>,
}

impl Report {
    pub fn new(mode: Mode) -> Self {
        Self { is_preview: mode == Mode::Preview, ..Self::default() }
    }

    /// Fixes the order of objects that are about to be handled at the same time.
    pub fn reserve<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectRef>) {
        let mut order = self.order.borrow_mut();
        for object in objects {
            let next = order.len();
            order.entry(object.clone()).or_insert(next);
        }
    }

    pub fn record(&self, object: &ObjectRef, outcome: Outcome) {
        self.edit(object, |entry| entry.outcome = entry.outcome.max(outcome));
    }

    /// Logs why something was done, and keeps it for `diff` and `-o json`.
    pub fn explain(&self, object: &ObjectRef, note: impl fmt::Display) {
        if self.add_note(object, note.to_string()) && !self.is_preview {
            tracing::info!("{object}: {note}");
        }
    }

    pub fn warn(&self, object: &ObjectRef, note: impl fmt::Display) {
        if self.add_note(object, note.to_string()) {
            tracing::warn!("{object}: {note}");
        }
    }

    /// In the order in which they were first met.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = self.entries.borrow().values().cloned().collect();
        entries.sort_by_cached_key(|entry| self.order.borrow().get(&entry.object).copied());
        entries
    }

    /// Returns whether the note is new.
    fn add_note(&self, object: &ObjectRef, note: String) -> bool {
        self.edit(object, |entry| {
            let is_new = !entry.notes.contains(&note);
            entry.notes.extend(is_new.then_some(note));
            is_new
        })
    }

    fn edit<T>(&self, object: &ObjectRef, edit: impl FnOnce(&mut Entry) -> T) -> T {
        self.reserve([object]);
        let new = Entry { object: object.clone(), outcome: Outcome::Unchanged, notes: Vec::new() };
        edit(self.entries.borrow_mut().entry(object.clone()).or_insert(new))
    }
}
