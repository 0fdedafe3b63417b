//! The objects that a target selects: one by name, those with certain labels, or all objects of a kind.

use std::fmt;

use super::{Kind, LabelSelector, Name, Namespace, Object, Reference};

#[derive(Clone, Debug)]
pub struct Selection {
    pub kind: Kind,
    /// `None` selects from every namespace.
    pub namespace: Option<Namespace>,
    pub which: Which,
}

#[derive(Clone, Debug)]
pub enum Which {
    Named(Name),
    Labelled(LabelSelector),
    All,
}

/// What happens to the dependents of an object that is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cascade {
    /// The dependents are deleted after their owner.
    #[default]
    Background,
    /// The dependents are deleted before their owner.
    Foreground,
    /// The dependents are kept.
    Orphan,
}

impl Selection {
    /// The selected object, if the selection names exactly one.
    pub fn single(&self) -> Option<Reference> {
        let Which::Named(name) = &self.which else { return None };
        Some(Reference::new(self.kind.clone(), self.namespace.clone()?, name.clone()))
    }

    /// Whether the selection includes this object, which must be of the selection's kind.
    ///
    /// A selector never matches hookwright's own Jobs, pods, roles and plan, or Helm's release records. Those have the
    /// release's labels too, so a run would otherwise delete itself or wait for its own end.
    pub fn includes(&self, live: &Object) -> bool {
        let is_here = match (&self.namespace, live.namespace()) {
            (None, _) | (_, "") => true,
            (Some(wanted), namespace) => **wanted == *namespace,
        };
        let is_needed = live.label("app.kubernetes.io/name") == Some("hookwright")
            || live.name().starts_with("sh.helm.release.v1.");
        is_here
            && match &self.which {
                Which::Named(name) => **name == *live.name(),
                Which::Labelled(selector) => !is_needed && selector.matches(live),
                Which::All => !is_needed,
            }
    }
}

/// The output is valid as the arguments of `kubectl get`.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reference) = self.single() {
            return reference.fmt(f);
        }
        self.kind.query().fmt(f)?;
        match &self.which {
            Which::Named(name) => write!(f, " --field-selector metadata.name={name}")?,
            Which::Labelled(selector) => write!(f, " -l '{selector}'")?,
            Which::All => {}
        }
        match &self.namespace {
            _ if self.kind.known().is_some_and(|resource| !resource.namespaced) => Ok(()),
            Some(namespace) => write!(f, " -n {namespace}"),
            None => f.write_str(" -A"),
        }
    }
}
