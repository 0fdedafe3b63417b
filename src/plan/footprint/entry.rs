//! Finds the entries of a plan, and evaluates the tests and names of a footprint row on one entry.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::row::{Each, Field, Naming, Phase, Test};
use crate::{
    k8s::{Fields, Kind, Name, Namespace, ObjectRef, Reference, kinds, view::policy},
    plan::{
        body::Compact,
        definition::Definition,
        manifest::Manifest,
        scope::{self, Scope},
        secrets::Secret,
    },
};

/// The checked parts of a plan, from which the set of objects that the plan touches is computed.
pub struct Sources<'a> {
    /// The plan document, with its empty values dropped.
    pub document: &'a Value,
    pub scope: &'a Scope,
    pub crds: &'a [Definition],
    pub manifests: Vec<&'a Manifest>,
    pub probes: Vec<(&'a Manifest, Phase)>,
    pub secrets: &'a [Secret],
}

pub struct PlanEntry<'a> {
    value: Content<'a>,
    parent: &'a Value,
    plan: &'a Value,
    /// The entry's namespace. `None` means every namespace.
    pub namespace: Option<Namespace>,
    /// The kind of the entry's target.
    pub kind: Option<Kind>,
    pub target_name: Option<Name>,
    /// The phase of the stage that contains the entry.
    pub phase: Phase,
}

enum Content<'a> {
    Written(Cow<'a, Value>),
    /// The manifest is parsed only if a row reads one of its fields.
    Manifest(&'a Compact, OnceCell<Value>),
}

impl<'a> Sources<'a> {
    pub fn entries(&self, each: Each) -> Vec<PlanEntry<'a>> {
        let plan = self.document;
        let home = &self.scope.namespace;
        let entry = |value, target: Option<Reference>| PlanEntry {
            value,
            parent: &Value::Null,
            plan,
            namespace: Some(target.as_ref().and_then(Reference::namespace).unwrap_or(home).clone()),
            kind: target.as_ref().map(Reference::kind),
            target_name: target.map(|target| target.name().clone()),
            phase: Phase::Post,
        };
        let manifest = |manifest: &&'a Manifest| {
            entry(Content::Manifest(&manifest.body, OnceCell::new()), Some(manifest.reference.clone()))
        };
        let crd = |definition: &Definition| {
            let written = Content::Written(Cow::Owned(json!({"metadata": {"name": definition.object.name}})));
            entry(written, Some(Reference::Known(definition.object.clone())))
        };
        let source = |secret: &Secret, source: ObjectRef| {
            let written = json!({"secret": secret.object.name, "source": source.name, "followsCertificate": secret.follows_certificate});
            entry(Content::Written(Cow::Owned(written)), Some(Reference::Known(source)))
        };
        let sources = |secret: &'a Secret| secret.sources().into_iter().map(move |other| source(secret, other));
        match each {
            Each::Plan => vec![entry(Content::Written(Cow::Borrowed(plan)), None)],
            Each::Item { path, main_key } => self.items(path, main_key),
            Each::Crd => self.crds.iter().map(crd).collect(),
            Each::Manifest => self.manifests.iter().map(manifest).collect(),
            Each::Probe => {
                self.probes.iter().map(|(probe, phase)| PlanEntry { phase: *phase, ..manifest(probe) }).collect()
            }
            Each::SecretSource => self.secrets.iter().flat_map(sources).collect(),
            Each::FollowerRestart => {
                let workloads =
                    self.secrets.iter().filter(|secret| secret.follows_certificate).flat_map(|secret| &secret.restart);
                workloads
                    .map(|object| {
                        entry(Content::Written(Cow::Owned(Value::Null)), Some(Reference::Known(object.clone())))
                    })
                    .collect()
            }
            Each::PolicyParameter => self.policy_parameters(),
        }
    }

    /// The API server lets a user write a policy only with `get` on an object of the parameters' kind that is literally
    /// named `*`, and write a binding only with permission to read the parameters that the binding selects.
    fn policy_parameters(&self) -> Vec<PlanEntry<'a>> {
        let is_admission = |manifest: &&&Manifest| {
            manifest.reference.known().is_some_and(|object| object.resource.group == kinds::ADMISSION)
        };
        let manifests: Vec<_> =
            self.manifests.iter().filter(is_admission).map(|manifest| manifest.body.value()).collect();
        let mut entries = Vec::new();
        for (policy, kind) in manifests.iter().filter_map(|policy| Some((policy, policy::parameter_kind(policy)?))) {
            let bound = manifests.iter().filter_map(|binding| policy::bound_parameters(binding, policy));
            for (namespace, name) in
                bound.map(|reference| (reference.namespace, reference.name)).chain([(None, Some("*".into()))])
            {
                entries.push(PlanEntry {
                    value: Content::Written(Cow::Owned(json!({"name": name}))),
                    parent: &Value::Null,
                    plan: self.document,
                    namespace: namespace.and_then(|namespace| namespace.parse().ok()),
                    kind: Some(self.scope.kind(kind.clone())),
                    target_name: name.and_then(|name| name.parse().ok()),
                    phase: Phase::Post,
                });
            }
        }
        entries
    }

    fn items(&self, path: &str, main_key: &str) -> Vec<PlanEntry<'a>> {
        let plan = self.document;
        let mut found = vec![(&Value::Null, plan)];
        for key in path.split('.') {
            let below = |(_, parent): (_, &'a Value)| parent[key].items().iter().map(move |item| (parent, item));
            found = found.into_iter().flat_map(below).filter(|(_, item)| !item.is_null()).collect();
        }
        let entry = |(parent, item): (&'a Value, &'a Value)| {
            let value = if item.is_string() { Cow::Owned(json!({main_key: item})) } else { Cow::Borrowed(item) };
            let given = [&*value, parent].into_iter().find_map(|entry| entry["namespace"].text().parse().ok());
            let namespace = (value["namespace"] != "*").then(|| given.unwrap_or_else(|| self.scope.namespace.clone()));
            let (kind, target_name) = scope::split(value["target"].text()).ok().unzip();
            let kind = kind.map(|kind| self.scope.kind(kind));
            let phase = Phase::deserialize(&parent["phase"]).unwrap_or(Phase::Post);
            let value = Content::Written(value);
            let target_name = target_name.flatten();
            PlanEntry { value, parent, plan, namespace, kind, target_name, phase }
        };
        found.into_iter().map(entry).collect()
    }
}

/// The namespaces of the plan's certificates, by the name of their Secret.
pub type CertificateNamespaces = BTreeMap<Name, BTreeSet<Namespace>>;

pub fn listed(sources: &Sources) -> CertificateNamespaces {
    let mut listed = CertificateNamespaces::new();
    for entry in sources.items("certificates", "secret") {
        if let Ok(name) = entry.field("entry.secret").text().parse() {
            listed.entry(name).or_default().extend(entry.namespace);
        }
    }
    listed
}

impl PlanEntry<'_> {
    /// An entry that stands for every object of a kind in one namespace.
    pub fn of_kind(kind: Kind, namespace: Namespace) -> Self {
        Self {
            value: Content::Written(Cow::Owned(Value::Null)),
            parent: &Value::Null,
            plan: &Value::Null,
            namespace: Some(namespace),
            kind: Some(kind),
            target_name: None,
            phase: Phase::Post,
        }
    }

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

    pub fn passes(&self, test: &Test, listed: &CertificateNamespaces) -> bool {
        let name = self.target_name.as_deref().unwrap_or_default();
        match test {
            Test::Set(field) => {
                !matches!(self.field(field), Value::Null | Value::Bool(false)) && self.field(field) != ""
            }
            Test::Equals(field, value) => self.field(field) == value,
            Test::Kind(kinds) => self.kind.as_ref().is_some_and(|ours| kinds.iter().any(|kind| ours.is(kind))),
            Test::BuiltIn(is_built_in) => self.kind.as_ref().is_some_and(Kind::is_built_in) == *is_built_in,
            Test::Single(is_single) => (self.target_name.is_some() && self.namespace.is_some()) == *is_single,
            Test::Url(is_url) => self.field("entry.target").text().contains("://") == *is_url,
            Test::NameContains(part) => name.contains(part),
            Test::NameEndsWith(end) => name.ends_with(end),
            Test::Listed { name, anywhere } => {
                let namespaces = self.name(*name).and_then(|name| listed.get(&name));
                namespaces.is_some_and(|namespaces| {
                    *anywhere || self.namespace.as_ref().is_some_and(|namespace| namespaces.contains(namespace))
                })
            }
            Test::Not(test) => !self.passes(test, listed),
        }
    }
}
