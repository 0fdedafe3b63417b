//! References to one object, with a kind that is either resolved or not yet resolved.

use std::cmp::Ordering;

use super::{Kind, KindQuery, Name, Namespace, Resource, kinds};

/// An object's kind, namespace and name, which display as the arguments of `kubectl get`. Equality ignores the version.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}{}", self.kind_and_name(), namespace.as_ref().map(|name| format!(" -n {name}")).unwrap_or_default())]
pub struct ObjectRef {
    pub resource: Resource,
    pub namespace: Option<Namespace>,
    pub name: Name,
}

impl ObjectRef {
    /// The namespace is ignored for a cluster-scoped kind.
    pub fn new(resource: Resource, namespace: &Namespace, name: impl Into<Name>) -> Self {
        Self { namespace: resource.namespaced.then(|| namespace.clone()), resource, name: name.into() }
    }

    pub fn cluster_wide(resource: Resource, name: impl Into<Name>) -> Self {
        Self { resource, namespace: None, name: name.into() }
    }

    /// The CRD that would define this kind.
    pub fn definition_of(resource: &Resource) -> Self {
        let name = format!("{}.{}", resource.plural, resource.group).parse().unwrap_or(Name::fixed("unknown"));
        Self::cluster_wide(kinds::CRD, name)
    }

    /// Formats the object as `kind/name`, as kubectl does.
    /// `NAMESPACE/NAME`, which is how records and annotations name an object of a known kind.
    /// The object as `kind/name`. Messages leave out the API group, to stay short.
    pub fn short_name(&self) -> String {
        format!("{}/{}", self.resource.kind.to_ascii_lowercase(), self.name)
    }

    pub fn namespace_and_name(&self) -> String {
        format!("{}/{}", self.namespace.as_deref().unwrap_or_default(), self.name)
    }

    pub fn kind_and_name(&self) -> String {
        let dot = if self.resource.group.is_empty() { "" } else { "." };
        format!("{}{dot}{}/{}", self.resource.kind.to_ascii_lowercase(), self.resource.group, self.name)
    }

    fn identity(&self) -> (&str, &str, Option<&str>, &str) {
        (&self.resource.group, &self.resource.plural, self.namespace.as_deref(), &self.name)
    }
}

impl PartialEq for ObjectRef {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ObjectRef {}

impl PartialOrd for ObjectRef {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ObjectRef {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

/// An object that a plan names, whose kind only the cluster may be able to resolve.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Reference {
    Known(ObjectRef),
    #[display("{}/{name}", kind.to_string().to_ascii_lowercase())]
    Unresolved {
        kind: KindQuery,
        namespace: Namespace,
        name: Name,
    },
}

impl Reference {
    pub fn new(kind: Kind, namespace: Namespace, name: Name) -> Self {
        match kind {
            Kind::Known(resource) => Self::Known(ObjectRef::new(resource, &namespace, name)),
            Kind::Unresolved(kind) => Self::Unresolved { kind, namespace, name },
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Known(object) => Kind::Known(object.resource.clone()),
            Self::Unresolved { kind, .. } => Kind::Unresolved(kind.clone()),
        }
    }

    pub fn known(&self) -> Option<&ObjectRef> {
        if let Self::Known(object) = self { Some(object) } else { None }
    }

    pub fn name(&self) -> &Name {
        match self {
            Self::Known(ObjectRef { name, .. }) | Self::Unresolved { name, .. } => name,
        }
    }

    /// Returns `None` if the kind is known to be cluster-scoped.
    pub fn namespace(&self) -> Option<&Namespace> {
        match self {
            Self::Known(object) => object.namespace.as_ref(),
            Self::Unresolved { namespace, .. } => Some(namespace),
        }
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.known().is_some_and(|object| object.resource.is(resource))
    }

    /// Whether this reference names the object. A kind that is not resolved matches by its singular or its plural.
    pub fn refers_to(&self, object: &ObjectRef) -> bool {
        self.resolve(|kind| kind.matching(&object.resource)).as_ref() == Some(object)
    }

    /// Whether both references name one object, as far as can be told without a cluster.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.refers_to(&other.guess()) || other.refers_to(&self.guess())
    }

    /// Guesses the address of an object whose kind no CRD defines yet, so that `diff` can still show the object.
    pub fn guess(&self) -> ObjectRef {
        match self {
            Self::Known(object) => object.clone(),
            Self::Unresolved { kind, namespace, name } => ObjectRef::new(kind.guess(), namespace, name.clone()),
        }
    }

    /// Returns the object's address. `lookup` is called only if the kind is not resolved yet.
    pub fn resolve(&self, lookup: impl FnOnce(&KindQuery) -> Option<Resource>) -> Option<ObjectRef> {
        match self {
            Self::Known(object) => Some(object.clone()),
            Self::Unresolved { kind, namespace, name } => Some(ObjectRef::new(lookup(kind)?, namespace, name.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unresolved_kind_is_the_same_in_the_singular_and_the_plural() {
        let reference = |text: &str| {
            let (name, group) = text.split_once('.').map_or((text, None), |(name, group)| (name, Some(group.into())));
            let kind = KindQuery { name: name.into(), group, version: None };
            Reference::Unresolved { kind, namespace: Namespace::default(), name: Name::fixed("a") }
        };
        for (one, other, expected) in [
            ("Widget.a.example", "widgets", true),
            ("Policy.a.example", "policies.a.example", true),
            ("Class.a.example", "classes", true),
            ("Class.a.example", "cla", false),
            ("Widget.a.example", "widgets.b.example", false),
        ] {
            assert_eq!(reference(one).is_same_as(&reference(other)), expected, "{one} {other}");
            assert_eq!(reference(other).is_same_as(&reference(one)), expected, "{other} {one}");
        }
    }
}
