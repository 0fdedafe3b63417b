//! What the chart's Jobs do about each other, where Helm's hooks have no way to express it.

use std::time::Duration;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    k8s::{Cascade, ObjectRef, kinds},
    plan::ReleaseArgs,
};

/// The chart's annotation on the early Job's roles, which has the name of that Job.
const JOB: &str = "hookwright/job";
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A finished Job never runs again. Helm creates this one anew, because it finds an object of the release missing.
pub async fn restart_early_job(cluster: &Cluster, arguments: &ReleaseArgs) -> Result<(), ApiError> {
    let (Some(name), Some(release)) = (&arguments.early_job, &arguments.release) else { return Ok(()) };
    let job = ObjectRef::new(kinds::JOB, &release.namespace, name.clone());
    match delete(&cluster.with(RetryPolicy::Optional), &job).await {
        // Under roles that the user has written, the Job then runs only when its plan has changed.
        Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(()),
        result => result,
    }
}

/// Deletes each role, binding or account. The first one goes last, since the early Job takes it as the sign of its permissions.
pub async fn revoke(cluster: &Cluster, objects: &[ObjectRef]) -> Result<(), ApiError> {
    for object in objects.iter().rev() {
        match delete(cluster, object).await {
            // The permission to delete it came from the object itself, so the object has gone already.
            Ok(()) | Err(ApiError { fault: Fault::Forbidden(_), .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Whether the early Job's first role, which lets the Job read it, exists and is not meant for another revision's Job.
pub async fn holds_its_roles(cluster: &Cluster, arguments: &ReleaseArgs) -> bool {
    let Some(role) = arguments.revoke.first() else { return true };
    match cluster.get(role, Extent::Metadata).await {
        Ok(live) => {
            live.is_some_and(|live| !live.is_terminating() && live.annotation(JOB) == arguments.early_job.as_deref())
        }
        Err(error) => !matches!(error.fault, Fault::Forbidden(_) | Fault::Unauthorized),
    }
}

pub async fn until_revoked(cluster: &Cluster, arguments: &ReleaseArgs) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if !holds_its_roles(&cluster.with(RetryPolicy::Never), arguments).await {
            return;
        }
    }
}

async fn delete(cluster: &Cluster, object: &ObjectRef) -> Result<(), ApiError> {
    while let Some(live) = cluster.get(object, Extent::Metadata).await? {
        match cluster.delete(object, &live, Cascade::Background).await {
            Err(ApiError { fault: Fault::Conflict, .. }) => {}
            result => return result,
        }
    }
    Ok(())
}
