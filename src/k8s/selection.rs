//! The objects that a target stands for: one by name, those with some labels, or all of a kind.

use std::fmt;

use super::{Kind, LabelSelector, Name, Namespace, Object, Reference};

#[derive(Clone, Debug)]
pub struct Selection {
    pub kind: Kind,
    /// `None` is every namespace.
    pub namespace: Option<Namespace>,
    pub which: Which,
}

#[derive(Clone, Debug)]
pub enum Which {
    Named(Name),
    Labelled(LabelSelector),
    All,
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cascade {
    /// They are deleted after it.
    #[default]
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
    Orphan,
}

impl Selection {
    /// The one object, if that is all that it can stand for.
    pub fn single(&self) -> Option<Reference> {
        let Which::Named(name) = &self.which else { return None };
        Some(Reference::new(self.kind.clone(), self.namespace.clone()?, name.clone()))
    }

    /// Whether it stands for this object of its kind.
    ///
    /// Only a name can stand for what a run itself needs: the chart's Jobs, with their pods, rights and plan, and
    /// Helm's records. They have the release's labels too, and a run would delete itself or wait for its own end.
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

/// Ready to paste after `kubectl get`.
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
