//! The API server's answers to discovery requests.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::core::discovery::v2::APIGroupDiscoveryList;

use crate::k8s::{Resource, ResourceNames};

/// The kinds that one version of one API group serves, without their subresources.
pub fn kinds_of_version(group: &str, version: &str, reply: APIResourceList) -> Vec<ResourceNames> {
    let kinds = reply.resources.into_iter().filter(|listed| !listed.name.contains('/')).map(|listed| ResourceNames {
        resource: Resource::named(group, version, &listed.kind, &listed.name, listed.namespaced),
        aliases: listed.short_names.into_iter().flatten().chain([listed.singular_name]).collect(),
    });
    kinds.collect()
}

/// The kinds of every API group, in the API server's order, which has each group's preferred version first.
pub fn kinds_of_all_groups(reply: APIGroupDiscoveryList) -> Vec<ResourceNames> {
    let mut kinds = Vec::new();
    for group in reply.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for served in group.versions {
            let version = served.version.unwrap_or_default();
            for listed in served.resources {
                let kind = listed.response_kind.and_then(|response| response.kind).unwrap_or_default();
                let plural = listed.resource.unwrap_or_default();
                let is_namespaced = listed.scope.as_deref() == Some("Namespaced");
                let aliases = listed.short_names.into_iter().chain(listed.singular_resource).collect();
                let resource = Resource::named(&name, &version, &kind, &plural, is_namespaced);
                kinds.push(ResourceNames { resource, aliases });
            }
        }
    }
    kinds
}
