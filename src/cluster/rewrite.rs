//! Writes each object of a kind back, page by page, so that etcd holds it at the storage version.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Cluster, retry::SCHEMA_LAG};
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Precondition, Write},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Object, Resource, ownership},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Every object is stored at the resource's version.
    Storage,
    /// No `managedFields` entry names a retiring version. One that did would make later applies fail
    /// with a 500: <https://github.com/kubernetes/kubernetes/issues/111937>
    Labels,
}

impl Cluster {
    /// Makes passes until a whole one changes nothing.
    pub async fn rewrite_all(&self, resource: &Resource, retiring: &[&str], goal: Goal) -> Result<()> {
        if let Some(overlay) = &self.shared.preview {
            overlay.rewrite(resource);
            return Ok(());
        }
        // Just after the switch a server may still store the old version, and so change nothing. A pass
        // counts as proof only if it began after that.
        let trusted_from = Instant::now() + if goal == Goal::Storage { SCHEMA_LAG } else { Duration::ZERO };
        for number in 1.. {
            let is_trusted = Instant::now() >= trusted_from;
            let changed = pass(self, resource, retiring, goal, number).await?;
            if is_trusted && changed == 0 {
                break;
            }
            self.deadline().pause(trusted_from.saturating_duration_since(Instant::now())).await;
        }
        Ok(())
    }
}

/// Returns how many objects were changed towards the goal.
async fn pass(cluster: &Cluster, resource: &Resource, retiring: &[&str], goal: Goal, number: u32) -> Result<usize> {
    let (mut seen, mut changed, mut told) = (0, 0, Instant::now());
    let tell = |seen, changed| {
        tracing::info!(
            "{}.{}: pass {number}: {seen} objects seen, {changed} rewritten",
            resource.plural,
            resource.group
        );
    };
    let mut pages = cluster.pages(resource, Extent::Metadata);
    while let Some(objects) = pages.next().await? {
        seen += objects.len();
        let results =
            each(objects, AT_ONCE, async |object| one(cluster, resource, object, retiring, goal).await).await?;
        changed += results.into_iter().filter(|changed| *changed).count();
        if told.elapsed() > PROGRESS_EVERY {
            tell(seen, changed);
            told = Instant::now();
        }
    }
    tell(seen, changed);
    Ok(changed)
}

/// The server stores an object again only if its bytes would differ, so an empty patch tells whether they did.
async fn one(cluster: &Cluster, resource: &Resource, mut live: Object, retiring: &[&str], goal: Goal) -> Result<bool> {
    let Some(object) = live.reference(resource) else { return Ok(false) };
    loop {
        let relabelled = ownership::relabelled(&live, retiring, &resource.api_version());
        if relabelled.is_none() && goal == Goal::Labels {
            return Ok(false);
        }
        let is_relabelled = relabelled.is_some();
        let patch = relabelled.map_or(json!({}), |entries| json!({"metadata": {"managedFields": entries}}));
        let write = Write::new(Action::Merge(patch), Precondition::of(Some(&live))).replying(Extent::Metadata);
        match cluster.write(&object, write).await {
            // A client that writes the old version undoes a relabelling each time, so that cannot
            // count against storage, or the passes would never end.
            Ok(_) if is_relabelled => return Ok(goal == Goal::Labels),
            Ok(written) => {
                return Ok(written.object.is_some_and(|it| it.resource_version() != live.resource_version()));
            }
            Err(ApiError { fault: Fault::Conflict, .. }) => match cluster.get(&object, Extent::Metadata).await? {
                Some(again) => live = again,
                None => return Ok(false),
            },
            Err(error) => return Err(error.into()),
        }
    }
}
