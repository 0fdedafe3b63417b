//! The plan: parsed once, before the first write, into types that cannot be invalid.

pub mod certificate;
mod certificate_file;
mod definition;
mod file;
mod load;
mod manifest;
mod syntax;
mod target;

use std::collections::BTreeMap;

use crate::object::{Namespace, ObjectRef};

pub use certificate::Certificate;
pub use definition::Definition;
pub use file::{OnUnsafe, json_schema};
pub use load::{embedded_only, load, wait_targets};
pub use manifest::{Compact, Manifest};
pub use target::{Probe, Readiness, Wait};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Phase {
    /// Before the chart's own objects: protection, namespaces, certificates, CRDs
    Pre,
    /// After them: certificates, CA injection, storage migration, stages, prune
    Post,
    /// `pre`, then `post`
    #[default]
    All,
}

impl Phase {
    pub fn has_pre(self) -> bool {
        self != Self::Post
    }

    pub fn has_post(self) -> bool {
        self != Self::Pre
    }
}

#[derive(Default)]
pub struct Plan {
    /// The ConfigMap that lists what the stages applied. Only a plan with a name has one.
    pub inventory: Option<ObjectRef>,
    pub namespace: Namespace,
    pub namespaces: Vec<NewNamespace>,
    pub crds: Vec<Definition>,
    pub on_unsafe: OnUnsafe,
    pub migrate: bool,
    /// Each issuer comes before what it issues.
    pub certificates: Vec<Certificate>,
    pub stages: Vec<Stage>,
    pub prune: bool,
}

impl Plan {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.stages.iter().flat_map(|stage| &stage.apply)
    }

    pub fn deferred_targets(&self) -> impl Iterator<Item = &ObjectRef> {
        let targets = self.certificates.iter().flat_map(|certificate| &certificate.inject);
        targets.filter(|target| target.is_deferred).map(|target| &target.object)
    }
}

pub struct NewNamespace {
    pub object: ObjectRef,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

pub struct Stage {
    pub wait: Vec<Wait>,
    pub apply: Vec<Manifest>,
}

#[cfg(test)]
pub mod tests;
