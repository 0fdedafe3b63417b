//! Reads every object of a live CRD, for a check that must be able to say "cannot tell".

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    k8s::{Crd, Object, Resource, schema},
};

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub cluster: &'a Cluster,
    pub resource: &'a Resource,
    pub live: Crd<'a>,
}

impl<'a> Objects<'a> {
    /// The version at which to read objects: `name` if that is served, or else the served version that hides least.
    pub fn version_to_read_at(self, name: &'a str) -> Option<&'a str> {
        if self.live.is_served(name) {
            return Some(name);
        }
        let hidden = |view: &&str| schema::compare(self.live.schema(name), self.live.schema(view)).losses.len();
        self.live.served_versions().min_by_key(hidden)
    }

    /// Like [`Self::read_all`], for a check that needs only each object's metadata.
    pub async fn read_metadata(self, examine: impl FnMut(&Object)) -> Result<Option<String>, ApiError> {
        self.read_all(self.version_to_read_at(self.live.storage_version()), Extent::Metadata, examine).await
    }

    /// Examines every object. Returns a reason if the objects cannot be read and retrying would not help.
    pub async fn read_all(
        self,
        version: Option<&str>,
        extent: Extent,
        mut examine: impl FnMut(&Object),
    ) -> Result<Option<String>, ApiError> {
        let Some(version) = version else { return Ok(Some("no version is served; serve one first".into())) };
        let mut objects =
            self.cluster.with(RetryPolicy::UnlessConversionFails).list(&self.resource.at(version), extent);
        loop {
            match objects.next().await {
                Ok(Some(object)) => examine(&object),
                Ok(None) => return Ok(None),
                Err(error @ ApiError { fault: Fault::Transient | Fault::OutOfTime, .. }) => return Err(error),
                Err(error) => return Ok(Some(error.to_string())),
            }
        }
    }
}

pub fn unreadable(change: &str, cause: &str) -> String {
    format!("it {change}, and its objects cannot be read to see if that matters: {cause}")
}
