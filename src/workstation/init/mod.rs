//! Drafts a plan for the chart in a folder, deletes what that plan replaces, and keeps each part that `prove` accepts.
//!
//! `survey` renders a copy of the chart in which each object and each generated value shows where it comes from. From that,
//! `certgen`, `certificates`, `passwords` and `crds` each draft their `part` of the conversion. They write the plan as
//! `excerpt`s of the chart's own templates, so that it has the chart's own names and conditions. `assembly` makes the files.

mod advice;
mod assembly;
mod assumptions;
mod certgen;
mod certificates;
mod changes;
mod crds;
mod edit;
mod erasure;
mod excerpt;
mod jobs;
mod part;
mod passwords;
mod plan_template;
mod schema_edit;
mod stale;
mod summary;
mod survey;
mod switches;
mod targets;
mod tidy;
mod tracing_copy;
mod yaml_edit;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::prove::{self, Baseline, Exclusions, Report, Search};
use crate::{
    failure::{Failure, Result},
    k8s::Namespace,
    report::output::Answer,
};
use part::{Choice, Part};
use plan_template::PLAN_TEMPLATE;

/// With `writes`, this changes the files in the chart's folder. `values` are further files for the proof.
pub fn init(folder: &Path, values: &[PathBuf], namespace: Option<&Namespace>, writes: bool) -> Result<Answer> {
    if !folder.join("Chart.yaml").is_file() {
        return Err(Failure::usage(folder.display(), "it has no Chart.yaml", "name the chart's own folder"));
    } else if folder.join(PLAN_TEMPLATE).symlink_metadata().is_ok() {
        let remedy = "if the chart has a plan already, check that with `hookwright validate`. Or move the file away";
        return Err(Failure::usage(folder.join(PLAN_TEMPLATE).display(), "it exists, and is not overwritten", remedy));
    }
    let baseline = Baseline::open(folder, values, namespace)?;
    let survey = survey::Survey::of(&baseline)?;
    let mut choice = Choice::default();
    certificates::draft(&survey, &mut choice)?;
    passwords::draft(&survey, &mut choice);
    certgen::draft(&survey, &mut choice);
    crds::draft(&survey, &mut choice);
    switches::find(&survey, &mut choice)?;

    let report = keep_proven_parts(folder, &baseline, &mut choice)?;
    let changes = assembly::changes(folder, &baseline, &choice.parts)?;
    let mut summary = summary::Summary::new(folder, &survey, &choice, &changes, report)?;
    if writes {
        changes.write(folder)?;
    }
    summary.list_changes(&changes, writes);
    Ok(Answer { text: summary.text(), json: json!(summary) })
}

fn keep_proven_parts(folder: &Path, baseline: &Baseline, choice: &mut Choice) -> Result<Report> {
    let converted =
        |parts: &[Part]| Ok::<_, Failure>(assembly::changes(folder, baseline, parts)?.applied_to(&baseline.files));
    while !choice.parts.is_empty() {
        // A dependency's switch now has the plan do the work, so it no longer means what it did.
        let switches = choice.parts.iter().filter_map(|part| Some(part.switch.as_ref()?.keys()));
        let report = prove::compare(
            baseline,
            &converted(&choice.parts)?,
            &Exclusions::retiring(switches.collect()),
            Search::UntilFirstDifference,
        )?;
        let Some(first) = report.differences.first() else {
            let is_untried = |part: &Part| {
                let mut paths = part
                    .edits
                    .keys()
                    .chain(&part.templates)
                    .filter(|file| baseline.source.files[**file].is_rendered())
                    .peekable();
                paths.peek().is_some()
                    && paths.all(|file| report.never_rendered.contains(&baseline.source.rendered_path(*file)))
            };
            let Some(at) = choice.parts.iter().position(is_untried) else { return Ok(report) };
            let part = choice.parts.remove(at);
            choice.leave(&part, "the proof has found no sensible setting that turns it on. Pass --values that do");
            continue;
        };

        // The parts are added one by one, and each stays if the settings that have failed now pass.
        let offered = std::mem::take(&mut choice.parts);
        for part in &offered {
            choice.parts.push(part.clone());
            let is_the_whole = choice.parts.len() == offered.len();
            let found = if is_the_whole {
                Some(first.clone())
            } else {
                prove::recheck(baseline, &converted(&choice.parts)?, &report)?
            };
            if let Some(found) = found {
                choice.parts.pop();
                choice.leave(
                    part,
                    format_args!("the proof fails for `helm template {}`: {}", found.setting, found.difference),
                );
            }
        }
    }
    Ok(Report::default())
}

/// Takes the text for a template, for a file of values and for a schema.
#[cfg(any(test, fuzzing))]
pub fn read_as_chart_files(text: &str) {
    use super::{helm::ChartFiles, template};

    let mut files = ChartFiles::default();
    files.put("templates/a.yaml", text);
    if let Ok(source) = template::ChartSource::of(&files) {
        let layout = template::Layout::of(&source.files[0]);
        let fields = layout.all_fields();
        let values = fields
            .iter()
            .flat_map(|field| layout.items(field))
            .chain(layout.documents().into_iter().map(|own| own.span));
        assert!(values.chain(fields.iter().map(|field| field.span.clone())).all(|span| text.get(span).is_some()));
        drop((template::Reading::of(&source, 0), tidy::tidied(&source.files[0], text.into())));
    }
    drop((yaml_edit::set("a", text, &["a", "b"], &true.into()), yaml_edit::append("a", text, "a", &true.into())));
    drop(schema_edit::admit(text, "a"));
}

#[cfg(test)]
mod tests;
