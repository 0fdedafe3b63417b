//! The names and values with which a chart is rendered once.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use crate::k8s::{Fields, Namespace};

/// The keys that lead to one of a chart's values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{}", _0.join("."))]
pub struct ValueKeys(pub Vec<String>);

/// Values that are set on top of a chart's own.
pub type Assignments = BTreeMap<ValueKeys, Value>;

impl serde::Serialize for ValueKeys {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl ValueKeys {
    pub fn parse(dotted: &str) -> Self {
        Self(dotted.trim().split('.').map(Into::into).collect())
    }

    pub fn join(&self, key: &str) -> Self {
        Self([&self.0[..], &[key.into()]].concat())
    }

    /// Whether this is the other value, or a part of it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn find<'a>(&self, values: &'a Value) -> &'a Value {
        self.0.iter().fold(values, |value, key| &value[key])
    }

    pub fn as_strs(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// Each value below these keys that is not a map with entries.
    pub fn leaves<'a>(&self, values: &'a Value) -> Vec<(Self, &'a Value)> {
        let value = self.find(values);
        if value.entries().next().is_none() {
            return vec![(self.clone(), value)];
        }
        value.entries().flat_map(|(key, _)| self.join(key).leaves(values)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    pub release: String,
    pub namespace: Namespace,
    pub file: Option<PathBuf>,
    pub assignments: Assignments,
    pub is_upgrade: bool,
}

impl Setting {
    pub fn with(&self, assignments: &Assignments) -> Self {
        let mut setting = self.clone();
        setting.assignments.extend(assignments.clone());
        setting
    }

    pub fn with_value(&self, keys: &ValueKeys, value: Value) -> Self {
        self.with(&[(keys.clone(), value)].into())
    }

    /// The same values under other names, and as an upgrade.
    pub fn renamed(&self, chart: &str) -> Vec<Self> {
        let own_name = chart.to_lowercase().replace('_', "-");
        let names = [(&*own_name, "kube-public"), ("x", "a"), ("a-release-with-a-rather-long-name", "team-namespace")];
        let elsewhere = names.into_iter().map(|(release, namespace)| Self {
            release: release.into(),
            namespace: namespace.parse().unwrap_or_default(),
            ..self.clone()
        });
        elsewhere.chain([Self { is_upgrade: true, ..self.clone() }]).collect()
    }

    /// The assignments as one document of values.
    pub fn values(&self) -> Value {
        let mut values = json!({});
        for (keys, value) in &self.assignments {
            *values.at(&keys.as_strs()) = value.clone();
        }
        values
    }
}

/// The arguments with which `helm template` renders this setting.
impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} -n {}", self.release, self.namespace)?;
        self.file.iter().try_for_each(|file| write!(f, " -f {}", file.display()))?;
        for (keys, value) in &self.assignments {
            match value {
                Value::Bool(_) | Value::Number(_) | Value::Null => write!(f, " --set {keys}={value}")?,
                Value::String(text) if text.chars().all(|c| c.is_ascii_alphabetic() || c == '-') => {
                    write!(f, " --set {keys}={text}")?;
                }
                _ => write!(f, " --set-json '{keys}={value}'")?,
            }
        }
        f.write_str(if self.is_upgrade { " --is-upgrade" } else { "" })
    }
}
