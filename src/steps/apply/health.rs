//! Reads an inventory and checks that its objects exist, for `status`. Nothing is written.

use serde::Serialize;

use super::inventory;
use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Namespace, ObjectRef},
    plan::footprint::INVENTORY_SUFFIX,
    run::Run,
    stored::inventory::InventoryEntry,
};

#[derive(Serialize)]
pub struct InventoryHealth {
    pub namespace: Option<Namespace>,
    pub plan: String,
    pub release: Option<String>,
    pub objects: Vec<ListedObject>,
    /// Empty if nothing needs attention.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct ListedObject {
    pub object: String,
    pub state: ObjectState,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ObjectState {
    Present,
    Missing,
    Terminating,
    /// The run has no permission to read the object's kind.
    Unknown,
}

pub async fn health(run: &Run, at: &ObjectRef) -> Result<InventoryHealth> {
    let inventory = inventory::read(run, at).await?;
    let cluster = run.cluster.with(RetryPolicy::Optional);
    let look = async |(object, _): (&ObjectRef, &InventoryEntry)| {
        // The CRD may no longer serve the version at which the object was applied.
        let live = match cluster.discovery().find_at_any_version(&object.resource.query()).await? {
            Some(resource) => cluster.get(&ObjectRef { resource, ..object.clone() }, Extent::Metadata).await,
            None => Ok(None),
        };
        let state = match live {
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => ObjectState::Unknown,
            Ok(Some(live)) if live.is_terminating() => ObjectState::Terminating,
            live => live?.map_or(ObjectState::Missing, |_| ObjectState::Present),
        };
        Ok(ListedObject { object: object.to_string(), state })
    };
    let objects = each(&inventory.entries, AT_ONCE, look).await?;
    let mut problems = Vec::from_iter(
        inventory.live.is_none().then(|| "it does not exist, though the plan has objects to apply".to_owned()),
    );
    for (state, words) in [(ObjectState::Missing, "is missing"), (ObjectState::Terminating, "is being deleted")] {
        let mut found = objects.iter().filter(|listed| listed.state == state);
        problems.extend(found.next().map(|first| match found.count() {
            0 => format!("{} {words}", first.object),
            more => format!("{} {words}, and {more} more", first.object),
        }));
    }
    Ok(InventoryHealth {
        namespace: at.namespace.clone(),
        plan: at.name.strip_suffix(INVENTORY_SUFFIX).unwrap_or(&at.name).into(),
        release: inventory.release().map(Into::into),
        objects,
        problems,
    })
}
