//! A CRD from the plan, with its patch applied.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    body::{Compact, drop_nulls, identify},
    syntax,
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Fields, Namespace, ObjectRef, Resource, ResourceNames, Subdomain, kinds},
    pki::fingerprint,
};

pub struct Definition {
    pub object: ObjectRef,
    /// The kind that it defines, at its storage version if that is served.
    pub defines: ResourceNames,
    pub served: Vec<String>,
    /// Its labels and annotations, for a comparison that needs no more than metadata.
    pub metadata: Value,
    pub body: Compact,
    pub hash: String,
}

#[derive(Deserialize)]
struct Shape {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    group: Subdomain,
    names: Names,
    scope: CrdScope,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: Subdomain,
    singular: Option<String>,
    #[serde(rename = "shortNames")]
    short: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
enum CrdScope {
    Cluster,
    Namespaced,
}

#[derive(Deserialize)]
struct Version {
    // Versions follow the same rule as namespaces: one DNS label.
    name: Namespace,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
}

impl Definition {
    pub(super) fn new(mut body: Value, patch: Option<&Map<String, Value>>, place: &Place) -> Result<Self> {
        if let Some(patch) = patch {
            json_patch::merge(&mut body, &patch.clone().into());
        }
        drop_nulls(&mut body);
        let (_, _, name) = identify(&mut body, place)?;
        if body["kind"] != *kinds::CRD.kind {
            let cause = format!("{} {name} is not a CustomResourceDefinition", body["kind"].text());
            return Err(place.fail(cause, "move it to a stage's `apply`"));
        }
        if body["apiVersion"] != kinds::CRD.api_version() {
            let cause = format!("{} is no longer served by Kubernetes", body["apiVersion"].text());
            return Err(place.key("apiVersion").fail(cause, "convert the CRD to apiextensions.k8s.io/v1"));
        }
        let Shape { spec } = syntax::typed(&body, place)?;
        let expected = format!("{}.{}", spec.names.plural, spec.group);
        if *name != expected {
            let cause = format!("the CRD's name, {name}, is not its plural and group");
            return Err(place.key("metadata").key("name").fail(cause, format!("name it {expected}")));
        }
        let [storage] = spec.versions.iter().filter(|version| version.storage).collect::<Vec<_>>()[..] else {
            let cause = format!("{name} must have exactly one storage version");
            return Err(place.key("spec").key("versions").fail(cause, "set `storage: true` on one version"));
        };
        let served = || spec.versions.iter().filter(|version| version.served);
        let version = if storage.served { storage } else { served().next().unwrap_or(storage) };
        let resource = Resource {
            group: spec.group.to_string().into(),
            version: version.name.to_string().into(),
            kind: spec.names.kind.into(),
            plural: spec.names.plural.to_string().into(),
            namespaced: spec.scope == CrdScope::Namespaced,
        };
        let aliases = spec.names.short.into_iter().flatten().chain(spec.names.singular).collect();
        let compact = Compact::new(&body);
        Ok(Self {
            object: ObjectRef::cluster_wide(kinds::CRD, name),
            defines: ResourceNames { resource, aliases },
            served: served().map(|version| version.name.to_string()).collect(),
            metadata: body["metadata"].clone(),
            hash: fingerprint(compact.text()),
            body: compact,
        })
    }
}
