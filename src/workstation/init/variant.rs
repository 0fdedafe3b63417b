//! The names and values with which a chart is rendered once.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::k8s::{Fields, Namespace};

/// What a variant sets a text value to. It is valid as a name, a host and a password.
pub const USERS_TEXT: &str = "set-by-the-user";

/// The keys that lead to one of a chart's values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, derive_more::Display)]
#[display("{}", _0.join("."))]
pub struct ValueKeys(pub Vec<String>);

impl ValueKeys {
    pub fn find<'a>(&self, values: &'a Value) -> &'a Value {
        self.0.iter().fold(values, |value, key| &value[key])
    }

    pub fn as_strs(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// Each value that is not a map, with its keys.
    pub fn leaves(values: &Value) -> Vec<(Self, &Value)> {
        let mut leaves = Vec::new();
        for (key, value) in values.entries() {
            let below = if value.is_object() { Self::leaves(value) } else { vec![(Self::default(), value)] };
            leaves.extend(below.into_iter().map(|(Self(keys), leaf)| (Self([vec![key.clone()], keys].concat()), leaf)));
        }
        leaves
    }
}

#[derive(Clone, PartialEq)]
pub struct Variant {
    pub release: String,
    pub namespace: Namespace,
    pub file: Option<PathBuf>,
    pub settings: Vec<(ValueKeys, Value)>,
    pub is_upgrade: bool,
    /// The files under `crds/` are large and depend on no value, so most variants leave them out.
    pub has_crd_folders: bool,
}

impl Variant {
    pub fn new(namespace: Namespace, file: Option<PathBuf>) -> Self {
        let release = "release-name".into();
        let settings = Vec::new();
        Self { release, namespace, file, settings, is_upgrade: false, has_crd_folders: true }
    }

    pub fn with(&self, keys: &ValueKeys, value: Value) -> Self {
        let mut variant = Self { has_crd_folders: false, ..self.clone() };
        variant.settings.retain(|(set, _)| set != keys);
        variant.settings.push((keys.clone(), value));
        variant
    }

    /// The same values under other names, and as an upgrade.
    pub fn renamed(&self, chart: &str) -> Vec<Self> {
        let own_name = chart.to_lowercase().replace('_', "-");
        let names = [(&*own_name, "kube-public"), ("x", "a"), ("a-release-with-a-rather-long-name", "team-namespace")];
        let elsewhere = names.into_iter().map(|(release, namespace)| Self {
            release: release.into(),
            namespace: namespace.parse().unwrap_or_default(),
            has_crd_folders: self.has_crd_folders && release == "x",
            ..self.clone()
        });
        let overrides = ["nameOverride", "fullnameOverride", "namespaceOverride"];
        let overridden = overrides.map(|key| self.with(&ValueKeys(vec![key.into()]), "overridden".into()));
        elsewhere.chain(overridden).chain([Self { is_upgrade: true, has_crd_folders: false, ..self.clone() }]).collect()
    }

    pub fn setting(&self, keys: &ValueKeys) -> Option<&Value> {
        self.settings.iter().find(|(set, _)| set == keys).map(|(_, value)| value)
    }

    /// The settings as one document of values.
    pub fn values(&self) -> Value {
        let mut values = json!({});
        for (keys, value) in &self.settings {
            *values.at(&keys.as_strs()) = value.clone();
        }
        values
    }
}

/// The arguments with which a maintainer can render this variant.
impl std::fmt::Display for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`helm template {} -n {}", self.release, self.namespace)?;
        self.file.iter().try_for_each(|file| write!(f, " -f {}", file.display()))?;
        for (keys, value) in &self.settings {
            write!(f, " --set {keys}={}", value.as_str().map_or(value.to_string(), Into::into))?;
        }
        f.write_str(if self.is_upgrade { " --is-upgrade`" } else { "`" })
    }
}
