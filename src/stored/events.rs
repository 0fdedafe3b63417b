//! The Events that `rotate` leaves on a Secret.

use serde_json::json;

use crate::{
    cluster::{Action, Cluster, Extent, Mode, Precondition, RetryPolicy, Write},
    k8s::{ObjectRef, kinds},
};

/// This is best effort, since a missing permission for Events must not hold up the answer to a leak.
pub async fn record(cluster: &Cluster, secret: &ObjectRef, reason: &str, message: &str) {
    let cluster = cluster.with(RetryPolicy::OptionalAndBrief);
    let time = cluster.now();
    let name = format!("hookwright.{}.{:x}", reason.to_lowercase(), time.as_nanosecond()).parse();
    let (Ok(name), Mode::Persist) = (name, cluster.mode()) else { return };
    // `kubectl describe` finds an object's Events by its UID.
    let live = cluster.get(secret, Extent::Metadata).await.unwrap_or_default();
    let now = format!("{time:.0}");
    let body = json!({
        "involvedObject": {
            "apiVersion": "v1", "kind": kinds::SECRET.kind, "namespace": secret.namespace, "name": secret.name,
            "uid": live.as_ref().map(crate::k8s::Object::uid),
        },
        "source": {"component": "hookwright"},
        "type": "Normal", "reason": reason, "message": message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
    });
    let event = ObjectRef { resource: kinds::EVENT, name, ..secret.clone() };
    if let Err(error) = cluster.write(&event, Write::new(Action::Apply(body), Precondition::None)).await {
        tracing::info!("no Event records this rotation: {error}");
    }
}
