//! The match condition that the template `hookwright.exemption` prints.

use crate::k8s::{Namespace, Resource, kinds};

/// The condition's expression. An ordinary Job's name ends in a hash, and a pod's in five more characters.
pub const EXEMPTION_TEST: &str = "!(object != null && has(object.metadata) && request.resource.resource in \
    ['pods', 'jobs', 'serviceaccounts', 'roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'] && \
    ((has(request.namespace) ? request.namespace : '') + '/' + \
    (has(object.metadata.name) ? object.metadata.name : has(object.metadata.generateName) ? object.metadata.generateName : ''))\
    .matches('^(NAMESPACE/|[^/]*/NAMESPACE:)PREFIX-(pre|rollback|early|post|post-rollback|bundles|all|cleanup)\
    ((-[0-9]+)?-[0-9a-f]{0,8})?(-|-?[a-z0-9]{5})?$'))";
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

/// Whether this is the expression of `hookwright.exemption` for some release in this namespace.
pub fn is_exemption(expression: &str, namespace: &str) -> bool {
    let pattern = EXEMPTION_TEST.replace("NAMESPACE", namespace);
    let prefix =
        pattern.split_once("PREFIX").and_then(|(start, end)| expression.strip_prefix(start)?.strip_suffix(end));
    prefix.is_some_and(|prefix| prefix.parse::<Namespace>().is_ok())
}
