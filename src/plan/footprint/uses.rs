//! Applies the table's rows to one plan, which gives the plan's footprint.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use super::{
    entry::{self, CertificateNamespaces, PlanEntry, Sources},
    row::{OnRollback, Phase, Row, Select},
    table::{self, Purpose},
};
use crate::{
    k8s::{Kind, KindQuery, Name, Namespace, ObjectRef, Reference, Resource, kinds, ownership::Protection},
    plan::scope::{Scope, kind_query},
};

pub struct Footprint {
    pub uses: Vec<Use>,
}

#[derive(PartialEq)]
pub struct Use {
    pub subject: UseSubject,
    pub purpose: Purpose,
    pub phases: Vec<Phase>,
}

/// The objects of one kind that a use is about. Without a namespace or a name, it covers every namespace or name.
#[derive(PartialEq)]
pub struct UseSubject {
    pub kind: Kind,
    pub namespace: Option<Namespace>,
    pub name: Option<Name>,
    /// For [`Select::Ownable`], the kind of the owner. Only the cluster may know whether that kind has namespaces.
    pub owner: Option<Kind>,
}

impl UseSubject {
    fn every(kind: Kind, namespace: Option<Namespace>) -> Self {
        Self { kind, namespace, name: None, owner: None }
    }

    fn of(select: &Select, entry: &PlanEntry, home: &Namespace) -> Option<Self> {
        let (kind, namespace, name) = match select {
            Select::Nothing => return None,
            Select::Target => (entry.kind.clone()?, entry.namespace.clone(), entry.target_name.clone()),
            Select::Named { resource, name } => {
                let is_the_plans = name.field.is_some_and(|field| field.starts_with("plan."));
                let namespace = if is_the_plans { home } else { entry.namespace.as_ref().unwrap_or(home) };
                (Kind::Known(resource.clone()), Some(namespace.clone()), Some(entry.name(*name)?))
            }
            Select::Every(resource) => (Kind::Known(resource.clone()), entry.namespace.clone(), None),
            Select::Ownable(resource) => {
                let owner = Some(entry.kind.clone()?);
                return Some(Self { owner, ..Self::every(Kind::Known(resource.clone()), entry.namespace.clone()) });
            }
            Select::TargetsKind => (entry.kind.clone()?, entry.namespace.clone(), None),
            Select::DefinedKind => {
                let (plural, group) = entry.target_name.as_ref()?.split_once('.')?;
                (Kind::Known(Resource::named(group, "", "", plural, false)), None, None)
            }
        };
        Some(Self { kind, namespace, name, owner: None })
    }
}

impl Footprint {
    pub fn of(sources: &Sources) -> Self {
        let listed = entry::listed(sources);
        let mut entries = BTreeMap::new();
        let mut footprint = Self { uses: Vec::new() };
        for row in table::rows() {
            for entry in &*entries.entry(row.each).or_insert_with(|| sources.entries(row.each)) {
                footprint.add(&row, entry, &listed, &sources.scope.namespace);
            }
        }
        footprint
    }

    /// Adds the use that the row describes, if the entry passes the row's tests.
    fn add(&mut self, row: &Row<Purpose>, entry: &PlanEntry, listed: &CertificateNamespaces, home: &Namespace) {
        if row.when.iter().all(|test| entry.passes(test, listed))
            && let Some(subject) = UseSubject::of(&row.subject, entry, home)
        {
            let next = Use { subject, purpose: row.purpose, phases: row.phases.unwrap_or(&[entry.phase]).to_vec() };
            // A thousand manifests of one kind would otherwise add the same use a thousand times.
            if self.uses.last() != Some(&next) {
                self.uses.push(next);
            }
        }
    }

    /// Adds a kind that earlier plans applied, and that this one no longer names.
    pub fn add_retired_kind(&mut self, retired: RetiredKind, scope: &Scope) {
        let kind = scope.kind(retired.kind);
        if kind.known().is_some_and(Resource::holds_data) {
            return;
        }
        let entry = PlanEntry::of_kind(kind, retired.namespace.unwrap_or(scope.namespace.clone()));
        for row in table::retired_kind_rows() {
            self.add(&row, &entry, &CertificateNamespaces::new(), &scope.namespace);
        }
    }

    /// Adds the Event in which a run keeps its outcome, if these phases have anything else to do in the cluster.
    pub fn add_run_record(&mut self, namespace: Namespace, phases: &[Phase]) {
        let is_needed =
            |usage: &Use| phases.iter().any(|phase| !usage.purpose.needs().verbs_in(*phase, &usage.phases).is_empty());
        if self.uses.iter().any(is_needed) {
            let subject = UseSubject::every(Kind::Known(kinds::EVENT), Some(namespace));
            self.uses.push(Use { subject, purpose: Purpose::RecordRun, phases: phases.to_vec() });
        }
    }

    /// Removes the uses that a rollback skips.
    pub fn drop_uses_skipped_in_rollback(&mut self) {
        self.uses.retain(|usage| usage.purpose.needs().on_rollback != OnRollback::Skipped);
    }

    /// Removes the uses that the early Job leaves to the post Job.
    pub fn keep_only_early_uses(&mut self) {
        self.uses.retain(|usage| usage.purpose.is_early());
    }

    /// The objects that `pre` protects from deletion by Helm, Argo CD and Flux.
    pub fn protected(&self) -> impl Iterator<Item = (Reference, Protection)> {
        self.objects().filter_map(|(reference, purpose)| Some((reference, purpose.needs().protection?)))
    }

    /// The objects that the stages apply. Prune never deletes these.
    pub fn applied(&self) -> impl Iterator<Item = Reference> {
        self.objects_for(|purpose| purpose == Purpose::Apply)
    }

    /// The objects that only an uninstall may delete, each with the reason: those that the plan writes, their
    /// namespaces, and the Secrets that `text` keys refer to.
    pub fn indispensable(&self) -> impl Iterator<Item = (Reference, String)> {
        let written = self.objects_for(Purpose::makes).flat_map(|own| {
            let reason = format!("the plan itself creates {own}");
            let namespace = own.namespace().map(|name| ObjectRef::cluster_wide(kinds::NAMESPACE, name.clone()));
            [Some(own), namespace.map(Reference::Known)]
                .into_iter()
                .flatten()
                .map(move |object| (object, reason.clone()))
        });
        let sources = self.objects_for(|purpose| purpose == Purpose::Compose);
        written.chain(sources.map(|source| (source.clone(), format!("a text of the plan refers to {source}"))))
    }

    /// The objects that the plan creates if they are absent.
    pub fn created(&self) -> impl Iterator<Item = Reference> {
        self.objects_for(|purpose| purpose.makes() && purpose != Purpose::Fill)
    }

    /// The objects that the plan needs outside its stages. Prune and cleanup keep these even if a stage applied them.
    pub fn spared(&self) -> impl Iterator<Item = ObjectRef> {
        self.objects_for(|purpose| purpose.needs().is_spared).filter_map(|reference| reference.known().cloned())
    }

    /// The namespaces that may not exist yet when the roles for these phases are created, and so cannot hold a Role.
    pub fn future_namespaces(&self, phases: &[Phase]) -> BTreeSet<String> {
        let is_future =
            |purpose| purpose == Purpose::Apply || purpose == Purpose::CreateNamespace && phases.contains(&Phase::Pre);
        let namespaces = self.objects_for(is_future).filter(|reference| reference.is(&kinds::NAMESPACE));
        namespaces.map(|reference| reference.name().to_string()).collect()
    }

    fn objects_for(&self, is_wanted: impl Fn(Purpose) -> bool) -> impl Iterator<Item = Reference> {
        self.objects().filter(move |(_, purpose)| is_wanted(*purpose)).map(|(reference, _)| reference)
    }

    fn objects(&self) -> impl Iterator<Item = (Reference, Purpose)> {
        self.uses.iter().filter_map(|Use { subject, purpose, .. }| {
            Some((Reference::new(subject.kind.clone(), subject.namespace.clone()?, subject.name.clone()?), *purpose))
        })
    }
}

/// The value of `--retired-kind`: `KIND`, or `NAMESPACE/KIND` for another namespace than the plan's.
#[derive(Clone, derive_more::Display)]
#[display("{}{kind}", namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default())]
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
