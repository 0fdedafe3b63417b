//! What one chart renders in one setting.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::keys;
use crate::{
    failure::Result,
    k8s::{Fields, ObjectRef, kinds},
    plan::{Certificate, Plan, Secret},
    stored::installed::is_plan,
    workstation::chart::{
        delivery::{self, RenderedPlan},
        item::Item,
        rendered::Chart,
    },
};

pub struct Release {
    pub chart: Chart,
    /// A second rendering, if the chart may generate values.
    again: Option<Chart>,
    pub plans: Vec<RenderedPlan>,
}

impl Release {
    pub fn new(mut chart: Chart, again: Option<Chart>) -> Result<Self> {
        let has_plan = chart.items_of_kind(&kinds::CONFIG_MAP).any(|item| is_plan(&item.body));
        let plans = if has_plan { delivery::plans(&mut chart)? } else { Vec::new() };
        Ok(Self { again: again.filter(|again| again.items.len() == chart.items.len()), chart, plans })
    }

    /// Each object that is not hookwright's own, with its counterpart in the second rendering, or else with itself.
    pub fn twins(&self) -> Vec<(&Item, &Item)> {
        let pairs = self.chart.items.iter().zip(&self.again.as_ref().unwrap_or(&self.chart).items);
        pairs.filter(|(item, _)| !item.is_from_hookwright_chart()).collect()
    }

    /// The CRDs and the manifests that the plans apply.
    pub fn planned(&self) -> impl Iterator<Item = &Item> {
        self.plans.iter().flat_map(|rendered| &rendered.items)
    }

    pub fn certificates(&self) -> impl Iterator<Item = (&Plan, &Certificate)> {
        self.plans.iter().flat_map(|rendered| rendered.plan.certificates.iter().map(|own| (&rendered.plan, own)))
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.plans.iter().flat_map(|rendered| &rendered.plan.secrets)
    }

    pub fn injects(&self, object: &ObjectRef) -> bool {
        self.plans.iter().flat_map(|rendered| rendered.plan.targets()).any(|target| target.object == *object)
    }

    pub fn restarts(&self, workload: &Item) -> bool {
        let of_certificates =
            self.certificates().filter_map(|(_, own)| own.managed()).flat_map(|managed| &managed.restart);
        self.secrets().flat_map(|secret| &secret.restart).chain(of_certificates).any(|own| workload.is_object(own))
    }

    /// A hash of the rendering, in which a generated value counts only by its form.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (item, twin) in self.chart.items.iter().zip(&self.again.as_ref().unwrap_or(&self.chart).items) {
            hash_steady_parts(&item.body, &twin.body, &mut hasher);
            for (_, value) in keys::generated_values(item, twin) {
                keys::form_of(&value).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

fn hash_steady_parts(value: &Value, again: &Value, hasher: &mut DefaultHasher) {
    if value == again {
        return value.hash(hasher);
    }
    for (key, inner) in value.entries() {
        key.hash(hasher);
        hash_steady_parts(inner, &again[key], hasher);
    }
    for (index, inner) in value.items().iter().enumerate() {
        hash_steady_parts(inner, &again[index], hasher);
    }
}
