//! An annotation that lets a run find a CRD unchanged from its metadata alone.
//!
//! The hash tells that the manifest is the one that was applied. It would miss an edit by hand,
//! which the generation catches.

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

    /// The stamp, if the spec has not changed since it was written.
    pub fn current(live: &Object) -> Option<Self> {
        Self::of(live).filter(|stamp| stamp.generation == live.generation())
    }

    pub fn text(&self) -> String {
        format!("{}@{}", self.hash, self.generation)
    }
}
