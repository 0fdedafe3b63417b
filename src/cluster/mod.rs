//! The only code that talks to the API server.
//!
//! `diff` is a run on a cluster in [`Mode::Preview`]. All that it does differently is decided here.

pub mod config;
mod discovery;
mod error;
mod fault;
mod history;
mod impact;
mod list;
mod local;
mod poll;
mod preview;
mod request;
mod retry;
mod rewrite;
mod select;
mod tls;
mod transport;
mod wait;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

pub use discovery::ANSWERS_IN_A_ROW;
pub use error::ApiError;
use error::decode;
pub use fault::Fault;
pub use local::outcome_of;
pub use poll::Status;
pub use preview::Previewed;
use request::Request;
pub use request::{Action, Extent, Precondition, Write};
pub use retry::RetryPolicy;
pub use rewrite::Goal;
pub use select::{Found, Matches};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
pub use transport::Transport;
pub use wait::{Awaited, Deleting, UNSERVED, why_still_there};

use crate::{
    deadline::Deadline,
    k8s::{KindQuery, Object, ObjectRef, Resource, kinds},
    progress::Progress,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Persist,
    /// Writes go to a copy in memory, which later reads see. This is all that sets `diff` apart from `run`.
    Preview,
}

#[derive(Clone)]
pub struct Cluster {
    shared: Rc<Shared>,
    retry: RetryPolicy,
}

struct Shared {
    /// `None` for a wait on URLs alone.
    transport: Option<Transport>,
    deadline: Deadline,
    progress: Rc<Progress>,
    preview: Option<preview::Overlay>,
    conditions: retry::Conditions,
    kinds: RefCell<BTreeMap<KindQuery, Resource>>,
    warned: RefCell<BTreeSet<String>>,
    /// The version at which each Job was last read or written.
    jobs: RefCell<BTreeMap<ObjectRef, String>>,
}

pub struct Written {
    /// `None` after a delete.
    pub object: Option<Object>,
    pub created: bool,
}

impl Cluster {
    pub fn new(transport: Option<Transport>, deadline: Deadline, progress: Rc<Progress>, mode: Mode) -> Self {
        let shared = Shared {
            transport,
            deadline,
            progress,
            preview: (mode == Mode::Preview).then(preview::Overlay::default),
            conditions: retry::Conditions::default(),
            kinds: RefCell::default(),
            warned: RefCell::default(),
            jobs: RefCell::default(),
        };
        Self { shared: Rc::new(shared), retry: RetryPolicy::UntilDeadline }
    }

    pub fn with(&self, retry: RetryPolicy) -> Self {
        Self { shared: self.shared.clone(), retry }
    }

    pub fn deadline(&self) -> Deadline {
        self.shared.deadline
    }

    pub fn progress(&self) -> &Progress {
        &self.shared.progress
    }

    /// `None` if the object does not exist, or its kind is not served.
    pub async fn get(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        if let Some(previewed) = self.previewed(object) {
            return Ok(previewed.after);
        }
        let live = self.read(&Request::get(object, extent)).await?;
        self.remember(object, live.as_ref());
        Ok(live)
    }

    /// `None` only if the server has looked for the object. A kind that is not served is an error.
    pub async fn get_served(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        if let Some(previewed) = self.previewed(object) {
            return Ok(previewed.after);
        }
        let mut request = Request::get(object, extent);
        request.is_known_served = true;
        self.read(&request).await
    }

    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Written, ApiError> {
        if let Some(overlay) = &self.shared.preview {
            return self.preview(overlay, object, write).await;
        }
        let is_delete = matches!(write.action, Action::Delete { .. });
        let changes_schema = object.resource.is(&kinds::CRD) && write.precondition != Precondition::Absent;
        if is_delete && object.resource.is(&kinds::CRD) {
            self.shared.kinds.borrow_mut().clear();
        }
        let mut request = Request::write(object, write, false);
        let response = match self.send_write(&mut request).await {
            Ok(_) | Err(ApiError { fault: Fault::NotFound, .. }) if is_delete => {
                return Ok(Written { object: None, created: false });
            }
            result => result?,
        };
        if changes_schema {
            self.shared.conditions.schema_changed.set(Some(Instant::now()));
        }
        let created = response.status() == http::StatusCode::CREATED;
        let stored = Some(decode(&request, response.body())?);
        self.remember(object, stored.as_ref());
        Ok(Written { object: stored, created })
    }

    /// What the server would store, admission included.
    pub async fn dry_run(&self, object: &ObjectRef, write: Write) -> Result<Object, ApiError> {
        let mut request = Request::write(object, write, true);
        let response = self.send_write(&mut request).await?;
        decode(&request, response.body())
    }

    /// Some CRDs have groups under `k8s.io` too, and only the server knows which.
    async fn send_write(&self, request: &mut Request) -> Result<http::Response<bytes::Bytes>, ApiError> {
        match self.send(request).await {
            Err(ApiError { fault: Fault::UnsupportedPatch, .. }) if request.content_type == Request::STRATEGIC => {
                request.content_type = Request::MERGE;
                self.send(request).await
            }
            result => result,
        }
    }

    async fn read<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>, ApiError> {
        match self.send(request).await {
            Ok(response) => decode(request, response.body()).map(Some),
            Err(ApiError { fault: Fault::NotFound, .. }) => Ok(None),
            Err(ApiError { fault: Fault::Unserved, .. }) if !request.is_known_served => Ok(None),
            Err(error) => Err(error),
        }
    }
}

#[cfg(fuzzing)]
pub fn error_from(object: &ObjectRef, code: http::StatusCode, body: &[u8]) -> ApiError {
    ApiError::from_reply(&Request::get(object, Extent::Whole), code, body)
}
