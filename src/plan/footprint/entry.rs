//! The entries of a checked plan, and what a row's tests and names make of one.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::row::{Each, Field, Naming, Phase, Test};
use crate::{
    k8s::{Fields, Kind, Name, Namespace, ObjectRef, Reference},
    plan::{body::Compact, definition::Definition, manifest::Manifest, scope::Scope, secrets::Secret},
};

/// What a footprint is worked out from. All of it has passed the plan's checks.
pub struct Sources<'a> {
    /// The plan as it was written, with its empty values dropped.
    pub document: &'a Value,
    pub scope: &'a Scope,
    pub crds: &'a [Definition],
    pub manifests: Vec<&'a Manifest>,
    pub probes: Vec<(&'a Manifest, Phase)>,
    pub secrets: &'a [Secret],
}

pub struct Entry<'a> {
    value: Content<'a>,
    parent: &'a Value,
    plan: &'a Value,
    /// `None` is every namespace.
    pub namespace: Option<Namespace>,
    /// Of its target.
    pub kind: Option<Kind>,
    pub target_name: Option<Name>,
    /// Of the stage that it is in.
    pub phase: Phase,
}

enum Content<'a> {
    Written(Cow<'a, Value>),
    /// Parsed only if a row asks for one of its fields.
    Manifest(&'a Compact, OnceCell<Value>),
}

impl<'a> Sources<'a> {
    pub fn entries(&self, each: Each) -> Vec<Entry<'a>> {
        let (plan, home) = (self.document, &self.scope.namespace);
        let entry = |value, target: Option<Reference>| Entry {
            value,
            parent: &Value::Null,
            plan,
            namespace: Some(target.as_ref().and_then(Reference::namespace).unwrap_or(home).clone()),
            kind: target.as_ref().map(Reference::kind),
            target_name: target.map(|it| it.name().clone()),
            phase: Phase::Post,
        };
        let manifest =
            |it: &&'a Manifest| entry(Content::Manifest(&it.body, OnceCell::new()), Some(it.reference.clone()));
        let crd = |it: &Definition| {
            let written = Content::Written(Cow::Owned(json!({"metadata": {"name": it.object.name}})));
            entry(written, Some(Reference::Known(it.object.clone())))
        };
        let source = |secret: &Secret, source: ObjectRef| {
            let written = json!({"secret": secret.object.name, "source": source.name, "followsCertificate": secret.follows_certificate});
            entry(Content::Written(Cow::Owned(written)), Some(Reference::Known(source)))
        };
        match each {
            Each::Plan => vec![entry(Content::Written(Cow::Borrowed(plan)), None)],
            Each::Item { path, main_key } => self.items(path, main_key),
            Each::Crd => self.crds.iter().map(crd).collect(),
            Each::Manifest => self.manifests.iter().map(manifest).collect(),
            Each::Probe => {
                self.probes.iter().map(|(probe, phase)| Entry { phase: *phase, ..manifest(probe) }).collect()
            }
            Each::SecretSource => self
                .secrets
                .iter()
                .flat_map(|secret| secret.sources().into_iter().map(|it| source(secret, it)))
                .collect(),
        }
    }

    fn items(&self, path: &str, main_key: &str) -> Vec<Entry<'a>> {
        let plan = self.document;
        let mut found = vec![(&Value::Null, plan)];
        for key in path.split('.') {
            let below = |(_, parent): (_, &'a Value)| parent[key].items().iter().map(move |item| (parent, item));
            found = found.into_iter().flat_map(below).filter(|(_, item)| !item.is_null()).collect();
        }
        let entry = |(parent, item): (&'a Value, &'a Value)| {
            let value = if item.is_string() { Cow::Owned(json!({main_key: item})) } else { Cow::Borrowed(item) };
            let given = [&*value, parent].into_iter().find_map(|it| it["namespace"].text().parse().ok());
            let namespace = (value["namespace"] != "*").then(|| given.unwrap_or_else(|| self.scope.namespace.clone()));
            let (kind, target_name) = self.scope.split(value["target"].text()).ok().unzip();
            let phase = Phase::deserialize(&parent["phase"]).unwrap_or(Phase::Post);
            Entry {
                value: Content::Written(value),
                parent,
                plan,
                namespace,
                kind,
                target_name: target_name.flatten(),
                phase,
            }
        };
        found.into_iter().map(entry).collect()
    }
}

/// The namespaces of the plan's certificates, by the name of their Secret.
pub type Listed = BTreeMap<Name, BTreeSet<Namespace>>;

pub fn listed(sources: &Sources) -> Listed {
    let mut listed = Listed::new();
    for entry in sources.items("certificates", "secret") {
        if let Ok(name) = entry.field("entry.secret").text().parse() {
            listed.entry(name).or_default().extend(entry.namespace);
        }
    }
    listed
}

impl Entry<'_> {
    fn field(&self, field: Field) -> &Value {
        let mut keys = field.split('.');
        let root = match (keys.next(), &self.value) {
            (Some("plan"), _) => self.plan,
            (Some("parent"), _) => self.parent,
            (_, Content::Written(value)) => value,
            (_, Content::Manifest(body, value)) => value.get_or_init(|| body.value()),
        };
        keys.fold(root, |value, key| &value[key])
    }

    pub fn name(&self, naming: Naming) -> Option<Name> {
        let start = naming.field.map(|field| self.field(field).text()).unwrap_or_default();
        format!("{start}{}", naming.suffix).parse().ok()
    }

    pub fn passes(&self, test: &Test, listed: &Listed) -> bool {
        let name = self.target_name.as_deref().unwrap_or_default();
        match test {
            Test::Set(field) => {
                !matches!(self.field(field), Value::Null | Value::Bool(false)) && self.field(field) != ""
            }
            Test::Equals(field, value) => self.field(field) == value,
            Test::Kind(kinds) => self.kind.as_ref().is_some_and(|ours| kinds.iter().any(|kind| ours.is(kind))),
            Test::Single(is_single) => (self.target_name.is_some() && self.namespace.is_some()) == *is_single,
            Test::Url(is_url) => self.field("entry.target").text().contains("://") == *is_url,
            Test::NameContains(part) => name.contains(part),
            Test::NameEndsWith(end) => name.ends_with(end),
            Test::Listed { name, anywhere } => {
                let namespaces = self.name(*name).and_then(|name| listed.get(&name));
                namespaces.is_some_and(|namespaces| {
                    *anywhere || self.namespace.as_ref().is_some_and(|it| namespaces.contains(it))
                })
            }
            Test::Not(test) => !self.passes(test, listed),
        }
    }
}
