//! Roles and role bindings.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};

use super::{
    object::Object,
    parse::{typed, typed_items},
};

use crate::k8s::{Name, Resource};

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

/// Whether one of the role's rules grants the verb on the object with this name, or without one, on every object.
pub fn allows(role: &Object, verb: &str, resource: &Resource, name: Option<&Name>) -> bool {
    rules(role).iter().any(|rule| {
        let names = rule.resource_names.as_deref().unwrap_or_default();
        covers(Some(&rule.verbs), verb)
            && covers(rule.api_groups.as_ref(), &resource.group)
            && covers(rule.resources.as_ref(), &resource.plural)
            && (names.is_empty() || name.is_some_and(|name| names.iter().any(|listed| **listed == **name)))
    })
}
