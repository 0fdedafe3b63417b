//! The objects of one history, as the model sees them.

use std::collections::BTreeMap;

use crate::{
    history::ChainKind,
    support::{Value, World, eventually, items, text},
};

/// The objects by name. The entries in the ServiceAccount's list count as its keys.
pub type Snapshot = BTreeMap<String, Content>;

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub uid: String,
    /// This is `None` for a Secret or a ServiceAccount.
    pub kind: Option<ChainKind>,
    pub owner_uid: Option<String>,
    pub data: BTreeMap<String, String>,
}

/// Waits until the garbage collector has finished, so that the snapshot shows all that a delete has taken along.
pub fn take(world: &World) -> Snapshot {
    let mut snapshot = None;
    eventually("the garbage collector has finished", || {
        snapshot = read(world).filter(|snapshot| {
            let exists = |uid: &String| snapshot.values().any(|owner| owner.uid == *uid);
            snapshot.values().all(|content| content.owner_uid.as_ref().is_none_or(exists))
        });
        snapshot.is_some()
    });
    snapshot.unwrap()
}

/// Returns `None` while an object is being deleted. Data counts as gone from the start of its deletion.
fn read(world: &World) -> Option<Snapshot> {
    let chain_kinds = ChainKind::ALL.map(|kind| (Some(kind), kind.collection()));
    let mut snapshot = Snapshot::new();
    for (kind, collection) in
        chain_kinds.into_iter().chain([(None, "secrets".into()), (None, "serviceaccounts".into())])
    {
        let is_namespaced = kind.is_none_or(ChainKind::is_namespaced);
        let selector = if is_namespaced { "owner!=helm,app.kubernetes.io/name!=hookwright" } else { "history=$NS" };
        for object in items(&world.get(&format!("{collection}?labelSelector={selector}"))["items"]) {
            let metadata = &object["metadata"];
            if metadata["deletionTimestamp"].is_null() {
                let name = text(&metadata["name"]).replace(&world.fill("$NS-"), "");
                snapshot.insert(name, content(object, kind));
            } else if !kind.is_some_and(ChainKind::holds_data) {
                return None;
            }
        }
    }
    snapshot.retain(|name, _| !name.ends_with("-hookwright-inventory"));
    Some(snapshot)
}

fn content(object: &Value, kind: Option<ChainKind>) -> Content {
    let keys = object["data"].as_object().into_iter().flatten().map(|(key, value)| (&**key, text(value)));
    let entries = items(&object["imagePullSecrets"]).iter().map(|entry| (text(&entry["name"]), "1"));
    Content {
        uid: text(&object["metadata"]["uid"]).into(),
        kind,
        owner_uid: object["metadata"]["ownerReferences"][0]["uid"].as_str().map(Into::into),
        data: keys.chain(entries).map(|(key, value)| (key.into(), value.into())).collect(),
    }
}

/// Whether a claim or a Namespace is among the object's dependents, at any depth.
pub fn owns_data(snapshot: &Snapshot, owner: &Content) -> bool {
    let mut dependents = snapshot.values().filter(|content| content.owner_uid.as_ref() == Some(&owner.uid));
    dependents.any(|content| content.kind.is_some_and(ChainKind::holds_data) || owns_data(snapshot, content))
}
