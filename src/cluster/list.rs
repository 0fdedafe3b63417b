//! Lists, read a page at a time and parsed an object at a time, so that memory is bounded whatever they hold.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Cluster,
    error::{ApiError, decode},
    fault::Fault,
    request::{Extent, Request},
};
use crate::k8s::{Fields, Namespace, Object, ObjectRef, Resource, kinds};

/// The server counts a page in objects, so the count is fitted to this as their size becomes known.
const PAGE_BYTES: usize = 1 << 20;
/// A page of larger objects than expected is dropped at this length, and asked for again with fewer.
const LONGEST_PAGE: usize = 4 * PAGE_BYTES;
const FIRST_PAGE_OBJECTS: usize = 50;
const MOST_PAGE_OBJECTS: usize = 250;

/// The objects of one kind. Unless it is narrowed, those in all namespaces.
pub struct List {
    cluster: Cluster,
    resource: Resource,
    extent: Extent,
    namespace: Option<Namespace>,
    selectors: Vec<(&'static str, String)>,
    position: Position,
    limit: usize,
    unread: VecDeque<Box<RawValue>>,
    /// The same objects as `unread`, for [`Self::next_converted`].
    converted: VecDeque<Box<RawValue>>,
}

enum Position {
    Start,
    /// The server's continue token.
    After(String),
    End,
}

#[derive(Deserialize)]
struct Page {
    items: Option<VecDeque<Box<RawValue>>>,
    metadata: Value,
}

impl Cluster {
    pub fn list(&self, resource: &Resource, extent: Extent) -> List {
        // The server's objects know nothing of a previewed rewrite, which has already looked at them.
        let is_ahead = self.shared.preview.as_ref().is_some_and(|overlay| overlay.has_rewritten(resource));
        List {
            position: if is_ahead { Position::End } else { Position::Start },
            ..self.list_as_it_is(resource, extent)
        }
    }

    pub(super) fn list_as_it_is(&self, resource: &Resource, extent: Extent) -> List {
        List {
            cluster: self.clone(),
            resource: resource.clone(),
            extent,
            namespace: None,
            selectors: Vec::new(),
            position: Position::Start,
            limit: FIRST_PAGE_OBJECTS,
            unread: VecDeque::new(),
            converted: VecDeque::new(),
        }
    }

    pub async fn endpoint_slices(&self, namespace: &Namespace, service: &str) -> Result<Vec<Object>, ApiError> {
        let list = self.list(&kinds::ENDPOINT_SLICE, Extent::Whole).within(Some(namespace));
        let (mut list, mut slices) = (list.with_labels(format!("kubernetes.io/service-name={service}")), Vec::new());
        while let Some(slice) = list.next().await? {
            slices.push(slice);
        }
        Ok(slices)
    }
}

impl List {
    pub fn within(self, namespace: Option<&Namespace>) -> Self {
        Self { namespace: namespace.cloned(), ..self }
    }

    pub fn with_labels(mut self, selector: String) -> Self {
        self.selectors.push(("labelSelector", selector));
        self
    }

    pub fn with_fields(mut self, selector: String) -> Self {
        self.selectors.push(("fieldSelector", selector));
        self
    }

    /// RBAC can limit such a list by name.
    pub fn with_name(self, name: &str) -> Self {
        self.with_fields(format!(
            "metadata.name={}",
            name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
        ))
    }

    pub async fn next(&mut self) -> Result<Option<Object>, ApiError> {
        while self.unread.is_empty() && !matches!(self.position, Position::End) {
            match self.read(self.request(&self.resource)).await {
                Ok(page) => self.advance(page),
                Err(error) => self.recover(error)?,
            }
        }
        self.unread.pop_front().map(|item| self.parse(&item)).transpose()
    }

    /// The next object, and the same revision of it as the CRD's webhook converts it to `version`.
    pub async fn next_converted(&mut self, version: &str) -> Result<Option<[Object; 2]>, ApiError> {
        if let Some(overlay) = &self.cluster.shared.preview {
            let crd = ObjectRef::definition_of(&self.resource);
            overlay.leave_undone(crd, "conversion is proven only by a run, once its webhook answers".into());
            return Ok(None);
        }
        while self.unread.is_empty() && !matches!(self.position, Position::End) {
            match self.read_both(version).await {
                Ok([page, converted]) => {
                    self.converted = converted.items.unwrap_or_default();
                    self.advance(page);
                }
                // The token that the server offers instead is for no one snapshot.
                Err(ApiError { fault: Fault::Expired(_), .. }) => self.position = Position::Start,
                Err(error) => self.recover(error)?,
            }
        }
        let Some(original) = self.unread.pop_front().map(|item| self.parse(&item)).transpose()? else {
            return Ok(None);
        };
        match self.converted.pop_front().map(|item| self.parse(&item)).transpose()? {
            Some(converted) if converted.resource_version() == original.resource_version() => {
                Ok(Some([original, converted]))
            }
            _ => Err(ApiError::new(&self.request(&self.resource), Fault::Conflict, "two reads of one snapshot differ")),
        }
    }

    /// A continue token names a snapshot of etcd and a place in it, so it gives the same page at any version.
    async fn read_both(&self, version: &str) -> Result<[Page; 2], ApiError> {
        let page = self.read(self.request(&self.resource)).await?;
        let mut request = self.request(&self.resource.at(version));
        if let Position::Start = self.position {
            let snapshot = page.metadata["resourceVersion"].text();
            request = request.with("resourceVersion", snapshot).with("resourceVersionMatch", "Exact");
        }
        Ok([page, self.read(request).await?])
    }

    fn request(&self, resource: &Resource) -> Request {
        let mut request = Request::list(resource, self.namespace.as_ref(), self.extent);
        for (key, selector) in &self.selectors {
            request = request.with(key, selector);
        }
        if self.limit > 1 {
            request.longest_reply = LONGEST_PAGE;
        }
        let request = request.with("limit", &self.limit.to_string());
        if let Position::After(token) = &self.position { request.with("continue", token) } else { request }
    }

    async fn read(&self, request: Request) -> Result<Page, ApiError> {
        decode(&request, self.cluster.send(&request).await?.body())
    }

    fn advance(&mut self, page: Page) {
        self.position = match page.metadata["continue"].text() {
            "" => Position::End,
            token => Position::After(token.into()),
        };
        self.unread = page.items.unwrap_or_default();
        let bytes: usize = self.unread.iter().map(|item| item.get().len()).sum();
        if let Some(fitting) = (PAGE_BYTES * self.unread.len()).checked_div(bytes) {
            self.limit = fitting.clamp(1, MOST_PAGE_OBJECTS);
        }
    }

    /// Prepares another try at the same page, if the error allows one.
    fn recover(&mut self, error: ApiError) -> Result<(), ApiError> {
        match error.fault {
            Fault::TooLong => self.limit = self.limit.div_ceil(8),
            // etcd has compacted the snapshot away. The rest is read from a newer one.
            Fault::Expired(Some(token)) => self.position = Position::After(token),
            // The namespace has been deleted.
            Fault::NotFound => self.position = Position::End,
            _ => return Err(error),
        }
        Ok(())
    }

    fn parse(&self, item: &RawValue) -> Result<Object, ApiError> {
        decode(&Request::list(&self.resource, None, self.extent), item.get().as_bytes())
    }
}
