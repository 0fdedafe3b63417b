//! Collects the permissions that some phases need, and writes them as roles and bindings.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{
    failure::joined,
    k8s::{Fields, Kind, KindQuery, Name, Namespace, Resource, kinds, release::NamespacedName},
    plan::footprint::{
        Footprint, Phase, UseSubject, Verb,
        release_table::{ReleaseRow, ReleaseSubject},
        row::Needs,
    },
};

/// This annotation on a role lists each rule that is wider than the plan's named objects, with the reason.
const BROAD: &str = "hookwright/broad-rules";
/// This annotation on the first role lists the rules that hookwright's chart may add to its Jobs' roles.
const OF_CHART: &str = "hookwright/chart-rules";
const FUTURE: &str = "a namespace that the plan creates cannot hold a Role beforehand";

/// The kinds that these phases use and that neither this binary nor the plan's `crds` define.
pub fn unresolved_kinds(footprint: &Footprint, phases: &[Phase]) -> BTreeSet<KindQuery> {
    let kinds = needed(footprint, phases).map(|(subject, ..)| subject.kind.clone());
    kinds.filter_map(|kind| if let Kind::Unresolved(query) = kind { Some(query) } else { None }).collect()
}

fn needed<'a>(
    footprint: &'a Footprint,
    phases: &[Phase],
) -> impl Iterator<Item = (&'a UseSubject, Needs, BTreeSet<Verb>)> {
    footprint.uses.iter().filter_map(|usage| {
        let needs = usage.purpose.needs();
        let verbs: BTreeSet<_> = phases.iter().flat_map(|phase| needs.verbs_in(*phase, &usage.phases)).collect();
        (!verbs.is_empty()).then_some((&usage.subject, needs, verbs))
    })
}

/// The roles that some phases of one plan need.
pub struct Roles {
    /// The key `None` is the ClusterRole.
    by_namespace: BTreeMap<Option<Namespace>, Role>,
    /// One line for each row of the release table that applies.
    of_chart: Vec<String>,
}

#[derive(Default)]
struct Role {
    /// The granted verbs, keyed by API group and resource.
    grants: BTreeMap<(String, String), Grants>,
    broad: BTreeSet<String>,
}

#[derive(Default)]
struct Grants {
    on_every: BTreeSet<Verb>,
    by_name: BTreeMap<Name, BTreeSet<Verb>>,
}

impl Roles {
    /// `resolved` must have an entry for each of the [`unresolved_kinds`].
    pub fn new(footprint: &Footprint, phases: &[Phase], resolved: &BTreeMap<KindQuery, Resource>) -> Self {
        let future = footprint.future_namespaces(phases);
        let mut roles = BTreeMap::<_, Role>::new();
        for (subject, needs, verbs) in needed(footprint, phases) {
            let Some(resource) = subject.kind.resolve(|kind| resolved.get(kind).cloned()) else { continue };
            let owner = subject.owner.as_ref().and_then(|owner| owner.resolve(|kind| resolved.get(kind).cloned()));
            let namespace = match owner {
                Some(owner) if owner.namespaced && !resource.namespaced => continue,
                Some(owner) if !owner.namespaced => None,
                _ if resource.namespaced => subject.namespace.clone(),
                _ => None,
            };
            let is_future = namespace.as_deref().is_some_and(|namespace| future.contains(namespace));
            if is_future && needs.is_never_cluster_wide {
                continue;
            }
            let role = roles.entry(if is_future { None } else { namespace }).or_default();
            let what = KindQuery { version: None, ..resource.query() };
            if is_future {
                let named = subject.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
                role.broad.insert(format!("{what}{named}, in every namespace: {FUTURE}"));
            }
            if let Some(name) = subject.name.clone() {
                role.grants_on(&resource).by_name.entry(name).or_default().extend(verbs);
            } else {
                role.broad.insert(format!("{} on all {what}: {}", joined(&verbs, ", "), needs.why_broad));
                role.grants_on(&resource).on_every.extend(verbs);
            }
        }
        Self { by_namespace: roles, of_chart: Vec::new() }
    }

    /// Adds what the chart grants beyond the plan. Its records become rules if the `prefix` of their names is known.
    pub fn add_release_rows(&mut self, rows: &[ReleaseRow], prefix: Option<&NamespacedName>) {
        for row in rows {
            match (&row.subject, prefix) {
                // The footprint has this rule for a run without the chart too.
                (ReleaseSubject::Events, _) => {}
                (ReleaseSubject::Record(suffix), Some(NamespacedName { namespace, name }))
                    if let Ok(name) = format!("{name}{suffix}").parse() =>
                {
                    let role = self.by_namespace.entry(Some(namespace.clone())).or_default();
                    role.grants_on(&kinds::CONFIG_MAP).by_name.entry(name).or_default().extend(&row.verbs);
                }
                _ => {
                    self.of_chart.push(format!("{} on {}: {}", joined(&row.verbs, ", "), row.subject, row.description));
                }
            }
        }
    }

    /// A Role and a RoleBinding for each namespace, and a ClusterRole with its binding. All are called `name`.
    pub fn manifests(&self, name: &str, account: &NamespacedName) -> Vec<Value> {
        let pair = |(namespace, role): (&Option<Namespace>, &Role)| {
            let (kind, mut metadata) = match namespace {
                Some(namespace) => (kinds::ROLE.kind, json!({"name": name, "namespace": namespace})),
                None => (kinds::CLUSTER_ROLE.kind, json!({"name": name})),
            };
            let version = kinds::ROLE.api_version();
            let binding = json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": kinds::RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}],
            });
            if !role.broad.is_empty() {
                metadata["annotations"] = json!({BROAD: joined(&role.broad, "\n") + "\n"});
            }
            [json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": role.rules()}), binding]
        };
        let mut manifests: Vec<_> = self.by_namespace.iter().flat_map(pair).collect();
        if let Some(first) = manifests.first_mut()
            && !self.of_chart.is_empty()
        {
            *first.at(&["metadata", "annotations", OF_CHART]) = (self.of_chart.join("\n") + "\n").into();
        }
        manifests
    }
}

impl Role {
    fn grants_on(&mut self, resource: &Resource) -> &mut Grants {
        self.grants.entry((resource.group.to_string(), resource.plural.to_string())).or_default()
    }

    /// For each resource, builds one rule for all its objects, and one for each set of extra verbs on named objects.
    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = Vec::new();
        for ((group, resource), Grants { on_every, by_name }) in &self.grants {
            let mut names_by_verbs: BTreeMap<BTreeSet<Verb>, Vec<String>> = BTreeMap::new();
            for (name, verbs) in by_name {
                names_by_verbs.entry(verbs - on_every).or_default().push(name.to_string());
            }
            let named = names_by_verbs.into_iter().map(|(verbs, names)| (verbs, Some(names)));
            for (verbs, resource_names) in [(on_every.clone(), None)].into_iter().chain(named) {
                if !verbs.is_empty() {
                    rules.push(PolicyRule {
                        api_groups: Some(vec![group.clone()]),
                        resources: Some(vec![resource.clone()]),
                        verbs: verbs.iter().map(Verb::to_string).collect(),
                        resource_names,
                        non_resource_urls: None,
                    });
                }
            }
        }
        rules
    }
}
