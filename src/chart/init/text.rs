//! Prints a proposal as a plan file, with the instructions for the maintainer in comments above the plan.

use std::fmt::Display;

use serde_json::json;

use super::{crds, proposal::Proposal};
use crate::report::text::{printable, yaml};

pub fn text(proposal: &Proposal, written: &[String]) -> String {
    let Proposal { chart, release, namespace, .. } = proposal;
    let release = release.as_ref().map(|name| format!("as release {name} ")).unwrap_or_default();
    let verdict = if proposal.plan.is_some() { "A plan for" } else { "There is nothing for a plan to do in" };
    let chart = chart.as_deref().unwrap_or("this chart");
    let mut lines = vec![format!("{verdict} {chart}, rendered {release}in the namespace {namespace}.")];
    let edits =
        proposal.edit.iter().flat_map(|(path, changes)| changes.iter().map(move |change| format!("{path}: {change}")));
    section(&mut lines, "These files were written", written);
    let mut first =
        Vec::from_iter(proposal.plan.as_ref().map(|_| "add hookwright to the dependencies in Chart.yaml".to_owned()));
    match &proposal.moved_crds {
        Some(moved) if written.is_empty() => {
            first.push(format!("save the CRDs under {}, as `init --write CHART` does", moved.folder));
        }
        Some(moved) if moved.are_in_subchart() => {
            let name = crds::SUBCHART;
            first
                .push(format!("add {{name: {name}, version: 0.0.0}} there too, and check that Git does not ignore it"));
        }
        _ => {}
    }
    section(&mut lines, "To do", first);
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

fn section(lines: &mut Vec<String>, heading: &str, items: impl IntoIterator<Item = impl Display>) {
    let items: Vec<_> = items.into_iter().map(|item| format!("  - {item}")).collect();
    if !items.is_empty() {
        lines.extend([String::new(), format!("{heading}:")].into_iter().chain(items));
    }
}
