//! Creates the namespaces that `createNamespaces` lists.

use serde_json::json;

use crate::{
    cluster::Write,
    failure::Result,
    k8s::contains,
    k8s::ownership::Protection,
    plan::{NewNamespace, Plan},
    report::Outcome,
    run::{Attempt, Run},
};

/// Namespaces have their own field manager, so that a stage that applies the same namespace keeps these labels.
const MANAGER: &str = "hookwright-namespaces";

pub async fn create(run: &Run, plan: &Plan) -> Result<()> {
    run.progress().enter("namespaces");
    for namespace in &plan.namespaces {
        ensure(run, namespace).await?;
    }
    Ok(())
}

/// Creates the namespace if it is absent. An existing namespace only gets the plan's labels and annotations.
async fn ensure(run: &Run, namespace: &NewNamespace) -> Result<()> {
    let NewNamespace { object, labels, annotations } = namespace;
    let wanted = json!({"metadata": {"labels": labels, "annotations": annotations}});
    loop {
        let live = run.cluster.get_unless_terminating(object).await?;
        if live.as_ref().is_some_and(|live| contains(live, &wanted)) {
            run.report.record(object, Outcome::Unchanged);
            return Ok(());
        }
        let write = Write::upsert(wanted.clone(), live.as_ref()).with_manager(MANAGER);
        if let Attempt::Done(stored) = run.write(object, write).await? {
            // The labels may be such that Argo CD would prune the namespace.
            run.protect(object, stored, Protection::IfClaimed).await?;
            return Ok(());
        }
    }
}
