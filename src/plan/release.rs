//! What the chart knows of its release, and a plan's text does not say. Doc comments here are the help text.

use std::path::PathBuf;

use crate::k8s::{Object, ObjectRef, release::NamespacedName};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The release, as the chart passes it")]
pub struct ReleaseArgs {
    /// The Helm release. What bears its marks is adopted, and no other release may use this plan's inventory
    #[arg(long, value_name = "NS/NAME")]
    pub release: Option<NamespacedName>,
    /// Its revision. Helm's record of that revision tells whether the chart renders an object that the plan applies or prunes
    #[arg(long, requires = "release")]
    pub revision: Option<u32>,
    /// The Argo CD Application or Flux Kustomization, if it has another name than the release
    #[arg(long, value_name = "[NS/]NAME")]
    pub application: Option<String>,
    /// The namespace and name that the plan had before, for a warning that its inventory is left behind
    #[arg(long, value_name = "NS/NAME")]
    pub former_plan: Option<NamespacedName>,
    /// For an uninstall phase: do nothing unless the files that the chart mounts here show a real uninstall
    #[arg(long, value_name = "FOLDER")]
    pub uninstall_evidence: Option<PathBuf>,
    /// An object that cleanup leaves, since a part of the plan that it was not given needs it. Repeat it for several
    #[arg(long, value_name = "RESOURCE.GROUP/NS/NAME")]
    pub spare: Vec<String>,
    /// Each object of a rendered chart. Helm has no record of that revision yet.
    #[arg(skip)]
    pub rendered: Option<Vec<Object>>,
}

impl ReleaseArgs {
    pub fn spares(&self, ObjectRef { resource, namespace, name }: &ObjectRef) -> bool {
        let namespace = namespace.as_deref().unwrap_or_default();
        self.spare.contains(&format!("{}.{}/{namespace}/{name}", resource.plural, resource.group))
    }

    /// What the command line says wins over what a rendered chart does.
    pub fn add(&mut self, given: &Self) {
        let own = std::mem::replace(self, given.clone());
        self.release = self.release.take().or(own.release);
        self.application = self.application.take().or(own.application);
        self.rendered = own.rendered;
    }
}
