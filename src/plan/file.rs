//! The plan as it is written. Doc comments here become the descriptions in `hookwright schema`.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    certificate_file::CertificateEntry,
    syntax::{List, MainKey, Shorthand},
};
use crate::object::{DataKey, Fields, Namespace, Subdomain};

pub fn json_schema() -> Value {
    // Draft 7 is the newest that both Helm and yaml-language-server understand.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PlanFile>().to_value()
}

/// Whether any part of a plan has this key.
pub fn is_known_key(key: &str) -> bool {
    static SCHEMA: LazyLock<Value> = LazyLock::new(json_schema);
    let mut parts = SCHEMA["definitions"].entries().map(|(_, part)| part).chain([&*SCHEMA]);
    parts.any(|part| part["properties"].get(key).is_some())
}

/// What hookwright does around a Helm release.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "hookwright plan")]
pub struct PlanFile {
    /// The plan format's version. There is only 1.
    pub version: Option<u32>,
    /// Names the set of objects that this plan owns. Needed by prune and cleanup.
    pub name: Option<Subdomain>,
    /// The default namespace. Else `-n`, else the pod's or the kubeconfig's.
    pub namespace: Option<Namespace>,
    /// Namespaces to make if they are absent.
    pub create_namespaces: List<Shorthand<NamespaceEntry>>,
    pub crds: CrdSettings,
    pub certificates: List<CertificateEntry>,
    /// Carried out in order. Each waits, then applies.
    pub stages: List<StageEntry>,
    /// Delete what an earlier run applied and this plan no longer has.
    pub prune: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespaceEntry {
    pub name: Namespace,
    #[serde(default)]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub annotations: BTreeMap<String, Option<String>>,
}

impl MainKey for NamespaceEntry {
    const KEY: &'static str = "name";
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CrdSettings {
    /// Apply the CRDs that are compiled into the binary.
    pub embedded: bool,
    /// Files or folders of CRDs: YAML or JSON, gzipped or not.
    pub paths: List<PathBuf>,
    pub on_unsafe: OnUnsafe,
    /// Rewrite stored objects, so that an old version can be dropped.
    pub migrate: bool,
    /// JSON merge patches, by CRD name.
    pub patches: BTreeMap<String, Option<Map<String, Value>>>,
}

/// What to do about a CRD change that would lose or strand data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnUnsafe {
    /// Change no CRD, and exit 3
    #[default]
    Refuse,
    /// Leave the live CRD as it is, with a warning
    Keep,
    /// Apply it anyway
    Apply,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StageEntry {
    /// What must be ready first.
    pub wait: List<Shorthand<WaitEntry>>,
    /// Manifests, or paths of files or folders of them.
    pub apply: List<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WaitEntry {
    /// `kind/name` as kubectl spells it, or an http or https URL.
    pub target: String,
    pub namespace: Option<Namespace>,
    /// The condition that must be true, in place of the kind's usual test.
    pub condition: Option<String>,
    #[serde(rename = "for")]
    pub until: Option<Until>,
    /// For a Secret or ConfigMap: the keys that must have data.
    #[serde(default)]
    pub keys: List<DataKey>,
    /// For a webhook configuration: an object that it must deny, or `spire` for the built-in one.
    pub probe: Option<Value>,
    /// For an https URL: the Secret whose `ca.crt` to trust.
    pub ca_secret: Option<Subdomain>,
}

impl MainKey for WaitEntry {
    const KEY: &'static str = "target";
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The object need only exist.
    Exists,
}
