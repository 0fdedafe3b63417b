//! The types that the rows of the footprint table are built from.
//!
//! The chart's `_footprint.tpl` interprets the same types, and fails on a variant that it does not know. A new variant
//! needs a branch there and in `entry`. A new row needs neither.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::k8s::{Resource, ownership::Protection};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    serde::Deserialize,
    clap::ValueEnum,
    derive_more::Display,
)]
#[display(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Pre,
    Post,
    Renew,
    Cleanup,
    PostCleanup,
}

impl Phase {
    pub fn is_uninstall(self) -> bool {
        matches!(self, Self::Cleanup | Self::PostCleanup)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[display(rename_all = "lowercase")]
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

/// The permissions and the protection that one [`super::Purpose`] needs.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub verbs: &'static [Verb],
    /// In which cases `pre` gives the object the keep annotations.
    pub protection: Option<Protection>,
    /// Prune and cleanup leave the object alone, even if a stage once applied it.
    pub is_spared: bool,
    /// For a purpose that needs every object of a kind, this explains why RBAC cannot grant anything narrower.
    pub why_broad: &'static str,
    /// If the namespace may not exist yet, the permission is left out instead of being granted cluster-wide.
    pub is_never_cluster_wide: bool,
    pub on_rollback: OnRollback,
    /// This purpose alone does not justify a Job, so a phase with nothing else to do gets none.
    pub is_incidental: bool,
}

/// What a rollback does with a use. The chart gives a rollback its own Job unless every use in `post` is the same.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnRollback {
    #[default]
    Same,
    /// A rollback only warns where an upgrade would be refused.
    Lenient,
    Skipped,
}

impl Needs {
    /// The RBAC verbs that `phase` needs for this purpose, given that the object is used in all of `phases`.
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

/// One rule of the table: each entry of this type that passes the tests uses one subject for one purpose.
pub struct Row<Purpose> {
    pub each: Each,
    pub when: Vec<Test>,
    pub subject: Select,
    pub purpose: Purpose,
    /// The phases of the use. `None` means the phase of the stage that contains the entry.
    pub phases: Option<&'static [Phase]>,
}

/// The entries that a row is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Each {
    /// The plan itself.
    Plan,
    /// The items of the list at this path, such as `certificates.inject`. A string item is the value of `main_key`.
    Item { path: &'static str, main_key: &'static str },
    /// The CRDs under `crds`.
    Crd,
    /// The manifests that the stages apply, including those from files.
    Manifest,
    /// The objects that waits send to a webhook.
    Probe,
    /// Each other Secret that a `text` refers to. The entry has the fields `source`, `secret` and `followsCertificate`.
    SecretSource,
    /// Each workload under the `restart` of a Secret whose text includes a certificate.
    FollowerRestart,
    /// The parameters of an admission policy or binding that a stage applies. The entry's `name` may be absent.
    PolicyParameter,
}

/// A path from `entry`, from its `parent` entry, or from the `plan`, such as `plan.crds.migrate`.
pub type Field = &'static str;

#[derive(Clone)]
#[cfg_attr(test, derive(Serialize), serde(rename_all = "camelCase"))]
pub enum Test {
    /// The field is present, and is neither empty nor false.
    Set(Field),
    Equals(Field, Value),
    /// The entry's target is of one of these kinds.
    Kind(Vec<Resource>),
    /// Whether the kind of the entry's target is one of Kubernetes's own.
    BuiltIn(bool),
    /// Whether the entry's target is a URL.
    Url(bool),
    /// Whether the entry's target is one named object, as opposed to a set.
    Single(bool),
    NameContains(&'static str),
    NameEndsWith(&'static str),
    /// One of the plan's certificates uses the Secret with this name, in the entry's namespace or in any namespace.
    Listed {
        name: Naming,
        anywhere: bool,
    },
    Not(Box<Test>),
}

/// An object name, which is the value of an optional field followed by a fixed suffix.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Serialize))]
pub struct Naming {
    pub field: Option<Field>,
    pub suffix: &'static str,
}

/// Which objects a row is about, given one entry.
#[derive(Clone)]
#[cfg_attr(test, derive(Serialize), serde(rename_all = "camelCase"))]
pub enum Select {
    /// No object. Such a row only records that its phases have work to do, and so need a Job.
    Nothing,
    /// The entry's own target, manifest or CRD. For a target that is a set, every object that could be in it.
    Target,
    /// One object. It is in the plan's namespace if its name comes from the `plan`, and else in the entry's.
    Named { resource: Resource, name: Naming },
    /// Every object of a kind, in the entry's namespace.
    Every(Resource),
    /// Every object of a kind that the entry's target could own. A target in a namespace can own only what is in that
    /// namespace, and any other target can own anything.
    Ownable(Resource),
    /// Every object of the target's kind, in the target's namespace.
    TargetsKind,
    /// Every object of the kind that the target, a CRD, defines.
    DefinedKind,
}
