//! The record of which generated Secrets a release has had, by which a run tells a lost Secret from a new one.
//!
//! Two ConfigMaps must agree. `pre` lists each Secret that it has left in place in `NAME-secrets`. The chart lists its
//! plan's Secrets on `NAME-last-run`, which Helm deletes in an uninstall. So nothing counts as lost after an install
//! without hooks, after an uninstall, or after a Secret has left the plan.
//!
//! A run without the chart has neither, and goes by the Event of its last `pre`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::json;

use super::last_run::{self, RunLog};
use crate::{
    cluster::{Action, ApiError, Cluster, Extent, Fault, Mode, Precondition, RetryPolicy, Write},
    failure::Result,
    k8s::{Fields, Object, ObjectRef, ownership},
    plan::{Plan, SecretHistory},
};

/// The key of `NAME-secrets`, with one `NAMESPACE/NAME` on each line. Later versions must go on reading it.
const KEY: &str = "secrets";

pub struct SecretRecord {
    pub history: SecretHistory,
    /// This is `None` without the chart, or without its permissions.
    config_maps: Option<RecordMaps>,
    release_label: String,
}

struct RecordMaps {
    at: ObjectRef,
    listed: BTreeSet<String>,
    written_at: Option<Timestamp>,
    is_labelled: bool,
    last_run: Option<Object>,
}

impl SecretRecord {
    pub async fn read(cluster: &Cluster, run_log: &RunLog, plan: &Plan) -> Result<Self> {
        let mut record = Self::read_once(&cluster.with(RetryPolicy::Optional), run_log, plan).await?;
        let is_new = record.config_maps.as_ref().is_some_and(|maps| maps.last_run.is_none() || maps.listed.is_empty());
        if is_new && let Some(name) = plan.release.former_record.clone() {
            let former = RunLog::in_config_map(&run_log.config_map.namespace.clone().unwrap_or_default(), name);
            let mut history = Self::read_once(&cluster.with(RetryPolicy::Optional), &former, plan).await?.history;
            let planned: BTreeSet<_> = plan.secrets.iter().map(|secret| secret.object.namespace_and_name()).collect();
            history.existed.retain(|secret| planned.contains(secret));
            record.history = history;
        }
        // A preview may run with fewer permissions than the Job, and before a first install nothing can be lost.
        if cluster.mode() != Mode::Persist || plan.release.first_install && !plan.is_rollback() {
            record.history.gap = None;
        }
        // A hook's roles may take a moment to count. That is worth waiting for only if the record matters.
        if record.history.gap.is_some() && plan.release.former_record.is_none() {
            for secret in &plan.secrets {
                if cluster.get(&secret.object, Extent::Metadata).await?.is_none() {
                    return Self::read_once(cluster, run_log, plan).await;
                }
            }
        }
        Ok(record)
    }

    async fn read_once(cluster: &Cluster, run_log: &RunLog, plan: &Plan) -> Result<Self> {
        let mut history = SecretHistory::default();
        let config_maps = match RecordMaps::read(cluster, run_log).await {
            Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                history.gap = Some(error.to_string());
                None
            }
            result => result?,
        };
        match &config_maps {
            Some(RecordMaps { last_run: None, .. }) => {}
            Some(RecordMaps { last_run: Some(live), listed, written_at, .. })
                if let Some(planned) = last_run::planned_secrets(live) =>
            {
                history.existed = &planned & listed;
                history.recorded_at = *written_at;
            }
            _ => match run_log.secrets_of_last_pre(cluster).await {
                Ok(existed) => history.existed = existed,
                Err(error) => history.gap = Some(error.to_string()),
            },
        }
        Ok(Self { history, config_maps, release_label: plan.release.label().into() })
    }

    /// Adds the Secrets that `pre` has left in place.
    pub async fn add(&self, cluster: &Cluster, existing: &BTreeSet<String>) -> Result<()> {
        let Some(RecordMaps { at, listed, last_run, is_labelled, .. }) = &self.config_maps else { return Ok(()) };
        let known = &self.history.existed | existing;
        // Without `NAME-last-run`, the list is one that an uninstalled release has left.
        let is_current = if last_run.is_some() { known.is_subset(listed) } else { known == *listed };
        if is_current && (*is_labelled || known.is_empty()) {
            return Ok(());
        }
        let text = known.iter().fold(String::new(), |text, secret| text + secret + "\n");
        let labels = json!({"app.kubernetes.io/name": "hookwright", ownership::RELEASE_LABEL: self.release_label});
        let mut body = json!({"metadata": {"labels": labels}, "data": {KEY: text}});
        if let Some(last_run) = last_run {
            *body.at(&["metadata", "ownerReferences"]) = last_run.as_only_owner();
        }
        cluster.write(at, Write::new(Action::Apply(body), Precondition::None)).await?;
        Ok(())
    }
}

impl RecordMaps {
    async fn read(cluster: &Cluster, run_log: &RunLog) -> Result<Option<Self>, ApiError> {
        let Some(at) = run_log.config_map_beside("-secrets") else { return Ok(None) };
        let record = cluster.get(&at, Extent::Whole).await?;
        let listed = record.iter().flat_map(|live| live["data"][KEY].text().lines()).map(String::from).collect();
        let is_labelled = record.as_ref().is_some_and(|live| live.label(ownership::RELEASE_LABEL).is_some());
        let written_at = record.and_then(|live| live.managed_fields().last_write(|_| true));
        Ok(Some(Self {
            at,
            listed,
            written_at,
            is_labelled,
            last_run: cluster.get(&run_log.config_map, Extent::Whole).await?,
        }))
    }
}
