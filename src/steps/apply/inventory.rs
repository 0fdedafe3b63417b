//! The ConfigMap that lists the objects of a plan's stages. An object is listed before its apply, and its UID after.

use std::{collections::BTreeMap, io::Read};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy, Write},
    failure::{Failure, Result},
    k8s::{
        Cascade, Fields, Name, Namespace, Object, ObjectRef, Resource, decode_bytes, encode_bytes,
        release::{Identity, NamespacedName},
    },
    plan::Plan,
    report::Outcome,
    run::{Attempt, Run},
};

const KEY: &str = "inventory.json";
const VERSION: u32 = 1;
/// Format 2 is format 1 gzipped under this key. It is used only while the plain text would not fit.
const COMPRESSED_KEY: &str = "inventory.json.gz";
const COMPRESSED_VERSION: u32 = 2;
/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 1_040_000;
/// The annotation that says which release the inventory belongs to.
const RELEASE: &str = "hookwright/release";
/// The annotation that has the inventory's own UID. If that differs, the inventory has been restored from a backup.
const OWN_UID: &str = "hookwright/uid";

pub type Entries = BTreeMap<ObjectRef, InventoryEntry>;
/// An object to list, with the result of its apply once that is known.
pub type Listing = (ObjectRef, Option<Applied>);

#[derive(Default)]
pub struct Inventory {
    /// `None` if the ConfigMap does not exist.
    pub live: Option<Object>,
    pub entries: Entries,
}

impl Inventory {
    /// The release that the inventory belongs to, as its annotation states it.
    pub fn release(&self) -> Option<&str> {
        self.live.as_ref()?.annotation(RELEASE)
    }

    /// The release of this run. A run by hand names none, so it uses the inventory's release, or else the plan's name.
    pub fn identity(&self, plan: &Plan) -> Identity {
        let release = match (&plan.release.release, self.release()) {
            (Some(stated), _) => Some(stated.clone()),
            // If the recorded name cannot be parsed, no release's marks count as this plan's.
            (None, Some(recorded)) => recorded.parse().ok(),
            (None, None) => {
                plan.name.clone().map(|name| NamespacedName { namespace: plan.scope.namespace.clone(), name })
            }
        };
        Identity { release, application: plan.release.application.clone() }
    }

    pub fn check_release(&self, plan: &Plan, at: &ObjectRef) -> Result<()> {
        self.live.as_ref().and_then(|live| refusal_of_other_release(live, plan, at)).map_or(Ok(()), Err)
    }
}

/// Two releases that shared an inventory would each prune the other's objects.
fn refusal_of_other_release(live: &Object, plan: &Plan, at: &ObjectRef) -> Option<Failure> {
    let (theirs, ours) = (live.annotation(RELEASE)?, plan.release.release.as_ref()?);
    let cause = format!("this inventory belongs to release {theirs}, whose plan has the same name");
    let remedy = format!(
        "give this plan a name of its own. If this release succeeds that one, run `kubectl annotate {at} {RELEASE}-`"
    );
    (theirs != ours.to_string()).then(|| Failure::refused(at, cause, remedy))
}

/// Returns a refusal if the plan's inventory belongs to another release.
///
/// Roles that earlier versions printed allow this read only in `post` and `cleanup`, so it is optional.
pub async fn refusal_if_not_owner(run: &Run, plan: &Plan) -> Result<Option<Failure>> {
    let Some(at) = plan.inventory.as_ref().filter(|_| plan.release.release.is_some()) else { return Ok(None) };
    match run.cluster.with(RetryPolicy::Optional).get(at, Extent::Metadata).await {
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(None),
        live => Ok(live?.and_then(|live| refusal_of_other_release(&live, plan, at))),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct InventoryEntry {
    pub stage: usize,
    /// The object's UID. This is `None` until the apply is known to have succeeded.
    pub uid: Option<String>,
    pub helm: Option<HelmClaim>,
}

/// How Helm was involved with the object in the last run. If any entry has this, the chart lets the next run read
/// Helm's release record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HelmClaim {
    /// The object has this release's Helm labels and annotations.
    Marked,
    /// The chart renders the object too.
    Rendered,
}

/// The results of an apply that go into the object's inventory entry.
pub struct Applied {
    pub uid: String,
    pub helm: Option<HelmClaim>,
}

/// The inventory's stored format. Later versions must be able to read it.
#[derive(Serialize, Deserialize)]
struct StoredInventory {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    helm: Option<HelmClaim>,
}

pub async fn read(run: &Run, at: &ObjectRef) -> Result<Inventory> {
    let Some(live) = run.cluster.get(at, Extent::Whole).await? else { return Ok(Inventory::default()) };
    let mut entries = unpack(&live).and_then(|text| decode(&text)).map_err(|cause| {
        let remedy = "use the hookwright that wrote it; or delete it, which forgets what earlier runs applied";
        Failure::refused(at, format!("this is not an inventory that can be read: {cause}"), remedy)
    })?;
    // A restore gives every object a new UID, so the listed ones no longer show that someone has replaced an object.
    if live.annotation(OWN_UID).is_some_and(|uid| uid != live.uid()) {
        for entry in entries.values_mut() {
            entry.uid = None;
        }
    }
    Ok(Inventory { live: Some(live), entries })
}

/// After a plan has been renamed, moves the entries of its former inventory into its present one.
///
/// Nothing is removed because of an entry alone. Its object must also have this plan's mark, under either name.
pub async fn take_over_former_inventory(run: &Run, plan: &Plan) -> Result<()> {
    if let Some(at) = plan.former_inventory() {
        take_entries(run, plan, &at, |_| true).await?;
    }
    if let Some(at) = plan.unnested_inventory() {
        take_entries(run, plan, &at, |listed| plan.footprint.applied().any(|own| own.refers_to(listed))).await?;
    }
    Ok(())
}

/// Moves entries from another inventory of this release into the plan's, and deletes that inventory once it is empty.
async fn take_entries(run: &Run, plan: &Plan, at: &ObjectRef, is_own: impl Fn(&ObjectRef) -> bool) -> Result<()> {
    loop {
        let other = read(run, at).await?;
        let is_of_release = other.check_release(plan, at).is_ok();
        let (Some(live), true) = (other.live, is_of_release) else { return Ok(()) };
        let (own, rest): (Entries, Entries) = other.entries.into_iter().partition(|(object, _)| is_own(object));
        if own.is_empty() && !rest.is_empty() {
            return Ok(());
        }
        let add_entries = |entries: &mut Entries| {
            for (object, entry) in &own {
                entries.entry(object.clone()).or_insert_with(|| entry.clone());
            }
        };
        update(run, plan, add_entries).await?;
        if rest.is_empty() {
            run.delete(RetryPolicy::UntilDeadline, at, &live, Cascade::Background).await?;
        } else {
            let Some(content) = pack(&encode(&rest), Some(&live)) else { return Ok(()) };
            run.write(at, Write::upsert(content, Some(&live))).await?;
        }
    }
}

/// Lists `objects` under `stage`. An object that has not been applied yet keeps the UID that it was listed with.
pub async fn record(run: &Run, plan: &Plan, stage: usize, objects: &[Listing]) -> Result<Inventory> {
    if objects.is_empty() {
        return Ok(Inventory::default());
    }
    update(run, plan, |entries| {
        for (object, applied) in objects {
            let entry = entries.entry(object.clone()).or_insert(InventoryEntry { stage, uid: None, helm: None });
            entry.stage = stage;
            if let Some(Applied { uid, helm }) = applied {
                (entry.uid, entry.helm) = (Some(uid.clone()), *helm);
            }
        }
    })
    .await
}

/// Clears the UID in an object's entry, because the object is about to be recreated with a new UID.
pub async fn clear_uid(run: &Run, plan: &Plan, object: &ObjectRef) -> Result<()> {
    update(run, plan, |entries| entries.get_mut(object).into_iter().for_each(|entry| entry.uid = None)).await.map(drop)
}

/// Edits the stored inventory. This does nothing for a plan without a name, which has no inventory.
pub async fn update(run: &Run, plan: &Plan, edit: impl Fn(&mut Entries)) -> Result<Inventory> {
    let Some(at) = &plan.inventory else { return Ok(Inventory::default()) };
    loop {
        let mut inventory = read(run, at).await?;
        inventory.check_release(plan, at)?;
        run.report.record(at, Outcome::Unchanged);
        let before = inventory.entries.clone();
        edit(&mut inventory.entries);
        let mut annotations = BTreeMap::new();
        if let (Some(release), None) = (&plan.release.release, inventory.release()) {
            annotations.insert(RELEASE, release.to_string());
        }
        if let Some(live) = inventory.live.as_ref().filter(|live| live.annotation(OWN_UID).unwrap_or("") != live.uid())
        {
            annotations.insert(OWN_UID, live.uid().into());
        }
        if inventory.entries == before && (annotations.is_empty() || inventory.live.is_none()) {
            return Ok(inventory);
        }
        let mut content = pack(&encode(&inventory.entries), inventory.live.as_ref()).ok_or_else(|| {
            let cause = format!("{} objects are more than a ConfigMap can list", inventory.entries.len());
            Failure::refused(at, cause, "split the plan, or rename its objects over several releases")
        })?;
        for (key, value) in annotations {
            *content.at(&["metadata", "annotations", key]) = value.into();
        }
        let write = Write::upsert(content, inventory.live.as_ref()).with_reply(Extent::Metadata);
        if let Attempt::Done(_) = run.write(at, write).await? {
            return Ok(inventory);
        }
    }
}

/// The ConfigMap's content, gzipped if necessary, or `None` if even that does not fit into a ConfigMap.
fn pack(text: &str, live: Option<&Object>) -> Option<Value> {
    if text.len() <= MOST_BYTES {
        let mut content = json!({"data": {KEY: text}});
        if live.is_some_and(|live| live["binaryData"][COMPRESSED_KEY].is_string()) {
            content["binaryData"] = json!({COMPRESSED_KEY: null});
        }
        return Some(content);
    }
    let mut compressed = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::default()).read_to_end(&mut compressed).ok()?;
    let notice = json!({"version": COMPRESSED_VERSION}).to_string();
    (compressed.len() <= MOST_BYTES)
        .then(|| json!({"data": {KEY: notice}, "binaryData": {COMPRESSED_KEY: encode_bytes(compressed)}}))
}

fn unpack(live: &Object) -> Result<String, String> {
    let Some(compressed) = live["binaryData"].get(COMPRESSED_KEY).map(decode_bytes) else {
        return Ok(live["data"][KEY].text().into());
    };
    std::io::read_to_string(GzDecoder::new(compressed.as_slice()).take(32 << 20)).map_err(|error| error.to_string())
}

fn decode(text: &str) -> Result<Entries, String> {
    let stored: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if stored["version"] != VERSION {
        return Err(format!("its format version is {}, and this build knows {VERSION}", stored["version"]));
    }
    let (mut inventory, stored) = (Entries::new(), StoredInventory::deserialize(stored));
    for StoredKind { resource, objects } in stored.map_err(|error| error.to_string())?.kinds {
        for StoredObject { namespace, name, stage, uid, helm } in objects {
            let object = ObjectRef { resource: resource.clone(), namespace, name };
            inventory.insert(object, InventoryEntry { stage, uid, helm });
        }
    }
    Ok(inventory)
}

/// Writes one object on each line, so that a diff of the inventory is readable.
fn encode(inventory: &Entries) -> String {
    let mut kinds: Vec<StoredKind> = Vec::new();
    for (ObjectRef { resource, namespace, name }, InventoryEntry { stage, uid, helm }) in inventory.clone() {
        let object = StoredObject { namespace, name, stage, uid, helm };
        match kinds.last_mut().filter(|kind| kind.resource.is(&resource)) {
            Some(kind) => kind.objects.push(object),
            None => kinds.push(StoredKind { resource, objects: vec![object] }),
        }
    }
    // Inside a JSON string a quote is escaped, so these patterns match only the structure.
    let text = serde_json::to_string(&StoredInventory { version: VERSION, kinds }).unwrap_or_default();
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
    fn nine_thousand_objects_fit_while_each_is_listed_under_two_names() {
        let entry = |number: usize| {
            let [name, uid] = ["name", "uid"].map(|part| crate::pki::fingerprint(format!("{part}{number}")));
            let object =
                ObjectRef::new(crate::k8s::kinds::CONFIG_MAP, &Namespace::default(), name.parse::<Name>().unwrap());
            (object, InventoryEntry { stage: 0, uid: Some(uid + "----"), helm: None })
        };
        let entries: Entries = (0..18_000).map(entry).collect();
        let mut stored = pack(&encode(&entries), None).unwrap();
        assert!(decode(&unpack(&Object(stored.clone())).unwrap()).unwrap() == entries);

        let shrunk = pack(FORMAT_1, Some(&Object(stored.clone()))).unwrap();
        json_patch::merge(&mut stored, &shrunk);
        assert_eq!(unpack(&Object(stored)).unwrap(), FORMAT_1);
    }

    #[test]
    fn a_newer_format_is_refused_not_overwritten() {
        assert!(decode(r#"{"version":3}"#).unwrap_err().contains("format version is 3"));
    }
}
