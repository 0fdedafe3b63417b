//! A stage's `refuse`.

use std::collections::BTreeSet;

use crate::{
    cluster::Extent,
    duration::GoDuration,
    failure::{Class, Failure, Finding, Result, joined},
    plan::{Plan, Refusal, WhereResult, footprint::Phase},
    run::Run,
    warning::{Warning, fail_unless_excused},
};

/// How many matching objects a refusal lists by name. The remaining matches are only counted.
const MOST_NAMED: usize = 20;
/// In a rollback a refusal is only a warning, so a read that keeps failing is retried for no longer than this.
const LIMIT_IN_A_ROLLBACK: GoDuration = GoDuration::seconds(12);

/// Checks every `refuse` entry of the phase, so that one run reports all matches.
///
/// `about_to_go` has the UIDs of the objects that this run deletes anyway. Those match only an entry with `where`.
pub async fn check_refusals(run: &Run, plan: &Plan, phase: Phase, about_to_go: &BTreeSet<String>) -> Result<()> {
    let mut findings = Vec::new();
    let mut messages = Vec::new();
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
    // A refusal is the one thing that may stop an uninstall.
    let excuse = plan.is_rollback().then_some(Warning::Rollback);
    fail_unless_excused(excuse, Failure::new(Class::Refused, findings, joined(messages, " ")))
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
    Warning::Rollback
        .log(format_args!("a rollback continues, although the refusal of {selection} cannot be checked{causes}"));
    Vec::new()
}

async fn matches(run: &Run, refusal: &Refusal, about_to_go: &BTreeSet<String>) -> Result<Vec<Finding>> {
    let target = &refusal.target;
    let extent = if target.needs_only_metadata() { Extent::Metadata } else { Extent::Whole };
    let mut objects = run.select(&target.selection, extent).await?;
    let mut findings = Vec::new();
    let mut count = 0;
    while let Some((object, live)) = objects.next().await? {
        let cause = match target.evaluate_as_gate(&object, &live) {
            WhereResult::Passes if !target.tests.is_empty() => "it matches `where`, which the plan refuses".into(),
            WhereResult::Passes if !about_to_go.contains(live.uid()) => "it exists, which the plan refuses".into(),
            WhereResult::Passes | WhereResult::Fails(_) => continue,
            WhereResult::CannotCompare(cause) => format!("{cause}, and the plan refuses what it cannot rule out"),
        };
        count += 1;
        if count <= MOST_NAMED {
            findings.push(Finding::new(object, cause));
        }
    }
    if count > MOST_NAMED {
        findings.push(Finding::new(&target.selection, format!("and {} more", count - MOST_NAMED)));
    }
    Ok(findings)
}
