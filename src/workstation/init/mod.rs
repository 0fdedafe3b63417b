//! Converts the chart in a folder, and proves the result by rendering the old and the new chart with Helm.
//!
//! The converted chart builds its plan from its own templates while it is rendered, as `_convert.tpl` explains. So the
//! work here is to choose those templates. `survey` renders the old chart under each `variant` of names and values, and
//! `parts` groups what that finds. `edits` turns the parts into changed files, and `proof` compares the two charts.

mod certgen;
mod changes;
mod comparison;
mod edits;
mod exploration;
mod helm;
mod keys;
mod leftovers;
mod parts;
mod proof;
mod random_pieces;
mod recipes;
mod schema_edit;
mod secret_comparison;
mod source;
mod summary;
mod survey;
mod switches;
mod variant;
mod workspace;
mod yaml_edit;

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{failure::Result, k8s::Namespace, report::output::Answer};

/// With `writes`, this changes the files in the chart's folder. `values` are further files for the proof.
pub fn init(folder: &Path, values: &[PathBuf], namespace: Option<&Namespace>, writes: bool) -> Result<Answer> {
    let workspace = workspace::ChartCopy::open(folder, values, namespace)?;
    let mut survey = survey::ChartSurvey::of(&workspace)?;
    exploration::extend(&workspace, &mut survey)?;
    let mut choice = parts::choose(&workspace, &survey);
    switches::find(&workspace, &mut survey, &mut choice)?;
    let proof = proof::prove(&workspace, &survey, &mut choice)?;
    let changes = edits::changes(&workspace, &choice.parts)?;
    let mut summary = summary::Summary::new(&workspace, &survey, &choice, proof)?;
    if writes {
        changes.write(folder, &workspace.original())?;
    }
    summary.list_changes(&changes, writes);
    Ok(Answer { text: summary.text(), json: json!(summary) })
}

/// Takes the text for a template, for a file of values and for a schema.
#[cfg(any(test, fuzzing))]
pub fn read_as_chart_files(text: &str) {
    let file = source::TemplateFile::parse("templates/a.yaml".into(), text.into());
    let calls = file.scopes().flat_map(|scope| scope.calls("genCA")).map(|call| call.name.start..call.end);
    assert!(calls.chain(file.body()).all(|span| text.get(span).is_some()));
    drop((yaml_edit::set("a", text, &["a", "b"], &true.into()), yaml_edit::append("a", text, "a", &true.into())));
    drop(schema_edit::admit(text, "a"));
}

#[cfg(test)]
mod tests;
