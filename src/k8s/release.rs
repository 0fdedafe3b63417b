//! Which release or application has marked an object as its own.

use std::{fmt, str::FromStr};

use super::{FieldPath, Namespace, Object, Subdomain, name::BadName};

pub const HELM_NAME: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_LABEL: &str = "app.kubernetes.io/managed-by";
pub const FLUX_HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/name";
pub const FLUX_KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
pub const ARGO_CD_ID: &str = "argocd.argoproj.io/tracking-id";
pub const ARGO_CD_LABEL: &str = "argocd.argoproj.io/instance";

/// Whether the path is that of a field that Helm checks before it takes an existing object into a release, or of a
/// map that holds such a field.
pub fn leads_to_helm_mark(path: &FieldPath) -> bool {
    let marks = [
        ["metadata", "annotations", HELM_NAME],
        ["metadata", "annotations", HELM_NAMESPACE],
        ["metadata", "labels", HELM_LABEL],
    ];
    marks.iter().any(|mark| FieldPath::of(mark).starts_with(path))
}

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
    /// An Argo CD Application or a Flux Kustomization.
    pub application: Option<String>,
}

impl Identity {
    /// Whether the object bears the marks of this very release or application.
    ///
    /// An operator may copy them from its resource to what it makes of that, which is the operator's all the same.
    pub fn has_marked(&self, live: &Object) -> bool {
        !live.has_controller()
            && (self.is_its_helm_release(live) || application_of(live).is_some_and(|it| self.is_application(it)))
    }

    /// Unless the application is stated, a namesake in another namespace is not taken for it.
    fn is_application(&self, (namespace, name): (Option<&str>, &str)) -> bool {
        match (&self.application, &self.release) {
            (Some(stated), _) => match stated.split_once('/') {
                Some((stated_namespace, stated)) => stated == name && namespace.is_none_or(|it| it == stated_namespace),
                None => stated == name,
            },
            (None, Some(release)) => *release.name == *name && namespace.is_none_or(|it| *it == *release.namespace),
            (None, None) => false,
        }
    }

    /// Whether the object has the marks of this release, and no tool that keeps no Helm record has marked it since.
    pub fn is_helm_release_of(&self, live: &Object) -> bool {
        self.is_its_helm_release(live) && !is_argo_cds(live) && live.label(FLUX_KUSTOMIZATION).is_none()
    }

    fn is_its_helm_release(&self, live: &Object) -> bool {
        self.release.as_ref().is_some_and(|release| {
            live.annotation(HELM_NAME) == Some(&release.name)
                && live.annotation(HELM_NAMESPACE) == Some(&release.namespace)
        })
    }
}

/// Its namespace, where the marks have one, and its name.
fn application_of(live: &Object) -> Option<(Option<&str>, &str)> {
    if !is_argo_cds(live) {
        return Some((live.label("kustomize.toolkit.fluxcd.io/namespace"), live.label(FLUX_KUSTOMIZATION)?));
    }
    let instance = match live.annotation(ARGO_CD_ID) {
        // As for Argo CD itself, an id that names another object is only a copy.
        Some(id) => id.strip_suffix(live.name())?.strip_suffix('/')?.split(':').next()?,
        None => live.label(ARGO_CD_LABEL).or(live.label("app.kubernetes.io/instance"))?,
    };
    // An Application outside Argo CD's own namespace is `NAMESPACE_NAME`.
    Some(instance.split_once('_').map_or((None, instance), |(namespace, name)| (Some(namespace), name)))
}

/// Argo CD tracks by an annotation, or by a label whose name its operator chooses.
pub fn is_argo_cds(live: &Object) -> bool {
    live.annotation(ARGO_CD_ID).is_some()
        || live.label(ARGO_CD_LABEL).is_some()
        || live.managed_fields().iter().any(|entry| entry.manager == "argocd-controller")
}
