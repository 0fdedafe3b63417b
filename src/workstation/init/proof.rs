//! Renders the converted chart under every variant, and drops each part for which a rendering differs from the original.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::Value;

use super::{
    comparison, edits,
    helm::{ChartRendering, in_parallel},
    parts::{Choice, Part},
    survey::{ChartSurvey, Observation},
    workspace::ChartCopy,
};
use crate::{
    failure::{Finding, Result},
    k8s::Fields,
    workstation::lint::{RELEASE_LIMIT, stored_size},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    /// The variants under which both charts were rendered and compared.
    pub compared: usize,
    /// The variants under which the original renders exactly as it does by default.
    pub without_effect: usize,
    /// The variants under which the original does not render.
    pub unrenderable: usize,
    /// Two renderings of the converted chart's base variant.
    #[serde(skip)]
    pub result: Option<[ChartRendering; 2]>,
}

pub fn prove(workspace: &ChartCopy, survey: &ChartSurvey, choice: &mut Choice) -> Result<Proof> {
    let mut proof = Proof { without_effect: survey.unchanged, unrenderable: survey.unrenderable, ..Proof::default() };
    while !choice.parts.is_empty() {
        let folder = converted(workspace, &choice.parts)?;
        // A switch now has the plan do the work, so it no longer means what it did in the original.
        let switches: Vec<_> = choice.parts.iter().filter_map(Part::switch).collect();
        let is_comparable = |seen: &&Observation| switches.iter().all(|(keys, _)| seen.variant.setting(keys).is_none());
        let is_needed = |seen: &&Observation| {
            let mut dependencies = choice.parts.iter().map(|part| &part.subcharts);
            seen.only_for.as_ref().is_none_or(|dependency| dependencies.any(|converted| converted == dependency))
        };
        let mut observations: Vec<_> = survey.observations.iter().filter(is_comparable).filter(is_needed).collect();
        // A failure starts the proof again. A dependency's switch is the likeliest to fail, so its variants come early.
        observations.sort_by_key(|seen| (seen.variant != workspace.base, seen.only_for.is_none()));
        let check_one = |seen: &&Observation| check(workspace, &folder, seen);
        let findings = in_parallel("comparing the converted chart", &observations, check_one, Option::is_some)?;
        if let Some((seen, finding)) =
            observations.iter().zip(findings).find_map(|(seen, finding)| Some((seen, finding?)))
        {
            drop_failing_parts(workspace, seen, &finding, choice)?;
            continue;
        }
        let render = || workspace.renderer.render(&folder, &workspace.base, &workspace.base.values());
        proof.result = render()?.ok().zip(render()?.ok()).map(Into::into);
        proof.compared = observations.len();
        break;
    }
    Ok(proof)
}

fn converted(workspace: &ChartCopy, parts: &[Part]) -> Result<std::path::PathBuf> {
    workspace.changed(&edits::changes(workspace, parts)?)
}

/// Adds the parts one by one, and keeps each with which this variant still passes.
fn drop_failing_parts(workspace: &ChartCopy, seen: &Observation, first: &Finding, choice: &mut Choice) -> Result<()> {
    let offered = std::mem::take(&mut choice.parts);
    for (index, part) in offered.iter().enumerate() {
        choice.parts.push(part.clone());
        let is_the_whole = choice.parts.len() == offered.len() && index + 1 == offered.len();
        let finding = if is_the_whole {
            Some(first.clone())
        } else {
            check(workspace, &converted(workspace, &choice.parts)?, seen)?
        };
        if let Some(finding) = finding {
            choice.parts.pop();
            choice.leave(part, format_args!("the proof fails for {}: {finding}", seen.variant));
            tracing::info!("leaving {}", choice.left.last().map_or("", String::as_str));
        }
    }
    Ok(())
}

fn check(workspace: &ChartCopy, folder: &Path, seen: &Observation) -> Result<Option<Finding>> {
    let Observation { variant, rendering, again, .. } = seen;
    let mut values = variant.values();
    if !variant.has_crd_folders {
        *values.at(&["hookwright", "skipCRDs"]) = true.into();
    }
    let new = match workspace.renderer.render(folder, variant, &values)? {
        Ok(new) => new,
        Err(error) => return Ok(Some(Finding::new("the converted chart does not render", error))),
    };
    let finding = match comparison::compare(rendering, again.as_ref(), &new) {
        // The difference may be a random value or the time, which shows only in a rendering that is made after the new one.
        // That rendering leads, because the earlier one may have pieces from the base variant.
        Err(first) => match workspace.render_original(variant)? {
            Ok(later) => comparison::compare(&later, Some(rendering), &new).err(),
            Err(_) => Some(first),
        },
        Ok(()) => None,
    };
    Ok(finding.or_else(|| (*variant == workspace.base).then(|| check_size(workspace, folder, rendering, &new))?))
}

/// Helm stores a release with the chart's own files in one Secret. A chart that was too large before is not our concern.
fn check_size(workspace: &ChartCopy, folder: &Path, old: &ChartRendering, new: &ChartRendering) -> Option<Finding> {
    let size = |folder: &Path, rendering: &ChartRendering| {
        let templates = workspace.source.0.iter().map(|file| &*file.path);
        let files = templates.chain(workspace.files.iter().map(String::as_str)).chain(["values.schema.json"]);
        let encoded =
            files.filter_map(|path| fs::read(folder.join(path)).ok()).map(|bytes| BASE64_STANDARD.encode(bytes));
        let manifests = rendering.chart().map(|chart| chart.recorded).unwrap_or_default();
        stored_size(&encoded.chain([manifests, workspace.values.to_string()]).collect::<Value>().to_string())
    };
    let share = size(folder, new) * 100 / RELEASE_LIMIT;
    let cause =
        format!("it would take about {share}% of the 1 MiB that Helm can store. Put the CRDs into the image instead");
    (share >= 98 && size(&workspace.original(), old) * 100 / RELEASE_LIMIT < 98)
        .then(|| Finding::new("the release", cause))
}
