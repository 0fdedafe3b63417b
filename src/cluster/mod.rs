//! The only code that talks to the API server.

pub mod config;
mod discovery;
mod error;
mod local;
mod preview;
mod request;
mod retry;
mod transport;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::Instant;

use crate::{
    clock::Clock,
    object::{Fields, KindQuery, Namespace, Object, ObjectRef, Resource, kinds},
};

pub use error::{ApiError, Fault};
pub use local::outcome_of;
pub use preview::Previewed;
pub use request::{Action, Extent, Guard, Write};
pub use retry::{Patience, SCHEMA_LAG};
pub use transport::Transport;

use request::Request;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Persist,
    /// Writes go to a copy in memory, which later reads see. This is all that sets `diff` apart from `run`.
    Preview,
}

#[derive(Clone)]
pub struct Cluster {
    shared: Rc<Shared>,
    patience: Patience,
}

struct Shared {
    /// `None` for a wait on URLs alone.
    transport: Option<Transport>,
    clock: Rc<Clock>,
    preview: Option<preview::Overlay>,
    conditions: retry::Conditions,
    kinds: RefCell<BTreeMap<KindQuery, Resource>>,
    warned: RefCell<BTreeSet<String>>,
}

pub struct Written {
    /// `None` after a delete.
    pub object: Option<Object>,
    pub created: bool,
}

pub struct Page {
    pub items: Vec<Object>,
    pub next: Option<String>,
}

impl Cluster {
    pub fn new(transport: Option<Transport>, clock: Rc<Clock>, mode: Mode) -> Self {
        let shared = Shared {
            transport,
            clock,
            preview: (mode == Mode::Preview).then(preview::Overlay::default),
            conditions: retry::Conditions::default(),
            kinds: RefCell::default(),
            warned: RefCell::default(),
        };
        Self { shared: Rc::new(shared), patience: Patience::Full }
    }

    pub fn with(&self, patience: Patience) -> Self {
        Self { shared: self.shared.clone(), patience }
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    pub fn is_preview(&self) -> bool {
        self.shared.preview.is_some()
    }

    pub async fn get(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        match self.previewed(object) {
            Some(previewed) => Ok(previewed.after),
            None => self.read(&Request::get(object, extent)).await,
        }
    }

    /// One page of a kind's objects in all namespaces, from where `token` left off.
    pub async fn page(&self, resource: &Resource, extent: Extent, token: Option<&str>) -> Result<Page, ApiError> {
        let from = |token: Option<&str>| {
            token.into_iter().fold(Request::list(resource, None, extent), |list, token| list.with("continue", token))
        };
        match self.list(&from(token)).await {
            // etcd has compacted the snapshot away. The rest is read from a newer one.
            Err(ApiError { fault: Fault::Expired(Some(token)), .. }) => self.list(&from(Some(&token))).await,
            result => result,
        }
    }

    /// The first page of a Service's EndpointSlices, which covers 25,000 endpoints.
    pub async fn endpoint_slices(&self, namespace: &Namespace, service: &str) -> Result<Vec<Object>, ApiError> {
        let request = Request::list(&kinds::ENDPOINT_SLICE, Some(namespace), Extent::Whole);
        Ok(self.list(&request.with("labelSelector", &format!("kubernetes.io/service-name={service}"))).await?.items)
    }

    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Written, ApiError> {
        if let Some(overlay) = &self.shared.preview {
            return self.preview(overlay, object, write).await;
        }
        let is_delete = matches!(write.action, Action::Delete { .. });
        let changes_schema = object.resource.is(&kinds::CRD) && write.guard != Guard::Absent;
        let request = Request::write(object, write, false);
        let response = match self.send(&request).await {
            Ok(_) | Err(ApiError { fault: Fault::NotFound, .. }) if is_delete => {
                return Ok(Written { object: None, created: false });
            }
            result => result?,
        };
        if changes_schema {
            self.shared.conditions.schema_changed.set(Some(Instant::now()));
        }
        let created = response.status() == http::StatusCode::CREATED;
        Ok(Written { object: Some(decode(&request, response.body())?), created })
    }

    /// What the server would store, admission included.
    pub async fn dry_run(&self, object: &ObjectRef, write: Write) -> Result<Object, ApiError> {
        let request = Request::write(object, write, true);
        decode(&request, self.send(&request).await?.body())
    }

    async fn read<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>, ApiError> {
        match self.send(request).await {
            Ok(response) => decode(request, response.body()).map(Some),
            Err(ApiError { fault: Fault::NotFound, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn list(&self, request: &Request) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Object>>,
            metadata: serde_json::Value,
        }

        let list: List = decode(request, self.send(request).await?.body())?;
        let next = Some(list.metadata["continue"].text()).filter(|token| !token.is_empty());
        Ok(Page { items: list.items.unwrap_or_default(), next: next.map(Into::into) })
    }
}

#[cfg(fuzzing)]
pub fn error_from(object: &ObjectRef, code: http::StatusCode, body: &[u8]) -> ApiError {
    ApiError::from_reply(&Request::get(object, Extent::Whole), code, body)
}

/// serde's own message would quote the body.
fn decode<T: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        let cause = format!("the reply is not the JSON that an API server sends (at byte {})", error.column());
        ApiError::new(request, Fault::Untrusted, cause)
    })
}
