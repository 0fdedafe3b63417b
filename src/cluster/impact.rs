//! Counts the objects that would go with a CRD or a namespace, for `diff` to show.

use std::collections::BTreeMap;

use super::{ApiError, Cluster, Extent, Fault, RetryPolicy};
use crate::{
    failure::joined,
    k8s::{Fields, KindQuery, Namespace, Object, ObjectRef, Resource, kinds},
};

impl Cluster {
    /// `None` for any other kind. What the preview has already deleted is not counted.
    pub(super) async fn taken_along(&self, object: &ObjectRef, live: &Object) -> Option<String> {
        let (resources, namespace) = if object.resource.is(&kinds::CRD) {
            let (name, group) = (live["spec"]["names"]["plural"].text().into(), live["spec"]["group"].text().into());
            match self.discover(&KindQuery { name, group: Some(group), version: None }).await {
                Ok(None) => return Some("its objects go with it, and cannot be counted: it serves no version".into()),
                found => (found.map(Vec::from_iter), None),
            }
        } else if object.resource.is(&kinds::NAMESPACE) {
            (self.namespaced_kinds().await, object.name.parse().ok())
        } else {
            return None;
        };
        let resources = match resources {
            Ok(resources) => resources,
            Err(error) => return Some(format!("its objects go with it, and cannot be counted: {error}")),
        };
        let (mut counts, mut unread) = (BTreeMap::new(), 0);
        for resource in resources {
            match self.count(&resource, namespace.as_ref()).await {
                // Some kinds are only requests, which are never stored and cannot be listed.
                Ok(0) | Err(ApiError { fault: Fault::Invalid | Fault::Unserved, .. }) => {}
                Ok(count) => drop(counts.insert(resource.query().to_string(), count)),
                Err(_) => unread += 1,
            }
        }
        let kinds = joined(counts.iter().map(|(kind, count)| format!("{count} {kind}")), ", ");
        let (total, separator) = (counts.values().sum::<usize>(), if counts.is_empty() { "" } else { ": " });
        Some(match unread {
            0 => format!("it takes {total} objects along{separator}{kinds}"),
            _ => format!("it takes at least {total} objects along{separator}{kinds}; {unread} kinds cannot be listed"),
        })
    }

    async fn namespaced_kinds(&self) -> Result<Vec<Resource>, ApiError> {
        let mut resources: Vec<Resource> = Vec::new();
        for listing in self.served("", "v1").await?.into_iter().chain(self.all_groups().await?) {
            let resource = listing.resource;
            if resource.namespaced
                && resource.plural != kinds::EVENT.plural
                && !resources.iter().any(|it| it.is(&resource))
            {
                resources.push(resource);
            }
        }
        Ok(resources)
    }

    async fn count(&self, resource: &Resource, namespace: Option<&Namespace>) -> Result<usize, ApiError> {
        let (mut list, mut count) =
            (self.with(RetryPolicy::Never).list_as_it_is(resource, Extent::Metadata).within(namespace), 0);
        while let Some(live) = list.next().await? {
            let is_deleted =
                live.reference(resource).and_then(|it| self.previewed(&it)).is_some_and(|it| it.after.is_none());
            count += usize::from(!is_deleted);
        }
        Ok(count)
    }
}
