//! The syntax of `crds` in a plan file, and the flags that add to it.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::syntax::{SparseList, Text};
use crate::{
    input::Location,
    k8s::{Subdomain, ValuePath, edition::ChartVersion},
    warning::Warning,
};

/// A run applies the CRDs server-side, removes whatever their manifests drop, and waits until they are served. Other
/// parties' labels and annotations stay, and those parties can go on writing the CRDs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CrdSettings {
    /// Apply the CRDs that are compiled into the binary. These are SPIRE's three, unless it was built with others.
    pub embedded: bool,
    /// Files or folders of CRDs in YAML or JSON, which may be packed with gzip or bzip2.
    pub paths: SparseList<PathBuf>,
    /// The names of CRDs, or their API groups, to leave alone. This also covers the CRDs that a stage applies.
    pub exclude: SparseList<Subdomain>,
    /// Apply a file even if that takes versions, fields or enum values from a CRD that someone else has written, or if
    /// the live CRD is the later edition. The check for lost data still applies.
    pub take_over: bool,
    /// What to do about a change that would lose data.
    ///
    /// A change is unsafe in these cases:
    ///
    /// - It drops a version at which objects may be stored, or which their `managedFields` name.
    /// - It drops a field that an object has set, or changes that field's type, at any depth. A field that has only its
    ///   default value does not count.
    /// - It moves storage to a version that lacks such a field, and there is no conversion webhook.
    /// - It stops serving a version that a Helm release has in its manifests.
    /// - It might do one of those, and the objects cannot be read, because permissions are missing, the conversion
    ///   webhook is down or no version is served.
    ///
    /// A field counts as dropped if the API server would prune it. Objects of a version that is not served are read
    /// through one that is. If that hides the field in question, the change is unsafe. Tighter validation, a changed
    /// default and a CRD with no served version get a warning.
    pub on_unsafe: OnUnsafe,
    /// Rewrite the stored objects at the newest version, so that an old version can be dropped. Old versions stay served
    /// until `post`.
    pub migrate: bool,
    /// Labels for every CRD. They win over those in the CRD's file.
    pub labels: BTreeMap<String, Option<String>>,
    /// Annotations for every CRD. They win over those in the CRD's file.
    pub annotations: BTreeMap<String, Option<String>>,
    /// A JSON merge patch for each CRD, by its name. Patches are applied last.
    pub patches: BTreeMap<String, Option<Map<String, Value>>>,
    /// The paths of the fields to remove from each CRD, by its name, before anything is added. Use this in a chart's
    /// own `values.yaml`, from which Helm 4.2 drops every null.
    pub remove: BTreeMap<String, SparseList<Text<ValuePath>>>,
}

/// What to do about a CRD change that would lose or strand data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnUnsafe {
    /// Change no CRD's schema, and exit 3
    #[default]
    Refuse,
    /// Leave the live CRD as it is, with a warning. This also covers a refused downgrade
    Keep,
    /// Apply it anyway
    Apply,
}

/// The flags that add to a plan's `crds`. Doc comments here are the help text.
#[derive(Clone, Default, clap::Args)]
pub struct CrdFlags {
    /// A CRD, or an API group, to leave alone. Repeat it for several
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub exclude_crds: Vec<Subdomain>,
    /// Rewrite stored objects at the newest version, so that an old version can be dropped
    #[arg(long)]
    pub migrate: bool,
    /// Apply a CRD even if that takes fields from one that someone else has written. Lost data is still refused
    #[arg(long)]
    pub take_over: bool,
}

impl CrdFlags {
    pub fn is_any_set(&self) -> bool {
        self.migrate || self.take_over || !self.exclude_crds.is_empty()
    }
}

/// A file under `--crds`, and the chart that it comes from if the input shows that.
pub type CrdFile = (Location, Option<ChartVersion>);

/// What the command line adds to a plan's CRDs.
#[derive(Default)]
pub struct GivenCrds {
    /// The paths under `--crds`, for a message.
    pub paths: Vec<String>,
    pub files: Vec<CrdFile>,
    pub flags: CrdFlags,
    /// Whether these files are all that the run has.
    pub is_without_plan: bool,
}

/// How a run treats its CRDs, by the plan and the flags together.
pub struct CrdPolicy {
    pub on_unsafe: OnUnsafe,
    pub migrate: bool,
    pub take_over: bool,
    pub(super) is_without_plan: bool,
    pub(super) exclude: Vec<Subdomain>,
}

impl CrdPolicy {
    pub(super) fn new(settings: &mut CrdSettings, GivenCrds { flags, is_without_plan, .. }: &GivenCrds) -> Self {
        Self {
            on_unsafe: settings.on_unsafe,
            migrate: settings.migrate || flags.migrate,
            take_over: settings.take_over || flags.take_over,
            is_without_plan: *is_without_plan,
            exclude: std::mem::take(&mut settings.exclude).values().chain(flags.exclude_crds.clone()).collect(),
        }
    }

    pub fn excludes(&self, crd: &str) -> bool {
        self.exclude.iter().any(|entry| is_named_by(crd, entry))
    }

    /// Warns of each entry of `exclude` that matches none of these CRDs, and so may be misspelt.
    pub(super) fn warn_of_idle_entries<'a>(&self, crds: impl Iterator<Item = &'a str>) {
        let crds: Vec<_> = crds.collect();
        for entry in self.exclude.iter().filter(|entry| !crds.iter().any(|crd| is_named_by(crd, entry))) {
            Warning::PlanAdvice.log(format_args!("{entry} is excluded, but no CRD here has that name or group"));
        }
    }
}

fn is_named_by(crd: &str, entry: &str) -> bool {
    crd == entry || crd.split_once('.').is_some_and(|(_, group)| group == entry)
}
