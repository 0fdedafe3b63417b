//! Repairs an object that the chart still renders, and that hookwright's chart took for a leaving one and rendered too.
//!
//! No template can see what the others render. Helm applies both manifests, and the copy may undo the chart's changes.

use serde_json::Value;

use super::helm_record::{HelmRecord, Rendering};
use crate::{
    cluster::{Action, Extent, Precondition, Write},
    failure::Result,
    k8s::{Fields, ObjectRef, release},
    plan::Plan,
    run::{Attempt, Run},
};

/// Writes the chart's own manifest of each such object again, in the way that Helm did.
pub async fn restore_charts_manifests(run: &Run, plan: &Plan) -> Result<()> {
    if plan.release.leaving.is_empty() {
        return Ok(());
    }
    let record = HelmRecord::of_own_revision(&plan.release);
    for reference in plan.footprint.applied() {
        if let Some(object) = run.cluster.discovery().resolve(&reference).await?
            && plan.release.is_leaving(&object)
            && let Rendering::Renders(manifest) = record.rendering(&run.cluster, &object).await
        {
            write_as_helm(run, &object, &manifest).await?;
        }
    }
    Ok(())
}

async fn write_as_helm(run: &Run, object: &ObjectRef, manifest: &Value) -> Result<()> {
    while let Some(live) = run.cluster.get(object, Extent::Whole).await? {
        let entries = live.managed_fields();
        let Some(helm) = entries.iter().filter(|entry| entry.is_helms()).max_by_key(|entry| entry.is_apply) else {
            break;
        };
        let mut body = manifest.clone();
        body.unset(&["metadata", "namespace"]);
        for path in helm.fields.paths().iter().filter(|path| path.0.len() == 3 && release::leads_to_helm_mark(path)) {
            path.copy_value(&live, &mut body);
        }
        let action = if helm.is_apply { Action::Apply(body) } else { Action::Merge(body) };
        let write = Write::new(action, Precondition::of(Some(&live))).with_manager(helm.manager.clone());
        if let Attempt::Done(_) = run.write(object, write).await? {
            run.report.explain(object, "the chart still renders it, so the chart's manifest is written again");
            break;
        }
    }
    Ok(())
}
