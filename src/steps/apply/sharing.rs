//! Keeps an apply from removing what others need in an object that is not the plan's alone. No I/O.
//!
//! Separate field managers see to most of that. They miss two things: an atomic list, which an apply replaces whole,
//! and a field that Helm 3 renders without writing to it, because the field has the rendered value already.

use std::collections::BTreeSet;

use serde_json::Value;

use super::signature::Signature;
use crate::{
    k8s::{FieldPath, FieldSet, Fields, ManagedFields, Object, Resource, kinds},
    pki::fingerprint,
};

/// The atomic lists in which order means nothing and each entry stands alone, so that two of them can be merged.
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
    /// Those that this manifest of the chart has.
    Rendered(&'a Value),
    /// The chart may render any of them.
    Everything,
}

pub fn mergeable_list(resource: &Resource) -> Option<&'static str> {
    MERGEABLE.iter().find(|(kind, _)| kind.is(resource)).map(|(_, field)| *field)
}

/// Tells list entries apart. The server fills in a subject's `apiGroup` from its kind, and drops what is empty.
pub fn entry_hash(entry: &Value) -> String {
    let is_empty = |value: &Value| *value == "" || value.as_array().is_some_and(Vec::is_empty);
    let parts = entry.entries().filter(|(key, value)| *key != "apiGroup" && !is_empty(value));
    format!("{:.12}", fingerprint(parts.map(|(key, value)| (key, value.clone())).collect::<Value>().to_string()))
}

/// One apply to an object that others have a part in.
pub struct Sharing<'a> {
    pub live: &'a Object,
    /// The `managedFields` of `live`.
    pub entries: ManagedFields,
    pub manager: &'a str,
    pub signature: &'a Signature,
    pub retain: Retain<'a>,
}

impl Sharing<'_> {
    /// Adds the entries of others to the body's list. Returns the hashes of the entries that are the plan's own.
    pub fn merge_list(&self, field: &str, body: &mut Value) -> BTreeSet<String> {
        let (live, path) = (self.live[field].items(), FieldPath::of(&[field]));
        let hashes = |list: &[Value]| list.iter().map(entry_hash).collect::<BTreeSet<_>>();
        let mut ours = match self.signature.own_contents(self.live) {
            Some(contents) => contents.entries,
            // Earlier releases recorded no entries, and replaced the list whole.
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
        // To send a list is to own it, and Helm 4 would then conflict when it changes the list.
        let owns_list = self.entries.owners(&path).iter().any(|entry| entry.is_apply_by(self.manager));
        if merged != live || owns_list && !merged.is_empty() {
            *body.at(&[field]) = merged.into();
        }
        ours
    }

    /// Sends again each field that has left the manifest and must stay. Returns whether there was any.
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

    /// The atomic lists and maps from which the apply that gave `predicted` would remove someone else's entries.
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
        predicted
            .managed_fields()
            .apply_by(self.manager)
            .into_iter()
            .flat_map(|ours| ours.fields.leaves())
            .filter(is_replaced)
            .collect()
    }

    fn owns_alone(&self, path: &FieldPath) -> bool {
        let owners = self.entries.owners(path);
        !owners.is_empty() && owners.iter().all(|entry| entry.is_apply_by(self.manager))
    }
}
