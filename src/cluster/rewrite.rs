//! Rewrites every object of a kind, so that etcd holds each one at the CRD's storage version.

use std::{cell::Cell, pin::pin, time::Duration};

use futures_util::TryStreamExt;
use serde_json::json;
use tokio::time::Instant;

use super::{
    ANSWERS_IN_A_ROW, Action, ApiError, Cluster, Extent, Fault, List, Precondition, RetryPolicy, WaitStatus, Write,
    retry::SCHEMA_LAG,
};
use crate::{
    concurrency::AT_ONCE,
    failure::{Class, Failure, Finding, Result},
    k8s::{Crd, Object, ObjectRef, Resource, ResourceNames, managed, managed::Renaming, schema},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// The rewrite continues after a rejected object, so that one run reports several. It stops after this many.
const MOST_REFUSALS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum RewriteGoal {
    /// The goal is that every object is stored at the resource's version.
    Storage,
    /// No `managedFields` entry names a retiring version. One that did would make later applies fail
    /// with a 500: <https://github.com/kubernetes/kubernetes/issues/111937>
    Labels,
}

impl Cluster {
    /// Waits until discovery has reported the resource's version as the storage version for several seconds. A lagging
    /// API server would store the rewritten objects at the old version.
    pub async fn until_stored_at(&self, resource: &Resource) -> Result<()> {
        let agreed_since = Cell::new(Instant::now());
        let check = async |_: &ObjectRef| {
            if !self.with(RetryPolicy::Polling).discovery().stores_at(resource).await? {
                agreed_since.set(Instant::now());
                return Ok(WaitStatus::pending("an API server still stores the old version"));
            }
            let lagging = WaitStatus::pending("every API server must store the new version");
            Ok(if agreed_since.get().elapsed() >= SCHEMA_LAG { WaitStatus::Ready } else { lagging })
        };
        let remedy =
            "run again, with a few more seconds in --timeout; if the error persists, look at each API server's log";
        self.until_ready(&[ObjectRef::definition_of(resource)], check, remedy).await
    }

    /// Waits until several answers in a row no longer offer the kind at any of these versions.
    pub async fn until_unserved(&self, resource: &Resource, versions: &[&str]) -> Result<()> {
        let cluster = self.with(RetryPolicy::Polling);
        let still_served = |served: &[ResourceNames]| {
            let cause = format!("an API server still serves {} at this version", resource.plural);
            served.iter().any(|listing| listing.resource.is(resource)).then_some(cause)
        };
        let check = async |version: &&str| {
            let group = (&*resource.group, *version);
            let cause = cluster.discovery().check_repeatedly(group, ANSWERS_IN_A_ROW, still_served).await?;
            Ok(cause.map_or(WaitStatus::Ready, WaitStatus::Pending))
        };
        self.until_ready(versions, check, "look at each API server's log").await
    }

    /// The first few of the listed objects that a dry run of a rewrite finds invalid by their schema.
    ///
    /// Any other error ends the search, because it says nothing of a rewrite after Helm has upgraded the webhooks.
    pub async fn invalid_objects(&self, objects: List) -> Vec<Finding> {
        let cluster = self.with(RetryPolicy::Never);
        let resource = objects.resource().clone();
        let try_out = async |live: Object| {
            let Some(object) = live.reference(&resource) else { return Ok(None) };
            match cluster.dry_run(&object, empty_patch().with_reply(Extent::Metadata)).await {
                Err(error) if error.is_schema_violation() => Ok(Some(Finding::new(error.object, error.cause))),
                Ok(_) | Err(ApiError { fault: Fault::Conflict | Fault::Denied(_), .. }) => Ok(None),
                Err(error) => Err(error),
            }
        };
        let mut results = pin!(objects.into_stream().map_ok(try_out).try_buffered(AT_ONCE));
        let mut found = Vec::new();
        while found.len() < MOST_REFUSALS
            && let Ok(Some(finding)) = results.try_next().await
        {
            found.extend(finding);
        }
        found
    }

    /// Writes each object once. Objects that others write in the meantime are stored at the new version anyway.
    pub async fn rewrite_all(
        &self,
        resource: &Resource,
        crd: Crd<'_>,
        retiring: &[&str],
        goal: RewriteGoal,
    ) -> Result<()> {
        if let Some(preview) = &self.preview {
            preview.mark_rewritten(resource);
            return Ok(());
        }
        let may_rename = |version: &&str| {
            let old = crd.schema(version);
            let new = crd.schema(&resource.version);
            crd.has_webhook() && crd.is_served(version) && !schema::compare(old, new).losses.is_empty()
        };
        let renamed = retiring.iter().copied().filter(may_rename).collect();
        RewritePass { cluster: self, resource, crd, retiring, renamed, goal }.rewrite_objects().await
    }
}

/// An empty patch is enough, because the API server stores an object again whenever its encoding would differ.
fn empty_patch() -> Write {
    Write::new(Action::Merge(json!({})), Precondition::None)
}

struct RewritePass<'a> {
    cluster: &'a Cluster,
    resource: &'a Resource,
    crd: Crd<'a>,
    retiring: &'a [&'a str],
    /// The retiring versions whose fields the conversion webhook may rename.
    renamed: Vec<&'a str>,
    goal: RewriteGoal,
}

impl RewritePass<'_> {
    async fn rewrite_objects(&self) -> Result<()> {
        let Resource { plural, group, .. } = self.resource;
        let objects = self.cluster.list(self.resource, Extent::Metadata).into_stream();
        let results =
            objects.map_ok(async |object| Ok::<_, ApiError>(self.rewrite(object).await)).try_buffer_unordered(AT_ONCE);
        let mut results = pin!(results);
        let mut refusals = Vec::new();
        let mut seen = 0_usize;
        let mut told = Instant::now();
        while refusals.len() < MOST_REFUSALS
            && let Some(result) = results.try_next().await?
        {
            seen += 1;
            match result {
                Ok(()) => {}
                Err(error)
                    if error.fault.is_rejection() || matches!(error.fault, Fault::NoNamespace | Fault::Lagging) =>
                {
                    refusals.push(Finding::new(error.object, error.cause));
                }
                Err(error) => return Err(error.into()),
            }
            if told.elapsed() > PROGRESS_EVERY {
                tracing::info!("{plural}.{group}: {seen} objects seen so far");
                told = Instant::now();
            }
        }
        tracing::info!("{plural}.{group}: {seen} objects seen");
        let remedy = "fix or delete each of these objects, or recreate its namespace, and run again. \
                      The old version stays until all are rewritten";
        if refusals.is_empty() { Ok(()) } else { Err(Failure::new(Class::Refused, refusals, remedy)) }
    }

    async fn rewrite(&self, mut live: Object) -> Result<(), ApiError> {
        let Some(object) = live.reference(self.resource) else { return Ok(()) };
        loop {
            let renamings = self.renamings(&object, &live).await?;
            let version = self.resource.api_version();
            let write = match managed::move_entries_to_version(&live, self.retiring, &version, &renamings) {
                None if self.goal == RewriteGoal::Labels => return Ok(()),
                None => empty_patch(),
                Some(entries) => Write::merge(entries.to_patch(), &live),
            };
            match self.cluster.write(&object, write.with_reply(Extent::Metadata)).await {
                Err(ApiError { fault: Fault::Conflict, .. }) => {}
                result => return result.map(drop),
            }
            let Some(again) = self.cluster.get_served(&object, Extent::Metadata).await? else { return Ok(()) };
            live = again;
        }
    }

    /// Reads the object at each renamed version. If it changes in between, the later write's precondition fails.
    async fn renamings(&self, object: &ObjectRef, live: &Object) -> Result<Vec<Renaming>, ApiError> {
        let read = async |version: &str| {
            let object = ObjectRef { resource: self.resource.at(version), ..object.clone() };
            self.cluster.get_served(&object, Extent::Whole).await
        };
        let mut renamings = Vec::new();
        let to = &*self.resource.version;
        let entries = live.managed_fields();
        for from in self.renamed.iter().filter(|from| entries.iter().any(|entry| entry.is_at_version(from))) {
            if let (Some(old), Some(new)) = (read(from).await?, read(to).await?) {
                renamings.push(Renaming::between((&old, self.crd.schema(from)), (&new, self.crd.schema(to))));
            }
        }
        Ok(renamings)
    }
}
