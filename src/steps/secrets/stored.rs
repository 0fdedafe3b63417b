//! Reads the plan's Secrets, and the Secrets that their values are made from.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::{Cluster, Extent},
    concurrency::{AT_ONCE, each},
    failure::Result,
    k8s::{Object, ObjectRef},
    plan::Secret,
};

/// A Secret that does not exist has no entry.
pub type StoredSecrets = BTreeMap<ObjectRef, Object>;

/// One of the plan's own Secrets that is being deleted is waited for, because a write to it would be lost.
pub async fn read(cluster: &Cluster, secrets: &[&Secret]) -> Result<StoredSecrets> {
    let own: BTreeSet<_> = secrets.iter().map(|secret| secret.object.clone()).collect();
    let all: BTreeSet<_> = secrets.iter().flat_map(|secret| secret.sources()).chain(own.clone()).collect();
    let read_one = async |object: ObjectRef| {
        let live = if own.contains(&object) {
            cluster.get_unless_terminating(&object).await?
        } else {
            cluster.get(&object, Extent::Whole).await?
        };
        Ok(live.map(|live| (object, live)))
    };
    Ok(each(all, AT_ONCE, read_one).await?.into_iter().flatten().collect())
}
