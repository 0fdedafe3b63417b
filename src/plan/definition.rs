//! A CRD from the plan, with its patch applied.

use serde_json::{Map, Value};

use super::{
    body::{Compact, drop_nulls, identify},
    syntax,
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Crd, Fields, ObjectRef, ResourceNames, edition::ChartVersion, kinds, view::crd::CrdHeader},
    pki::fingerprint,
};

/// The CA bundle, in PEM, for each CRD that a certificate is injected into.
pub type CrdBundles = std::collections::BTreeMap<ObjectRef, Vec<u8>>;

pub struct Definition {
    pub object: ObjectRef,
    /// The kind that the CRD defines, at the storage version if that version is served.
    pub defines: ResourceNames,
    pub served: Vec<String>,
    /// The CRD's labels and annotations, so that they can be compared without reading the whole live CRD.
    pub metadata: Value,
    pub body: Compact,
    pub hash: String,
    /// This is known only for a file from a whole rendering under `--crds`.
    pub chart: Option<ChartVersion>,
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
        let header: CrdHeader = syntax::typed(&body, place)?;
        if !header.has_one_storage_version() {
            let cause = format!("{name} must have exactly one storage version");
            return Err(place.key("spec").key("versions").fail(cause, "set `storage: true` on one version"));
        }
        let defines = header.defined_kind();
        let object = ObjectRef::definition_of(&defines.resource);
        if name != object.name {
            let cause = format!("the CRD's name, {name}, is not its plural and group");
            return Err(place.key("metadata").key("name").fail(cause, format!("name it {}", object.name)));
        }
        let compact = Compact::new(&body);
        Ok(Self {
            object,
            defines,
            served: Crd(&body).served_versions().map(Into::into).collect(),
            metadata: body["metadata"].clone(),
            hash: fingerprint(compact.text()),
            body: compact,
            chart: None,
        })
    }
}
