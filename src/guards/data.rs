//! Whether deleting an object would take data with it. `delete`, prune and cleanup all ask [`DataGuard::check`].
//!
//! Data is a PersistentVolumeClaim, a PersistentVolume, a Namespace or a CRD. Kubernetes has no way to list an object's
//! dependents, so the guard starts from the data and follows `ownerReferences` upwards.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::Mutex;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    failure::{Failure, Result},
    k8s::{
        Cascade, Namespace, Object, ObjectRef, Resource, kinds,
        view::{object::OwnerReference, workload},
    },
    report::Report,
    warning::Warning,
};

#[derive(Debug, PartialEq)]
pub enum DataVerdict {
    /// No data goes with the object.
    Safe,
    /// The guard cannot tell what the object owns, but its kind normally owns nothing. So it can be deleted with
    /// [`Cascade::Orphan`], which keeps every dependent. This says what could not be read.
    SafeIfOrphaning(String),
    /// This says which data would go.
    TakesData(String),
    /// This says what could not be read.
    CannotTell(String),
}

/// Warns of an object that is deleted after the verdict [`DataVerdict::SafeIfOrphaning`].
pub fn warn_of_kept_dependents(report: &Report, object: &ObjectRef, cause: &str) {
    report.warn(object, Warning::DependentsKept, format_args!("anything that it owns is kept, because {cause}"));
}

/// The error for an object that is kept after the verdict [`DataVerdict::CannotTell`].
pub fn cannot_tell(object: &ObjectRef, cause: &str) -> Failure {
    let remedy = format!(
        "allow that read, for example in the chart's rbac.extraRules. If an owner no longer exists, remove the reference to it. Or check what the object owns, and run `kubectl delete {object}`"
    );
    Failure::refused(object, format!("it is not deleted, since it may own data: {cause}"), remedy)
}

/// The guard remembers what it has read, so that a batch of deletes needs only one survey.
pub struct DataGuard<'a> {
    cluster: &'a Cluster,
    /// The key is the namespace of the objects to delete, or `None` for those that have no namespace.
    surveys: Mutex<BTreeMap<Option<Namespace>, DataOwners>>,
}

impl<'a> DataGuard<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, surveys: Mutex::default() }
    }

    /// Makes the next check read the cluster again.
    pub async fn forget(&self) {
        self.surveys.lock().await.clear();
    }

    /// `live` must be the whole object if it is a StatefulSet. For any other kind, its metadata is enough.
    pub async fn check(&self, object: &ObjectRef, live: &Object, cascade: Cascade) -> Result<DataVerdict> {
        if let Some(verdict) = verdict_without_survey(object, live, cascade) {
            return Ok(verdict);
        }
        let mut surveys = self.surveys.lock().await;
        let owners = match surveys.remove(&object.namespace) {
            Some(owners) => owners,
            None => DataOwners::survey(self.cluster, object.namespace.as_ref()).await?,
        };
        let verdict = owners.verdict(&object.resource, live.uid(), cascade);
        surveys.insert(object.namespace.clone(), owners);
        Ok(verdict)
    }
}

fn verdict_without_survey(object: &ObjectRef, live: &Object, cascade: Cascade) -> Option<DataVerdict> {
    if object.resource.holds_data() {
        Some(DataVerdict::TakesData("it holds data".into()))
    } else if cascade == Cascade::Orphan {
        Some(DataVerdict::Safe)
    } else if workload::takes_its_claims(&object.resource, live) {
        Some(DataVerdict::TakesData("its claims would be deleted with it".into()))
    } else {
        None
    }
}

/// Everything that owns data, at any depth, in one namespace or in the whole cluster.
#[derive(Default)]
struct DataOwners {
    /// For each owner's UID, one object with data that the garbage collector would delete after that owner.
    data_by_owner: BTreeMap<String, ObjectRef>,
    /// The first thing that could not be read. Any object might be an owner that lies behind it.
    gap: Option<String>,
}

/// One step of the way from an object with data up to its owners.
struct OwnerLink {
    data: ObjectRef,
    owner: OwnerReference,
    /// The namespace of the object that has this reference. A namespaced owner is in the same one.
    namespace: Option<Namespace>,
}

impl DataOwners {
    fn verdict(&self, kind: &Resource, uid: &str, cascade: Cascade) -> DataVerdict {
        match (self.data_by_owner.get(uid), &self.gap) {
            (Some(data), _) => DataVerdict::TakesData(format!("it owns {data}")),
            (None, None) => DataVerdict::Safe,
            // A plan that asks for `foreground` expects dependents, and wants them gone.
            (None, Some(gap)) if kind.normally_owns_nothing() && cascade == Cascade::Background => {
                DataVerdict::SafeIfOrphaning(gap.clone())
            }
            (None, Some(gap)) => DataVerdict::CannotTell(gap.clone()),
        }
    }

    /// An object in a namespace can own only objects in that namespace. Any other object can own anything.
    async fn survey(cluster: &Cluster, scope: Option<&Namespace>) -> Result<Self> {
        let mut owners = Self::default();
        let mut links = Vec::new();
        for kind in kinds::HOLD_DATA.iter().filter(|kind| kind.namespaced || scope.is_none()) {
            match direct_owners(cluster, kind, scope).await {
                Ok(found) => links.extend(found),
                Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                    owners.gap = Some(format!("{} cannot be listed: {error}", kind.plural));
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let mut unreadable_kinds = BTreeSet::new();
        while !links.is_empty() {
            // An owner that has been seen is not followed again, which also ends a cycle of owners.
            links.retain(|link| owners.data_by_owner.insert(link.owner.uid.clone(), link.data.clone()).is_none());
            let mut next = Vec::new();
            for batch in links.chunks(AT_ONCE) {
                let due = batch.iter().filter(|link| !unreadable_kinds.contains(&link.owner.kind));
                let follow = async |link| Ok((link, owners_of_owner(cluster, link, scope).await));
                for (link, result) in each(due, AT_ONCE, follow).await? {
                    match result {
                        Ok(found) => next.extend(found),
                        Err(cause) => {
                            let OwnerLink { data, owner, .. } = link;
                            owners.gap.get_or_insert(format!("{owner} owns {data}, and cannot be read: {cause}"));
                            unreadable_kinds.insert(owner.kind.clone());
                        }
                    }
                }
            }
            links = next;
        }
        Ok(owners)
    }
}

async fn direct_owners(
    cluster: &Cluster,
    kind: &Resource,
    scope: Option<&Namespace>,
) -> Result<Vec<OwnerLink>, ApiError> {
    let mut objects = cluster.list(kind, Extent::Metadata).within(scope);
    let mut links = Vec::new();
    while let Some(live) = objects.next().await? {
        let Some(data) = live.reference(kind) else { continue };
        let is_deleted_in_preview = cluster.previewed(&data).is_some_and(|previewed| previewed.after.is_none());
        if live.is_terminating() || is_deleted_in_preview {
            continue;
        }
        for owner in live.owners().into_iter().filter(|owner| !is_ephemeral_volume_of(&data, owner)) {
            links.push(OwnerLink { data: data.clone(), owner, namespace: data.namespace.clone() });
        }
    }
    Ok(links)
}

/// A generic ephemeral volume is scratch space that is meant to go with its pod. Its claim is named `POD-VOLUME`.
fn is_ephemeral_volume_of(data: &ObjectRef, owner: &OwnerReference) -> bool {
    data.resource.is(&kinds::VOLUME_CLAIM)
        && owner.is_controller
        && owner.kind.matching(&kinds::POD).is_some()
        && data.name.strip_prefix(&owner.name).is_some_and(|volume| volume.starts_with('-'))
}

/// Reads the owner that a link leads to. The error says why that is not possible.
async fn owners_of_owner(
    cluster: &Cluster,
    link: &OwnerLink,
    scope: Option<&Namespace>,
) -> Result<Vec<OwnerLink>, String> {
    // No role can name the kinds of other people's owners in advance, so a 403 here is final.
    let cluster = cluster.with(RetryPolicy::OptionalAndBrief);
    let served = cluster.discovery().find_at_any_version(&link.owner.kind).await.map_err(|error| error.to_string())?;
    let resource = served.ok_or("the API server does not serve its kind")?;
    // Nothing in a namespace can own an object that has none, so this way leads out of the scope for good.
    if scope.is_some() && !resource.namespaced {
        return Ok(Vec::new());
    }
    // The garbage collector never acts on a reference that cannot name an object.
    let Some(object) = link.owner.object(resource, link.namespace.as_ref()) else { return Ok(Vec::new()) };
    let live = cluster.get_stored_metadata(&object).await.map_err(|error| error.to_string())?;
    let Some(live) = live.filter(|live| live.uid() == link.owner.uid) else { return Ok(Vec::new()) };
    let link_to = |owner| OwnerLink { data: link.data.clone(), owner, namespace: object.namespace.clone() };
    Ok(live.owners().into_iter().map(link_to).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::Name;

    fn object(kind: Resource, name: &'static str) -> ObjectRef {
        ObjectRef::new(kind, &Namespace::default(), Name::fixed(name))
    }

    fn variant(verdict: &impl std::fmt::Debug) -> String {
        format!("{verdict:?}").split('(').next().unwrap().into()
    }

    #[test]
    fn data_itself_and_a_stateful_set_that_deletes_its_claims_need_no_survey() {
        let set = |policy: &str, templates: &[&str]| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}, "volumeClaimTemplates": templates}});
        for (kind, live, cascade, expected) in [
            (kinds::VOLUME_CLAIM, json!({}), Cascade::Background, Some("TakesData")),
            (kinds::NAMESPACE, json!({}), Cascade::Orphan, Some("TakesData")),
            (kinds::STATEFUL_SET, set("Delete", &["data"]), Cascade::Background, Some("TakesData")),
            (kinds::STATEFUL_SET, set("Delete", &["data"]), Cascade::Foreground, Some("TakesData")),
            (kinds::STATEFUL_SET, set("Delete", &["data"]), Cascade::Orphan, Some("Safe")),
            (kinds::STATEFUL_SET, set("Retain", &["data"]), Cascade::Background, None),
            (kinds::STATEFUL_SET, set("Delete", &[]), Cascade::Background, None),
            (kinds::SECRET, json!({}), Cascade::Background, None),
        ] {
            let verdict = verdict_without_survey(&object(kind, "a"), &Object(live.clone()), cascade);
            assert_eq!(verdict.as_ref().map(variant).as_deref(), expected, "{live} {cascade:?}");
        }
    }

    #[test]
    fn a_gap_in_the_survey_is_never_taken_for_no() {
        let tenant = Resource::named("capsule.example", "v1", "Tenant", "tenants", false);
        for (kind, uid, has_gap, cascade, expected) in [
            (&tenant, "owner", false, Cascade::Background, "TakesData"),
            (&tenant, "other", false, Cascade::Background, "Safe"),
            (&tenant, "other", true, Cascade::Background, "CannotTell"),
            (&kinds::DEPLOYMENT, "other", true, Cascade::Background, "CannotTell"),
            (&kinds::SERVICE, "other", true, Cascade::Background, "CannotTell"),
            (&kinds::CONFIG_MAP, "owner", true, Cascade::Background, "TakesData"),
            (&kinds::CONFIG_MAP, "other", true, Cascade::Background, "SafeIfOrphaning"),
            (&kinds::CONFIG_MAP, "other", true, Cascade::Foreground, "CannotTell"),
            (&kinds::CLUSTER_SPIFFE_ID, "other", true, Cascade::Background, "SafeIfOrphaning"),
        ] {
            let data_by_owner = [("owner".into(), object(kinds::VOLUME_CLAIM, "data"))].into();
            let owners = DataOwners { data_by_owner, gap: has_gap.then(|| "forbidden".into()) };
            assert_eq!(variant(&owners.verdict(kind, uid, cascade)), expected, "{kind:?} {uid} {has_gap}");
        }
    }

    #[test]
    fn only_a_claim_that_is_named_after_its_controlling_pod_is_ephemeral() {
        for (claim, version, controller, expected) in [
            ("web-scratch", "v1", true, true),
            ("web-scratch", "v1", false, false),
            ("webdata", "v1", true, false),
            ("web-scratch", "example.com/v1", true, false),
        ] {
            let reference =
                json!({"apiVersion": version, "kind": "Pod", "name": "web", "uid": "u", "controller": controller});
            let owners = Object(json!({"metadata": {"ownerReferences": [reference]}})).owners();
            assert_eq!(
                is_ephemeral_volume_of(&object(kinds::VOLUME_CLAIM, claim), &owners[0]),
                expected,
                "{reference}"
            );
        }
    }
}
