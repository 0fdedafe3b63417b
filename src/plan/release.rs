//! The flags with which the chart tells a run about its release. Doc comments here are the help text.

use std::{collections::BTreeSet, path::PathBuf};

use jiff::Timestamp;

use crate::k8s::{
    Name, Namespace, Object, ObjectRef, kinds,
    release::{NamespacedName, Revision},
};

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
    /// The charts between the installed one and hookwright's, which tell apart the plans of one release
    #[arg(long, requires = "release", value_name = "PARENT[/PARENT]")]
    pub subchart: Option<String>,
    /// The release's revision. Helm's record of that revision shows which objects the chart renders
    #[arg(long, requires = "release")]
    pub revision: Option<u32>,
    /// The Argo CD Application or Flux Kustomization, if it has another name than the release
    #[arg(long, value_name = "[NS/]NAME")]
    pub application: Option<String>,
    /// The plan's earlier namespace and name, whose inventory and objects this plan takes over
    #[arg(long, value_name = "NS/NAME")]
    pub former_plan: Option<NamespacedName>,
    /// The plan's ID without its parents, which other plans may have too. This plan takes over only what it applies
    #[arg(long, value_name = "NS/NAME")]
    pub unnested_plan: Option<String>,
    /// The ConfigMap that `--record` named in the previous revision, if that was another one
    #[arg(long, value_name = "CONFIGMAP")]
    pub former_record: Option<Name>,
    /// An object that Helm renders once more as it is, while it moves into the plan. Helm would undo a change in `pre`,
    /// or conflict with it, so `post` makes that change. Repeat it for several
    #[arg(long, value_name = "KIND.GROUP/NS/NAME")]
    pub leaving: Vec<String>,
    /// A CRD that Helm applies once more from the plan's file, so that `pre` only checks it. Repeat it for several
    #[arg(long, value_name = "NAME")]
    pub left_to_helm: Vec<Name>,
    /// A current revision of a release that may use a version which a CRD stops serving, or 0 if it has none. Repeat it for several
    #[arg(long, value_name = "NS/NAME@REVISION")]
    pub client_revision: Vec<Revision>,
    /// The name of the early Job. `pre` deletes that Job, so that Helm creates it again
    #[arg(long, requires = "release", value_name = "NAME")]
    pub early_job: Option<Name>,
    /// A role, a binding or an account of one of the Jobs. `post` deletes it first, and any other phase last. Repeat it for several
    #[arg(long, value_name = "KIND/NS/NAME", value_parser = access_object)]
    pub revoke: Vec<ObjectRef>,
    /// The revision that rendered this Job, which is no hook. If that revision or a later one has run, this is a rollback
    #[arg(long, value_name = "REVISION")]
    pub once_in: Option<u32>,
    /// Nothing renews between upgrades, so reissue an adopted certificate that has less than a third of `duration` left
    #[arg(long)]
    pub no_renewal: bool,
    /// For an uninstall phase: do nothing unless the files that the chart mounts here show a real uninstall
    #[arg(long, value_name = "FOLDER")]
    pub uninstall_evidence: Option<PathBuf>,
    /// An object that cleanup must keep, because a part of the plan that this Job lacks needs it. Repeat it for several
    #[arg(long, value_name = "RESOURCE.GROUP/NS/NAME")]
    pub spare: Vec<String>,
    /// Generate a missing Secret even if the record of the release's earlier Secrets cannot be read
    #[arg(long)]
    pub first_install: bool,
    /// The plan is one that a release has installed, so each of its targets should exist already.
    #[arg(skip)]
    pub is_installed: bool,
    #[arg(skip)]
    pub secret_history: SecretHistory,
    /// For a rendered chart, the release's namespace and the start of the names of hookwright's objects there.
    #[arg(skip)]
    pub chart_prefix: Option<NamespacedName>,
    /// The objects of a rendered chart. `diff` uses them in place of Helm's record, which does not exist yet.
    #[arg(skip)]
    pub rendered: Option<Vec<Object>>,
}

fn access_object(text: &str) -> Result<ObjectRef, &'static str> {
    let parse = || {
        let [kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else { return None };
        let known = [
            kinds::ROLE,
            kinds::CLUSTER_ROLE,
            kinds::ROLE_BINDING,
            kinds::CLUSTER_ROLE_BINDING,
            kinds::SERVICE_ACCOUNT,
        ];
        let resource = known.into_iter().find(|known| known.kind.eq_ignore_ascii_case(kind))?;
        let namespace = if resource.namespaced { namespace.parse().ok()? } else { Namespace::default() };
        Some(ObjectRef::new(resource, &namespace, name.parse::<Name>().ok()?))
    };
    parse().ok_or("write KIND/NS/NAME for a role, a binding or a ServiceAccount, with an empty NS if it has none")
}

impl ReleaseArgs {
    pub fn spares(&self, ObjectRef { resource, namespace, name }: &ObjectRef) -> bool {
        let namespace = namespace.as_deref().unwrap_or_default();
        self.spare.contains(&format!("{}.{}/{namespace}/{name}", resource.plural, resource.group))
    }

    pub fn is_leaving(&self, ObjectRef { resource, namespace, name }: &ObjectRef) -> bool {
        let namespace = namespace.as_deref().unwrap_or_default();
        !self.leaving.is_empty()
            && self.leaving.contains(&format!("{}.{}/{namespace}/{name}", resource.kind, resource.group))
    }

    /// The value of the label by which a backup selects this release's state. A label has at most 63 characters.
    pub fn label(&self) -> &str {
        self.release.as_ref().map(|release| &*release.name).filter(|name| name.len() <= 63).unwrap_or_default()
    }

    /// What identifies a plan that has no name. Two plans of one release differ in their parents.
    pub fn id(&self) -> Option<String> {
        let parents = self.subchart.as_ref().map(|parents| format!("/{parents}")).unwrap_or_default();
        self.release.as_ref().map(|release| format!("release/{release}{parents}"))
    }

    /// Merges in the command line's flags, which take precedence over the flags found in a rendered chart.
    pub fn add(&mut self, given: &Self) {
        let own = std::mem::replace(self, given.clone());
        self.release = self.release.take().or(own.release);
        self.application = self.application.take().or(own.application);
        self.subchart = self.subchart.take().or(own.subchart);
        self.unnested_plan = self.unnested_plan.take().or(own.unnested_plan);
        self.rendered = own.rendered;
    }
}
