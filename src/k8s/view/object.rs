//! Any Kubernetes object, and the parts of it that all kinds have in common.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::managed_fields::ManagedFields;
use crate::k8s::{Fields, KindQuery, Namespace, ObjectRef, Resource, decode_bytes};

/// This annotation holds a full copy of the object, including a Secret's values.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub type Labels = BTreeMap<String, String>;

/// An object as raw JSON. `Debug` shows only its name, because the object may be a Secret.
#[derive(Clone, PartialEq, Deserialize, derive_more::Debug, derive_more::Deref)]
#[debug("Object({})", self.name())]
#[serde(transparent)]
pub struct Object(pub Value);

impl Object {
    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    /// The namespace is empty if the object does not state one.
    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    pub fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].number()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn labels(&self) -> Labels {
        labels_of(self)
    }

    pub fn finalizers(&self) -> &[Value] {
        self["metadata"]["finalizers"].items()
    }

    pub fn created_at(&self) -> Option<jiff::Timestamp> {
        self["metadata"]["creationTimestamp"].text().parse().ok()
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// The objects whose deletion takes this one along.
    pub fn owners(&self) -> Vec<OwnerReference> {
        let read = |owner: &Value| OwnerReference {
            kind: KindQuery::of(owner),
            name: owner["name"].text().into(),
            uid: owner["uid"].text().into(),
            is_controller: owner["controller"] == true,
        };
        self["metadata"]["ownerReferences"].items().iter().map(read).collect()
    }

    /// The value of `ownerReferences` that makes Kubernetes delete another object together with this one.
    pub fn as_only_owner(&self) -> Value {
        json!([{"apiVersion": self["apiVersion"], "kind": self["kind"], "name": self.name(), "uid": self.uid()}])
    }

    pub fn has_controller(&self) -> bool {
        self.owners().iter().any(|owner| owner.is_controller)
    }

    /// This parses the entries on each call, so keep the result when you need it in a loop.
    pub fn managed_fields(&self) -> ManagedFields {
        ManagedFields::parse(&self["metadata"]["managedFields"])
    }

    /// The decoded value of one of a Secret's keys. It is empty if the key is absent.
    pub fn secret_value(&self, key: &str) -> Vec<u8> {
        decode_bytes(&self["data"][key])
    }

    pub fn is_immutable(&self) -> bool {
        self["immutable"] == true
    }

    /// The address of an object that came from a list of `resource`.
    pub fn reference(&self, resource: &Resource) -> Option<ObjectRef> {
        let namespace = self.namespace().parse().ok();
        Some(ObjectRef { resource: resource.clone(), namespace, name: self.name().parse().ok()? })
    }

    /// The object without its status and without the metadata that the API server maintains.
    pub fn content(&self) -> Value {
        let mut content = self.0.clone();
        strip_server_fields(&mut content);
        content
    }

    /// Whether sending `sent` would change nothing, where `predicted` is what a dry run of it gave.
    pub fn is_unchanged_by(&self, sent: &Value, predicted: &Self) -> bool {
        // Only the metadata is copied, because the rest may be large.
        let metadata = |object: &Self| Self(json!({"metadata": object["metadata"]})).content();
        let before = metadata(self);
        let mut after = metadata(predicted);
        let is_content = |(key, _): &(&String, &Value)| !["metadata", "status"].contains(&key.as_str());
        // A mutating webhook that stamps every write with the time also stamps the dry run, which is no real change.
        for map in ["labels", "annotations"] {
            for (key, value) in before["metadata"][map].entries() {
                if sent["metadata"][map][key].is_null() && !after["metadata"][map][key].is_null() {
                    after["metadata"][map][key] = value.clone();
                }
            }
        }
        after == before && self.entries().filter(is_content).eq(predicted.entries().filter(is_content))
    }
}

#[derive(derive_more::Display)]
#[display("{} {name}", kind.name)]
pub struct OwnerReference {
    pub kind: KindQuery,
    pub name: String,
    pub uid: String,
    pub is_controller: bool,
}

impl OwnerReference {
    /// The owner's address, given its resource and its dependent's namespace. An invalid reference has none.
    pub fn object(&self, resource: Resource, namespace: Option<&Namespace>) -> Option<ObjectRef> {
        let namespace = if resource.namespaced { Some(namespace?.clone()) } else { None };
        Some(ObjectRef { resource, namespace, name: self.name.parse().ok()? })
    }
}

/// Removes what `kubectl get -o yaml` adds to a manifest.
pub fn strip_server_fields(object: &mut Value) {
    object.unset(&["status"]);
    for key in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
        object.unset(&["metadata", key]);
    }
    object.unset(&["metadata", "annotations", LAST_APPLIED]);
    for key in ["annotations", "labels"] {
        let value = &object["metadata"][key];
        if value.is_null() || value.as_object().is_some_and(Map::is_empty) {
            object.unset(&["metadata", key]);
        }
    }
}

/// The labels of an object, of a pod template or of a patch.
pub fn labels_of(object: &Value) -> Labels {
    object["metadata"]["labels"].entries().map(|(key, value)| (key.clone(), value.text().to_owned())).collect()
}
