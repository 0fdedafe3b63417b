//! The footprint itself: the table's rows, applied to one plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use super::{
    entry,
    entry::{Entry, Sources},
    row::{Needs, OnRollback, Phase, Row, Select},
    table,
    table::Purpose,
};
use crate::{
    k8s::{Kind, KindQuery, Name, Namespace, ObjectRef, Reference, Resource, kinds},
    plan::scope::{Scope, kind_query},
};

pub struct Footprint {
    uses: Vec<Use>,
}

#[derive(PartialEq)]
pub struct Use {
    pub subject: Subject,
    pub purpose: Purpose,
    pub phases: &'static [Phase],
}

#[derive(PartialEq)]
pub enum Subject {
    Object(Reference),
    /// Every object of a kind, or every one with a name. With no namespace, in all of them.
    Every {
        kind: Kind,
        namespace: Option<Namespace>,
        name: Option<Name>,
    },
}

impl Subject {
    fn every(kind: Kind, namespace: Option<Namespace>) -> Self {
        let is_cluster_wide = kind.known().is_some_and(|resource| !resource.namespaced);
        Self::Every { kind, namespace: if is_cluster_wide { None } else { namespace }, name: None }
    }

    fn select(select: &Select, entry: &Entry, home: &Namespace) -> Option<Self> {
        Some(match select {
            Select::Nothing => return None,
            Select::Target => match (entry.kind.clone()?, entry.namespace.clone(), entry.target_name.clone()) {
                (kind, Some(namespace), Some(name)) => Self::Object(Reference::new(kind, namespace, name)),
                (kind, namespace, name) => Self::Every { kind, namespace, name },
            },
            Select::Named { resource, name } => {
                let is_the_plans = name.field.is_some_and(|field| field.starts_with("plan."));
                let namespace = entry.namespace.as_ref().filter(|_| !is_the_plans).unwrap_or(home);
                Self::Object(Reference::Known(ObjectRef::new(resource.clone(), namespace, entry.name(*name)?)))
            }
            Select::Every(resource) => Self::every(Kind::Known(resource.clone()), entry.namespace.clone()),
            Select::TargetsKind => Self::every(entry.kind.clone()?, entry.namespace.clone()),
            Select::DefinedKind => {
                let (plural, group) = entry.target_name.as_ref()?.split_once('.')?;
                let resource =
                    Resource { group: group.to_owned().into(), plural: plural.to_owned().into(), ..kinds::CRD };
                Self::every(Kind::Known(resource), None)
            }
        })
    }
}

impl Footprint {
    pub fn of(sources: &Sources) -> Self {
        let (listed, mut entries, mut uses) = (entry::listed(sources), BTreeMap::new(), Vec::new());
        for Row { each, when, subject, purpose, phases } in table::rows() {
            for entry in &*entries.entry(each).or_insert_with(|| sources.entries(each)) {
                if when.iter().all(|test| entry.passes(test, &listed))
                    && let Some(subject) = Subject::select(&subject, entry, &sources.scope.namespace)
                {
                    let next = Use { subject, purpose, phases: phases.unwrap_or(entry.phase.alone()) };
                    // A thousand manifests of one kind give the same use of that kind a thousand times.
                    if uses.last() != Some(&next) {
                        uses.push(next);
                    }
                }
            }
        }
        Self { uses }
    }

    /// Adds a kind that earlier plans applied, and that this one no longer names.
    pub fn retire(&mut self, retired: RetiredKind, scope: &Scope) {
        let kind = scope.kind(retired.kind);
        if !kind.known().is_some_and(Resource::holds_data) {
            let subject = Subject::every(kind, Some(retired.namespace.unwrap_or_else(|| scope.namespace.clone())));
            self.uses.push(Use { subject, purpose: Purpose::Prune, phases: table::PRUNING });
        }
    }

    /// Takes out what a rollback does not do.
    pub fn roll_back(&mut self) {
        self.uses.retain(|it| it.purpose.needs().on_rollback != OnRollback::Skipped);
    }

    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// What `pre` keeps Helm, Argo CD and Flux from deleting.
    pub fn protected(&self) -> impl Iterator<Item = (&Reference, Needs)> {
        self.objects()
            .map(|(reference, purpose)| (reference, purpose.needs()))
            .filter(|(_, needs)| needs.protection.is_some())
    }

    /// What the stages apply. Prune takes none of it.
    pub fn applied(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| *purpose == Purpose::Apply).map(|(reference, _)| reference)
    }

    /// What the plan makes, or writes its keys into.
    pub fn made(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| purpose.makes()).map(|(reference, _)| reference)
    }

    /// The Secrets that texts refer to.
    pub fn composed_from(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| *purpose == Purpose::Compose).map(|(reference, _)| reference)
    }

    /// What the plan makes where it is absent.
    pub fn created(&self) -> impl Iterator<Item = &Reference> {
        let creates = |purpose: Purpose| purpose.makes() && purpose != Purpose::Fill;
        self.objects().filter(move |(_, purpose)| creates(*purpose)).map(|(reference, _)| reference)
    }

    /// What the plan needs for another purpose, and so is not removed as a stage's.
    pub fn spared(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects().filter(|(_, purpose)| purpose.needs().is_spared).filter_map(|(reference, _)| reference.known())
    }

    /// The namespaces that may not exist when the roles for these phases are made, and so cannot hold a Role.
    pub fn future_namespaces(&self, phases: &[Phase]) -> BTreeSet<&str> {
        let is_future =
            |purpose| purpose == Purpose::Apply || purpose == Purpose::CreateNamespace && phases.contains(&Phase::Pre);
        let namespaces =
            self.objects().filter(|(reference, purpose)| reference.is(&kinds::NAMESPACE) && is_future(*purpose));
        namespaces.map(|(reference, _)| &**reference.name()).collect()
    }

    fn objects(&self) -> impl Iterator<Item = (&Reference, Purpose)> {
        self.uses.iter().filter_map(|it| match &it.subject {
            Subject::Object(reference) => Some((reference, it.purpose)),
            Subject::Every { .. } => None,
        })
    }
}

/// `KIND`, or `NAMESPACE/KIND` outside the plan's namespace.
#[derive(Clone)]
pub struct RetiredKind {
    namespace: Option<Namespace>,
    kind: KindQuery,
}

impl RetiredKind {
    pub fn of(object: &ObjectRef) -> Self {
        Self { namespace: object.namespace.clone(), kind: object.resource.query() }
    }
}

impl FromStr for RetiredKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, kind) = match text.split_once('/') {
            Some((namespace, kind)) => (Some(namespace.parse::<Namespace>().map_err(|error| error.to_string())?), kind),
            None => (None, text),
        };
        Ok(Self { namespace, kind: kind_query(kind).ok_or_else(|| format!("`{kind}` is not a kind"))? })
    }
}

impl fmt::Display for RetiredKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
