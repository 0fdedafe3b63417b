//! The syntax and the checks of `createNamespaces`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    loader::Loader,
    syntax::{MainKey, Shorthand, SparseList},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Namespace, ObjectRef, kinds},
};

/// A namespace that exists already gets these labels and annotations, and keeps its others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespaceEntry {
    /// The name of the namespace.
    pub name: Namespace,
    /// The labels to set.
    #[serde(default)]
    pub labels: BTreeMap<String, Option<String>>,
    /// The annotations to set.
    #[serde(default)]
    pub annotations: BTreeMap<String, Option<String>>,
}

impl MainKey for NamespaceEntry {
    const KEY: &'static str = "name";
}

pub struct NewNamespace {
    pub object: ObjectRef,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

pub fn check(loader: &Loader, list: SparseList<Shorthand<NamespaceEntry>>, place: Place) -> Result<Vec<NewNamespace>> {
    let present = |map: BTreeMap<_, Option<_>>| map.into_iter().filter_map(|(k, v)| Some((k, v?))).collect();
    list.check_each(place, |entry, place| {
        let object = ObjectRef::cluster_wide(kinds::NAMESPACE, entry.name);
        loader.check_not_defined_twice(&object, place)?;
        Ok(NewNamespace { object, labels: present(entry.labels), annotations: present(entry.annotations) })
    })
}
