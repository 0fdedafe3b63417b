//! Converts the chart in a folder, and proves the result by rendering the old and the new chart with Helm.
//!
//! The converted chart builds its plan from its own templates while it is rendered, as `_convert.tpl` explains. So the
//! work here is to choose those templates. `survey` renders the old chart under each `variant` of names and values, and
//! `parts` groups what that finds. `edits` turns the parts into changed files, and `proof` compares the two charts.

mod changes;
mod comparison;
mod edits;
mod exploration;
mod helm;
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

pub use edits::Dependency;
pub use summary::Summary;

use crate::{failure::Result, k8s::Namespace};

pub struct ConversionRequest<'a> {
    pub folder: &'a Path,
    pub values: &'a [PathBuf],
    pub namespace: Option<Namespace>,
    pub dependency: Dependency,
    pub writes: bool,
}

pub fn convert(request: &ConversionRequest) -> Result<Summary> {
    let workspace = workspace::ChartCopy::open(request.folder, request.values, request.namespace.as_ref())?;
    let mut survey = survey::ChartSurvey::of(&workspace)?;
    exploration::extend(&workspace, &mut survey)?;
    let mut choice = parts::choose(&workspace, &survey);
    switches::find(&workspace, &mut survey, &mut choice)?;
    let proof = proof::prove(&workspace, &survey, &mut choice)?;
    let changes = edits::changes(&workspace, &choice.parts, request.dependency)?;
    let mut summary = Summary::new(&workspace, &survey, &choice, proof, request.dependency)?;
    if request.writes {
        changes.write(request.folder, &workspace.original())?;
    }
    summary.list_changes(&changes, request.writes);
    Ok(summary)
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
