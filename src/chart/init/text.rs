//! Prints a proposal as a plan file, with the instructions for the maintainer in comments above the plan.

use std::fmt::Display;

use serde_json::json;

use super::proposal::Proposal;
use crate::report::text::{printable, yaml};

pub fn text(proposal: &Proposal) -> String {
    let Proposal { chart, release, namespace, .. } = proposal;
    let release = release.as_ref().map(|name| format!("as release {name} ")).unwrap_or_default();
    let verdict = if proposal.plan.is_some() { "A plan for" } else { "There is nothing for a plan to do in" };
    let chart = chart.as_deref().unwrap_or("this chart");
    let mut lines = vec![format!("{verdict} {chart}, rendered {release}in the namespace {namespace}.")];
    let edits =
        proposal.edit.iter().flat_map(|(path, changes)| changes.iter().map(move |change| format!("{path}: {change}")));
    if proposal.plan.is_some() {
        lines.push(
            "It is frozen at the names and values of this one rendering: other release names, overrides and".into(),
        );
        lines.push(
            "switches have no effect on it. `hookwright init CHART` converts a chart so that they keep working.".into(),
        );
    }
    let dependency = proposal.plan.as_ref().map(|_| "add hookwright to the dependencies in Chart.yaml".to_owned());
    let crds = proposal.moved_crds.iter().map(|folder| format!("save the rendered CRDs under {folder}"));
    section(&mut lines, "To do", dependency.into_iter().chain(crds));
    section(&mut lines, "Remove these templates", &proposal.remove);
    section(&mut lines, "Edit these templates", edits);
    if !proposal.values.is_null() {
        lines.extend([String::new(), "Add to the chart's values:".into()]);
        lines.extend(yaml(&json!({"hookwright": proposal.values})).lines().map(|line| format!("  {line}")));
    }
    let heading = "These Jobs were not understood, and stay. docs/recipes.md may have a plan for each";
    section(&mut lines, heading, &proposal.jobs_not_understood);
    section(&mut lines, "These are left alone", &proposal.left_alone);
    section(&mut lines, "It was guessed that", &proposal.guesses);
    let comments = lines.iter().map(|line| format!("# {}", printable(line)).trim_end().to_owned() + "\n");
    comments.chain(proposal.plan.as_ref().map(yaml)).collect()
}

pub fn section(lines: &mut Vec<String>, heading: &str, items: impl IntoIterator<Item = impl Display>) {
    let items: Vec<_> = items.into_iter().map(|item| format!("  - {item}")).collect();
    if !items.is_empty() {
        lines.extend([String::new(), format!("{heading}:")].into_iter().chain(items));
    }
}
