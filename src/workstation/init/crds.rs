//! Has the plan take over the CRDs: those in templates, and those under `crds/` together with a Job that applied them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    assumptions::Assumptions,
    excerpt::Excerpt,
    jobs,
    part::{Choice, CrdSwitch, DependencyWork, Part, WorkKind},
    survey::{Sighting, Survey},
    tracing_copy::Place,
};
use crate::{
    failure::joined,
    k8s::{Crd, kinds},
    workstation::{
        chart::item::{Item, ItemOrigin},
        prove::{command_of, is_crd_job},
    },
};

/// A Job with one of these words does more than apply CRDs.
const OTHER_WORK: [&str; 11] =
    ["patch", "delete", "label", "annotate", "scale", "rollout", "exec", "get", "curl", "wget", "helm"];

pub fn draft(survey: &Survey, choice: &mut Choice) {
    let mut by_chart = BTreeMap::<_, Vec<_>>::new();
    for crd in survey.sightings().filter(|own| own.item.is(&kinds::CRD) && !own.item.is_test()) {
        if let Some(file) = crd.template {
            by_chart.entry(&survey.source.subchart_of(file).folder).or_default().push((file, crd));
        }
    }
    choice.parts.extend(by_chart.values().filter_map(|crds| templated(survey, crds)));

    let prefix = |own: Sighting| match &own.item.origin {
        ItemOrigin::CrdFolder(file) if own.item.is(&kinds::CRD) => Some(format!("{}crds/", file.prefix())),
        _ => None,
    };
    let folders: BTreeSet<_> = survey.sightings().filter_map(prefix).collect();
    if !folders.is_empty() {
        let mut part = Part::named(format!("the CRDs under {}", joined(folders, ", ")));
        let draft = in_folders(survey, &mut part);
        choice.offer(part, draft);
    }
}

fn templated(survey: &Survey, crds: &[(usize, Sighting)]) -> Option<Part> {
    let templates: BTreeSet<_> = crds.iter().map(|(file, _)| *file).collect();
    let first = *templates.first()?;
    let more = if templates.len() > 1 { format!(" and {} more templates", templates.len() - 1) } else { String::new() };
    let mut part = Part { templates, ..Part::named(format!("the CRDs in {}{more}", survey.path(first))) };
    part.notes.push("The CRDs stay when the release is uninstalled, or when a value turns them off".into());
    if !survey.is_own(first) {
        let objects = crds.iter().map(|(_, crd)| crd.item.object.short_name()).collect();
        return Some(Part { dependency: Some(DependencyWork { file: first, objects, kind: WorkKind::Crds }), ..part });
    }
    // Helm checks each kind before the first hook runs, so a stage applies the resources of these CRDs.
    let defined: BTreeSet<_> =
        crds.iter().filter_map(|(_, crd)| Some(Crd(&crd.item.body).defined_kind()?.resource)).collect();
    for resource in
        survey.sightings().filter(|own| own.item.is_release_object() && defined.iter().any(|kind| own.item.is(kind)))
    {
        stage(survey, &mut part, &resource);
    }
    Some(part)
}

/// Has a stage apply the objects of this one's kind and template.
pub fn stage(survey: &Survey, part: &mut Part, resource: &Sighting) {
    let Some(file) = resource.template.filter(|file| survey.is_own(*file)) else { return };
    let kind = &resource.item.object.resource;
    part.templates.insert(file);
    part.staged_kinds.insert(survey.defined_kinds().into_iter().find(|known| known.is(kind)).unwrap_or(kind.clone()));
    part.notes.push("A stage applies the custom resources that need a CRD or a webhook, and the cleanup Job removes them at uninstall".into());
}

fn in_folders(survey: &Survey, part: &mut Part) -> Result<(), String> {
    let sightings: Vec<_> = survey.sightings().filter(|own| is_crd_job(own.chart, own.item)).collect();
    let Some(job) = sightings.first() else {
        part.crd_folders = Some(CrdSwitch::Expression("true".into()));
        part.notes.push(
            "The CRDs under crds/ are now upgraded. Users who pass --skip-crds must also set hookwright.skipCRDs"
                .into(),
        );
        return Ok(());
    };
    let places: BTreeSet<_> = sightings.iter().map(Sighting::place).collect();
    let (Some(place), 1) = (job.place(), places.len()) else {
        return Err(format!("{} applies CRDs, and is not the only such Job", job.item));
    };
    if sightings.iter().any(|own| does_other_work(own.item)) {
        return Err(format!(
            "{} applies CRDs, and does other work too. Replace it by hand, and then call hookwright.upgradeCRDs",
            job.item
        ));
    }
    part.description = format!("{}, and the Job in {}", part.description, survey.path(place.file));
    let jobs = [place].into();
    let support = jobs::support_of(survey, &jobs);
    jobs::delete(survey, part, &(&jobs | &support))
        .map_err(|cause| format!("{cause}, so turn on that Job, or call hookwright.upgradeCRDs"))?;
    jobs::keep_values(survey, &Assumptions::default(), part, &jobs, &support);
    part.crd_folders = Some(switch_of(survey, place));
    Ok(())
}

fn does_other_work(job: &Item) -> bool {
    let commands = command_of(job);
    let scripts = commands.iter().filter_map(|command| command.split_once(": ")).flat_map(|(_, script)| script.lines());
    scripts
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(str::split_whitespace)
        .any(|word| OTHER_WORK.contains(&word))
}

/// The conditions under which the chart renders the Job.
fn switch_of(survey: &Survey, job: Place) -> CrdSwitch {
    let assumptions = Assumptions::default();
    let mut excerpt = Excerpt::new(survey.source, &assumptions);
    excerpt.enter_chart_of(job.file);
    excerpt.line_at(job, None, "{{- $upgradesCRDs = true }}");
    let statements = excerpt.finish();
    let is_plain = |line: &str| ["{{- if ", "{{- end", "{{- $upgradesCRDs"].iter().any(|start| line.starts_with(start));
    if statements.lines().all(is_plain) {
        CrdSwitch::Expression(
            assumptions.condition_between(survey.source, job.file, 0, job.at).unwrap_or("true".into()),
        )
    } else {
        CrdSwitch::Statements(statements)
    }
}
