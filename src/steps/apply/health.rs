//! Reads an inventory and checks that its objects exist, for `status`. Nothing is written.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::inventory;
use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Namespace, ObjectRef, kinds},
    plan::footprint::INVENTORY_SUFFIX,
    run::Run,
    stored::inventory::InventoryEntry,
};

/// How long the read of one object may take.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InventoryHealth {
    pub namespace: Option<Namespace>,
    pub plan: String,
    pub release: Option<String>,
    /// Whether that release has no installed plan any more.
    pub left_behind: bool,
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
    /// The object may not be read, or cannot be.
    Unknown,
}

pub async fn health(run: &Run, at: &ObjectRef) -> Result<InventoryHealth> {
    let inventory = inventory::read(run, at).await?;
    let cluster = run.cluster.with(RetryPolicy::OptionalAndBrief);
    // Why each kind cannot be read. Its other objects are not tried, since each would take as long.
    let failing = RefCell::new(BTreeMap::new());
    let read = async |object: &ObjectRef| {
        // The CRD may no longer serve the version at which the object was applied.
        match cluster.discovery().find_at_any_version(&object.resource.query()).await? {
            Some(resource) => cluster.get(&ObjectRef { resource, ..object.clone() }, Extent::Metadata).await,
            None => Ok(None),
        }
    };
    let look = async |(object, _): (&ObjectRef, &InventoryEntry)| {
        // Anyone who can write a ConfigMap can add an entry to an inventory.
        let is_out_of_reach = object.resource.is(&kinds::SECRET) && object.namespace != at.namespace;
        let kind = object.resource.query().to_string();
        let fail = |cause: String| {
            failing.borrow_mut().insert(kind.clone(), cause);
            ObjectState::Unknown
        };
        let state = if is_out_of_reach || failing.borrow().contains_key(&kind) {
            ObjectState::Unknown
        } else {
            match tokio::time::timeout(PATIENCE, read(object)).await {
                Ok(Err(ApiError { fault: Fault::Forbidden(_), .. })) => ObjectState::Unknown,
                Ok(Ok(Some(live))) if live.is_terminating() => ObjectState::Terminating,
                Ok(Ok(live)) => live.map_or(ObjectState::Missing, |_| ObjectState::Present),
                Ok(Err(error)) => fail(error.cause),
                Err(_) => fail("the API server does not answer, as when a conversion webhook is down".into()),
            }
        };
        Ok(ListedObject { object: object.to_string(), state })
    };
    let objects = each(&inventory.entries, AT_ONCE, look).await?;
    let mut problems = Vec::from_iter(
        inventory.live.is_none().then(|| "it does not exist, though the plan has objects to apply".to_owned()),
    );
    problems.extend(failing.take().iter().map(|(kind, cause)| format!("no {kind} can be read: {cause}")));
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
        left_behind: false,
        objects,
        problems,
    })
}
