//! Applies the table's rows to one plan, which gives the plan's footprint.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use super::{
    entry,
    entry::{PlanEntry, Sources},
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
    pub subject: UseSubject,
    pub purpose: Purpose,
    pub phases: &'static [Phase],
}

#[derive(PartialEq)]
pub enum UseSubject {
    Object(Reference),
    /// Every object of a kind, or only those with one name. Without a namespace, this covers all namespaces.
    Every {
        kind: Kind,
        namespace: Option<Namespace>,
        name: Option<Name>,
    },
}

impl UseSubject {
    fn every(kind: Kind, namespace: Option<Namespace>) -> Self {
        let is_cluster_wide = kind.known().is_some_and(|resource| !resource.namespaced);
        Self::Every { kind, namespace: if is_cluster_wide { None } else { namespace }, name: None }
    }

    fn subjects_of(select: &Select, entry: &PlanEntry, home: &Namespace) -> Option<Self> {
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
                    && let Some(subject) = UseSubject::subjects_of(&subject, entry, &sources.scope.namespace)
                {
                    let next = Use { subject, purpose, phases: phases.unwrap_or(entry.phase.as_slice()) };
                    // Skip a repeated use, since a thousand manifests of one kind would otherwise add it a thousand
                    // times.
                    if uses.last() != Some(&next) {
                        uses.push(next);
                    }
                }
            }
        }
        Self { uses }
    }

    /// Adds a kind that earlier plans applied, and that this one no longer names.
    pub fn add_retired_kind(&mut self, retired: RetiredKind, scope: &Scope) {
        let kind = scope.kind(retired.kind);
        if !kind.known().is_some_and(Resource::holds_data) {
            let subject = UseSubject::every(kind, Some(retired.namespace.unwrap_or_else(|| scope.namespace.clone())));
            self.uses.push(Use { subject, purpose: Purpose::Prune, phases: table::PRUNING });
        }
    }

    /// Removes the uses that a rollback skips.
    pub fn drop_uses_skipped_in_rollback(&mut self) {
        self.uses.retain(|usage| usage.purpose.needs().on_rollback != OnRollback::Skipped);
    }

    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// The objects that `pre` protects from deletion by Helm, Argo CD and Flux.
    pub fn protected(&self) -> impl Iterator<Item = (&Reference, Needs)> {
        self.objects()
            .map(|(reference, purpose)| (reference, purpose.needs()))
            .filter(|(_, needs)| needs.protection.is_some())
    }

    /// The objects that the stages apply. Prune never deletes these.
    pub fn applied(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| *purpose == Purpose::Apply).map(|(reference, _)| reference)
    }

    /// The objects that the plan creates, or writes keys into.
    pub fn written_objects(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| purpose.makes()).map(|(reference, _)| reference)
    }

    /// The Secrets that `text` keys refer to.
    pub fn text_sources(&self) -> impl Iterator<Item = &Reference> {
        self.objects().filter(|(_, purpose)| *purpose == Purpose::Compose).map(|(reference, _)| reference)
    }

    /// The objects that the plan creates if they are absent.
    pub fn created(&self) -> impl Iterator<Item = &Reference> {
        let creates = |purpose: Purpose| purpose.makes() && purpose != Purpose::Fill;
        self.objects().filter(move |(_, purpose)| creates(*purpose)).map(|(reference, _)| reference)
    }

    /// The objects that the plan needs outside its stages. Prune and cleanup keep these even if a stage applied them.
    pub fn spared(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects().filter(|(_, purpose)| purpose.needs().is_spared).filter_map(|(reference, _)| reference.known())
    }

    /// The namespaces that may not exist yet when the roles for these phases are created, and so cannot hold a Role.
    pub fn future_namespaces(&self, phases: &[Phase]) -> BTreeSet<&str> {
        let is_future =
            |purpose| purpose == Purpose::Apply || purpose == Purpose::CreateNamespace && phases.contains(&Phase::Pre);
        let namespaces =
            self.objects().filter(|(reference, purpose)| reference.is(&kinds::NAMESPACE) && is_future(*purpose));
        namespaces.map(|(reference, _)| &**reference.name()).collect()
    }

    fn objects(&self) -> impl Iterator<Item = (&Reference, Purpose)> {
        self.uses.iter().filter_map(|usage| match &usage.subject {
            UseSubject::Object(reference) => Some((reference, usage.purpose)),
            UseSubject::Every { .. } => None,
        })
    }
}

/// The value of `--retired-kind`: `KIND`, or `NAMESPACE/KIND` for another namespace than the plan's.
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
