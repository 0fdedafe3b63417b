//! An annotation that shows from a CRD's metadata alone that the CRD is up to date.
//!
//! Its hash identifies the manifest that was applied. Its generation detects a later edit of the spec.

use crate::k8s::Object;

pub const KEY: &str = "hookwright/applied";

#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub hash: String,
    pub generation: i64,
}

impl Stamp {
    pub fn of(live: &Object) -> Option<Self> {
        let (hash, generation) = live.annotation(KEY)?.split_once('@')?;
        Some(Self { hash: hash.into(), generation: generation.parse().ok()? })
    }

    /// Returns the CRD's stamp, unless the spec has changed since the stamp was written.
    pub fn current(live: &Object) -> Option<Self> {
        Self::of(live).filter(|stamp| stamp.generation == live.generation())
    }

    pub fn text(&self) -> String {
        format!("{}@{}", self.hash, self.generation)
    }
}
