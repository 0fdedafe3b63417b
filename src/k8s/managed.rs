//! What a server-side apply would change, and edits of `managedFields` that change what the next apply removes. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    FIELD_MANAGER, FieldPath, FieldSet, FieldStep, Fields, ManagedFields, ManagerEntry, Object, Resource, kinds,
};

/// Whether applying `sent` is certain to change nothing: the object has each of its values, and hookwright owns no
/// field that `sent` lacks. Otherwise only a dry run can tell, because the server may fill in or rewrite a value.
pub fn is_applied(live: &Object, sent: &Value) -> bool {
    fn has_sent_values(live: &Value, sent: &Value, owned: Option<&FieldSet>) -> bool {
        // A field that is owned as a whole is replaced as a whole, so it must be equal.
        let Some(owned) = owned.filter(|owned| !owned.is_empty() && sent.is_object()) else { return live == sent };
        let is_sent = |step: &FieldStep| matches!(step, FieldStep::Key(key) if sent.get(key).is_some());
        let is_there = |(key, value): (&String, &Value)| {
            live.get(key)
                .is_some_and(|live| has_sent_values(live, value, owned.children.get(&FieldStep::Key(key.clone()))))
        };
        live == sent || owned.children.keys().all(is_sent) && sent.entries().all(is_there)
    }
    let Some(mut ours) = live.managed_fields().apply_by(FIELD_MANAGER).cloned() else { return false };
    // No field manager owns an object's name, so `metadata` might otherwise seem to be owned as a whole.
    ours.fields.extend([FieldPath::of(&["metadata", "name"])]);
    sent["apiVersion"] == ours.api_version && has_sent_values(live, sent, Some(&ours.fields))
}

/// Returns the entries after some fields have passed to `manager`, whose next apply removes those it does not send.
///
/// `take` removes from an entry's fields those that change hands, and returns them. The fields in `gained` pass to
/// `manager` too, whether or not anyone owned them. The result is `None` if no field changes hands.
pub fn transfer_fields(
    live: &Object,
    manager: &str,
    mut gained: Vec<FieldPath>,
    take: impl Fn(&ManagerEntry, &mut FieldSet) -> Vec<FieldPath>,
) -> Option<ManagedFields> {
    let mut entries = live.managed_fields().0;
    let mut api_version = live["apiVersion"].text().to_owned();
    for entry in &mut entries {
        let taken = take(&entry.clone(), &mut entry.fields);
        if !taken.is_empty() {
            // The paths are only valid at the API version of the entry that they come from.
            api_version.clone_from(&entry.api_version);
            gained.extend(taken);
        }
    }
    if gained.is_empty() {
        return None;
    }
    entries.retain(|entry| !entry.fields.is_empty());
    if !entries.iter().any(|entry| entry.is_apply_by(manager)) {
        entries.push(ManagerEntry { manager: manager.into(), is_apply: true, api_version, ..ManagerEntry::default() });
    }
    entries.iter_mut().find(|entry| entry.is_apply_by(manager))?.fields.extend(gained);
    Some(ManagedFields(entries))
}

/// Keys that were applied as a Secret's `stringData` are stored under `data`, and only there can they be removed.
pub fn map_string_data_paths(resource: &Resource, mut paths: Vec<FieldPath>) -> Vec<FieldPath> {
    if resource.is(&kinds::SECRET) {
        paths.retain(|path| *path != FieldPath::of(&["stringData"]));
        for path in paths.iter_mut().filter(|path| path.is_under(&["stringData"])) {
            path.0.splice(..1, [FieldStep::Key("data".into())]);
        }
    }
    paths
}

/// Returns the entries after hookwright has become an owner of these fields too, or `None` if it is one already.
///
/// The entry is that of an update. As an applier, hookwright would keep Helm 4 from removing the fields' parents.
pub fn share_fields(live: &Object, mut paths: Vec<FieldPath>) -> Option<ManagedFields> {
    let mut entries = live.managed_fields();
    let is_ours = |entry: &ManagerEntry| entry.manager == FIELD_MANAGER && !entry.is_apply;
    paths.retain(|path| !entries.owners(path).into_iter().any(is_ours));
    if paths.is_empty() {
        return None;
    }
    if !entries.iter().any(is_ours) {
        let api_version = live["apiVersion"].text().into();
        entries.0.push(ManagerEntry { manager: FIELD_MANAGER.into(), api_version, ..ManagerEntry::default() });
    }
    entries.0.iter_mut().find(|entry| is_ours(entry))?.fields.extend(paths);
    Some(entries)
}

/// Returns the entries after each one at a retiring version has moved to `api_version`, or `None` if none is at one.
pub fn move_entries_to_version(
    live: &Object,
    retiring: &[&str],
    api_version: &str,
    renamings: &[Renaming],
) -> Option<ManagedFields> {
    let is_retiring = |entry: &ManagerEntry| retiring.iter().any(|version| entry.is_at_version(version));
    let before = live.managed_fields();
    let mut after = Vec::<ManagerEntry>::new();
    if !before.iter().any(is_retiring) {
        return None;
    }
    for mut entry in before.0 {
        if let Some(renaming) = renamings.iter().find(|renaming| entry.api_version == renaming.from) {
            renaming.apply(&mut entry.fields);
        }
        if is_retiring(&entry) {
            entry.api_version = api_version.into();
        }
        // The API server allows only one entry for each combination of manager, operation, version and subresource.
        let key =
            |own: &ManagerEntry| (own.manager.clone(), own.is_apply, own.api_version.clone(), own.subresource.clone());
        match after.iter_mut().find(|other| key(other) == key(&entry)) {
            Some(other) => other.fields.extend(entry.fields.paths()),
            None => after.push(entry),
        }
    }
    Some(ManagedFields(after))
}

/// How a conversion webhook renamed one object's fields. This is inferred by matching old and new values.
pub struct Renaming {
    /// The old `apiVersion`.
    from: String,
    gone: BTreeMap<FieldPath, Node>,
    gained: BTreeMap<FieldPath, Node>,
}

enum Node {
    /// A map or a list whose items have separate owners.
    Branch,
    Leaf {
        value: Value,
        is_default: bool,
    },
}

impl Node {
    fn value(&self) -> Option<&Value> {
        if let Self::Leaf { value, .. } = self { Some(value) } else { None }
    }
}

impl Renaming {
    /// `old` and `new` are the same object at two API versions, each with that version's schema.
    pub fn between(old: (&Object, &Value), new: (&Object, &Value)) -> Self {
        let [mut gone, mut gained] = [old, new].map(|(object, schema)| {
            let mut nodes = BTreeMap::new();
            for (key, value) in object.entries().filter(|(key, _)| *key != "metadata") {
                collect(value, &schema["properties"][key], FieldPath::of(&[key]), &mut nodes);
            }
            nodes
        });
        gone.retain(|path, _| gained.remove(path).is_none());
        Self { from: old.0["apiVersion"].text().into(), gone, gained }
    }

    /// Moves ownership from old fields to new ones. A new field goes to the manager that lost a field with the same
    /// value. Failing that, the value was converted too, and it goes to a manager whose lost value appears nowhere.
    fn apply(&self, owned: &mut FieldSet) {
        let has = |nodes: &BTreeMap<_, Node>, value: &Value| nodes.values().any(|node| node.value() == Some(value));
        let lost = owned.split_off(|path| self.gone.contains_key(path));
        let lost: Vec<_> = lost.iter().filter_map(|path| self.gone.get(path)?.value()).collect();
        let has_lost_track = lost.iter().any(|value| !has(&self.gained, value));
        for (path, node) in &self.gained {
            let Node::Leaf { value, is_default } = node else { continue };
            if lost.contains(&value) || has_lost_track && !is_default && !has(&self.gone, value) {
                let items = path.iter().enumerate().filter(|(_, step)| matches!(step, FieldStep::Item(_)));
                owned.extend(items.map(|(index, _)| FieldPath(path.split_at(index + 1).0.to_vec())));
                owned.extend([path.clone()]);
            }
        }
    }
}

fn collect(value: &Value, schema: &Value, path: FieldPath, into: &mut BTreeMap<FieldPath, Node>) {
    let below = |name: String| path.join(FieldStep::Item(name));
    let node = match (value, schema["x-kubernetes-list-type"].text()) {
        (Value::Object(map), _) if !map.is_empty() && schema["x-kubernetes-map-type"] != "atomic" => {
            for (key, child) in map {
                let schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
                collect(child, schema, path.join(FieldStep::Key(key.clone())), into);
            }
            Node::Branch
        }
        (Value::Array(items), "map") => {
            for item in items {
                let keys = schema["x-kubernetes-list-map-keys"].items().iter().map(Fields::text);
                let keys: Value = keys.map(|key| (key, item[key].clone())).collect();
                collect(item, &schema["items"], below(format!("k:{keys}")), into);
            }
            Node::Branch
        }
        (Value::Array(items), "set") => {
            for item in items {
                into.insert(below(format!("v:{item}")), Node::Leaf { value: item.clone(), is_default: false });
            }
            Node::Branch
        }
        _ => Node::Leaf { value: value.clone(), is_default: schema["default"] == *value },
    };
    into.insert(path, node);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_renamed_field_stays_its_owners_whether_or_not_its_value_is_converted() {
        let entry = |manager, version, fields| json!({"manager": manager, "apiVersion": version, "fieldsV1": {"f:spec": fields}});
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]});
        let schema = json!({"properties": {"spec": {"properties": {"rules": keyed, "mode": {"default": "auto"}}}}});
        let old = Object(json!({
            "apiVersion": "a/v1",
            "metadata": {"managedFields": [
                entry("helm", "a/v1", json!({"f:user": {}, "f:same": {}, "f:list": {}})),
                entry("tuner", "a/v1", json!({"f:seconds": {}})),
            ]},
            "spec": {"user": "x", "same": 1, "list": "r", "seconds": 90},
        }));
        let spec = json!({"owner": "x", "same": 1, "rules": [{"id": "r"}], "wait": "1m30s", "mode": "auto"});
        let renaming =
            Renaming::between((&old, &Value::Null), (&Object(json!({"apiVersion": "a/v2", "spec": spec})), &schema));
        let rules = json!({r#"k:{"id":"r"}"#: {".": {}, "f:id": {}}});
        let expected = [
            entry("helm", "a/v2", json!({"f:owner": {}, "f:same": {}, "f:rules": rules})),
            entry("tuner", "a/v2", json!({"f:wait": {}})),
        ];
        let expected = Object(json!({"metadata": {"managedFields": expected}})).managed_fields();
        assert_eq!(
            move_entries_to_version(&old, &["v1"], "a/v2", &[renaming]).unwrap().to_patch(),
            expected.to_patch()
        );
        assert_eq!(move_entries_to_version(&old, &["v0"], "a/v2", &[]), None);
    }
}
