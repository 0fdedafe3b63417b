//! An object's `managedFields`, which say who owns each field and so decide what a server-side apply removes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};
use serde_json::{Value, json};

use super::{
    field_set::{FieldPath, FieldSet},
    parse::typed_items,
};

/// The field manager of hookwright's writes, unless a step names another. It is stored in clusters, so never rename it.
pub const FIELD_MANAGER: &str = "hookwright";

const GITOPS_MANAGERS: [&str; 3] = ["kustomize-controller", "argocd-controller", "argocd-application-controller"];

/// The fields that one field manager owns through one kind of operation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagerEntry {
    pub manager: String,
    /// True for a server-side apply, and false for any other kind of write.
    pub is_apply: bool,
    /// The API version at which the fields are named.
    pub api_version: String,
    pub subresource: Option<String>,
    pub time: Option<Timestamp>,
    pub fields: FieldSet,
}

impl ManagerEntry {
    pub fn is_apply_by(&self, manager: &str) -> bool {
        self.is_apply && self.manager == manager
    }

    /// Whether someone other than hookwright wrote the object itself, as opposed to its status.
    pub fn is_foreign(&self) -> bool {
        self.subresource.is_none() && !self.manager.starts_with(FIELD_MANAGER)
    }

    /// Helm names its field manager after the program, so this also matches `helm3`, Flux and Terraform.
    pub fn is_helms(&self) -> bool {
        self.manager.contains("helm") && self.is_foreign()
    }

    /// Whether the entry is of Helm, Argo CD or Flux.
    pub fn is_deployers(&self) -> bool {
        self.is_helms() || GITOPS_MANAGERS.contains(&self.manager.as_str())
    }

    /// Whether the entry is of a program that has written a whole CRD, as opposed to one of its fields.
    pub fn is_crd_installers(&self) -> bool {
        self.fields.reaches(&["spec", "group"])
    }

    pub fn is_at_version(&self, version: &str) -> bool {
        self.api_version.rsplit('/').next() == Some(version)
    }

    pub fn owns_annotation(&self, key: &str) -> bool {
        self.fields.reaches(&["metadata", "annotations", key])
    }
}

#[derive(Clone, Debug, Default, PartialEq, derive_more::Deref)]
pub struct ManagedFields(pub Vec<ManagerEntry>);

impl ManagedFields {
    pub(super) fn parse(list: &Value) -> Self {
        let entries = typed_items(list).into_iter().map(|entry: ManagedFieldsEntry| ManagerEntry {
            manager: entry.manager.unwrap_or_default(),
            is_apply: entry.operation.as_deref() == Some("Apply"),
            api_version: entry.api_version.unwrap_or_default(),
            subresource: entry.subresource,
            time: entry.time.map(|time| time.0),
            fields: FieldSet::parse(&entry.fields_v1.unwrap_or_default().0),
        });
        Self(entries.collect())
    }

    /// The merge patch that replaces an object's `managedFields` with these entries.
    pub fn to_patch(&self) -> Value {
        let entries = self.iter().map(|entry| ManagedFieldsEntry {
            manager: Some(entry.manager.clone()),
            operation: Some(if entry.is_apply { "Apply" } else { "Update" }.into()),
            api_version: Some(entry.api_version.clone()),
            subresource: entry.subresource.clone(),
            time: entry.time.map(Time),
            fields_type: Some("FieldsV1".into()),
            fields_v1: Some(FieldsV1(entry.fields.to_json())),
        });
        // The API server takes an empty list to mean "no change", and a list of one empty entry to mean "no entries".
        let entries = if self.is_empty() { vec![ManagedFieldsEntry::default()] } else { entries.collect() };
        json!({"metadata": {"managedFields": entries}})
    }

    /// The JSON patch that removes one entry of this field manager, whatever others write to the object meanwhile.
    pub fn removal_of(&self, manager: &str) -> Option<Vec<Value>> {
        let path = format!("/metadata/managedFields/{}", self.iter().position(|entry| entry.manager == manager)?);
        let mut operations = vec![json!({"op": "test", "path": format!("{path}/manager"), "value": manager})];
        operations.push(json!({"op": "remove", "path": path}));
        Some(operations)
    }

    /// The entry of this field manager's last server-side apply.
    pub fn apply_by(&self, manager: &str) -> Option<&ManagerEntry> {
        self.iter().find(|entry| entry.is_apply_by(manager))
    }

    /// The entries that own the field at this path, or any field inside it.
    pub fn owners<'a>(&'a self, path: &FieldPath) -> Vec<&'a ManagerEntry> {
        self.iter().filter(|entry| entry.fields.get(path).is_some()).collect()
    }

    /// The entries that own one key of a Secret or a ConfigMap, in whichever form that key was written.
    pub fn owners_of_key(&self, key: &str) -> Vec<&ManagerEntry> {
        let maps = ["data", "binaryData", "stringData"];
        self.iter().filter(|entry| maps.iter().any(|map| entry.fields.reaches(&[map, key]))).collect()
    }

    /// When one of the field managers that pass the test last changed the object.
    pub fn last_write(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Timestamp> {
        self.iter().filter(|entry| is_wanted(&entry.manager)).filter_map(|entry| entry.time).max()
    }
}
