//! Admission policies and their bindings. The validating and the mutating kinds have the same fields for parameters.

use k8s_openapi::api::admissionregistration::v1::{ParamKind, ParamRef};
use serde_json::Value;

use super::parse::typed;
use crate::k8s::{Fields, KindQuery};

/// The kind of a policy's parameters, if it has any.
pub fn parameter_kind(policy: &Value) -> Option<KindQuery> {
    typed::<Option<ParamKind>>(&policy["spec"]["paramKind"]).map(|_| KindQuery::of(&policy["spec"]["paramKind"]))
}

/// The name of the policy that a binding binds.
pub fn bound_name(binding: &Value) -> &str {
    binding["spec"]["policyName"].text()
}

/// The parameters that a binding selects, if it is a binding of this policy.
pub fn bound_parameters(binding: &Value, policy: &Value) -> Option<ParamRef> {
    let is_its_binding = binding["kind"].text().strip_suffix("Binding") == Some(policy["kind"].text())
        && policy["metadata"]["name"] == bound_name(binding);
    if is_its_binding { typed(&binding["spec"]["paramRef"]) } else { None }
}
