//! Which release or application has marked an object as its own.

use std::{fmt, str::FromStr};

use super::{Namespace, Object, Subdomain, name::BadName, ownership};

pub const HELM_NAME: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_LABEL: &str = "app.kubernetes.io/managed-by";
pub const FLUX_HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/name";
pub const FLUX_KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
pub const ARGO_CD_ID: &str = "argocd.argoproj.io/tracking-id";
pub const ARGO_CD_LABEL: &str = "argocd.argoproj.io/instance";

/// `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamespacedName {
    pub namespace: Namespace,
    pub name: Subdomain,
}

impl FromStr for NamespacedName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').ok_or("write NAMESPACE/NAME")?;
        let explain = |error: BadName| error.to_string();
        Ok(Self { namespace: namespace.parse().map_err(explain)?, name: name.parse().map_err(explain)? })
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The release or application that a run belongs to.
#[derive(Default)]
pub struct Identity {
    pub release: Option<NamespacedName>,
    /// Otherwise the release is only a guess from the plan's name, and Helm may have no record of it.
    pub is_stated: bool,
    /// An Argo CD Application or a Flux Kustomization.
    pub application: Option<String>,
}

impl Identity {
    /// Whether the object bears the marks of this very release or application.
    pub fn has_marked(&self, live: &Object) -> bool {
        let application = self.application.as_deref().or(self.release.as_ref().map(|it| &*it.name));
        self.is_its_helm_release(live) || application.is_some() && application == application_of(live)
    }

    /// Whether its only marks are those of a release that Helm itself installs, and so has a record of.
    pub fn is_recorded_by_helm(&self, live: &Object) -> bool {
        self.is_stated
            && self.is_its_helm_release(live)
            && application_of(live).is_none()
            && live.label(FLUX_HELM_RELEASE).is_none()
    }

    fn is_its_helm_release(&self, live: &Object) -> bool {
        self.release.as_ref().is_some_and(|release| {
            live.annotation(HELM_NAME) == Some(&release.name)
                && live.annotation(HELM_NAMESPACE) == Some(&release.namespace)
        })
    }
}

fn application_of(live: &Object) -> Option<&str> {
    if !ownership::is_argo_cds(live) {
        return live.label(FLUX_KUSTOMIZATION);
    }
    let id = live.annotation(ARGO_CD_ID).and_then(|id| id.split(':').next());
    let instance = id.or(live.label(ARGO_CD_LABEL)).or(live.label("app.kubernetes.io/instance"))?;
    // An Application outside Argo CD's own namespace is `NAMESPACE_NAME`.
    instance.rsplit('_').next()
}
