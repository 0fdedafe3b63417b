//! The ConfigMap that lists what a plan's stages have applied: the intent before an apply, the UID after.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    cluster::{Extent, Write},
    failure::{Failure, Result},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, Resource},
    plan::Plan,
    report::Outcome,
    run::{Attempt, Run},
};

const KEY: &str = "inventory.json";
const VERSION: u32 = 1;

pub type Inventory = BTreeMap<ObjectRef, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub stage: usize,
    /// `None` until the apply is known to have happened.
    pub uid: Option<String>,
}

/// The stored form. Later releases must go on reading it.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    kinds: Vec<StoredKind>,
}

#[derive(Serialize, Deserialize)]
struct StoredKind {
    #[serde(flatten)]
    resource: Resource,
    objects: Vec<StoredObject>,
}

#[derive(Serialize, Deserialize)]
struct StoredObject {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<Namespace>,
    name: Name,
    stage: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
}

/// The value of [`crate::k8s::ownership::INVENTORY`] on the objects that this inventory lists.
pub fn mark(inventory: &ObjectRef) -> String {
    format!("{}/{}", inventory.namespace.as_deref().unwrap_or_default(), inventory.name)
}

pub async fn read(run: &Run, at: &ObjectRef) -> Result<(Option<Object>, Inventory)> {
    let live = run.cluster.get(at, Extent::Whole).await?;
    let inventory = live.as_ref().map(|live| decode(live["data"][KEY].text())).transpose().map_err(|cause| {
        let remedy = "use the hookwright that wrote it; or delete it, which forgets what earlier runs applied";
        Failure::refused(at, format!("this is not an inventory that can be read: {cause}"), remedy)
    })?;
    Ok((live, inventory.unwrap_or_default()))
}

/// Lists `objects` under `stage`. Where a UID is not given, a known one stays. Returns the whole list.
pub async fn record(
    run: &Run,
    plan: &Plan,
    stage: usize,
    objects: &[(ObjectRef, Option<String>)],
) -> Result<Inventory> {
    let Some(at) = plan.inventory.as_ref().filter(|_| !objects.is_empty()) else { return Ok(Inventory::new()) };
    update(run, at, |inventory| {
        for (object, uid) in objects {
            let uid = uid.clone().or_else(|| inventory.get(object)?.uid.clone());
            inventory.insert(object.clone(), Entry { stage, uid });
        }
    })
    .await
}

/// Turns an entry back into an intent, before its object is made anew under another UID.
pub async fn unpin(run: &Run, plan: &Plan, object: &ObjectRef) -> Result<()> {
    let Some(at) = &plan.inventory else { return Ok(()) };
    update(run, at, |inventory| inventory.get_mut(object).into_iter().for_each(|entry| entry.uid = None))
        .await
        .map(drop)
}

pub async fn update(run: &Run, at: &ObjectRef, edit: impl Fn(&mut Inventory)) -> Result<Inventory> {
    loop {
        let (live, before) = read(run, at).await?;
        run.report.record(at, Outcome::Unchanged);
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            return Ok(after);
        }
        let content = json!({"data": {KEY: encode(&after)}});
        if let Attempt::Done(_) =
            run.write(at, Write::upsert(content, live.as_ref()).replying(Extent::Metadata)).await?
        {
            return Ok(after);
        }
    }
}

fn decode(text: &str) -> Result<Inventory, String> {
    let stored: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if stored["version"] != VERSION {
        return Err(format!("its format version is {}, and this build knows {VERSION}", stored["version"]));
    }
    let mut inventory = Inventory::new();
    for StoredKind { resource, objects } in Stored::deserialize(stored).map_err(|error| error.to_string())?.kinds {
        for StoredObject { namespace, name, stage, uid } in objects {
            inventory.insert(ObjectRef { resource: resource.clone(), namespace, name }, Entry { stage, uid });
        }
    }
    Ok(inventory)
}

/// One object a line, so that a diff of the inventory can be read.
fn encode(inventory: &Inventory) -> String {
    let mut kinds: Vec<StoredKind> = Vec::new();
    for (ObjectRef { resource, namespace, name }, Entry { stage, uid }) in inventory.clone() {
        let object = StoredObject { namespace, name, stage, uid };
        match kinds.last_mut().filter(|kind| kind.resource.is(&resource)) {
            Some(kind) => kind.objects.push(object),
            None => kinds.push(StoredKind { resource, objects: vec![object] }),
        }
    }
    // Inside a JSON string a quote is escaped, so these patterns match only the structure.
    let text = serde_json::to_string(&Stored { version: VERSION, kinds }).unwrap_or_default();
    text.replace("{\"group\":", "\n{\"group\":").replace("{\"name", "\n  {\"name") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"version":1,"kinds":[
{"group":"","version":"v1","kind":"ConfigMap","plural":"configmaps","namespaced":true,"objects":[
  {"namespace":"a","name":"intended","stage":1}]},
{"group":"spire.spiffe.io","version":"v1alpha1","kind":"ClusterSPIFFEID","plural":"clusterspiffeids","namespaced":false,"objects":[
  {"name":"default","stage":0,"uid":"u-1"}]}]}
"#;

    #[test]
    fn format_1_opens_whole_and_is_written_back_the_same() {
        let inventory = decode(FORMAT_1).unwrap();
        let entries: Vec<_> =
            inventory.iter().map(|(object, entry)| (object.to_string(), entry.uid.as_deref())).collect();
        let expected = [("configmap/intended -n a", None), ("clusterspiffeid.spire.spiffe.io/default", Some("u-1"))];
        assert_eq!(entries, expected.map(|(object, uid)| (object.to_owned(), uid)));
        assert_eq!(encode(&inventory), FORMAT_1);
    }

    #[test]
    fn a_newer_format_is_refused_not_overwritten() {
        assert!(decode(r#"{"version":2}"#).unwrap_err().contains("format version is 2"));
    }
}
