//! Finds the pod that keeps a workload from being ready. The permissions for this are optional, so errors are ignored.

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    k8s::{
        Fields, Object, ObjectRef, kinds,
        pod_diagnosis::{self, Diagnosis, Outlook},
        view::{pod, status},
    },
};

pub async fn diagnose(cluster: &Cluster, object: &ObjectRef, live: &Object) -> Option<Diagnosis> {
    let cluster = cluster.with(RetryPolicy::Never);
    let found = if object.resource.is(&kinds::POD) {
        pod_diagnosis::diagnose(live).map(|diagnosis| (live.uid().to_owned(), diagnosis))
    } else {
        match newest_unready(&cluster, object, live).await {
            Ok(found) => found,
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => {
                let cause = "with permission to list pods, this would say which one and why".into();
                return Some(Diagnosis { outlook: Outlook::Unready, cause });
            }
            Err(_) => return None,
        }
    };
    // Only Events show that a volume cannot be mounted, or that a pod cannot be created at all.
    match found {
        Some((uid, diagnosis)) if diagnosis.outlook == Outlook::Moving => {
            Some(match last_failure(&cluster, object, &uid).await {
                Some(event) => Diagnosis { outlook: Outlook::Stuck, cause: format!("{}: {event}", diagnosis.cause) },
                None => diagnosis,
            })
        }
        Some((_, diagnosis)) => Some(diagnosis),
        None if object.resource.is(&kinds::JOB) && status::job_status(live).active > Some(0) => {
            Some(Diagnosis { outlook: Outlook::Moving, cause: "it is running".into() })
        }
        None => {
            last_failure(&cluster, object, live.uid()).await.map(|cause| Diagnosis { outlook: Outlook::Stuck, cause })
        }
    }
}

/// The newest unready pod, with its UID. The newest pod belongs to the revision that is being rolled out.
async fn newest_unready(
    cluster: &Cluster,
    object: &ObjectRef,
    live: &Object,
) -> Result<Option<(String, Diagnosis)>, ApiError> {
    let Some(selector) = pod::selector(live, "selector") else { return Ok(None) };
    let mut pods =
        cluster.list(&kinds::POD, Extent::Whole).within(object.namespace.as_ref()).with_labels(selector.to_string());
    let mut newest = None;
    while let Some(pod) = pods.next().await? {
        if let Some(diagnosis) = pod_diagnosis::diagnose(&pod) {
            let rank = (pod["metadata"]["creationTimestamp"].text().to_owned(), diagnosis.outlook);
            if newest.as_ref().is_none_or(|(best, _)| rank > *best) {
                newest = Some((rank, (pod.uid().to_owned(), diagnosis)));
            }
        }
    }
    Ok(newest.map(|(_, found)| found))
}

/// The latest Event whose reason starts with `Failed`. Other Events, such as a probe's, may quote secret output.
async fn last_failure(cluster: &Cluster, object: &ObjectRef, uid: &str) -> Option<String> {
    let events = cluster.list(&kinds::EVENT, Extent::Whole).within(object.namespace.as_ref());
    let mut events = events.with_fields(format!("involvedObject.uid={uid},type=Warning"));
    let mut last = None;
    while let Some(event) = events.next().await.ok()? {
        let event = status::event(&event);
        let reason = event.reason.unwrap_or_default();
        let message = event.message.unwrap_or_default();
        // `FailedScheduling` is skipped, because the pod's own status reports that for as long as it lasts.
        if reason.starts_with("Failed") && reason != "FailedScheduling" {
            last = last.max(Some((event.last_timestamp, format!("{reason}: {message}"))));
        }
    }
    last.map(|(_, text)| text)
}
