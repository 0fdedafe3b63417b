//! Roles and role bindings.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};

use super::{
    object::Object,
    parse::{typed, typed_items},
};

pub fn rules(role: &Object) -> Vec<PolicyRule> {
    typed_items(&role["rules"])
}

pub fn subjects(binding: &Object) -> Vec<Subject> {
    typed_items(&binding["subjects"])
}

pub fn role_ref(binding: &Object) -> RoleRef {
    typed(&binding["roleRef"])
}

/// Whether a list in an RBAC rule or a webhook's rule has this word, or a wildcard.
pub fn covers(list: Option<&Vec<String>>, word: &str) -> bool {
    list.into_iter().flatten().any(|entry| [word, "*", "*/*"].contains(&entry.as_str()))
}
