//! Keeps an apply to a shared object from removing what other writers need. No I/O.
//!
//! Separate field managers handle most cases, but not two. An apply replaces an atomic list as a whole. And Helm 3 does
//! not become an owner of a field that already has the rendered value.

use std::collections::BTreeSet;

use serde_json::Value;

use super::signature::Signature;
use crate::{
    k8s::{FieldPath, FieldSet, Fields, ManagedFields, Object, Resource, kinds},
    pki::fingerprint,
};

/// The atomic lists whose entries are independent and unordered, so that two writers' lists can be merged.
const MERGEABLE: [(Resource, &str); 5] = [
    (kinds::SERVICE_ACCOUNT, "imagePullSecrets"),
    (kinds::ROLE_BINDING, "subjects"),
    (kinds::CLUSTER_ROLE_BINDING, "subjects"),
    (kinds::ROLE, "rules"),
    (kinds::CLUSTER_ROLE, "rules"),
];

/// Which of the fields that have left the plan's manifest must stay in the object all the same.
#[derive(Clone, Copy)]
pub enum Retain<'a> {
    Nothing,
    /// Keep the fields that the chart's manifest for this object has.
    Rendered(&'a Value),
    /// Keep every field, because the chart may render any of them.
    Everything,
}

pub fn mergeable_list(resource: &Resource) -> Option<&'static str> {
    MERGEABLE.iter().find(|(kind, _)| kind.is(resource)).map(|(_, field)| *field)
}

/// Identifies a list entry. Empty values and `apiGroup` are ignored, because the API server drops or defaults them.
pub fn entry_hash(entry: &Value) -> String {
    let is_empty = |value: &Value| *value == "" || value.as_array().is_some_and(Vec::is_empty);
    let parts = entry.entries().filter(|(key, value)| *key != "apiGroup" && !is_empty(value));
    format!("{:.12}", fingerprint(parts.map(|(key, value)| (key, value.clone())).collect::<Value>().to_string()))
}

/// The context of one apply to an object that other writers also manage.
pub struct Sharing<'a> {
    pub live: &'a Object,
    /// The `managedFields` of `live`.
    pub entries: ManagedFields,
    pub manager: &'a str,
    pub signature: &'a Signature,
    pub retain: Retain<'a>,
}

impl Sharing<'_> {
    /// Adds other writers' entries to the list in `body`. Returns the hashes of the plan's own entries.
    pub fn merge_list(&self, field: &str, body: &mut Value) -> BTreeSet<String> {
        let (live, path) = (self.live[field].items(), FieldPath::of(&[field]));
        let hashes = |list: &[Value]| list.iter().map(entry_hash).collect::<BTreeSet<_>>();
        let mut ours = match self.signature.own_contents(self.live) {
            Some(contents) => contents.entries,
            // Earlier versions recorded no entries, and replaced the list whole.
            None if self.owns_alone(&path) => hashes(live),
            None => BTreeSet::new(),
        };
        let of_other_plans: BTreeSet<_> =
            self.signature.others_contents(self.live).into_iter().flat_map(|contents| contents.entries).collect();
        let manifest = body.unset(&[field]).unwrap_or_default();
        let (wanted, mut present) = (hashes(manifest.items()), hashes(live));

        let mut dropped = &ours - &wanted;
        match self.retain {
            Retain::Nothing => {}
            Retain::Rendered(rendered) => dropped = &dropped - &hashes(rendered[field].items()),
            Retain::Everything => dropped.clear(),
        }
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
    pub fn retain_dropped_fields(&self, body: &mut Value, merged_list: Option<&str>) -> bool {
        let is_bookkeeping = |path: &FieldPath| {
            path.last_key().is_some_and(|key| key.starts_with("hookwright/"))
                || merged_list.is_some_and(|list| *path == FieldPath::of(&[list]))
        };
        let must_stay = |path: &FieldPath| match self.retain {
            Retain::Nothing => false,
            Retain::Rendered(rendered) => path.value_in(rendered).is_some(),
            Retain::Everything => true,
        };
        let (ours, mut has_retained) = (self.entries.apply_by(self.manager), false);
        for path in &ours.iter().flat_map(|ours| ours.fields.leaves()).collect::<Vec<_>>() {
            if must_stay(path)
                && path.value_in(body).is_none()
                && !is_bookkeeping(path)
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
