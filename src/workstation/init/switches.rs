//! Finds the value with which a dependency stops rendering a part, since nothing under `charts/` is ever edited.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    helm::in_parallel,
    parts::{Choice, DependencySwitch, Part, PartKind},
    survey::{ChartSurvey, Observation, TemplateContent},
    variant::{USERS_TEXT, ValueKeys},
    workspace::ChartCopy,
};
use crate::{
    failure::Result,
    k8s::{Fields, ObjectRef, kinds},
    workstation::chart::{
        item::{Item, ItemOrigin},
        rendered::Chart,
    },
};

pub fn find(workspace: &ChartCopy, survey: &mut ChartSurvey, choice: &mut Choice) -> Result<()> {
    for mut part in std::mem::take(&mut choice.parts) {
        if part.subcharts.is_empty() {
            choice.parts.push(part);
            continue;
        }
        let Some(switch) = search(workspace, survey, &part)? else {
            choice
                .leave(&part, "that is in a dependency, and no value was found that turns off exactly that much of it");
            continue;
        };
        for settings in part.templates.values_mut() {
            if *settings != super::parts::TemplateSettings::default() {
                settings.switch = Some(switch.clone());
            }
        }
        let leaves =
            ValueKeys::leaves(&workspace.values).into_iter().filter(|(keys, _)| keys.0.starts_with(&part.subcharts));
        let varied = leaves.filter_map(|(keys, value)| {
            let is_password = value.is_string() && keys.0.last()?.to_lowercase().ends_with("password");
            let other = value.as_bool().map(|is_on| Value::from(!is_on)).or(is_password.then(|| USERS_TEXT.into()));
            Some(workspace.base.with(&keys, other?))
        });
        let named = ["nameOverride", "fullnameOverride"].map(|key| {
            workspace.base.with(&ValueKeys([&part.subcharts[..], &[key.into()]].concat()), "overridden".into())
        });
        let earlier = survey.observations.len();
        survey.add(workspace, varied.chain(named).collect())?;
        for added in survey.observations.iter_mut().skip(earlier) {
            added.only_for = Some(part.subcharts.clone());
        }
        choice.parts.push(part);
    }
    Ok(())
}

fn search(workspace: &ChartCopy, survey: &ChartSurvey, part: &Part) -> Result<Option<DependencySwitch>> {
    let Some(Observation { rendering, .. }) = survey.observations.first() else { return Ok(None) };
    let before = rendering.chart()?;
    let is_taken = |item: &&Item| {
        let is_of_kind = match part.kind {
            PartKind::Generated => item.is(&kinds::SECRET),
            PartKind::TemplatedCrds => item.is(&kinds::CRD),
            PartKind::Certgen | PartKind::CrdFolders => true,
        };
        is_of_kind && part.taken().any(|(path, _)| item.origin == ItemOrigin::Template(path.clone()))
    };
    let objects = |chart: &Chart| -> BTreeSet<ObjectRef> {
        chart
            .items
            .iter()
            .filter(|item| !item.is_in_crd_folder() && !item.is_test())
            .map(|item| item.object.clone())
            .collect()
    };
    let taken: BTreeSet<_> = before.items.iter().filter(is_taken).map(|item| item.object.clone()).collect();
    let (remaining, Some(first)) = (&objects(&before) - &taken, taken.first()) else { return Ok(None) };

    // In a chart with workloads of its own, a user may have set a boolean already, and would then get what they turned off.
    let is_wrapper = survey
        .templates
        .iter()
        .all(|(path, facts)| path.starts_with("charts/") || !facts.has(TemplateContent::Workload));
    let mut candidates = Vec::new();
    for (keys, value) in ValueKeys::leaves(ValueKeys(part.subcharts.clone()).find(&workspace.values)) {
        let name = keys.to_string().to_lowercase();
        let mut offer = |converted: Value| {
            candidates.push(DependencySwitch { value: keys.clone(), original: value.clone(), converted });
        };
        if is_wrapper && let Some(is_on) = value.as_bool() {
            if ["patch", "job", "cert", "secret", "crd", "generate"].iter().any(|word| name.contains(word)) {
                offer((!is_on).into());
            }
        } else if part.kind == PartKind::Generated && value.as_str() == Some("") && name.ends_with("existingsecret") {
            name_expressions(&first.name, &workspace.base.release, &part.subcharts)
                .into_iter()
                .map(Value::from)
                .for_each(offer);
        }
    }
    // A name that is no expression of the release's would be wrong under any other release name, and the proof tries several.
    candidates.sort_by_key(|switch| !switch.converted.is_string());
    let works = |switch: &DependencySwitch| {
        let variant =
            workspace.base.with(&ValueKeys([&part.subcharts[..], &switch.value.0].concat()), switch.converted.clone());
        let Ok(after) = workspace.render_original(&variant)? else { return Ok(false) };
        let is_evaluated =
            !switch.converted.is_string() || !after.pieces().any(|piece| piece.contains(switch.converted.text()));
        Ok(is_evaluated && after.chart().is_ok_and(|after| objects(&after) == remaining))
    };
    let activity = format!("looking for a value that turns off {}", part.description);
    let results = in_parallel(&activity, &candidates, works, |works| *works)?;
    Ok(candidates.into_iter().zip(results).find(|(_, works)| *works).map(|(switch, _)| switch))
}

/// The ways to write a Secret's name in a value that the dependency passes through `tpl`, the most general first.
fn name_expressions(name: &str, release: &str, subcharts: &[String]) -> Vec<String> {
    let chart = subcharts.last().map_or("", String::as_str);
    let mut expressions = Vec::new();
    if let Some(suffix) = name.strip_prefix(&format!("{release}-{chart}")) {
        let helpers = [format!("{chart}.fullname"), "common.names.fullname".into()];
        expressions.extend(helpers.map(|helper| format!("{{{{ include {helper:?} . }}}}{suffix}")));
    }
    expressions.extend(name.strip_prefix(release).map(|suffix| format!("{{{{ .Release.Name }}}}{suffix}")));
    expressions
}
