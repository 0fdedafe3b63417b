//! Keeps an apply to a shared object from removing what other writers need. No I/O.
//!
//! Separate field managers handle most cases, but not two. An apply replaces an atomic list as a whole. And Helm 3 does
//! not become an owner of a field that already has the rendered value.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    k8s::{FieldPath, FieldSet, Fields, ManagedFields, Object},
    stored::signature::{Signature, entry_hash},
};

/// The context of one apply to an object that other writers also manage.
pub struct Sharing<'a> {
    pub live: &'a Object,
    /// The `managedFields` of `live`.
    pub entries: ManagedFields,
    pub manager: &'a str,
    pub signature: &'a Signature,
    /// A manifest whose fields must stay in the object, even if they have left the plan's manifest.
    pub retained: &'a Value,
}

impl Sharing<'_> {
    /// Adds other writers' entries to the list in `body`. Returns the hashes of the plan's own entries.
    pub fn merge_list(&self, field: &str, body: &mut Value) -> BTreeSet<String> {
        let live = self.live[field].items();
        let path = FieldPath::of(&[field]);
        let hashes = |list: &[Value]| list.iter().map(entry_hash).collect::<BTreeSet<_>>();
        let mut ours = match self.signature.own_contents(self.live) {
            Some(contents) => contents.entries,
            // A plan with neither a name nor a release records no entries.
            None if self.owns_alone(&path) => hashes(live),
            None => BTreeSet::new(),
        };
        let of_other_plans: BTreeSet<_> =
            self.signature.others_contents(self.live).into_iter().flat_map(|contents| contents.entries).collect();
        let manifest = body.unset(&[field]).unwrap_or_default();
        let wanted = hashes(manifest.items());
        let mut present = hashes(live);

        let dropped = &(&ours - &wanted) - &hashes(self.retained[field].items());
        let stays =
            |entry: &&Value| !dropped.contains(&entry_hash(entry)) || of_other_plans.contains(&entry_hash(entry));
        let mut merged: Vec<_> = live.iter().filter(stays).cloned().collect();
        ours = &(&ours - &dropped) & &present;
        ours.extend(&wanted & &of_other_plans);
        for entry in manifest.items() {
            if present.insert(entry_hash(entry)) {
                ours.insert(entry_hash(entry));
                merged.push(entry.clone());
            }
        }
        // The list is sent only if needed, because Helm 4 conflicts when it changes a list that we have applied.
        let owns_list = self.entries.owners(&path).iter().any(|entry| entry.is_apply_by(self.manager));
        if merged != live || owns_list && !merged.is_empty() {
            *body.at(&[field]) = merged.into();
        }
        ours
    }

    /// Adds to `body` each field that has left the manifest but must stay. Returns whether there was such a field.
    pub fn retain_dropped_fields(&self, body: &mut Value, merged_list: Option<&str>, obsolete: &[FieldPath]) -> bool {
        let is_bookkeeping = |path: &FieldPath| {
            path.last_key().is_some_and(|key| key.starts_with("hookwright/"))
                || merged_list.is_some_and(|list| *path == FieldPath::of(&[list]))
        };
        let ours = self.entries.apply_by(self.manager);
        let mut has_retained = false;
        for path in &ours.iter().flat_map(|ours| ours.fields.leaves()).collect::<Vec<_>>() {
            if path.value_in(self.retained).is_some()
                && path.value_in(body).is_none()
                && !is_bookkeeping(path)
                && !obsolete.contains(path)
                && self.owns_alone(path)
                && path.value_in(self.live).is_some()
            {
                path.copy_value(self.live, body);
                has_retained = true;
            }
        }
        has_retained
    }

    /// The atomic lists and maps in which the dry run `predicted` has lost another writer's entries.
    pub fn replaced_fields(&self, predicted: &Object) -> Vec<FieldPath> {
        let is_replaced = |path: &FieldPath| {
            let (Some(before), Some(after)) = (path.value_in(self.live), path.value_in(predicted)) else {
                return false;
            };
            let loses_entries = before.items().iter().any(|entry| !after.items().contains(entry))
                || before.entries().any(|(key, _)| after.get(key).is_none());
            let is_atomic = self.entries.iter().all(|entry| entry.fields.get(path).is_none_or(FieldSet::is_empty));
            loses_entries && is_atomic && !self.owns_alone(path)
        };
        let applied = predicted.managed_fields().apply_by(self.manager).cloned().unwrap_or_default();
        applied.fields.leaves().filter(is_replaced).collect()
    }

    fn owns_alone(&self, path: &FieldPath) -> bool {
        let owners = self.entries.owners(path);
        !owners.is_empty() && owners.iter().all(|entry| entry.is_apply_by(self.manager))
    }
}
