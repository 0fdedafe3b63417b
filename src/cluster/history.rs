//! What became of a Job that is gone. With `ttlSecondsAfterFinished: 0` it can finish and vanish between two reads.

use serde::Deserialize;

use super::{ApiError, Cluster, RetryPolicy, request::Request};
use crate::k8s::{Object, ObjectRef, kinds};

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    change: String,
    object: Object,
}

impl Cluster {
    pub(super) fn remember(&self, object: &ObjectRef, live: Option<&Object>) {
        if let Some(live) = live
            && object.resource.is(&kinds::JOB)
        {
            self.shared.jobs.borrow_mut().insert(object.clone(), live.resource_version().into());
        }
    }

    /// The Job as it was when it was deleted. `None` if this run never saw it, or the server no longer remembers.
    pub async fn last_state(&self, job: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let Some(version) = self.shared.jobs.borrow().get(job).cloned() else { return Ok(None) };
        let reply = self.with(RetryPolicy::Optional).send(&Request::history(job, &version)).await?;
        let mut events = serde_json::Deserializer::from_slice(reply.body()).into_iter::<Event>().map_while(Result::ok);
        Ok(events.find(|event| event.change == "DELETED").map(|event| event.object))
    }
}
