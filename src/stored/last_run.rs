//! Keeps a run's warnings and its failure after its Job has gone, for `kubectl get events` and for `status`.
//!
//! Each phase has one Event. Kubernetes drops an Event after an hour, so the chart also renders an empty ConfigMap, in
//! which a run keeps the same record. Everything here is best effort, and a record is written only when it changes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::migrate;
use crate::{
    cluster::{Action, ApiError, Cluster, Extent, Precondition, RetryPolicy, Write},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, kinds},
    plan::{Plan, footprint::Phase},
};

/// The label of the Events and the ConfigMap, and the Event's annotation that holds its record.
const MARK: &str = "hookwright/last-run";
/// The chart's annotations on the ConfigMap, which list the phases that have a Job and the release's Secrets.
const PHASES: &str = "hookwright/phases";
const PLANNED_SECRETS: &str = "hookwright/planned-secrets";
/// The annotations with the latest revisions whose ordinary Job has begun, and has succeeded.
const BEGUN: &str = "hookwright/begun-revision";
const FINISHED: &str = "hookwright/finished-revision";
const NAME_SUFFIX: &str = "-last-run";

/// This form is stored in clusters, so later versions must go on reading it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub namespace: Namespace,
    /// The name of the record's ConfigMap, whether or not that exists.
    pub name: String,
    pub phase: Phase,
    pub time: Timestamp,
    #[serde(flatten)]
    pub outcome: RunOutcome,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOutcome {
    pub warnings: Vec<String>,
    pub failure: Option<String>,
    /// The plan's Secrets, as `NAMESPACE/NAME`, which existed when a `pre` ended.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
}

/// The place where one plan's runs are recorded.
pub struct RunLog {
    pub config_map: ObjectRef,
    /// Without the chart, there is no ConfigMap to look for.
    has_config_map: bool,
}

impl RunLog {
    pub fn in_config_map(namespace: &Namespace, name: Name) -> Self {
        Self { config_map: ObjectRef::new(kinds::CONFIG_MAP, namespace, name), has_config_map: true }
    }

    /// Returns `None` if the plan's name is too long for an Event.
    pub fn in_events(plan: &Plan) -> Option<Self> {
        let prefix = plan.name.as_ref().map(|name| format!("{name}-")).unwrap_or_default();
        let name = format!("{prefix}hookwright-last-run").parse().ok()?;
        Some(Self { has_config_map: false, ..Self::in_config_map(&plan.scope.namespace, name) })
    }

    /// The chart's ConfigMap with the same prefix and another suffix. A run without the chart has none.
    pub fn config_map_beside(&self, suffix: &str) -> Option<ObjectRef> {
        if !self.has_config_map {
            return None;
        }
        let prefix = self.config_map.name.strip_suffix(NAME_SUFFIX)?;
        Some(ObjectRef { name: format!("{prefix}{suffix}").parse().ok()?, ..self.config_map.clone() })
    }

    /// The Secrets that the record of the last `pre` shows to have existed. Fails if no part of that can be read.
    pub async fn secrets_of_last_pre(&self, cluster: &Cluster) -> Result<BTreeSet<String>, ApiError> {
        let (event, config_map) = match self.read(cluster, Phase::Pre).await {
            (Err(error), None) => return Err(error),
            (event, config_map) => (event.unwrap_or_default(), config_map),
        };
        let recorded = newest(event.as_ref(), config_map.as_ref(), Phase::Pre).unwrap_or_default().secrets;
        Ok(recorded.into_iter().chain(config_map.iter().flat_map(migrate::secrets_of_last_pre)).collect())
    }

    /// Notes that this revision's Job has begun. Returns false if that Job has succeeded before, or a later one has begun.
    pub async fn begin_revision(&self, cluster: &Cluster, revision: u32) -> bool {
        let latest_begun = self.raise(cluster, BEGUN, revision).await;
        latest_begun <= revision && self.raise(cluster, FINISHED, 0).await < revision
    }

    pub async fn finish_revision(&self, cluster: &Cluster, revision: u32) {
        self.raise(cluster, FINISHED, revision).await;
    }

    /// Makes the annotation at least `revision`, and returns what it was.
    async fn raise(&self, cluster: &Cluster, key: &str, revision: u32) -> u32 {
        let cluster = cluster.with(RetryPolicy::Brief);
        let Ok(Some(live)) = cluster.get(&self.config_map, Extent::Metadata).await else { return 0 };
        let stored = live.annotation(key).and_then(|number| number.parse().ok()).unwrap_or_default();
        let patch = Action::Merge(json!({"metadata": {"annotations": {key: revision.to_string()}}}));
        if stored < revision
            && let Err(error) = cluster.write(&self.config_map, Write::new(patch, Precondition::None)).await
        {
            tracing::debug!("the revision of this run is not recorded: {error}");
        }
        stored
    }

    pub async fn record(&self, cluster: &Cluster, phase: Phase, outcome: RunOutcome) {
        // After an uninstall, a Secret that is gone has been removed on purpose.
        if phase.is_uninstall() && outcome.failure.is_none() && !self.has_config_map {
            self.write(cluster, Phase::Pre, |previous| RunOutcome { secrets: BTreeSet::new(), ..previous.clone() })
                .await;
        }
        let with_earlier_secrets =
            |previous: &RunOutcome| RunOutcome { secrets: &outcome.secrets | &previous.secrets, ..outcome };
        self.write(cluster, phase, with_earlier_secrets).await;
    }

    async fn write(&self, cluster: &Cluster, phase: Phase, next: impl FnOnce(&RunOutcome) -> RunOutcome) {
        let cluster = &cluster.with(RetryPolicy::Never);
        let (event, config_map) = self.read(cluster, phase).await;
        let event = event.unwrap_or_default();
        let previous = newest(event.as_ref(), config_map.as_ref(), phase).unwrap_or_default();
        let mut outcome = next(&previous);
        // The chart's releases keep their Secrets in a record of their own.
        if config_map.as_ref().and_then(planned_secrets).is_some() {
            outcome.secrets.clone_from(&previous.secrets);
        }
        let is_clean = outcome.warnings.is_empty() && outcome.failure.is_none();
        let is_news = outcome != previous;
        let namespace = self.config_map.namespace.clone().unwrap_or_default();
        let name = self.config_map.name.to_string();
        let record = RunRecord { namespace, name, phase, time: cluster.now(), outcome };

        let mut writes = Vec::new();
        if is_news || !is_clean {
            writes.extend(self.event(phase).map(|at| (at, Action::Apply(event_body(&record, event.as_ref())))));
        }
        if is_news && config_map.is_some() {
            let patch = json!({"data": {phase.to_string(): json!(record).to_string()}});
            writes.push((self.config_map.clone(), Action::Merge(patch)));
        }
        for (object, action) in writes {
            if let Err(error) = cluster.write(&object, Write::new(action, Precondition::None)).await {
                tracing::debug!("the outcome of this run is not recorded: {error}");
            }
        }
    }

    fn event(&self, phase: Phase) -> Option<ObjectRef> {
        let name = format!("{}.{phase}", self.config_map.name).to_lowercase().parse().ok()?;
        Some(ObjectRef { resource: kinds::EVENT, name, ..self.config_map.clone() })
    }

    /// Returns the Event, and the ConfigMap if that can be read.
    async fn read(&self, cluster: &Cluster, phase: Phase) -> (Result<Option<Object>, ApiError>, Option<Object>) {
        let read = async |object: Option<ObjectRef>| match object {
            Some(object) => cluster.get(&object, Extent::Whole).await,
            None => Ok(None),
        };
        let config_map = read(self.has_config_map.then(|| self.config_map.clone())).await;
        (read(self.event(phase)).await, config_map.unwrap_or_default())
    }
}

/// The Secrets of the deployed revision's plan. Returns `None` for the ConfigMap of a chart that does not list them.
pub fn planned_secrets(config_map: &Object) -> Option<BTreeSet<String>> {
    config_map.annotation(PLANNED_SECRETS).map(|_| listed(Some(config_map), PLANNED_SECRETS))
}

fn listed(config_map: Option<&Object>, key: &str) -> BTreeSet<String> {
    config_map.and_then(|live| live.annotation(key)).unwrap_or_default().split_terminator(',').map(Into::into).collect()
}

/// The records in an Event or a ConfigMap. A ConfigMap's record of a phase that no longer has a Job is left out.
pub fn records_in(live: &Object) -> Vec<RunRecord> {
    let phases = listed(Some(live), PHASES);
    let kept = live["data"].entries().filter(|(phase, _)| phases.contains(*phase) || live.annotation(PHASES).is_none());
    let texts = kept.map(|(_, text)| text.text()).chain(live.annotation(MARK));
    let records = texts.filter_map(|text| serde_json::from_str::<RunRecord>(text).ok());
    records.filter(|record| *record.namespace == *live.namespace()).collect()
}

fn newest(event: Option<&Object>, config_map: Option<&Object>, phase: Phase) -> Option<RunOutcome> {
    let records = event.into_iter().chain(config_map).flat_map(records_in).filter(|record| record.phase == phase);
    records.max_by_key(|record| record.time).map(|record| record.outcome)
}

fn event_body(record: &RunRecord, earlier: Option<&Object>) -> Value {
    let RunRecord { namespace, name, phase, time, outcome } = record;
    let (kind, reason) = match (&outcome.failure, outcome.warnings.is_empty()) {
        (Some(_), _) => ("Warning", "Failed"),
        (None, false) => ("Warning", "Warned"),
        (None, true) => ("Normal", "Succeeded"),
    };
    let heading = format!("hookwright's phase {phase} {}", reason.to_lowercase());
    let lines: Vec<_> = [&heading].into_iter().chain(&outcome.failure).chain(&outcome.warnings).cloned().collect();
    let now = Value::from(format!("{time:.0}"));
    json!({
        "metadata": {"labels": {MARK: "true"}, "annotations": {MARK: json!(record).to_string()}},
        "involvedObject": {"apiVersion": "v1", "kind": kinds::CONFIG_MAP.kind, "namespace": namespace, "name": name},
        "source": {"component": "hookwright"},
        "type": kind, "reason": reason, "message": lines.join("\n"),
        "count": earlier.and_then(|event| event["count"].as_i64()).unwrap_or(0) + 1,
        "firstTimestamp": earlier.map_or(&now, |event| &event["firstTimestamp"]), "lastTimestamp": now,
    })
}

/// The last run of each plan's phases, where that run had a warning or failed. With no namespace, all are searched.
pub async fn troubled_runs(cluster: &Cluster, namespace: Option<&Namespace>) -> Vec<RunRecord> {
    let mut records = Vec::new();
    for resource in [kinds::EVENT, kinds::CONFIG_MAP] {
        let mut list = cluster
            .with(RetryPolicy::Optional)
            .list(&resource, Extent::Whole)
            .within(namespace)
            .with_labels(MARK.into());
        let read = async {
            while let Some(live) = list.next().await? {
                records.extend(records_in(&live));
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = read.await {
            tracing::debug!("the outcomes of earlier runs may be incomplete: {error}");
        }
    }
    records.sort_by_key(|record| record.time);
    let latest: BTreeMap<_, _> = records
        .into_iter()
        .map(|record| ((record.namespace.clone(), record.name.clone(), record.phase), record))
        .collect();
    latest
        .into_values()
        .filter(|record| record.outcome.failure.is_some() || !record.outcome.warnings.is_empty())
        .collect()
}
