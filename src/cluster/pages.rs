//! Lists, a page at a time, so that memory does not grow with the number of objects.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Cluster,
    error::{ApiError, Fault, decode},
    request::{Extent, Request},
};
use crate::k8s::{Fields, Namespace, Object, ObjectRef, Resource, kinds};

/// The objects of one kind in all namespaces.
pub struct Pages {
    cluster: Cluster,
    resource: Resource,
    extent: Extent,
    position: Position,
}

enum Position {
    Start,
    /// The server's continue token.
    After(String),
    End,
}

#[derive(Deserialize)]
struct Page {
    items: Option<Vec<Object>>,
    metadata: Value,
}

impl Cluster {
    pub fn pages(&self, resource: &Resource, extent: Extent) -> Pages {
        // The server's objects know nothing of a previewed rewrite, which has already looked at them.
        let is_ahead = self.shared.preview.as_ref().is_some_and(|overlay| overlay.has_rewritten(resource));
        let position = if is_ahead { Position::End } else { Position::Start };
        Pages { cluster: self.clone(), resource: resource.clone(), extent, position }
    }

    /// The first page of a Service's EndpointSlices, which covers 25,000 endpoints.
    pub async fn endpoint_slices(&self, namespace: &Namespace, service: &str) -> Result<Vec<Object>, ApiError> {
        let request = Request::list(&kinds::ENDPOINT_SLICE, Some(namespace), Extent::Whole);
        let page = self.list(&request.with("labelSelector", &format!("kubernetes.io/service-name={service}"))).await?;
        Ok(page.items.unwrap_or_default())
    }

    async fn list(&self, request: &Request) -> Result<Page, ApiError> {
        decode(request, self.send(request).await?.body())
    }
}

impl Pages {
    pub async fn next(&mut self) -> Result<Option<Vec<Object>>, ApiError> {
        let Some(page) = self.read(&self.resource).await? else { return Ok(None) };
        self.position = match page.metadata["continue"].text() {
            "" => Position::End,
            token => Position::After(token.into()),
        };
        Ok(Some(page.items.unwrap_or_default()))
    }

    /// The next page, and the same objects as the CRD's webhook converts them to `version`.
    pub async fn next_converted(&mut self, version: &str) -> Result<Option<[Vec<Object>; 2]>, ApiError> {
        if let Some(overlay) = &self.cluster.shared.preview {
            let crd = ObjectRef::definition_of(&self.resource);
            overlay.leave_undone(crd, "conversion is proven only by a run, once its webhook answers".into());
            return Ok(None);
        }
        // A continue token names a place in etcd, so it gives the same page at any version.
        let converted = self.read(&self.resource.at(version)).await?.and_then(|page| page.items);
        Ok(self.next().await?.map(|originals| [originals, converted.unwrap_or_default()]))
    }

    async fn read(&self, resource: &Resource) -> Result<Option<Page>, ApiError> {
        let first = || Request::list(resource, None, self.extent);
        let request = match &self.position {
            Position::Start => first(),
            Position::After(token) => first().with("continue", token),
            Position::End => return Ok(None),
        };
        match self.cluster.list(&request).await {
            // etcd has compacted the snapshot away. The rest is read from a newer one.
            Err(ApiError { fault: Fault::Expired(Some(token)), .. }) => {
                self.cluster.list(&first().with("continue", &token)).await.map(Some)
            }
            result => result.map(Some),
        }
    }
}
