//! A CRD. Its schemas stay raw JSON, because they can be a megabyte and must not lose a keyword.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::object::{LAST_APPLIED, Object};
use crate::k8s::{Fields, Namespace, Resource, ResourceNames, Subdomain, kinds};

#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    /// The kind that the object defines. It is `None` unless the object is a well-formed CRD.
    pub fn defined_kind(self) -> Option<ResourceNames> {
        let header = CrdHeader::deserialize(self.0).ok()?;
        kinds::CRD.describes(self.0).then(|| header.defined_kind())
    }

    /// Each entry of `spec.versions`, whole.
    pub fn version_entries(self) -> &'a [Value] {
        self.0["spec"]["versions"].items()
    }

    pub fn version_entry(self, version: &str) -> Option<&'a Value> {
        self.version_entries().iter().find(|entry| entry["name"] == version)
    }

    pub fn versions(self) -> impl Iterator<Item = &'a str> {
        self.version_entries().iter().map(|entry| entry["name"].text())
    }

    pub fn has_version(self, version: &str) -> bool {
        self.version_entry(version).is_some()
    }

    pub fn is_served(self, version: &str) -> bool {
        self.version_entry(version).is_some_and(|entry| entry["served"] == true)
    }

    pub fn served_versions(self) -> impl Iterator<Item = &'a str> {
        self.versions().filter(move |version| self.is_served(version))
    }

    pub fn storage_version(self) -> &'a str {
        self.version_entries().iter().find(|entry| entry["storage"] == true).map_or("", |entry| entry["name"].text())
    }

    /// The versions at which etcd may hold objects of this kind.
    pub fn stored_versions(self) -> BTreeSet<&'a str> {
        self.reported_stored_versions().into_iter().chain([self.storage_version()]).collect()
    }

    pub fn reported_stored_versions(self) -> Vec<&'a str> {
        self.0["status"]["storedVersions"].items().iter().map(Fields::text).collect()
    }

    pub fn schema(self, version: &str) -> &'a Value {
        self.version_entry(version).map_or(&Value::Null, |entry| &entry["schema"]["openAPIV3Schema"])
    }

    pub fn conversion(self) -> &'a Value {
        &self.0["spec"]["conversion"]
    }

    pub fn ca_bundle(self) -> &'a Value {
        &self.conversion()["webhook"]["clientConfig"]["caBundle"]
    }

    pub fn has_webhook(self) -> bool {
        self.conversion()["strategy"] == "Webhook"
    }

    /// A CRD from before Kubernetes 1.16 may keep every field of its objects, whatever its schema lists.
    pub fn keeps_unknown_fields(self) -> bool {
        self.0["spec"]["preserveUnknownFields"] == true
    }
}

/// The fields without which the API server rejects a CRD. A plan's CRDs are parsed into this, to report any mistake.
#[derive(Deserialize)]
pub struct CrdHeader {
    spec: CrdSpec,
}

#[derive(Deserialize)]
struct CrdSpec {
    group: Subdomain,
    names: CrdNames,
    scope: CrdScope,
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CrdNames {
    kind: String,
    plural: Subdomain,
    singular: Option<String>,
    short_names: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
enum CrdScope {
    Cluster,
    Namespaced,
}

#[derive(Deserialize)]
struct CrdVersion {
    // A version's name follows the same rule as a namespace's: it is one DNS label.
    name: Namespace,
    served: Option<bool>,
    storage: Option<bool>,
}

impl CrdHeader {
    pub fn has_one_storage_version(&self) -> bool {
        self.spec.versions.iter().filter(|version| version.storage == Some(true)).count() == 1
    }

    /// The kind at its storage version if that is served, and otherwise at the first version that is served.
    pub fn defined_kind(self) -> ResourceNames {
        let CrdSpec { group, names, scope, versions } = self.spec;
        let best = versions.iter().min_by_key(|version| (version.served != Some(true), version.storage != Some(true)));
        let resource = Resource {
            group: group.to_string().into(),
            version: best.map(|version| version.name.to_string()).unwrap_or_default().into(),
            kind: names.kind.into(),
            plural: names.plural.to_string().into(),
            namespaced: scope == CrdScope::Namespaced,
        };
        ResourceNames { resource, aliases: names.short_names.into_iter().flatten().chain(names.singular).collect() }
    }
}

/// Drops a CRD's versions, which hold nearly all of its size, for a reader that needs only its conversion webhook. Any
/// other kind is returned as it is.
pub fn without_schemas(mut object: Object) -> Object {
    if kinds::CRD.describes(&object) {
        object.0.unset(&["spec", "versions"]);
        object.0.unset(&["metadata", "annotations", LAST_APPLIED]);
    }
    object
}
