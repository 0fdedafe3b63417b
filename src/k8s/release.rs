//! Which release or application has marked an object as its own.

use std::str::FromStr;

use super::{FieldPath, Namespace, Object, Subdomain, name::BadName};

pub const HELM_NAME: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_LABEL: &str = "app.kubernetes.io/managed-by";
pub const FLUX_HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/name";
pub const FLUX_HELM_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";
pub const FLUX_KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
pub const ARGO_CD_ID: &str = "argocd.argoproj.io/tracking-id";
pub const ARGO_CD_LABEL: &str = "argocd.argoproj.io/instance";

/// Whether the path is that of a field that Helm checks before it takes an existing object into a release, or of a
/// map that holds such a field.
pub fn leads_to_helm_mark(path: &FieldPath) -> bool {
    let marks = [("annotations", HELM_NAME), ("annotations", HELM_NAMESPACE), ("labels", HELM_LABEL)];
    marks.iter().any(|(map, key)| FieldPath::of(&["metadata", map, key]).starts_with(path))
}

/// A name of the form `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{namespace}/{name}")]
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

/// The release or application that a run belongs to.
#[derive(Default)]
pub struct Identity {
    pub release: Option<NamespacedName>,
    /// An Argo CD Application or a Flux Kustomization.
    pub application: Option<String>,
}

impl Identity {
    /// Whether the object has the ownership labels or annotations of this release or application.
    ///
    /// An object with a controller does not count, because operators copy those marks to the objects that they create.
    /// Helm's marks do not count once an application has marked the object, because nothing ever removes them.
    pub fn has_marked(&self, live: &Object) -> bool {
        !live.has_controller()
            && (self.is_helm_release_of(live)
                || application_of(live).is_some_and(|application| self.is_application(application)))
    }

    /// Unless `--application` names it, an application with the same name in another namespace is a different one.
    fn is_application(&self, (namespace, name): (Option<&str>, &str)) -> bool {
        let is_in = |wanted: &str| namespace.is_none_or(|namespace| namespace == wanted);
        match (&self.application, &self.release) {
            (Some(stated), _) if let Some((home, stated)) = stated.split_once('/') => stated == name && is_in(home),
            (Some(stated), _) => stated == name,
            (None, Some(release)) => *release.name == *name && is_in(&release.namespace),
            (None, None) => false,
        }
    }

    /// Whether the object has this Helm release's marks, and neither Argo CD nor a Flux Kustomization has marked it.
    pub fn is_helm_release_of(&self, live: &Object) -> bool {
        let has_own_marks = self.release.is_some() && helm_release_of(live) == self.release;
        has_own_marks && !is_tracked_by_argo_cd(live) && live.label(FLUX_KUSTOMIZATION).is_none()
    }
}

/// The Helm release whose marks the object has.
pub fn helm_release_of(live: &Object) -> Option<NamespacedName> {
    let namespace = live.annotation(HELM_NAMESPACE)?;
    let name = live.annotation(HELM_NAME)?;
    Some(NamespacedName { namespace: namespace.parse().ok()?, name: name.parse().ok()? })
}

/// The Argo CD or Flux application that has marked the object: its namespace if the marks have one, and its name.
fn application_of(live: &Object) -> Option<(Option<&str>, &str)> {
    if !is_tracked_by_argo_cd(live) {
        return Some((live.label("kustomize.toolkit.fluxcd.io/namespace"), live.label(FLUX_KUSTOMIZATION)?));
    }
    let instance = match live.annotation(ARGO_CD_ID) {
        // Like Argo CD, ignore a tracking ID that names another object, because such an ID was copied from there.
        Some(id) => id.strip_suffix(live.name())?.strip_suffix('/')?.split(':').next()?,
        None => live.label(ARGO_CD_LABEL).or(live.label("app.kubernetes.io/instance"))?,
    };
    // An Application outside Argo CD's own namespace is `NAMESPACE_NAME`.
    Some(instance.split_once('_').map_or((None, instance), |(namespace, name)| (Some(namespace), name)))
}

/// Argo CD tracks an object by an annotation, or by a label whose name the cluster's administrator chooses.
pub fn is_tracked_by_argo_cd(live: &Object) -> bool {
    live.annotation(ARGO_CD_ID).is_some()
        || live.label(ARGO_CD_LABEL).is_some()
        || live.managed_fields().iter().any(|entry| entry.manager == "argocd-controller")
}

/// One revision of a Helm release, as `NAMESPACE/NAME@REVISION`.
#[derive(Clone)]
pub struct Revision {
    pub release: NamespacedName,
    pub number: u32,
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('@').and_then(|(release, number)| Some((release, number.parse().ok()?)));
        let (release, number) = parts.ok_or("write NAMESPACE/NAME@REVISION")?;
        Ok(Self { release: release.parse()?, number })
    }
}
