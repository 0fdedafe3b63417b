//! Resolves kinds through API discovery. Only the API groups in use are queried, so a broken API elsewhere is harmless.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};

use super::{ApiError, api::Api, request::Request};
use crate::k8s::{KindQuery, ObjectRef, Reference, Resource, ResourceNames, encode_bytes, view::discovery};

/// How many consecutive answers must agree. One address may have several API servers, and one of those may lag.
pub const ANSWERS_IN_A_ROW: usize = 4;

#[derive(Clone, Copy)]
pub struct Discovery<'a>(pub(super) &'a Api);

impl Discovery<'_> {
    /// Returns `None` if the cluster does not currently serve the kind.
    pub async fn resolve(self, reference: &Reference) -> Result<Option<ObjectRef>, ApiError> {
        let found = match reference {
            Reference::Known(_) => None,
            Reference::Unresolved { kind, .. } => self.find(kind).await?,
        };
        Ok(reference.resolve(|_| found))
    }

    pub async fn find(self, kind: &KindQuery) -> Result<Option<Resource>, ApiError> {
        if let Some(known) = self.0.kinds.borrow().get(kind) {
            return Ok(Some(known.clone()));
        }
        let found = match &kind.group {
            Some(group) => self.find_in_group(kind, group).await?,
            None => self.find_anywhere(kind).await?,
        };
        self.0.kinds.borrow_mut().extend(found.clone().map(|resource| (kind.clone(), resource)));
        Ok(found)
    }

    /// Finds the kind at the requested version, or at any other version if that one is not served.
    pub async fn find_at_any_version(self, kind: &KindQuery) -> Result<Option<Resource>, ApiError> {
        match self.find(kind).await? {
            None => self.find(&KindQuery { version: None, ..kind.clone() }).await,
            found => Ok(found),
        }
    }

    /// The API groups that an unqualified kind name could mean, if it is not a core kind. kubectl takes the first.
    pub async fn groups_with(self, kind: &KindQuery) -> Result<BTreeSet<String>, ApiError> {
        if kind.group.is_some() || self.find_in_group(kind, "").await?.is_some() {
            return Ok(BTreeSet::new());
        }
        Ok(self.all_groups().await?.iter().filter_map(|names| Some(kind.find([names])?.group.into())).collect())
    }

    /// The resources that are being served at one version of a group.
    pub async fn served(self, group: &str, version: &str) -> Result<Vec<ResourceNames>, ApiError> {
        let reply = self.0.read(&Request::discovery(group, Some(version))).await?;
        Ok(discovery::kinds_of_version(group, version, reply.unwrap_or_default()))
    }

    /// Asks discovery up to `answers` times, and returns the first problem that `objection` finds in an answer.
    pub async fn check_repeatedly<T>(
        self,
        (group, version): (&str, &str),
        answers: usize,
        objection: impl Fn(&[ResourceNames]) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        for _ in 0..answers {
            if let Some(found) = objection(&self.served(group, version).await?) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Whether the API server that answers this request stores the kind at the resource's version.
    pub(super) async fn stores_at(self, resource: &Resource) -> Result<bool, ApiError> {
        let request = Request::discovery(&resource.group, Some(&resource.version));
        let reply: APIResourceList = self.0.read(&request).await?.unwrap_or_default();
        // https://github.com/kubernetes/apiserver/blob/master/pkg/endpoints/discovery/storageversionhash.go
        let digest = digest(&SHA256, format!("{}/{}", resource.api_version(), resource.kind).as_bytes());
        let hash = encode_bytes(digest.as_ref().split_at(8).0);
        let listing = reply.resources.into_iter().find(|listing| listing.name == *resource.plural);
        Ok(listing.is_some_and(|listing| listing.storage_version_hash.is_none_or(|stated| hash == stated)))
    }

    /// The kind at the version at which it is stored, if that one is served. Otherwise the kind as it was given.
    pub(super) async fn at_storage_version(self, resource: Resource) -> Result<Resource, ApiError> {
        let versions = self.versions_of(&resource.group).await?;
        for version in versions.iter().filter(|version| **version != resource.version) {
            let candidate = resource.at(version);
            if self.stores_at(&candidate).await? && !self.stores_at(&resource).await? {
                return Ok(candidate);
            }
        }
        Ok(resource)
    }

    /// The versions of an API group, with the preferred version first.
    async fn versions_of(self, group: &str) -> Result<Vec<String>, ApiError> {
        let reply: APIGroup = self.0.read(&Request::discovery(group, None)).await?.unwrap_or_default();
        Ok(reply.versions.into_iter().map(|entry| entry.version).collect())
    }

    async fn find_in_group(self, kind: &KindQuery, group: &str) -> Result<Option<Resource>, ApiError> {
        let versions = match &kind.version {
            Some(version) => vec![version.clone()],
            None if group.is_empty() => vec!["v1".into()],
            None => self.versions_of(group).await?,
        };
        for version in versions {
            if let Some(found) = kind.find(&self.served(group, &version).await?) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn find_anywhere(self, kind: &KindQuery) -> Result<Option<Resource>, ApiError> {
        if let Some(found) = self.find_in_group(kind, "").await? {
            return Ok(Some(found));
        }
        Ok(kind.find(&self.all_groups().await?))
    }

    /// The resources of every group but the core one, with each group's preferred version first.
    pub(super) async fn all_groups(self) -> Result<Vec<ResourceNames>, ApiError> {
        Ok(discovery::kinds_of_all_groups(self.0.read(&Request::aggregated_discovery()).await?.unwrap_or_default()))
    }
}
