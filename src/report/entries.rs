//! What a run did to each object.

use std::{cell::RefCell, collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{cluster::Mode, k8s::ObjectRef, warning::Warning};

/// The variants are in order of significance. If two steps touch one object, the later variant is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Unchanged,
    Configured,
    Kept,
    Created,
    Deleted,
}

#[derive(Clone)]
pub struct ReportEntry {
    pub object: ObjectRef,
    pub outcome: Outcome,
    /// The reasons for the outcome, and the results of safety checks.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Report {
    /// In a preview, notes are printed with the diffs. In the log they would look like changes that really happened.
    is_preview: bool,
    entries: RefCell<BTreeMap<ObjectRef, ReportEntry>>,
    order: RefCell<BTreeMap<ObjectRef, usize>>,
}

impl Report {
    pub fn new(mode: Mode) -> Self {
        Self { is_preview: mode == Mode::Preview, ..Self::default() }
    }

    /// Reserves positions, so that the report's order does not depend on which concurrent request ends first.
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

    pub fn warn(&self, object: &ObjectRef, reason: Warning, note: impl fmt::Display) {
        if self.add_note(object, note.to_string()) {
            reason.log(format_args!("{object}: {note}"));
        }
    }

    pub fn has(&self, object: &ObjectRef) -> bool {
        self.entries.borrow().contains_key(object)
    }

    /// The entries, in the order in which the run first touched their objects.
    pub fn entries(&self) -> Vec<ReportEntry> {
        let mut entries: Vec<_> = self.entries.borrow().values().cloned().collect();
        entries.sort_by_cached_key(|entry| self.order.borrow().get(&entry.object).copied());
        entries
    }

    /// Returns whether the note is new.
    fn add_note(&self, object: &ObjectRef, note: String) -> bool {
        self.edit(object, |entry| {
            let is_new = !entry.notes.contains(&note);
            if is_new {
                entry.notes.push(note);
            }
            is_new
        })
    }

    fn edit<T>(&self, object: &ObjectRef, edit: impl FnOnce(&mut ReportEntry) -> T) -> T {
        self.reserve([object]);
        let new = ReportEntry { object: object.clone(), outcome: Outcome::Unchanged, notes: Vec::new() };
        edit(self.entries.borrow_mut().entry(object.clone()).or_insert(new))
    }
}
