//! How an inventory stands, for `status`. It only reads.

use serde::Serialize;

use super::{inventory, inventory::Entry};
use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Namespace, ObjectRef},
    plan::footprint::INVENTORY_SUFFIX,
    run::Run,
};

#[derive(Serialize)]
pub struct Health {
    pub namespace: Option<Namespace>,
    pub plan: String,
    pub release: Option<String>,
    pub objects: Vec<Listed>,
    /// Empty if nothing needs attention.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Listed {
    pub object: String,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Present,
    Missing,
    Terminating,
    /// The run may not read its kind.
    Unknown,
}

pub async fn health(run: &Run, at: &ObjectRef) -> Result<Health> {
    let inventory = inventory::read(run, at).await?;
    let cluster = run.cluster.with(RetryPolicy::Optional);
    let look = async |(object, _): (&ObjectRef, &Entry)| {
        // The version that was applied may have been dropped since.
        let live = match cluster.discovery().find_at_any_version(&object.resource.query()).await? {
            Some(resource) => cluster.get(&ObjectRef { resource, ..object.clone() }, Extent::Metadata).await,
            None => Ok(None),
        };
        let state = match live {
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => State::Unknown,
            live => {
                live?.map_or(State::Missing, |it| if it.is_terminating() { State::Terminating } else { State::Present })
            }
        };
        Ok(Listed { object: object.to_string(), state })
    };
    let objects = each(&inventory.entries, AT_ONCE, look).await?;
    let mut problems = Vec::from_iter(
        inventory.live.is_none().then(|| "it does not exist, though the plan has objects to apply".to_owned()),
    );
    for (state, words) in [(State::Missing, "is missing"), (State::Terminating, "is being deleted")] {
        let mut found = objects.iter().filter(|it| it.state == state);
        problems.extend(found.next().map(|first| match found.count() {
            0 => format!("{} {words}", first.object),
            more => format!("{} {words}, and {more} more", first.object),
        }));
    }
    Ok(Health {
        namespace: at.namespace.clone(),
        plan: at.name.strip_suffix(INVENTORY_SUFFIX).unwrap_or(&at.name).into(),
        release: inventory.release().map(Into::into),
        objects,
        problems,
    })
}
