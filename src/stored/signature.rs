//! How a plan signs what its stages apply, so that its own fields can be told from another plan's. No I/O.
//!
//! The names and the form of [`Contents`] are stored in clusters. Later versions must go on reading them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    k8s::{
        FIELD_MANAGER, Fields, Object, Resource, kinds,
        ownership::{self, CONTENTS, SHARED_PREFIX},
    },
    pki::fingerprint,
    plan::{Plan, footprint::INVENTORY_SUFFIX},
};

/// The ID of every plan that has neither a name nor a release. Such plans cannot be told apart.
const ANONYMOUS: &str = "anonymous";
/// The API server's limit on the name of a field manager is 128 bytes.
const LONGEST_ID: usize = 100;
/// Keys are not recorded beyond this size, because all of an object's annotations together are limited to 256 KiB.
const MOST_KEY_BYTES: usize = 32 << 10;

/// The atomic lists whose entries are independent and unordered, so that two writers' lists can be merged.
const MERGEABLE: [(Resource, &str); 5] = [
    (kinds::SERVICE_ACCOUNT, "imagePullSecrets"),
    (kinds::ROLE_BINDING, "subjects"),
    (kinds::CLUSTER_ROLE_BINDING, "subjects"),
    (kinds::ROLE, "rules"),
    (kinds::CLUSTER_ROLE, "rules"),
];

/// What one plan has put into an object. Unlike `managedFields`, this survives a restore from a backup.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    pub plan: String,
    /// The keys of a ConfigMap or a Secret.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<String>,
    /// Hashes of the entries that the plan has added to the kind's mergeable list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub entries: BTreeSet<String>,
}

impl Contents {
    /// The keys and the list entries that `body` puts into an object.
    pub fn of(resource: &Resource, body: &Value) -> Self {
        let entries = mergeable_list(resource).into_iter().flat_map(|list| body[list].items());
        Self {
            plan: String::new(),
            keys: keys_of(resource, body).cloned().collect(),
            entries: entries.map(entry_hash).collect(),
        }
    }

    /// An annotation that cannot be parsed attributes nothing to any plan, so nothing is removed because of it.
    fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }
}

pub fn holds_keys(resource: &Resource) -> bool {
    resource.is(&kinds::SECRET) || resource.is(&kinds::CONFIG_MAP)
}

pub fn keys_of<'a>(resource: &Resource, object: &'a Value) -> impl Iterator<Item = &'a String> {
    let maps: &[&str] = if holds_keys(resource) { &["data", "binaryData"] } else { &[] };
    maps.iter().flat_map(|map| object[map].entries()).map(|(key, _)| key)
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

/// `NAMESPACE/NAME` of a plan, or of its release if the plan has no name.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanId(String);

impl PlanId {
    /// The field manager with which this plan adds to objects that it does not own.
    pub fn sharing_manager(&self) -> String {
        let id = &self.0;
        if id.len() <= LONGEST_ID {
            format!("{FIELD_MANAGER}/{id}")
        } else {
            format!("{FIELD_MANAGER}/{id:.LONGEST_ID$}-{:.8}", fingerprint(id))
        }
    }

    pub fn sharing_annotation(&self) -> String {
        format!("{SHARED_PREFIX}{:.8}", fingerprint(&self.0))
    }
}

pub struct Signature {
    pub id: PlanId,
    pub has_inventory: bool,
    /// The IDs that this plan may have had in earlier runs: with its former names, and without a name.
    earlier_ids: Vec<PlanId>,
}

impl Signature {
    pub fn of(plan: &Plan) -> Self {
        let name = plan.name.as_ref().map(|name| format!("{}/{name}", plan.scope.namespace));
        let former = plan.release.former_plan.iter().map(ToString::to_string);
        Self::new(name, plan.release.id(), former.chain(plan.release.unnested_plan.clone()))
    }

    pub fn new(name: Option<String>, release: Option<String>, former: impl IntoIterator<Item = String>) -> Self {
        let has_inventory = name.is_some();
        let mut ids = [name, release].into_iter().flatten().map(PlanId);
        let id = ids.next().unwrap_or_else(|| PlanId(ANONYMOUS.into()));
        Self { id, has_inventory, earlier_ids: ids.chain(former.into_iter().map(PlanId)).collect() }
    }

    pub fn is_anonymous(&self) -> bool {
        self.id.0 == ANONYMOUS
    }

    /// The plan's current ID, followed by its earlier IDs.
    pub fn ids(&self) -> impl Iterator<Item = &PlanId> {
        [&self.id].into_iter().chain(&self.earlier_ids)
    }

    pub fn is_own(&self, id: &str) -> bool {
        self.ids().any(|own| own.0 == id)
    }

    /// Whether this field manager is one with which this plan has shared objects.
    pub fn is_sharing_manager(&self, manager: &str) -> bool {
        self.ids().any(|id| id.sharing_manager() == manager)
    }

    pub fn has_shared(&self, live: &Object) -> bool {
        self.ids().any(|id| live.annotation(&id.sharing_annotation()).is_some())
    }

    /// Whether the object has this plan's annotations, as its owner or as one that shares it.
    pub fn has_signed(&self, live: &Object) -> bool {
        self.has_shared(live) || owning_plan(live).is_some_and(|id| self.is_own(&id))
    }

    /// The value of [`ownership::INVENTORY`] on the objects that this plan owns.
    pub fn inventory_mark(&self) -> Option<String> {
        self.has_inventory.then(|| format!("{}{INVENTORY_SUFFIX}", self.id.0))
    }

    /// The contents that this plan last recorded on the object, or `None` if it has recorded nothing there.
    pub fn own_contents(&self, live: &Object) -> Option<Contents> {
        self.all_contents(live).find(|(is_own, _)| *is_own).map(|(_, contents)| contents)
    }

    pub fn others_contents(&self, live: &Object) -> Vec<Contents> {
        self.all_contents(live).filter(|(is_own, _)| !is_own).map(|(_, contents)| contents).collect()
    }

    /// The contents that each plan has recorded on the object, each with whether that plan is this one.
    fn all_contents(&self, live: &Object) -> impl Iterator<Item = (bool, Contents)> {
        live["metadata"]["annotations"].entries().filter_map(move |(key, value)| {
            let is_own = if key == CONTENTS {
                owning_plan(live).is_some_and(|id| self.is_own(&id))
            } else if key.starts_with(SHARED_PREFIX) {
                self.ids().any(|id| id.sharing_annotation() == *key)
            } else {
                return None;
            };
            Some((is_own, Contents::parse(value.text())))
        })
    }

    /// Adds the annotations that say that this plan owns the object.
    pub fn sign_as_owner(&self, body: &mut Value, contents: Contents) {
        if let Some(mark) = self.inventory_mark() {
            *body.at(&["metadata", "annotations", ownership::INVENTORY]) = mark.into();
        }
        let has_news = !(self.has_inventory && contents.keys.is_empty() && contents.entries.is_empty());
        if has_news && !self.is_anonymous() {
            self.record(body, CONTENTS, contents);
        }
    }

    pub fn sign_as_sharer(&self, body: &mut Value, contents: Contents) {
        self.record(body, &self.id.sharing_annotation(), contents);
    }

    fn record(&self, body: &mut Value, annotation: &str, mut contents: Contents) {
        contents.plan.clone_from(&self.id.0);
        if contents.keys.iter().map(String::len).sum::<usize>() > MOST_KEY_BYTES {
            contents.keys.clear();
        }
        *body.at(&["metadata", "annotations", annotation]) = serde_json::json!(contents).to_string().into();
    }
}

/// The ID of the plan that has marked the object as its own. It is empty if the mark cannot be parsed.
pub fn owning_plan(live: &Object) -> Option<String> {
    match live.annotation(ownership::INVENTORY) {
        Some(inventory) => Some(inventory.strip_suffix(INVENTORY_SUFFIX).unwrap_or(inventory).into()),
        None => live.annotation(CONTENTS).map(|text| Contents::parse(text).plan),
    }
}
