//! The ConfigMap that lists the objects of a plan's stages. No I/O.

use std::{collections::BTreeMap, io::Read};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    failure::{Failure, Result},
    k8s::{
        Fields, Name, Namespace, Object, ObjectRef, Resource, decode_bytes, encode_bytes, ownership,
        release::{Identity, NamespacedName},
    },
    plan::Plan,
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
/// The annotation that has the inventory's own namespace. If that differs, the inventory is a copy of another release's.
const HOME: &str = "hookwright/home";
/// The annotation of such a copy that has the namespace of the original, whose mark the copied objects still have.
const COPIED_FROM: &str = "hookwright/copied-from";

pub type Entries = BTreeMap<ObjectRef, InventoryEntry>;

#[derive(Clone, Debug, PartialEq)]
pub struct InventoryEntry {
    pub stage: usize,
    /// The object's UID. This is `None` until the apply is known to have succeeded.
    pub uid: Option<String>,
    pub helm: Option<HelmClaim>,
}

/// How the chart was involved with the object in the last run. If any entry has this, the chart lets the next run read
/// Helm's release record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HelmClaim {
    /// The object has this release's Helm labels and annotations.
    Marked,
    /// The chart renders the object too, whichever tool installs the chart.
    Rendered,
}

#[derive(Default)]
pub struct Inventory {
    /// `None` if the ConfigMap does not exist.
    pub live: Option<Object>,
    pub entries: Entries,
    /// The namespace from which this inventory and its objects have been copied, as by a restore into another one.
    pub copied_from: Option<Namespace>,
}

impl Inventory {
    pub fn parse(at: &ObjectRef, live: Object) -> Result<Self> {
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
        let Some((from, to)) = former_home(&live).zip(at.namespace.as_ref()) else {
            let copied_from = live.annotation(COPIED_FROM).and_then(|name| name.parse().ok());
            return Ok(Self { live: Some(live), entries, copied_from });
        };
        // Only what was in the original's namespace has been copied. If the original has objects here, those look alike.
        let is_in = |object: &ObjectRef, namespace| object.namespace.as_ref() == Some(namespace);
        if entries.keys().any(|object| is_in(object, to)) {
            return Ok(Self { live: Some(live), entries: Entries::new(), copied_from: None });
        }
        let copies = entries.into_iter().filter(|(object, _)| is_in(object, &from));
        let entries =
            copies.map(|(object, entry)| (ObjectRef { namespace: Some(to.clone()), ..object }, entry)).collect();
        Ok(Self { live: Some(live), entries, copied_from: Some(from) })
    }

    /// The merge patch that gives a copied object the mark of this inventory in place of the original's.
    pub fn mark_for_copy(&self, live: &Object) -> Option<Value> {
        let own = self.live.as_ref()?;
        let mark = |namespace: &str| format!("{namespace}/{}", own.name());
        let is_a_copy = live.namespace() == own.namespace()
            && live.annotation(ownership::INVENTORY)? == mark(self.copied_from.as_ref()?);
        is_a_copy.then(|| json!({"metadata": {"annotations": {ownership::INVENTORY: mark(own.namespace())}}}))
    }

    /// The merge patch that stores the entries, or `None` if they do not fit into a ConfigMap.
    pub fn content(&self) -> Option<Value> {
        pack(&encode(&self.entries), self.live.as_ref())
    }

    /// The labels and annotations that the ConfigMap still lacks, as a merge patch of its metadata.
    pub fn missing_metadata(&self, plan: &Plan) -> Value {
        let mut metadata = json!({});
        let live = self.live.as_ref();
        let is_new_copy = live.and_then(former_home).is_some();
        if self.release().is_none() && (is_new_copy || plan.release.release.is_some()) {
            *metadata.at(&["annotations", RELEASE]) = json!(plan.release.release.as_ref().map(ToString::to_string));
        }
        if is_new_copy {
            *metadata.at(&["annotations", COPIED_FROM]) = json!(self.copied_from);
        }
        for (key, value) in live.iter().flat_map(|live| [(OWN_UID, live.uid()), (HOME, live.namespace())]) {
            if live.and_then(|live| live.annotation(key)).unwrap_or_default() != value {
                *metadata.at(&["annotations", key]) = value.into();
            }
        }
        if is_new_copy || ownership::lacks_release_label(live, plan.release.label()) {
            *metadata.at(&["labels", ownership::RELEASE_LABEL]) = plan.release.label().into();
        }
        metadata
    }

    /// The release that the inventory belongs to, as its annotation states it.
    pub fn release(&self) -> Option<&str> {
        release_of(self.live.as_ref()?)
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

/// The namespace of the original, if the inventory is a copy that no run has written yet.
fn former_home(live: &Object) -> Option<Namespace> {
    live.annotation(HOME).filter(|home| *home != live.namespace())?.parse().ok()
}

/// A copy still names the original's release, and belongs to none until a run has written it.
fn release_of(live: &Object) -> Option<&str> {
    if former_home(live).is_some() { None } else { live.annotation(RELEASE) }
}

/// Two releases that shared an inventory would each prune the other's objects.
pub fn refusal_of_other_release(live: &Object, plan: &Plan, at: &ObjectRef) -> Option<Failure> {
    let theirs = release_of(live)?;
    let ours = plan.release.release.as_ref()?;
    let cause = format!("this inventory belongs to release {theirs}, whose plan has the same name");
    let remedy = format!(
        "give this plan a name of its own. If this release succeeds that one, run `kubectl annotate {at} {RELEASE}-`"
    );
    (theirs != ours.to_string()).then(|| Failure::refused(at, cause, remedy))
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
    let stored = StoredInventory::deserialize(stored).map_err(|error| error.to_string())?;
    let mut inventory = Entries::new();
    for StoredKind { resource, objects } in stored.kinds {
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
