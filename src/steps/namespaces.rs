//! `createNamespaces`.

use serde_json::json;

use crate::{
    cluster::Write,
    failure::Result,
    k8s::contains,
    plan::{NewNamespace, Plan},
    report::Outcome,
    run::{Attempt, Run},
};

/// A stage that applies the same namespace has another field manager, and so cannot remove these labels.
const MANAGER: &str = "hookwright-namespaces";

pub async fn create(run: &Run, plan: &Plan) -> Result<()> {
    run.progress().enter("namespaces");
    for namespace in &plan.namespaces {
        ensure(run, namespace).await?;
    }
    Ok(())
}

/// Makes it if it is absent. If it is there, only sets the plan's labels and annotations on it.
async fn ensure(run: &Run, namespace: &NewNamespace) -> Result<()> {
    let NewNamespace { object, labels, annotations } = namespace;
    let wanted = json!({"metadata": {"labels": labels, "annotations": annotations}});
    loop {
        let live = run.cluster.get_past_deletion(object).await?;
        if live.as_ref().is_some_and(|live| contains(live, &wanted)) {
            run.report.record(object, Outcome::Unchanged);
            return Ok(());
        }
        if let Attempt::Done(_) = run.write(object, Write::upsert(wanted.clone(), live.as_ref()).by(MANAGER)).await? {
            return Ok(());
        }
    }
}
