//! Collects the rights that steps ask for, and writes them as the least roles that grant them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::object::{KindQuery, Namespace, ObjectRef, Resource, Selector, Subdomain, kinds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Create,
    Patch,
    Delete,
    Bind,
    Escalate,
}

impl Verb {
    /// To read an object, and to apply it whether or not it exists.
    pub const APPLY: &[Self] = &[Self::Get, Self::Create, Self::Patch];
}

/// A namespace, an API group and a resource. No namespace means cluster-wide.
type Scope = (Option<Namespace>, String, String);

#[derive(Default)]
pub struct Rights {
    /// By name. No name means every object of the kind.
    grants: BTreeMap<Scope, BTreeMap<Option<String>, BTreeSet<Verb>>>,
    /// Namespaces that may not exist yet, and so cannot hold a Role.
    future: BTreeSet<String>,
    pub resolved: BTreeMap<KindQuery, Resource>,
    /// Kinds that were asked for and are not in `resolved`.
    pub unresolved: BTreeSet<KindQuery>,
}

impl Rights {
    pub fn on(&mut self, object: &ObjectRef, verbs: &[Verb]) {
        self.grant(&object.resource, object.namespace.as_ref(), Some(&object.name), verbs);
    }

    pub fn on_selected(&mut self, selector: &Selector, verbs: &[Verb]) {
        if let Some(object) = self.resolve(selector) {
            self.on(&object, verbs);
        }
    }

    /// On every object of a kind, in one namespace or in all.
    pub fn on_kind(&mut self, resource: &Resource, namespace: Option<&Namespace>, verbs: &[Verb]) {
        self.grant(resource, namespace, None, verbs);
    }

    /// Must come before any right in that namespace.
    pub fn expect_namespace(&mut self, namespace: &ObjectRef) {
        self.future.insert(namespace.name.to_string());
    }

    pub fn is_future(&self, namespace: Option<&Namespace>) -> bool {
        namespace.is_some_and(|namespace| self.future.contains(&**namespace))
    }

    pub fn resolve(&mut self, selector: &Selector) -> Option<ObjectRef> {
        selector.resolve(|kind| {
            let found = self.resolved.get(kind).cloned();
            self.unresolved.extend(found.is_none().then(|| kind.clone()));
            found
        })
    }

    pub fn grant(&mut self, resource: &Resource, namespace: Option<&Namespace>, name: Option<&str>, verbs: &[Verb]) {
        let namespace = namespace.filter(|_| !self.is_future(namespace)).cloned();
        let scope = (namespace, resource.group.to_string(), resource.plural.to_string());
        self.grants.entry(scope).or_default().entry(name.map(Into::into)).or_default().extend(verbs);
    }

    /// A role and a binding for each namespace, and a pair for the cluster, all called `name`.
    pub fn manifests(&self, name: &str, account: &(Namespace, Subdomain)) -> Vec<Value> {
        let mut rules: BTreeMap<&Option<Namespace>, Vec<Value>> = BTreeMap::new();
        for ((namespace, group, resource), names) in &self.grants {
            let for_all = names.get(&None).cloned().unwrap_or_default();
            let mut by_verbs: BTreeMap<BTreeSet<Verb>, Vec<&String>> = BTreeMap::new();
            for (name, verbs) in names.iter().filter_map(|(name, verbs)| Some((name.as_ref()?, verbs))) {
                by_verbs.entry(verbs - &for_all).or_default().push(name);
            }
            let named = by_verbs.iter().map(|(verbs, names)| (verbs, Some(names)));
            for (verbs, names) in [(&for_all, None)].into_iter().chain(named).filter(|(verbs, _)| !verbs.is_empty()) {
                let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
                if let Some(names) = names {
                    rule["resourceNames"] = json!(names);
                }
                rules.entry(namespace).or_default().push(rule);
            }
        }
        let pair = |(namespace, rules): (&Option<Namespace>, Vec<Value>)| {
            let (kind, metadata) = match namespace {
                Some(namespace) => (kinds::ROLE.kind, json!({"name": name, "namespace": namespace})),
                None => (kinds::CLUSTER_ROLE.kind, json!({"name": name})),
            };
            let version = kinds::ROLE.api_version();
            let role = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules});
            let binding = json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": kinds::RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "namespace": account.0, "name": account.1}],
            });
            [role, binding]
        };
        rules.into_iter().flat_map(pair).collect()
    }
}
