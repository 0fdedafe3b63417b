//! The words that the footprint's table is written in.
//!
//! `_footprint.tpl` in the chart reads the same words, and fails on one that it does not know. A new
//! variant here needs a branch there and in `entry`. A new row needs neither.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::k8s::{Resource, ownership::Protection};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Pre,
    Post,
    Renew,
    Cleanup,
    PostCleanup,
}

/// As a plan spells it.
impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Phase {
    pub fn is_uninstall(self) -> bool {
        matches!(self, Self::Cleanup | Self::PostCleanup)
    }

    pub fn alone(self) -> &'static [Self] {
        match self {
            Self::Pre => &[Self::Pre],
            Self::Post => &[Self::Post],
            Self::Renew => &[Self::Renew],
            Self::Cleanup => &[Self::Cleanup],
            Self::PostCleanup => &[Self::PostCleanup],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Patch,
    Delete,
    Bind,
    Escalate,
}

/// What one purpose needs.
#[derive(Clone, Copy)]
pub struct Needs {
    pub verbs: &'static [Verb],
    /// When `pre` gives the object the keep annotations.
    pub protection: Option<Protection>,
    /// Prune and cleanup leave the object alone, even if a stage once applied it.
    pub is_spared: bool,
    /// For a purpose that takes every object of a kind: why Kubernetes has no narrower right.
    pub why_broad: &'static str,
    /// In a namespace that cannot hold a Role yet, the right is left out rather than granted in every namespace.
    pub is_never_cluster_wide: bool,
    pub on_rollback: OnRollback,
    /// A phase that has nothing else to do gets no Job for this.
    pub is_incidental: bool,
}

/// What a rollback does with a use. Unless every use in `post` is the same, the chart gives a rollback a Job of its own.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnRollback {
    Same,
    /// A rollback only warns where an upgrade would be refused.
    Lenient,
    Skipped,
}

impl Needs {
    /// The verbs for a use that is made in `phases`, as one phase needs them.
    pub fn verbs_in(&self, phase: Phase, phases: &[Phase]) -> BTreeSet<Verb> {
        let mut verbs = BTreeSet::new();
        if phases.contains(&phase) {
            verbs.extend(self.verbs);
        }
        if phase == Phase::Pre && self.protection.is_some() {
            verbs.extend([Verb::Get, Verb::Patch]);
        }
        verbs
    }
}

/// For each entry of a kind that passes the tests, the plan uses one subject for one purpose.
pub struct Row<Purpose> {
    pub each: Each,
    pub when: Vec<Test>,
    pub subject: Select,
    pub purpose: Purpose,
    /// `None` is the phase of the stage that the entry is in.
    pub phases: Option<&'static [Phase]>,
}

/// The entries that a row is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Each {
    /// The plan itself.
    Plan,
    /// The items of the list at this path, such as `certificates.inject`. One that is a string is the value of `main_key`.
    Item { path: &'static str, main_key: &'static str },
    /// The CRDs under `crds`.
    Crd,
    /// What the stages apply, from files too.
    Manifest,
    /// The objects that waits send to a webhook.
    Probe,
    /// Each other Secret that a text under `secrets` refers to: as `source`, with `secret` and `followsCertificate`.
    SecretSource,
}

/// A path from `entry`, from its `parent` entry, or from the `plan`, such as `plan.crds.migrate`.
pub type Field = &'static str;

#[derive(Clone)]
#[cfg_attr(test, derive(Serialize), serde(rename_all = "camelCase"))]
pub enum Test {
    /// The field is there, and is neither empty nor false.
    Set(Field),
    Equals(Field, Value),
    /// The entry's target is of one of these kinds.
    Kind(Vec<Resource>),
    /// Its target is a URL.
    Url(bool),
    /// Its target is one object, and not a set.
    Single(bool),
    NameContains(&'static str),
    NameEndsWith(&'static str),
    /// Some certificate of the plan has the Secret with this name, in the entry's namespace or in any.
    Listed {
        name: Naming,
        anywhere: bool,
    },
    Not(Box<Test>),
}

/// A name: the value of a field, if there is one, and then fixed text.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Serialize))]
pub struct Naming {
    pub field: Option<Field>,
    pub suffix: &'static str,
}

/// How a row gets from an entry to its subject.
#[derive(Clone)]
#[cfg_attr(test, derive(Serialize), serde(rename_all = "camelCase"))]
pub enum Select {
    /// No object. The row only says that its phases have work to do.
    Nothing,
    /// The entry's own target, manifest or CRD. For a target that is a set, every object that could be in it.
    Target,
    /// One object. It is in the plan's namespace if its name comes from the `plan`, and else in the entry's.
    Named { resource: Resource, name: Naming },
    /// Every object of a kind, in the entry's namespace.
    Every(Resource),
    /// Every object of the target's kind, in the target's namespace.
    TargetsKind,
    /// Every object of the kind that the target, a CRD, defines.
    DefinedKind,
}
