//! Finds the objects whose deletion would take a volume, a Namespace or a CRD along, by its `ownerReferences`.

use std::collections::BTreeMap;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    k8s::{Kind, Namespace, ObjectRef, Resource, Selection, Which, kinds},
};

/// For each owner's UID, one object with data that the garbage collector would delete after that owner.
pub type DataByOwner = BTreeMap<String, ObjectRef>;

/// Searches where an object of this kind and selection can own anything. A StatefulSet may stand between the two.
pub async fn find(cluster: &Cluster, owner: &Resource, selection: &Selection) -> Result<DataByOwner, ApiError> {
    let (cluster, mut found) = (cluster.with(RetryPolicy::Optional), DataByOwner::new());
    let mut searches =
        vec![(kinds::VOLUME_CLAIM, selection.namespace.as_ref()), (kinds::STATEFUL_SET, selection.namespace.as_ref())];
    if !owner.namespaced {
        searches.extend(kinds::HOLD_DATA.into_iter().chain([kinds::STATEFUL_SET]).map(|kind| (kind, None)));
    }
    for (kind, namespace) in searches {
        match add_owners(&cluster, &kind, namespace, &mut found).await {
            // These reads are optional, so that roles from earlier versions still suffice.
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => tracing::debug!("{error}"),
            result => result?,
        }
    }
    Ok(found)
}

async fn add_owners(
    cluster: &Cluster,
    kind: &Resource,
    namespace: Option<&Namespace>,
    found: &mut DataByOwner,
) -> Result<(), ApiError> {
    let selection = Selection { kind: Kind::Known(kind.clone()), namespace: namespace.cloned(), which: Which::All };
    let mut objects = cluster.select(&selection, Extent::Metadata).await?;
    while let Some((object, live)) = objects.next().await? {
        let data = if kind.holds_data() { Some(object) } else { found.get(live.uid()).cloned() };
        let Some(data) = data.filter(|_| !live.is_terminating()) else { continue };
        // A claim that a pod owns is an ephemeral volume, which is meant to go with the pod.
        let owners = live.owners().filter(|(kind, _)| *kind != kinds::POD.kind);
        found.extend(owners.map(|(_, uid)| (uid.to_owned(), data.clone())));
    }
    Ok(())
}
