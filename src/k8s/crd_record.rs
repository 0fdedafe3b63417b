//! The annotation that records hookwright's last write to a CRD.
//!
//! `managedFields` cannot serve for that, because hookwright gives up its fields so that others can write them.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Crd, Fields, Object, edition::ChartVersion, schema};
use crate::pki::fingerprint;

pub const KEY: &str = "hookwright/written";

/// The plan that has written a CRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

impl Writer {
    /// Two releases are different writers even if their plans have one name.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.release, &other.release) {
            (Some(one), Some(other)) => one == other,
            (None, None) => self.plan == other.plan,
            _ => self.plan.is_some() && self.plan == other.plan,
        }
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.release, &self.plan) {
            (Some(release), _) => write!(f, "the plan of {release}"),
            (None, Some(name)) => write!(f, "the plan {name}"),
            (None, None) => f.write_str("a plan with no name"),
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct CrdRecord {
    /// This is `None` for a run with `--crds` and no plan.
    pub writer: Option<Writer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartVersion>,
    /// A digest of the versions and fields that were written, which shows whether someone has changed them since.
    outline: String,
    /// The keys that the file had, so that one which it drops can be removed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    labels: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    annotations: BTreeSet<String>,
    /// A digest of the `caBundle` that the file had, which is not always the one that was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<String>,
}

impl CrdRecord {
    pub fn new(file: &Value, writer: Option<&Writer>, chart: Option<&ChartVersion>) -> Self {
        let keys = |map: &str| file["metadata"][map].entries().map(|(key, _)| key.clone()).collect();
        let labels = keys("labels");
        let annotations = keys("annotations");
        let bundle = bundle_digest(Crd(file));
        Self {
            writer: writer.cloned(),
            chart: chart.cloned(),
            outline: outline(Crd(file)),
            labels,
            annotations,
            bundle,
        }
    }

    pub fn of(live: &Object) -> Option<Self> {
        serde_json::from_str(live.annotation(KEY)?).ok()
    }

    /// The record, unless someone has changed the CRD's versions or fields since.
    pub fn current(live: &Object) -> Option<Self> {
        Self::of(live).filter(|record| record.outline == outline(Crd(live)))
    }

    pub fn text(&self) -> String {
        json!(self).to_string()
    }

    pub fn had_bundle_of(&self, file: Crd) -> bool {
        self.bundle == bundle_digest(file)
    }

    /// The labels and the annotations that the file had, each as the name of its map and its key.
    pub fn metadata_keys(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let maps = [("labels", &self.labels), ("annotations", &self.annotations)];
        maps.into_iter().flat_map(|(map, keys)| keys.iter().map(move |key| (map, key.as_str())))
    }
}

fn outline(crd: Crd) -> String {
    let mut text = String::new();
    for version in crd.versions().collect::<BTreeSet<_>>() {
        text.extend([" ", version, ":"]);
        schema::write_outline(crd.schema(version), &mut text);
    }
    fingerprint(text)
}

fn bundle_digest(crd: Crd) -> Option<String> {
    crd.ca_bundle().as_str().map(fingerprint)
}
