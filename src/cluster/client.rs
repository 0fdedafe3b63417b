//! The cluster as the steps see it: the real API server, or for `diff`, a preview laid over that server.

use std::rc::Rc;

use futures_util::TryStreamExt;

use super::{
    ApiError, Extent, Previewed, RetryPolicy, Transport, Write,
    api::{Api, Written},
    discovery::Discovery,
    list::List,
    preview::Preview,
    request::Request,
    retry::Connection,
};
use crate::{
    deadline::Deadline,
    k8s::{Cascade, Object, ObjectRef, Resource, kinds},
    progress::Progress,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Persist,
    /// Writes go to a copy in memory, which later reads see. Waits and pauses are skipped.
    Preview,
}

#[derive(Clone)]
pub struct Cluster {
    pub(super) api: Api,
    pub(super) preview: Option<Rc<Preview>>,
}

impl Cluster {
    pub fn new(transport: Option<Transport>, deadline: Deadline, progress: Rc<Progress>, mode: Mode) -> Self {
        let api = Api::new(Connection::new(transport, deadline, progress));
        Self { api, preview: (mode == Mode::Preview).then(Rc::default) }
    }

    /// The same cluster, with another retry policy for the requests that go through the result.
    pub fn with(&self, retry: RetryPolicy) -> Self {
        Self { api: self.api.with(retry), preview: self.preview.clone() }
    }

    /// The real cluster with a deadline of its own, for the last requests of a run whose deadline may have passed.
    pub fn until(&self, deadline: Deadline) -> Self {
        Self { api: Api::new(self.api.connection.until(deadline)), preview: None }
    }

    /// The same cluster, for work that goes on at the same time as other work.
    pub fn beside(&self) -> Self {
        Self { preview: self.preview.clone(), ..self.until(self.deadline()) }
    }

    pub fn deadline(&self) -> Deadline {
        self.api.connection.deadline
    }

    pub fn progress(&self) -> &Progress {
        &self.api.connection.progress
    }

    pub fn discovery(&self) -> Discovery<'_> {
        Discovery(&self.api)
    }

    /// Returns `None` if the object does not exist, or if the API server does not serve its kind.
    pub async fn get(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        match self.previewed(object) {
            Some(previewed) => Ok(previewed.after),
            None => self.api.get(object, extent).await,
        }
    }

    /// Returns `None` only if the object is known not to exist. A kind that is not served is an error.
    pub async fn get_served(&self, object: &ObjectRef, extent: Extent) -> Result<Option<Object>, ApiError> {
        match self.previewed(object) {
            Some(previewed) => Ok(previewed.after),
            None => self.api.read(&Request::get(object, extent).of_served_kind()).await,
        }
    }

    /// Reads an object's metadata at the storage version, which works even if the kind's conversion webhook is down.
    pub async fn get_stored_metadata(&self, object: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let mut object = object.clone();
        if object.resource.may_be_custom() {
            object.resource = self.discovery().at_storage_version(object.resource).await?;
        }
        self.get_served(&object, Extent::Metadata).await
    }

    pub fn list(&self, resource: &Resource, extent: Extent) -> List {
        let list = List::new(&self.api, resource, extent);
        // After a previewed migration, the server's objects still lack the changes that a run would have made.
        if self.preview.as_ref().is_some_and(|preview| preview.has_rewritten(resource)) { list.emptied() } else { list }
    }

    /// A list that makes sense only once the run's writes are real. A preview leaves it empty, and adds the note.
    pub fn list_in_real_run(&self, resource: &Resource, extent: Extent, note: &str) -> List {
        let list = List::new(&self.api, resource, extent);
        let Some(preview) = &self.preview else { return list };
        preview.add_note(ObjectRef::definition_of(resource), note.into());
        list.emptied()
    }

    pub async fn endpoint_slices(&self, service: &ObjectRef) -> Result<Vec<Object>, ApiError> {
        let list = self.list(&kinds::ENDPOINT_SLICE, Extent::Whole).within(service.namespace.as_ref());
        list.with_labels(format!("kubernetes.io/service-name={}", service.name)).into_stream().try_collect().await
    }

    /// See [`Api::deleted_job`].
    pub async fn deleted_job(&self, job: &ObjectRef) -> Result<Option<Object>, ApiError> {
        self.api.deleted_job(job).await
    }

    pub async fn write(&self, object: &ObjectRef, write: Write) -> Result<Written, ApiError> {
        match &self.preview {
            Some(preview) => preview.write(&self.api, object, write).await,
            None => self.api.write(object, write).await,
        }
    }

    /// Puts a write into the preview even if the API server would reject it. A real run sends nothing.
    pub async fn assume_written(&self, object: &ObjectRef, live: Option<Object>, write: Write) {
        if let Some(preview) = &self.preview {
            let estimate = write.estimate(object, live.as_ref());
            let after = preview.predict(&self.api, object, live.as_ref(), write).await.unwrap_or(estimate);
            preview.store(object, live, Some(after));
        }
    }

    /// Deletes the object if it is still as it was read.
    pub async fn delete(&self, object: &ObjectRef, read: &Object, cascade: Cascade) -> Result<(), ApiError> {
        match &self.preview {
            Some(preview) => preview.delete(&self.api, object).await,
            None => self.api.delete(object, read, cascade).await,
        }
    }

    /// Returns what `write` would make of `live`, by a dry run. Where none is possible, a preview estimates it.
    pub async fn predict(&self, object: &ObjectRef, live: Option<&Object>, write: Write) -> Result<Object, ApiError> {
        match &self.preview {
            Some(preview) => preview.predict(&self.api, object, live, write).await,
            None => self.api.dry_run(object, write).await,
        }
    }

    /// Sends the write to the real API server as a dry run, which goes through admission and stores nothing.
    pub async fn dry_run(&self, object: &ObjectRef, write: Write) -> Result<Object, ApiError> {
        self.api.dry_run(object, write).await
    }

    pub fn mode(&self) -> Mode {
        if self.preview.is_some() { Mode::Preview } else { Mode::Persist }
    }

    /// The object before and after the previewed writes. This is `None` if a run would not write to the object.
    pub fn previewed(&self, object: &ObjectRef) -> Option<Previewed> {
        self.preview.as_ref()?.previewed(object)
    }

    /// Takes the notes on what a run would have done and the preview could not.
    pub fn take_preview_notes(&self) -> Vec<(ObjectRef, String)> {
        self.preview.as_ref().map(|preview| preview.notes.take()).unwrap_or_default()
    }

    /// Makes a preview go on as if Helm had applied `manifest`. The diff does not show that change, since it is Helm's.
    pub async fn assume_applied_by_helm(&self, object: &ObjectRef, manifest: &Object) -> Result<(), ApiError> {
        let Some(preview) = &self.preview else { return Ok(()) };
        preview.assume_applied_by_helm(object, manifest, self.get(object, Extent::Whole).await?);
        Ok(())
    }
}
