//! Counts the objects that would go with a CRD or a namespace, for `diff` to show.

use std::collections::BTreeMap;

use super::Preview;
use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy, api::Api, discovery::Discovery, list::List},
    failure::joined,
    k8s::{Crd, KindQuery, Namespace, Object, ObjectRef, Resource, ResourceNames, kinds},
};

impl Preview {
    /// Says how many objects would be deleted together with a CRD or a namespace. Returns `None` for any other kind.
    pub(super) async fn describe_cascade(&self, api: &Api, object: &ObjectRef, live: &Object) -> Option<String> {
        let (resources, namespace) = if let Some(defined) = Crd(live).defined_kind() {
            match Discovery(api).find(&KindQuery { version: None, ..defined.resource.query() }).await {
                Ok(None) => {
                    return Some("its objects are deleted with it, and cannot be counted: it serves no version".into());
                }
                found => (found.map(Vec::from_iter), None),
            }
        } else if object.resource.is(&kinds::NAMESPACE) {
            (namespaced_kinds(Discovery(api)).await, object.name.parse().ok())
        } else {
            return None;
        };
        let resources = match resources {
            Ok(resources) => resources,
            Err(error) => return Some(format!("its objects are deleted with it, and cannot be counted: {error}")),
        };
        let mut counts = BTreeMap::new();
        let mut unread = 0;
        for resource in resources {
            match self.count(api, &resource, namespace.as_ref()).await {
                // Some kinds, such as TokenReview, are never stored and cannot be listed.
                Ok(0) | Err(ApiError { fault: Fault::Invalid | Fault::Unserved, .. }) => {}
                Ok(count) => drop(counts.insert(resource.query().to_string(), count)),
                Err(_) => unread += 1,
            }
        }
        let kinds = joined(counts.iter().map(|(kind, count)| format!("{count} {kind}")), ", ");
        let total = counts.values().sum::<usize>();
        let separator = if counts.is_empty() { "" } else { ": " };
        Some(match unread {
            0 => format!("it takes {total} objects along{separator}{kinds}"),
            _ => format!("it takes at least {total} objects along{separator}{kinds}; {unread} kinds cannot be listed"),
        })
    }

    /// Objects that the preview has already deleted are not counted.
    async fn count(&self, api: &Api, resource: &Resource, namespace: Option<&Namespace>) -> Result<usize, ApiError> {
        let mut list = List::new(&api.with(RetryPolicy::Never), resource, Extent::Metadata).within(namespace);
        let mut count = 0;
        while let Some(live) = list.next().await? {
            let previewed = live.reference(resource).and_then(|object| self.previewed(&object));
            count += usize::from(previewed.is_none_or(|previewed| previewed.after.is_some()));
        }
        Ok(count)
    }
}

async fn namespaced_kinds(discovery: Discovery<'_>) -> Result<Vec<Resource>, ApiError> {
    let mut resources: Vec<Resource> = Vec::new();
    let core = discovery.served("", "v1").await?;
    let others = discovery.all_groups().await?;
    for ResourceNames { resource, .. } in core.into_iter().chain(others) {
        let is_new = !resources.iter().any(|other| other.is(&resource));
        if resource.namespaced && resource.plural != kinds::EVENT.plural && is_new {
            resources.push(resource);
        }
    }
    Ok(resources)
}
