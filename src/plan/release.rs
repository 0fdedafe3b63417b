//! The flags with which the chart tells a run about its release. Doc comments here are the help text.

use std::{collections::BTreeSet, path::PathBuf};

use jiff::Timestamp;

use crate::k8s::{Object, ObjectRef, release::NamespacedName};

/// What the record of earlier runs shows of the plan's generated Secrets.
#[derive(Clone, Default)]
pub struct SecretHistory {
    /// The Secrets, as `NAMESPACE/NAME`, that are known to have existed.
    pub existed: BTreeSet<String>,
    /// A time at which all of those had been created, if one is known.
    pub recorded_at: Option<Timestamp>,
    /// If the record cannot be read, this says why. A missing Secret may then be either new or lost.
    pub gap: Option<String>,
}

impl SecretHistory {
    pub fn has_existed(&self, secret: &ObjectRef) -> bool {
        self.existed.contains(&secret.namespace_and_name())
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The release, as the chart passes it")]
pub struct ReleaseArgs {
    /// The Helm release. Objects with its marks can be adopted, and no other release may use this plan's inventory
    #[arg(long, value_name = "NS/NAME")]
    pub release: Option<NamespacedName>,
    /// The release's revision. Helm's record of that revision shows whether the chart renders an object of the plan
    #[arg(long, requires = "release")]
    pub revision: Option<u32>,
    /// The Argo CD Application or Flux Kustomization, if it has another name than the release
    #[arg(long, value_name = "[NS/]NAME")]
    pub application: Option<String>,
    /// The plan's earlier namespace and name, whose inventory and objects this plan takes over
    #[arg(long, value_name = "NS/NAME")]
    pub former_plan: Option<NamespacedName>,
    /// For an uninstall phase: do nothing unless the files that the chart mounts here show a real uninstall
    #[arg(long, value_name = "FOLDER")]
    pub uninstall_evidence: Option<PathBuf>,
    /// An object that cleanup must keep, because a part of the plan that this Job lacks needs it. Repeat it for several
    #[arg(long, value_name = "RESOURCE.GROUP/NS/NAME")]
    pub spare: Vec<String>,
    /// Generate a missing Secret even if the record of the release's earlier Secrets cannot be read
    #[arg(long)]
    pub first_install: bool,
    #[arg(skip)]
    pub secret_history: SecretHistory,
    /// The objects of a rendered chart. `diff` uses them in place of Helm's record, which does not exist yet.
    #[arg(skip)]
    pub rendered: Option<Vec<Object>>,
}

impl ReleaseArgs {
    pub fn spares(&self, ObjectRef { resource, namespace, name }: &ObjectRef) -> bool {
        let namespace = namespace.as_deref().unwrap_or_default();
        self.spare.contains(&format!("{}.{}/{namespace}/{name}", resource.plural, resource.group))
    }

    /// Merges in the command line's flags, which take precedence over the flags found in a rendered chart.
    pub fn add(&mut self, given: &Self) {
        let own = std::mem::replace(self, given.clone());
        self.release = self.release.take().or(own.release);
        self.application = self.application.take().or(own.application);
        self.rendered = own.rendered;
    }
}
