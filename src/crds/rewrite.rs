//! Writes each object of a kind back, page by page, so that etcd holds it at the storage version.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::safety::is_at;
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Guard, SCHEMA_LAG, Write},
    failure::Result,
    object::{Fields, Object, Resource},
    run::{AT_ONCE, Run, each},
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

/// Makes passes until a whole one changes nothing.
pub async fn all(run: &Run, resource: &Resource, retiring: &[&str], goal: Goal) -> Result<()> {
    if run.cluster.is_preview() {
        return Ok(());
    }
    // Just after the switch a server may still store the old version, and so change nothing. A pass
    // counts as proof only if it began after that.
    let trusted_from = Instant::now() + if goal == Goal::Storage { SCHEMA_LAG } else { Duration::ZERO };
    for number in 1.. {
        let is_trusted = Instant::now() >= trusted_from;
        let changed = pass(run, resource, retiring, goal, number).await?;
        if is_trusted && changed == 0 {
            break;
        }
        run.clock().pause(trusted_from.saturating_duration_since(Instant::now())).await;
    }
    Ok(())
}

/// Returns how many objects were changed towards the goal.
async fn pass(run: &Run, resource: &Resource, retiring: &[&str], goal: Goal, number: u32) -> Result<usize> {
    let (mut seen, mut changed, mut token, mut told) = (0, 0, None, Instant::now());
    loop {
        let page = run.cluster.page(resource, Extent::Metadata, token.as_deref()).await?;
        seen += page.items.len();
        let results =
            each(page.items, AT_ONCE, async |object| one(run, resource, object, retiring, goal).await).await?;
        changed += results.into_iter().filter(|changed| *changed).count();
        token = page.next;
        if token.is_none() || told.elapsed() > PROGRESS_EVERY {
            tracing::info!(
                "{}.{}: pass {number}: {seen} objects seen, {changed} rewritten",
                resource.plural,
                resource.group
            );
            told = Instant::now();
        }
        if token.is_none() {
            return Ok(changed);
        }
    }
}

/// The server stores an object again only if its bytes would differ, so an empty patch tells whether they did.
async fn one(run: &Run, resource: &Resource, mut live: Object, retiring: &[&str], goal: Goal) -> Result<bool> {
    let Some(object) = live.reference(resource) else { return Ok(false) };
    loop {
        let relabelled = relabelled(&live, retiring, &resource.api_version());
        if relabelled.is_none() && goal == Goal::Labels {
            return Ok(false);
        }
        let is_relabelled = relabelled.is_some();
        let patch = relabelled.map_or(json!({}), |entries| json!({"metadata": {"managedFields": entries}}));
        let write = Write::new(Action::Merge(patch), Guard::of(Some(&live))).replying(Extent::Metadata);
        match run.cluster.write(&object, write).await {
            // A client that writes the old version undoes a relabelling each time, so that cannot
            // count against storage, or the passes would never end.
            Ok(_) if is_relabelled => return Ok(goal == Goal::Labels),
            Ok(written) => {
                return Ok(written.object.is_some_and(|it| it.resource_version() != live.resource_version()));
            }
            Err(ApiError { fault: Fault::Conflict, .. }) => match run.cluster.get(&object, Extent::Metadata).await? {
                Some(again) => live = again,
                None => return Ok(false),
            },
            Err(error) => return Err(error.into()),
        }
    }
}

/// `None` if no entry names a retiring version. Entries that become alike are merged.
fn relabelled(live: &Object, retiring: &[&str], api_version: &str) -> Option<Vec<Value>> {
    let is_retiring = |entry: &Value| retiring.iter().any(|version| is_at(entry, version));
    live.managed_fields().iter().find(|entry| is_retiring(entry))?;
    let mut entries: Vec<Value> = Vec::new();
    for mut entry in live.managed_fields().iter().cloned() {
        if is_retiring(&entry) {
            *entry.at(&["apiVersion"]) = api_version.into();
        }
        let is_alike =
            |it: &&mut Value| ["manager", "operation", "apiVersion", "subresource"].iter().all(|k| it[k] == entry[k]);
        match entries.iter_mut().find(is_alike) {
            Some(alike) => json_patch::merge(alike, &entry),
            None => entries.push(entry),
        }
    }
    Some(entries)
}
