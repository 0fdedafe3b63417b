//! Whether the API server would send an object to an admission webhook.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::k8s::{Labels, Namespace, Resource, WebhookClient, kinds, view::rbac::covers};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The name of the match condition that the template `hookwright.exemption` prints.
pub const EXEMPTION: &str = "not-hookwright";
/// That condition's expression. An ordinary Job's name ends in a revision and a hash, and a pod's in five more characters.
pub const EXEMPTION_TEST: &str = "!(object != null && has(object.metadata) && request.resource.resource in \
    ['pods', 'jobs', 'serviceaccounts', 'roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'] && \
    ((has(request.namespace) ? request.namespace : '') + '/' + \
    (has(object.metadata.name) ? object.metadata.name : has(object.metadata.generateName) ? object.metadata.generateName : ''))\
    .matches('^(NAMESPACE/|[^/]*/NAMESPACE:)PREFIX-(pre|rollback|post|post-rollback|bundles|all|cleanup)\
    (-[0-9]+-[0-9a-f]{0,8})?(-|-?[a-z0-9]{5})?$'))";
/// The kinds that Helm or Kubernetes creates for a hook Job.
pub static HOOK_KINDS: [Resource; 7] = [
    kinds::POD,
    kinds::JOB,
    kinds::SERVICE_ACCOUNT,
    kinds::ROLE,
    kinds::ROLE_BINDING,
    kinds::CLUSTER_ROLE,
    kinds::CLUSTER_ROLE_BINDING,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intercepts {
    No,
    /// The answer depends on a CEL expression, or on labels that something outside the chart may give the namespace.
    Perhaps,
    Yes,
}

/// An object that is about to be created.
pub struct NewObject<'a> {
    pub resource: &'a Resource,
    pub labels: &'a Labels,
    pub namespace: &'a str,
    /// The labels that the chart or the plan gives the namespace.
    pub namespace_labels: Labels,
}

/// Whether one of the webhook's rules covers the creation of an object of this kind.
pub fn has_rule_for(client: &WebhookClient, resource: &Resource) -> bool {
    let other_scope = if resource.namespaced { "Cluster" } else { "Namespaced" };
    client.admission.iter().flat_map(|webhook| webhook.rules.iter().flatten()).any(|rule| {
        covers(rule.operations.as_ref(), "CREATE")
            && covers(rule.api_groups.as_ref(), &resource.group)
            && covers(rule.resources.as_ref(), &resource.plural)
            && rule.scope.as_deref() != Some(other_scope)
    })
}

pub fn intercepts(client: &WebhookClient, object: NewObject) -> Intercepts {
    let NewObject { resource, labels, namespace, mut namespace_labels } = object;
    let Some(webhook) = &client.admission else { return Intercepts::No };
    // Kubernetes gives every namespace the first label, and `helm install --create-namespace` gives it the second.
    namespace_labels.insert(NAMESPACE_NAME.into(), namespace.into());
    namespace_labels.entry("name".into()).or_insert(namespace.into());
    let by_namespace = if resource.namespaced { webhook.namespace_selector.as_ref() } else { None };
    let mut expressions = by_namespace.iter().flat_map(|selector| selector.match_expressions.iter().flatten());
    let is_exempt = client.has_match_condition(EXEMPTION)
        && labels.get("app.kubernetes.io/name").is_some_and(|name| name == "hookwright");
    if is_exempt
        || !has_rule_for(client, resource)
        || !selects(webhook.object_selector.as_ref(), labels)
        || !selects(by_namespace, &namespace_labels)
    {
        Intercepts::No
    } else if expressions.any(|expression| ![NAMESPACE_NAME, "name"].contains(&expression.key.as_str()))
        || webhook.match_conditions.iter().flatten().next().is_some()
    {
        Intercepts::Perhaps
    } else {
        Intercepts::Yes
    }
}

/// Whether this is the expression of `hookwright.exemption` for some release in this namespace.
pub fn is_exemption(expression: &str, namespace: &str) -> bool {
    let pattern = EXEMPTION_TEST.replace("NAMESPACE", namespace);
    let prefix =
        pattern.split_once("PREFIX").and_then(|(start, end)| expression.strip_prefix(start)?.strip_suffix(end));
    prefix.is_some_and(|prefix| prefix.parse::<Namespace>().is_ok())
}

/// An absent selector selects everything. A selector that the API server would reject selects nothing.
fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    Selector::try_from(selector.cloned().unwrap_or_default()).is_ok_and(|selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_intercepts_a_pod_unless_a_rule_or_a_selector_leaves_it_out() {
        let rules = |key: &str, value| json!({"rules": [{"operations": ["*"], "apiGroups": [""], "resources": ["pods"], key: value}]});
        let unless = |key: &str| json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": ["shop"]}]});
        for (change, expected) in [
            (json!({}), Intercepts::Yes),
            (rules("resources", json!(["*/*"])), Intercepts::Yes),
            (rules("operations", json!(["UPDATE"])), Intercepts::No),
            (rules("scope", json!("Cluster")), Intercepts::No),
            (json!({"objectSelector": unless("app")}), Intercepts::No),
            (json!({"namespaceSelector": unless(NAMESPACE_NAME)}), Intercepts::No),
            (json!({"namespaceSelector": unless("team")}), Intercepts::Perhaps),
            (json!({"matchConditions": [{"name": "a", "expression": "true"}]}), Intercepts::Perhaps),
        ] {
            let mut webhook = rules("scope", json!("*"));
            json_patch::merge(&mut webhook, &change);
            let kind = kinds::MUTATING_WEBHOOKS;
            let clients = WebhookClient::all(
                &json!({"apiVersion": kind.api_version(), "kind": kind.kind, "webhooks": [webhook]}),
            );
            let labels = &Labels::from([("app".into(), "shop".into())]);
            let pod = NewObject { resource: &kinds::POD, labels, namespace: "shop", namespace_labels: Labels::new() };
            assert!(intercepts(&clients[0], pod) == expected, "{change}");
        }
    }
}
