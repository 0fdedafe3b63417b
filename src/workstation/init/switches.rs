//! Finds the value with which a dependency stops rendering a part, since a dependency is never edited.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    certgen,
    part::{Choice, DependencyWork, Switch, WorkKind},
    survey::Survey,
};
use crate::{
    failure::Result,
    k8s::{Fields, kinds},
    workstation::{
        chart::{item::Item, rendered::Chart},
        helm::{ValueKeys, in_parallel},
        prove::annotations,
    },
};

pub fn find(survey: &Survey, choice: &mut Choice) -> Result<()> {
    for mut part in std::mem::take(&mut choice.parts) {
        let Some(work) = part.dependency.clone() else {
            choice.parts.push(part);
            continue;
        };
        let Some(switch) = search(survey, &work)? else {
            choice
                .leave(&part, "that is in a dependency, and no value was found that turns off exactly that much of it");
            continue;
        };
        let jobs = certgen::jobs_by_chart(survey).remove(&*survey.source.subchart_of(work.file).folder);
        let draft = match jobs {
            Some(jobs) if work.kind == WorkKind::Certgen => {
                certgen::write_plan(survey, &mut part, &jobs, Some(&switch))
            }
            _ => Ok(()),
        };
        part.notes.push(format!(
            "The value {} is now {}, which has the plan do that work. Any other setting leaves it to the dependency",
            switch.keys(),
            switch.converted
        ));
        part.switch = Some(switch);
        choice.offer(part, draft);
    }
    Ok(())
}

fn search(survey: &Survey, work: &DependencyWork) -> Result<Option<Switch>> {
    let (base, before) = &survey.renderings[0];
    let objects = |chart: &Chart| -> BTreeSet<_> {
        chart
            .items
            .iter()
            .filter(|item| !item.is_in_crd_folder() && !item.is_test())
            .map(|item| item.object.short_name())
            .collect()
    };
    let remaining = &objects(before) - &work.objects;
    let Some((_, first)) =
        work.objects.intersection(&objects(before)).next().and_then(|object| work.objects.get(object)?.split_once('/'))
    else {
        return Ok(None);
    };

    // In a chart with workloads of its own, a user may have set a boolean already, and would then get what they turned off.
    let mut workloads = survey.sightings().filter(|own| kinds::WORKLOADS.iter().any(|kind| own.item.is(kind)));
    let is_wrapper = !workloads.any(|own| own.template.is_some_and(|file| survey.is_own(file)));
    let dependency = &survey.source.subchart_of(work.file).keys;
    let mut candidates = Vec::new();
    for (keys, original) in ValueKeys::default().leaves(dependency.find(&survey.source.values)) {
        let name = keys.to_string().to_lowercase();
        let converted = match original {
            Value::Bool(is_on)
                if is_wrapper
                    && ["patch", "job", "cert", "secret", "crd", "generate"].iter().any(|word| name.contains(word)) =>
            {
                vec![(!is_on).into()]
            }
            Value::String(text)
                if work.kind == WorkKind::Secrets && text.is_empty() && name.ends_with("existingsecret") =>
            {
                name_expressions(first, &base.release, dependency.last())
            }
            _ => Vec::new(),
        };
        let switch = |converted| Switch {
            dependency: dependency.clone(),
            value: keys.clone(),
            original: original.clone(),
            converted,
        };
        candidates.extend(converted.into_iter().map(switch));
    }
    // A name that is no expression of the release's would be wrong under any other release name, and the proof tries several.
    candidates.sort_by_key(|switch| !switch.converted.is_string());
    let renderer = &survey.baseline.renderer;
    let folder = survey.folder.path();
    let works = |switch: &Switch| {
        let after = renderer.render(folder, &base.with_value(&switch.keys(), switch.converted.clone()))?;
        let is_evaluated =
            |after: &Chart| !switch.converted.is_string() || !after.recorded.contains(switch.converted.text());
        // A checksum of the Secret would go too, and then nothing would restart its pods.
        let keeps_annotations = |after: &Chart| {
            let is_kept = |item: &Item| {
                before.find(&item.object).is_none_or(|old| annotations(&old.body) == annotations(&item.body))
            };
            after.items.iter().filter(|item| item.pod.is_some()).all(is_kept)
        };
        Ok(after.is_ok_and(|after| is_evaluated(&after) && objects(&after) == remaining && keeps_annotations(&after)))
    };
    let results =
        in_parallel(&format!("looking for a value that turns off a part of {dependency}"), &candidates, works)?;
    Ok(candidates.into_iter().zip(results).find(|(_, works)| *works).map(|(switch, _)| switch))
}

/// The ways to write a Secret's name in a value that the dependency passes through `tpl`, the most general first.
fn name_expressions(name: &str, release: &str, chart: &str) -> Vec<Value> {
    let mut expressions = Vec::new();
    if let Some(suffix) = name.strip_prefix(&format!("{release}-{chart}")) {
        let helpers = [format!("{chart}.fullname"), "common.names.fullname".into()];
        expressions.extend(helpers.map(|helper| format!("{{{{ include {helper:?} . }}}}{suffix}")));
    }
    expressions.extend(name.strip_prefix(release).map(|suffix| format!("{{{{ .Release.Name }}}}{suffix}")));
    expressions.into_iter().map(Value::from).collect()
}
