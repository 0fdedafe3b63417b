//! Lists objects one page at a time, and parses one object at a time, so that memory use is bounded.

use std::collections::VecDeque;

use futures_util::{Stream, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ApiError, Extent, Fault, api::Api, error::decode, request::Request};
use crate::k8s::{Namespace, Object, Resource};

/// The target size of a page. The API server limits pages by count, so the count adapts to the objects' size.
const PAGE_BYTES: usize = 1 << 20;
/// A page that exceeds this length is abandoned, and is requested again with fewer objects.
const LONGEST_PAGE: usize = 4 * PAGE_BYTES;
const FIRST_PAGE_OBJECTS: usize = 50;
const MOST_PAGE_OBJECTS: usize = 250;

/// A list of the objects of one kind. It covers all namespaces unless it is narrowed to one.
pub struct List {
    api: Api,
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
    /// The API server's continue token for the next page.
    After(String),
    End,
}

#[derive(Deserialize)]
struct Page {
    items: Option<VecDeque<Box<RawValue>>>,
    metadata: ListMeta,
}

impl List {
    pub(super) fn new(api: &Api, resource: &Resource, extent: Extent) -> Self {
        Self {
            api: api.clone(),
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

    pub(super) fn emptied(self) -> Self {
        Self { position: Position::End, ..self }
    }

    pub(super) fn resource(&self) -> &Resource {
        &self.resource
    }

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

    /// Narrows the list to one name. RBAC's `resourceNames` can then allow the request.
    pub fn with_name(self, name: &str) -> Self {
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.with_fields(format!("metadata.name={escaped}"))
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

    pub fn into_stream(self) -> impl Stream<Item = Result<Object, ApiError>> {
        stream::try_unfold(self, async |mut list| Ok(list.next().await?.map(|object| (object, list))))
    }

    /// The next object, and the same revision of it as the CRD's webhook converts it to `version`.
    pub async fn next_converted(&mut self, version: &str) -> Result<Option<[Object; 2]>, ApiError> {
        while self.unread.is_empty() && !matches!(self.position, Position::End) {
            match self.read_both(version).await {
                Ok([page, converted]) => {
                    self.converted = converted.items.unwrap_or_default();
                    self.advance(page);
                }
                // The replacement token would mix two snapshots, so the comparison starts again from the first page.
                Err(ApiError { fault: Fault::Expired(_), .. }) => self.position = Position::Start,
                Err(error) => self.recover(error)?,
            }
        }
        let Some(original) = self.unread.pop_front() else { return Ok(None) };
        let original = self.parse(&original)?;
        match self.converted.pop_front().map(|item| self.parse(&item)).transpose()? {
            Some(converted) if converted.resource_version() == original.resource_version() => {
                Ok(Some([original, converted]))
            }
            _ => Err(ApiError::new(&self.request(&self.resource), Fault::Conflict, "two reads of one snapshot differ")),
        }
    }

    /// Reads one page at two API versions. A continue token pins an etcd snapshot, so both have the same objects.
    async fn read_both(&self, version: &str) -> Result<[Page; 2], ApiError> {
        let page = self.read(self.request(&self.resource)).await?;
        let mut request = self.request(&self.resource.at(version));
        if let Position::Start = self.position {
            let snapshot = page.metadata.resource_version.as_deref().unwrap_or_default();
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
        decode(&request, self.api.connection.send(&request, self.api.retry).await?.body())
    }

    fn advance(&mut self, page: Page) {
        self.position =
            page.metadata.continue_.filter(|token| !token.is_empty()).map_or(Position::End, Position::After);
        self.unread = page.items.unwrap_or_default();
        let bytes: usize = self.unread.iter().map(|item| item.get().len()).sum();
        if let Some(fitting) = (PAGE_BYTES * self.unread.len()).checked_div(bytes) {
            self.limit = fitting.clamp(1, MOST_PAGE_OBJECTS);
        }
    }

    /// Prepares to request the same page again, or returns the error if no retry can help.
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
