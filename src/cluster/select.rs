//! Finds the objects that a selection matches, one at a time.

use futures_util::{Stream, stream};

use super::{ApiError, Cluster, Extent, Fault, list::List};
use crate::k8s::{Object, ObjectRef, Resource, Selection, Which};

pub type Found = (ObjectRef, Object);

/// The objects that a selection matches. There are none if the kind is not served.
pub struct Matches<'a> {
    cluster: Cluster,
    selection: &'a Selection,
    /// The list that is being read. This is `None` once the list is exhausted.
    list: Option<(Resource, List)>,
    /// The objects to return after the list: one that was read by name, or those that a preview has written.
    rest: Vec<Found>,
    pub is_served: bool,
}

impl Cluster {
    /// A selection of one object needs only the `get` permission, and any other selection needs only `list`.
    pub async fn select<'a>(&self, selection: &'a Selection, extent: Extent) -> Result<Matches<'a>, ApiError> {
        let served = match selection.kind.known().filter(|resource| !resource.may_be_custom()) {
            Some(resource) if selection.single().is_some() => Some(resource.clone()),
            // Objects may exist at another version, while the requested one only arrives with the plan's CRD.
            _ => self.discovery().find_at_any_version(&selection.kind.query()).await?,
        };
        let mut matches =
            Matches { cluster: self.clone(), selection, list: None, rest: Vec::new(), is_served: served.is_some() };
        if let Some(preview) = &self.preview
            && let Some(resource) = served.as_ref().or(selection.kind.known())
        {
            matches.rest = preview.written(resource);
        }
        let Some(mut resource) = served else { return Ok(matches) };
        // Metadata is the same at every version, and the storage version is readable even if conversion is broken.
        if extent == Extent::Metadata && resource.may_be_custom() {
            resource = self.discovery().at_storage_version(resource).await?;
        }
        match (&selection.which, &selection.namespace) {
            (Which::Named(name), Some(namespace)) => {
                let object = ObjectRef::new(resource, namespace, name.clone());
                if !self.is_superseded(&object) {
                    matches.rest.extend(self.get(&object, extent).await?.map(|live| (object, live)));
                }
            }
            (which, namespace) => {
                let namespace = if resource.namespaced { namespace.as_ref() } else { None };
                let list = List::new(&self.api, &resource, extent).within(namespace);
                let list = match which {
                    Which::Named(name) => list.with_name(name),
                    Which::Labelled(selector) => list.with_labels(selector.to_string()),
                    Which::All => list,
                };
                matches.list = Some((resource, list));
            }
        }
        Ok(matches)
    }

    /// Reads one of a selection's objects again, using only the permission that the selection itself needs.
    pub async fn select_again(
        &self,
        selection: &Selection,
        object: &ObjectRef,
        extent: Extent,
    ) -> Result<Option<Object>, ApiError> {
        let live = if selection.single().is_some() {
            self.get(object, extent).await?
        } else {
            self.list(&object.resource, extent).within(object.namespace.as_ref()).with_name(&object.name).next().await?
        };
        Ok(live.filter(|live| selection.includes(live)))
    }

    fn is_superseded(&self, object: &ObjectRef) -> bool {
        self.preview.as_ref().is_some_and(|preview| preview.supersedes(object))
    }
}

impl Matches<'_> {
    pub async fn next(&mut self) -> Result<Option<Found>, ApiError> {
        while let Some((resource, list)) = &mut self.list {
            match list.next().await {
                Ok(Some(live)) if self.selection.includes(&live) => {
                    if let Some(object) = live.reference(resource).filter(|object| !self.cluster.is_superseded(object))
                    {
                        return Ok(Some((object, live)));
                    }
                }
                Ok(Some(_)) => {}
                // The kind's CRD was deleted after discovery listed the kind.
                Ok(None) | Err(ApiError { fault: Fault::Unserved, .. }) => self.list = None,
                Err(error) => return Err(error),
            }
        }
        Ok(std::iter::from_fn(|| self.rest.pop()).find(|(_, live)| self.selection.includes(live)))
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<Found, ApiError>> {
        stream::try_unfold(self, async |mut matches| Ok(matches.next().await?.map(|found| (found, matches))))
    }
}
