//! Waits on one object, and finds out why it is not ready.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use super::pods;
use crate::{
    cluster::{ANSWERS_IN_A_ROW, Cluster, Extent, WaitStatus},
    failure::{Finding, Result},
    k8s::{
        Crd, Fields, Object, ObjectRef, ResourceNames, kinds,
        pod_diagnosis::{Diagnosis, Outlook},
        readiness::{self, Readiness},
        view::{
            service,
            status::{Rollout, job_status, paused_state},
        },
    },
};

/// The shortest gap between two lists of pods. The gap is also at least ten times as long as the last list took.
const DIAGNOSE_EVERY: Duration = Duration::from_secs(1);
/// A workload that has gained a ready pod within this time counts as making progress.
const LATELY: Duration = Duration::from_mins(1);

pub struct Observer<'a> {
    cluster: &'a Cluster,
    workloads: RefCell<BTreeMap<ObjectRef, Workload>>,
    /// The Jobs that were seen to succeed. A Job stays successful even if it is deleted afterwards.
    succeeded: RefCell<BTreeSet<ObjectRef>>,
}

/// The last observed state of a workload or a Job.
struct Workload {
    /// How many pods are available or have succeeded.
    available: i32,
    /// When `available` last increased.
    advanced: Option<Instant>,
    diagnosis: Option<Diagnosis>,
    next_diagnosis: Instant,
}

impl Workload {
    fn outlook(&self, now: Instant) -> Outlook {
        match self.diagnosis.as_ref().map_or(Outlook::Unready, |diagnosis| diagnosis.outlook) {
            Outlook::Unready if self.advanced.is_some_and(|at| now - at < LATELY) => Outlook::Moving,
            outlook => outlook,
        }
    }
}

impl<'a> Observer<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, workloads: RefCell::default(), succeeded: RefCell::default() }
    }

    /// Whether the unready targets seem to need only more time. Targets without pods may depend on those with pods.
    pub fn is_making_progress(&self, stragglers: &[Finding]) -> bool {
        let workloads = self.workloads.borrow();
        let is_late = |object: &ObjectRef| stragglers.iter().any(|finding| finding.object == object.to_string());
        let late = workloads.iter().filter(|(object, _)| is_late(object));
        late.map(|(_, workload)| workload.outlook(Instant::now())).max() == Some(Outlook::Moving)
    }

    pub async fn check(&self, object: &ObjectRef, readiness: &Readiness) -> Result<WaitStatus> {
        if *readiness == Readiness::HasEndpoint {
            return self.endpoints(object).await;
        }
        let is_job = object.resource.is(&kinds::JOB) && *readiness != Readiness::Exists;
        if is_job && self.succeeded.borrow().contains(object) {
            return Ok(WaitStatus::Ready);
        }
        let extent = if *readiness == Readiness::Exists { Extent::Metadata } else { Extent::Whole };
        let status = if let Some(live) = self.cluster.get(object, extent).await? {
            self.status_of(object, &live, readiness).await?
        } else {
            self.workloads.borrow_mut().remove(object);
            if is_job {
                self.check_deleted_job(object, readiness).await?
            } else {
                WaitStatus::pending("it does not exist")
            }
        };
        if status == WaitStatus::Ready && *readiness == Readiness::Complete {
            self.succeeded.borrow_mut().insert(object.clone());
        }
        Ok(status)
    }

    pub async fn status_of(&self, object: &ObjectRef, live: &Object, readiness: &Readiness) -> Result<WaitStatus> {
        let has_pods = object.resource.is(&kinds::POD) || kinds::HAVE_PODS.iter().any(|kind| object.resource.is(kind));
        match readiness::why_not_ready(object, live, readiness) {
            Ok(None) if *readiness == Readiness::Served => self.in_discovery(Crd(live)).await,
            Ok(None) => Ok(WaitStatus::Ready),
            Ok(Some(obstacle)) if has_pods && paused_state(live).is_none() => {
                Ok(WaitStatus::Pending(self.with_diagnosis(object, live, obstacle).await))
            }
            Ok(Some(obstacle)) => {
                self.workloads.borrow_mut().remove(object);
                Ok(WaitStatus::Pending(obstacle))
            }
            Err(mut failure) => {
                if has_pods && let Some(diagnosis) = pods::diagnose(self.cluster, object, live).await {
                    for finding in &mut failure.findings {
                        finding.cause = format!("{}; {}", finding.cause, diagnosis.cause);
                    }
                }
                Err(failure)
            }
        }
    }

    async fn with_diagnosis(&self, object: &ObjectRef, live: &Object, obstacle: String) -> String {
        let now = Instant::now();
        let is_due = self.workloads.borrow().get(object).is_none_or(|workload| now >= workload.next_diagnosis);
        let fresh = if is_due { Some(pods::diagnose(self.cluster, object, live).await) } else { None };

        let available = Rollout::of(&object.resource, live).available + job_status(live).succeeded.unwrap_or(0);
        let mut workloads = self.workloads.borrow_mut();
        let first = Workload { available, advanced: None, diagnosis: None, next_diagnosis: now };
        let workload = workloads.entry(object.clone()).or_insert(first);
        if available > workload.available {
            workload.advanced = Some(now);
        }
        workload.available = available;
        // If the deadline interrupted this diagnosis, keep the previous one, which is more complete.
        if let Some(diagnosis) = fresh
            && !self.cluster.deadline().remaining().is_zero()
        {
            workload.diagnosis = diagnosis;
            workload.next_diagnosis = now + DIAGNOSE_EVERY.max(now.elapsed() * 10);
        }
        match &workload.diagnosis {
            Some(diagnosis) => format!("{obstacle}; {}", diagnosis.cause),
            None => obstacle,
        }
    }

    async fn check_deleted_job(&self, job: &ObjectRef, readiness: &Readiness) -> Result<WaitStatus> {
        let mut last = match self.cluster.deleted_job(job).await {
            Ok(Some(last)) => last,
            Ok(None) => return Ok(WaitStatus::pending("it does not exist")),
            Err(error) => {
                return Ok(WaitStatus::pending(format_args!("it was deleted, and its result is unknown: {error}")));
            }
        };
        last.0.unset(&["metadata", "deletionTimestamp"]);
        let obstacle = readiness::why_not_ready(job, &last, readiness)?;
        Ok(obstacle.map_or(WaitStatus::Ready, |_| WaitStatus::pending("it was deleted before it finished")))
    }

    async fn endpoints(&self, service: &ObjectRef) -> Result<WaitStatus> {
        let slices = self.cluster.endpoint_slices(service).await?;
        if slices.iter().flat_map(service::ready_addresses).next().is_some() {
            return Ok(WaitStatus::Ready);
        } else if !slices.is_empty() {
            return Ok(WaitStatus::pending("it has no ready endpoint"));
        }
        Ok(match self.cluster.get(service, Extent::Whole).await? {
            // An `ExternalName` Service is only a DNS alias, and never has endpoints.
            Some(live) if service::external_name(&live).is_some() => WaitStatus::Ready,
            Some(_) => WaitStatus::pending("it has no EndpointSlice"),
            None => WaitStatus::pending("it does not exist"),
        })
    }

    /// Checks that discovery lists the CRD's kind. Clients need that, and it follows the `Established` condition late.
    async fn in_discovery(&self, crd: Crd<'_>) -> Result<WaitStatus> {
        let Some(ResourceNames { resource, .. }) = crd.defined_kind() else { return Ok(WaitStatus::Ready) };
        for version in crd.served_versions() {
            let lacks_kind =
                |served: &[ResourceNames]| (!served.iter().any(|listing| listing.resource.is(&resource))).then_some(());
            let group = (&*resource.group, version);
            if self.cluster.discovery().check_repeatedly(group, ANSWERS_IN_A_ROW, lacks_kind).await?.is_some() {
                return Ok(WaitStatus::pending(format_args!("version {version} is not served yet")));
            }
        }
        Ok(WaitStatus::Ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_that_has_lately_gained_a_pod_is_moving_unless_a_pod_is_stuck() {
        let start = Instant::now();
        let now = start + LATELY;
        // The columns are for a workload that has never advanced, one that did so long ago, and one that just has.
        for (diagnosis, expected) in [
            (None, [Outlook::Unready, Outlook::Unready, Outlook::Moving]),
            (Some(Outlook::Unready), [Outlook::Unready, Outlook::Unready, Outlook::Moving]),
            (Some(Outlook::Moving), [Outlook::Moving; 3]),
            (Some(Outlook::Stuck), [Outlook::Stuck; 3]),
        ] {
            let outlook = |advanced| {
                let diagnosis = diagnosis.map(|outlook| Diagnosis { outlook, cause: String::new() });
                Workload { available: 1, advanced, diagnosis, next_diagnosis: now }.outlook(now)
            };
            assert_eq!([None, Some(start), Some(now)].map(outlook), expected, "{diagnosis:?}");
        }
    }
}
