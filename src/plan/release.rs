//! What the chart knows of its release, and a plan's text does not say. Doc comments here are the help text.

use crate::k8s::release::NamespacedName;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The release, as the chart passes it")]
pub struct ReleaseArgs {
    /// The Helm release. What bears its marks is adopted, and no other release may use this plan's inventory
    #[arg(long, value_name = "NS/NAME")]
    pub release: Option<NamespacedName>,
    /// Its revision, so that prune and cleanup can see in Helm's record whether the chart has taken an adopted object back
    #[arg(long, requires = "release")]
    pub revision: Option<u32>,
    /// The Argo CD Application or Flux Kustomization, if it has another name than the release
    #[arg(long, value_name = "[NS/]NAME")]
    pub application: Option<String>,
    /// The namespace and name that the plan had before, for a warning that its inventory is left behind
    #[arg(long, value_name = "NS/NAME")]
    pub former_plan: Option<NamespacedName>,
}
