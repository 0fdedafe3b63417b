//! The labels and annotations that a plan puts on a certificate's Secret or on a generated one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{failure::Result, input::Place, k8s::Fields};

/// A label or an annotation that leaves the plan is removed from the Secret.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretTemplate {
    /// The Secret's labels.
    pub labels: BTreeMap<String, Option<String>>,
    /// The Secret's annotations.
    pub annotations: BTreeMap<String, Option<String>>,
}

/// The keys that a template has set, under `labels` and `annotations`. This form is stored in clusters.
pub type TemplateKeys = BTreeMap<String, BTreeSet<String>>;

impl SecretTemplate {
    pub(super) fn checked(self, place: &Place) -> Result<Self> {
        match self.annotations.keys().find(|key| key.starts_with("hookwright/")) {
            Some(key) => Err(place.fail(format!("the annotation {key} is hookwright's own"), "remove it")),
            None => Ok(self),
        }
    }

    /// The merge patch that makes a Secret's metadata match, and the keys that the template has then set.
    ///
    /// A key that an `earlier` template set and this one lacks is removed, unless `only_adds` is set.
    pub fn patch(&self, metadata: &Value, earlier: &TemplateKeys, only_adds: bool) -> (Value, TemplateKeys) {
        let mut patch = json!({});
        let mut ours = TemplateKeys::new();
        for (field, wanted) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            let current = wanted.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| key);
            for key in current.chain(earlier.get(field).into_iter().flatten()) {
                let value = wanted.get(key).cloned().flatten();
                if value.is_some() || only_adds {
                    ours.entry(field.into()).or_default().insert(key.clone());
                }
                if metadata[field][key].as_str() != value.as_deref() && (value.is_some() || !only_adds) {
                    *patch.at(&[field, key]) = value.into();
                }
            }
        }
        (patch, ours)
    }
}
