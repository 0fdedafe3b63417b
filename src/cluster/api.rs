//! Reads and writes of single objects on the real API server.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::{
    ApiError, Extent, Fault, Precondition, RetryPolicy, Write, error::decode, request::Request, retry::Connection,
};
use crate::k8s::{Cascade, KindQuery, Object, ObjectRef, Resource, kinds};

#[derive(Clone)]
pub struct Api {
    pub connection: Rc<Connection>,
    pub retry: RetryPolicy,
    /// The kinds that discovery has resolved so far.
    pub kinds: Rc<RefCell<BTreeMap<KindQuery, Resource>>>,
    /// The `resourceVersion` at which each Job was last read or written.
    job_versions: Rc<RefCell<BTreeMap<ObjectRef, String>>>,
}

pub struct Written {
    /// The object as it was stored.
    pub object: Object,
    pub created: bool,
}

#[derive(Deserialize)]
struct WatchEvent {
    #[serde(rename = "type")]
    change: String,
    object: Object,
}

impl Api {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection: Rc::new(connection),
            retry: RetryPolicy::UntilDeadline,
            kinds: Rc::default(),
            job_versions: Rc::default(),
        }
    }

    pub fn with(&self, retry: RetryPolicy) -> Self {
        Self { retry, ..self.clone() }
    }

    pub async fn get(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        let live = self.read(&Request::get(object, extent)).await?;
        self.remember_job_version(object, live.as_ref());
        Ok(live)
    }

    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Written, ApiError> {
        let changes_schema = object.resource.is(&kinds::CRD) && write.precondition != Precondition::Absent;
        let mut request = Request::write(object, write, false);
        let response = self.send_write(&mut request).await?;
        if changes_schema {
            self.connection.schema_changed.set(Some(Instant::now()));
        }
        let created = response.status() == http::StatusCode::CREATED;
        let stored = decode(&request, response.body())?;
        self.remember_job_version(object, Some(&stored));
        Ok(Written { object: stored, created })
    }

    pub async fn delete(&self, object: &ObjectRef, read: &Object, cascade: Cascade) -> Result<(), ApiError> {
        if object.resource.is(&kinds::CRD) {
            self.kinds.borrow_mut().clear();
        }
        match self.connection.send(&Request::delete(object, read, cascade), self.retry).await {
            Ok(_) | Err(ApiError { fault: Fault::NotFound, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns the object as the API server would store it, after admission.
    pub async fn dry_run(&self, object: &ObjectRef, write: Write) -> Result<Object, ApiError> {
        let mut request = Request::write(object, write, true);
        let response = self.send_write(&mut request).await?;
        decode(&request, response.body())
    }

    /// Returns a Job as it was when it was deleted, or `None` if this run never saw it or the server has forgotten it.
    ///
    /// With `ttlSecondsAfterFinished: 0`, a Job can finish and be deleted between two reads.
    pub async fn deleted_job(&self, job: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let Some(version) = self.job_versions.borrow().get(job).cloned() else { return Ok(None) };
        let reply = self.connection.send(&Request::history(job, &version), RetryPolicy::Optional).await?;
        let events = serde_json::Deserializer::from_slice(reply.body()).into_iter::<WatchEvent>();
        Ok(events.map_while(Result::ok).find(|event| event.change == "DELETED").map(|event| event.object))
    }

    fn remember_job_version(&self, object: &ObjectRef, live: Option<&Object>) {
        if let (Some(live), true) = (live, object.resource.is(&kinds::JOB)) {
            self.job_versions.borrow_mut().insert(object.clone(), live.resource_version().into());
        }
    }

    /// Falls back from a strategic merge patch to a plain one, because a kind under `k8s.io` may come from a CRD.
    async fn send_write(&self, request: &mut Request) -> Result<http::Response<Bytes>, ApiError> {
        match self.connection.send(request, self.retry).await {
            Err(ApiError { fault: Fault::UnsupportedPatch, .. }) if request.content_type == Request::STRATEGIC => {
                request.content_type = Request::MERGE;
                self.connection.send(request, self.retry).await
            }
            result => result,
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>, ApiError> {
        match self.connection.send(request, self.retry).await {
            Ok(response) => decode(request, response.body()).map(Some),
            Err(ApiError { fault: Fault::NotFound, .. }) => Ok(None),
            Err(ApiError { fault: Fault::Unserved, .. }) if !request.is_known_served => Ok(None),
            Err(error) => Err(error),
        }
    }
}
