//! Deletes a hook Job with all that only serves it, and keeps its scheduling for the plan's Jobs.

use std::collections::BTreeSet;

use super::{
    assumptions::Assumptions,
    edit::Edit,
    excerpt::Excerpt,
    part::{JobValues, Part},
    survey::Survey,
    tracing_copy::Place,
};
use crate::{
    k8s::view::pod::SCHEDULING,
    workstation::{
        prove::{is_support_kind, needed_only_by},
        template::Layout,
    },
};

/// The places of the objects that only these Jobs need.
pub fn support_of(survey: &Survey, jobs: &BTreeSet<Place>) -> BTreeSet<Place> {
    let mut support = BTreeSet::new();
    let mut needed = BTreeSet::new();
    for (_, chart) in &survey.renderings {
        let own: Vec<_> = chart
            .items
            .iter()
            .filter(|item| Place::of(&item.body).is_some_and(|place| jobs.contains(&place)))
            .collect();
        let orphans: BTreeSet<_> =
            needed_only_by(chart, &own).into_iter().filter_map(|item| Place::of(&item.body)).collect();
        if !own.is_empty() {
            needed.extend(
                chart.items.iter().filter_map(|item| Place::of(&item.body)).filter(|place| !orphans.contains(place)),
            );
        }
        support.extend(orphans);
    }
    support.retain(|place| !needed.contains(place));

    // A policy may be for a kind that only some clusters have. It is theirs if it is a hook in a folder with no other Job.
    let folder = |file: usize| survey.path(file).rsplit_once('/').map_or("", |(folder, _)| folder);
    for own in
        jobs.iter().map(|job| folder(job.file)).filter(|own| !own.ends_with("templates")).collect::<BTreeSet<_>>()
    {
        let mut hooks = Vec::new();
        let mut has_other_job = false;
        for file in survey.source.rendered().filter(|file| folder(*file) == own) {
            let layout = Layout::of(&survey.source.files[file]);
            for document in layout.documents() {
                let kind = layout.scalar(&document.kind);
                let place = Place { file, at: document.kind.span.start };
                has_other_job |= ["Job", "Pod", "CronJob"].contains(&kind) && !jobs.contains(&place);
                hooks.extend(
                    (is_support_kind(kind) && layout.file.slice(&document.span).contains("helm.sh/hook"))
                        .then_some(place),
                );
            }
        }
        if !has_other_job {
            support.extend(hooks);
        }
    }
    support
}

pub fn delete(survey: &Survey, part: &mut Part, objects: &BTreeSet<Place>) -> Result<(), String> {
    for place in objects {
        let (layout, document) = survey.document(*place).ok_or("the source of one of its objects cannot be found")?;
        if !survey.source.subchart_of(place.file).is_local {
            return Err(format!("{} is a dependency's", survey.path(place.file)));
        }
        part.edit(place.file, [Edit::document_removal(layout.file, &document)]);
    }
    Ok(())
}

/// Gives the plan's Jobs the scheduling of these Jobs, and a network policy wherever one of the `support` is such.
pub fn keep_values(
    survey: &Survey,
    assumptions: &Assumptions,
    part: &mut Part,
    jobs: &BTreeSet<Place>,
    support: &BTreeSet<Place>,
) {
    let is_policy = |place: &&Place| {
        survey.document(**place).is_some_and(|(layout, own)| layout.scalar(&own.kind).ends_with("NetworkPolicy"))
    };
    let policies: Vec<_> = support.iter().filter(is_policy).collect();
    part.notes.push(
        "The plan's Jobs run in the release's namespace. They get the old Jobs' scheduling, and take any labels and \
        annotations of their own from the values under hookwright"
            .into(),
    );
    for job in jobs {
        let Some((layout, document)) = survey.document(*job) else { continue };
        let pods = layout.find(&document.fields, &["spec", "template", "spec"]);
        let fields: Vec<_> = pods
            .iter()
            .flat_map(|pod| layout.children(pod))
            .filter(|field| SCHEDULING.contains(&&*field.key))
            .collect();
        let [plain, guarded] = [true, false].map(|is_plain| {
            let mut excerpt = Excerpt::new(survey.source, assumptions);
            excerpt.enter_chart_of(job.file);
            if is_plain {
                excerpt.assume(*job);
            } else {
                excerpt.hold(*job, "");
            }
            for field in &fields {
                excerpt.copy(job.file, field, 0, |_| false);
            }
            let mut conditions = BTreeSet::new();
            for policy in
                policies.iter().filter(|own| conditions.insert(assumptions.headers(survey.source, own.file, own.at)))
            {
                excerpt.line_at(**policy, None, "networkPolicy: {enabled: true}");
            }
            excerpt.finish()
        });
        if !plain.is_empty() {
            part.job_values.push(JobValues { plain, guarded });
        }
    }
}
