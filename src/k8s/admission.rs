//! Whether the API server would send an object to an admission webhook.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::{Labels, Resource, WebhookClient, view::rbac::covers};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The name of the match condition that the template `hookwright.exemption` prints.
pub const EXEMPTION: &str = "not-hookwright";
pub const ADD_THE_EXEMPTION: &str = r#"add {{ include "hookwright.exemption" $ }} to that webhook's matchConditions"#;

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
    pub namespace_labels: NamespaceLabels,
}

pub enum NamespaceLabels {
    /// Those that the chart or the plan gives the namespace. It may have others.
    Planned(Labels),
    All(Labels),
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
    let NewObject { resource, labels, namespace, namespace_labels } = object;
    let Some(webhook) = &client.admission else { return Intercepts::No };
    let may_have_others = matches!(namespace_labels, NamespaceLabels::Planned(_));
    let (NamespaceLabels::Planned(mut namespace_labels) | NamespaceLabels::All(mut namespace_labels)) =
        namespace_labels;
    if may_have_others {
        // Kubernetes gives every namespace the first label, and `helm install --create-namespace` gives it the second.
        namespace_labels.insert(NAMESPACE_NAME.into(), namespace.into());
        namespace_labels.entry("name".into()).or_insert(namespace.into());
    }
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
    } else if may_have_others
        && expressions.any(|expression| ![NAMESPACE_NAME, "name"].contains(&expression.key.as_str()))
        || webhook.match_conditions.iter().flatten().next().is_some()
    {
        Intercepts::Perhaps
    } else {
        Intercepts::Yes
    }
}

/// An absent selector selects everything. A selector that the API server would reject selects nothing.
fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    Selector::try_from(selector.cloned().unwrap_or_default()).is_ok_and(|selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::kinds;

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
            let pod = NewObject {
                resource: &kinds::POD,
                labels,
                namespace: "shop",
                namespace_labels: NamespaceLabels::Planned(Labels::new()),
            };
            assert!(intercepts(&clients[0], pod) == expected, "{change}");
        }
    }
}
