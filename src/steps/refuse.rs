//! A stage's `refuse`.

use std::collections::BTreeSet;

use crate::{
    cluster::Extent,
    duration::GoDuration,
    failure::{Class, Failure, Finding, Result, joined},
    plan::{Plan, Refusal, footprint::Phase},
    run::Run,
};

/// How many matching objects a refusal lists by name. The remaining matches are only counted.
const MOST_NAMED: usize = 20;
/// In a rollback a refusal is only a warning, so a read that keeps failing is retried for no longer than this.
const LIMIT_IN_A_ROLLBACK: GoDuration = GoDuration::seconds(12);

/// Checks every `refuse` entry of the phase, so that one run reports all matches. An ambiguous kind is refused too.
///
/// `about_to_go` has the UIDs of the objects that this run deletes anyway. Those match only an entry with `where`.
pub async fn check_refusals(run: &Run, plan: &Plan, phase: Phase, about_to_go: &BTreeSet<String>) -> Result<()> {
    for selection in plan.stages_in(phase).flat_map(|(_, stage)| stage.selections()).filter(|_| !plan.is_rollback()) {
        let kind = selection.kind.query();
        let groups = run.cluster.discovery().groups_with(&kind).await?;
        if groups.len() > 1 {
            let cause = format!("several API groups have this kind: {}", joined(groups, ", "));
            return Err(Failure::refused(selection, cause, format!("write {kind}.GROUP")));
        }
    }
    let (mut findings, mut messages) = (Vec::new(), Vec::new());
    for refusal in plan.stages_in(phase).flat_map(|(_, stage)| &stage.refuse) {
        run.progress().enter("refuse");
        let search = matches(run, refusal, about_to_go);
        let found = if plan.is_rollback() { warn_on_read_failure(run, refusal, search).await } else { search.await? };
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
    if plan.is_rollback() {
        tracing::warn!("a rollback continues, although an upgrade would be refused: {failure}");
        return Ok(());
    }
    Err(failure)
}

/// In a rollback, turns a failed read into a warning, since a failed hook leaves the release in `pending-rollback`.
async fn warn_on_read_failure(
    run: &Run,
    refusal: &Refusal,
    search: impl Future<Output = Result<Vec<Finding>>>,
) -> Vec<Finding> {
    let limit = LIMIT_IN_A_ROLLBACK.0.min(run.cluster.deadline().remaining() / 4);
    let findings = match tokio::time::timeout(limit, search).await {
        Ok(Ok(found)) => return found,
        Ok(Err(failure)) => failure.findings,
        Err(_) => run.progress().pending_waits(),
    };
    let causes: String = findings.iter().flat_map(|finding| ["; ", &finding.cause]).collect();
    let selection = &refusal.target.selection;
    tracing::warn!("a rollback continues, although the refusal of {selection} cannot be checked{causes}");
    Vec::new()
}

async fn matches(run: &Run, Refusal { target, .. }: &Refusal, about_to_go: &BTreeSet<String>) -> Result<Vec<Finding>> {
    let extent = if target.needs_only_metadata() { Extent::Metadata } else { Extent::Whole };
    let (mut objects, mut findings, mut count) = (run.select(&target.selection, extent).await?, Vec::new(), 0);
    let cause = if target.tests.is_empty() { "it exists" } else { "it matches `where`" };
    while let Some((object, live)) = objects.next().await? {
        if target.passes(&live) && !(target.tests.is_empty() && about_to_go.contains(live.uid())) {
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
