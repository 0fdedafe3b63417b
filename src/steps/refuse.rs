//! A stage's `refuse`.

use crate::{
    cluster::Extent,
    failure::{Class, Failure, Finding, Result, joined},
    plan::{Plan, Refusal, footprint::Phase},
    run::Run,
};

/// Of each refusal's matches, so many are named. The rest are counted.
const MOST_NAMED: usize = 20;

/// Checks every refusal of the phase, so that one run tells of all that is in the way. A target whose kind could be
/// either of two is refused too.
pub async fn all(run: &Run, plan: &Plan, phase: Phase) -> Result<()> {
    for selection in plan.stages_in(phase).flat_map(|(_, stage)| stage.selections()).filter(|_| !plan.is_rollback) {
        let kind = selection.kind.query();
        let groups = run.cluster.groups_with(&kind).await?;
        if groups.len() > 1 {
            let cause = format!("several API groups have this kind: {}", joined(groups, ", "));
            return Err(Failure::refused(selection, cause, format!("write {kind}.GROUP")));
        }
    }
    let (mut findings, mut messages) = (Vec::new(), Vec::new());
    for refusal in plan.stages_in(phase).flat_map(|(_, stage)| &stage.refuse) {
        run.progress().enter("refuse");
        let found = matches(run, refusal).await?;
        let message = refusal.message.as_deref().unwrap_or("remove or change what is named here, and run again");
        if !found.is_empty() && !messages.contains(&message) {
            messages.push(message);
        }
        findings.extend(found);
    }
    if findings.is_empty() {
        return Ok(());
    }
    let failure = Failure::new(Class::Refused, findings, joined(messages, " "));
    if plan.is_rollback {
        tracing::warn!("a rollback goes on, though an upgrade would be refused: {failure}");
        return Ok(());
    }
    Err(failure)
}

async fn matches(run: &Run, Refusal { target, .. }: &Refusal) -> Result<Vec<Finding>> {
    let extent = if target.needs_only_metadata() { Extent::Metadata } else { Extent::Whole };
    let (mut objects, mut findings, mut count) = (run.select(&target.selection, extent).await?, Vec::new(), 0);
    let cause = if target.tests.is_empty() { "it exists" } else { "it matches `where`" };
    while let Some((object, live)) = objects.next().await? {
        if target.passes(&live) {
            count += 1;
            findings.extend(
                (count <= MOST_NAMED).then(|| Finding::new(object, format!("{cause}, which the plan refuses"))),
            );
        }
    }
    if count > MOST_NAMED {
        findings.push(Finding::new(&target.selection, format!("and {} more", count - MOST_NAMED)));
    }
    Ok(findings)
}
