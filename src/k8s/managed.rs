//! Edits of an object's `managedFields`, which decide what an apply removes. No I/O.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{FIELD_MANAGER, FieldSet, Fields, Object, field_set::FieldPath};

pub fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply"
}

/// The fields that this manager's last apply set.
pub fn applied_by(live: &Object, manager: &str) -> FieldSet {
    live.managed_fields().iter().find(|entry| is_apply_by(entry, manager)).map(FieldSet::of).unwrap_or_default()
}

/// The entries that own the field, or any part of it.
pub fn owners<'a>(live: &'a Object, path: &'a FieldPath) -> impl Iterator<Item = &'a Value> {
    live.managed_fields()
        .iter()
        .filter(|entry| path.iter().try_fold(&entry["fieldsV1"], |node, step| node.get(step)).is_some())
}

/// Whether applying `sent` plainly changes nothing: the object has each of its values, and we own nothing that it lacks.
///
/// False is no verdict. A value that the server has filled in or rewritten takes a dry run to judge.
pub fn is_applied(live: &Object, sent: &Value) -> bool {
    fn holds(live: &Value, sent: &Value, owned: &Value) -> bool {
        let is_sent =
            |(step, _): (&String, _)| step == "." || step.strip_prefix("f:").is_some_and(|key| sent.get(key).is_some());
        let has = |(key, value): (&String, &Value)| {
            live.get(key).is_some_and(|live| holds(live, value, &owned[format!("f:{key}")]))
        };
        // What is owned as a whole is replaced as a whole.
        let is_granular = owned.entries().any(|(step, _)| step != ".");
        live == sent || sent.is_object() && is_granular && owned.entries().all(is_sent) && sent.entries().all(has)
    }
    let Some(ours) = live.managed_fields().iter().find(|entry| is_apply_by(entry, FIELD_MANAGER)) else { return false };
    let mut owned = ours["fieldsV1"].clone();
    // Nobody owns an object's name.
    *owned.at(&["f:metadata", "f:name"]) = json!({});
    ours["apiVersion"] == sent["apiVersion"] && holds(live, sent, &owned)
}

/// Whether an entry was written at this version.
pub fn is_at(entry: &Value, version: &str) -> bool {
    entry["apiVersion"].text().rsplit('/').next() == Some(version)
}

/// The entries after some fields have passed to `manager`, so that its next apply removes those that it does not send.
///
/// `take` is given each entry and its fields. It removes and returns those that change hands. `gained` pass to it too,
/// whether or not anyone owned them. `None` if there are none of either.
pub fn transferred(
    live: &Object,
    manager: &str,
    mut gained: FieldSet,
    take: impl Fn(&Value, &mut FieldSet) -> FieldSet,
) -> Option<Vec<Value>> {
    let (mut entries, mut api_version) = (Vec::new(), &live["apiVersion"]);
    for entry in live.managed_fields() {
        let mut fields = FieldSet::of(entry);
        let taken = take(entry, &mut fields);
        if !taken.0.is_empty() {
            // The fields are named as that version names them.
            api_version = &entry["apiVersion"];
            gained.0.extend(taken.0);
        }
        if !fields.0.is_empty() {
            entries.push(fields.put_in(entry));
        }
    }
    if gained.0.is_empty() {
        return None;
    }
    let new = json!({"manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"});
    match entries.iter_mut().find(|entry| is_apply_by(entry, manager)) {
        Some(ours) => add(ours, gained),
        None => entries.push(gained.put_in(&new)),
    }
    Some(entries)
}

fn add(entry: &mut Value, mut fields: FieldSet) {
    fields.0.extend(FieldSet::of(entry).0);
    *entry = fields.put_in(entry);
}

/// The entries with none left at a retiring version, or `None` if none is. Entries that become alike are merged.
pub fn relabelled(live: &Object, retiring: &[&str], api_version: &str, renamings: &[Renaming]) -> Option<Vec<Value>> {
    let is_retiring = |entry: &Value| retiring.iter().any(|version| is_at(entry, version));
    live.managed_fields().iter().find(|entry| is_retiring(entry))?;
    let mut entries: Vec<Value> = Vec::new();
    for mut entry in live.managed_fields().iter().cloned() {
        if let Some(renaming) = renamings.iter().find(|it| entry["apiVersion"] == it.from) {
            entry = renaming.apply(FieldSet::of(&entry)).put_in(&entry);
        }
        if is_retiring(&entry) {
            *entry.at(&["apiVersion"]) = api_version.into();
        }
        let is_alike =
            |it: &&mut Value| ["manager", "operation", "apiVersion", "subresource"].iter().all(|k| it[k] == entry[k]);
        match entries.iter_mut().find(is_alike) {
            Some(alike) => add(alike, FieldSet::of(&entry)),
            None => entries.push(entry),
        }
    }
    Some(entries)
}

/// Which fields a conversion webhook turned into which, for one object. Only their values can tell.
pub struct Renaming {
    /// The old `apiVersion`.
    from: String,
    gone: BTreeMap<FieldPath, Node>,
    gained: BTreeMap<FieldPath, Node>,
}

enum Node {
    /// A map or list whose parts are owned one by one.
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
    /// Each side is the object as one version shows it, with that version's schema.
    pub fn between(old: (&Object, &Value), new: (&Object, &Value)) -> Self {
        let [mut gone, mut gained] = [old, new].map(|(object, schema)| {
            let mut nodes = BTreeMap::new();
            for (key, value) in object.entries().filter(|(key, _)| *key != "metadata") {
                collect(value, &schema["properties"][key], vec![format!("f:{key}")], &mut nodes);
            }
            nodes
        });
        gone.retain(|path, _| gained.remove(path).is_none());
        Self { from: old.0["apiVersion"].text().into(), gone, gained }
    }

    /// A new field goes to whoever lost one with its value. If nobody did, the value was converted too, and it
    /// goes to whoever lost a value that turns up nowhere.
    fn apply(&self, mut owned: FieldSet) -> FieldSet {
        let has = |nodes: &BTreeMap<_, Node>, value: &Value| nodes.values().any(|node| node.value() == Some(value));
        let lost = owned.split_off(|path| self.gone.contains_key(path));
        let lost: Vec<_> = lost.0.iter().filter_map(|path| self.gone.get(path)?.value()).collect();
        let has_lost_track = lost.iter().any(|value| !has(&self.gained, value));
        for (path, node) in &self.gained {
            let Node::Leaf { value, is_default } = node else { continue };
            if lost.contains(&value) || has_lost_track && !is_default && !has(&self.gone, value) {
                let items = path.iter().enumerate().filter(|(_, step)| step.starts_with("k:"));
                owned.0.extend(items.map(|(at, _)| path.split_at(at + 1).0.to_vec()));
                owned.0.insert(path.clone());
            }
        }
        owned
    }
}

fn collect(value: &Value, schema: &Value, path: FieldPath, into: &mut BTreeMap<FieldPath, Node>) {
    let below = |step: String| [path.as_slice(), &[step]].concat();
    let node = match (value, schema["x-kubernetes-list-type"].text()) {
        (Value::Object(map), _) if !map.is_empty() && schema["x-kubernetes-map-type"] != "atomic" => {
            for (key, child) in map {
                let schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
                collect(child, schema, below(format!("f:{key}")), into);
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
        assert_eq!(relabelled(&old, &["v1"], "a/v2", &[renaming]).unwrap(), expected);
        assert_eq!(relabelled(&old, &["v0"], "a/v2", &[]), None);
    }
}
