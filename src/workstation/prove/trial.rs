//! Renders both charts in one setting, and compares the two.

use std::collections::{BTreeSet, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    baseline::Baseline,
    comparison::{self, Comparison},
    difference::Difference,
    hooks,
    release::Release,
    sense,
};
use crate::{
    failure::Result,
    plan::lint::{Problem, Severity},
    workstation::{
        chart::{
            delivery::RenderedPlan,
            item::{ItemOrigin, without_origin},
            rendered::Chart,
        },
        helm::{ChartFiles, ChartFolder, HelmError, Setting},
        lint::{self, RELEASE_LIMIT, stored_size},
    },
};

/// A chart on disk, whole or as a slice.
pub struct Candidate {
    folder: ChartFolder,
    may_be_random: bool,
    /// The files that Helm stores with a release, if this is the whole chart.
    stored_files: Option<Value>,
}

/// The old chart and the new one.
pub struct Candidates<'a> {
    pub baseline: &'a Baseline,
    pub charts: [Candidate; 2],
}

pub enum Trial {
    /// The setting makes no sense in the old chart either.
    Senseless,
    Compared(Box<Findings>),
}

pub struct Findings {
    pub comparison: Comparison,
    pub old: Outline,
    /// The templates from which either chart has rendered an object.
    pub templates: BTreeSet<String>,
    pub has_crd_job: bool,
    /// The new chart's first plan, as it is written.
    pub plan: Value,
    /// The new chart has no fingerprint if it does not render.
    pub new_fingerprint: Option<u64>,
}

/// As much of a rendering as shows whether a value has changed it.
pub struct Outline {
    /// The kind and name of each object.
    pub objects: BTreeSet<String>,
    pub fingerprint: u64,
}

impl Outline {
    fn of(release: &Release) -> Self {
        let objects = release.twins().iter().map(|(item, _)| item.object.short_name()).collect();
        Self { objects, fingerprint: release.fingerprint() }
    }
}

impl Trial {
    pub fn findings(&self) -> Option<&Findings> {
        if let Self::Compared(findings) = self { Some(findings) } else { None }
    }
}

impl Candidate {
    pub fn slice(files: &ChartFiles, may_be_random: bool) -> Result<Self> {
        Ok(Self { folder: files.write()?, may_be_random, stored_files: None })
    }

    pub fn whole(files: &ChartFiles, may_be_random: bool) -> Result<Self> {
        let own = files.0.iter().filter(|(path, _)| !path.starts_with("charts/") && *path != "values.yaml");
        let stored = own
            .map(|(_, content)| Value::from(BASE64_STANDARD.encode(content)))
            .chain([files.document("values.yaml")?]);
        Ok(Self { stored_files: Some(stored.collect()), ..Self::slice(files, may_be_random)? })
    }

    /// Returns `None` if the setting makes no sense in this chart.
    pub fn outline(&self, baseline: &Baseline, setting: &Setting) -> Result<Option<Outline>> {
        Ok(self.render_old(baseline, setting)?.as_ref().map(Outline::of))
    }

    fn render_old(&self, baseline: &Baseline, setting: &Setting) -> Result<Option<Release>> {
        let render = || Ok(baseline.renderer.render(self.folder.path(), setting)?.ok());
        let Some(first) = render()?.filter(|chart| sense::nonsense(chart).is_none()) else { return Ok(None) };
        let again: Result<_> = if self.may_be_random { render() } else { Ok(None) };
        Ok(Release::new(first, again?).ok())
    }

    /// A rendering that has no text but those of the old chart's has generated nothing, and needs no second one.
    fn render_new(
        &self,
        baseline: &Baseline,
        setting: &Setting,
        old: Option<&Release>,
    ) -> Result<Result<Release, HelmError>> {
        let render = || baseline.renderer.render(self.folder.path(), setting);
        let first = match render()? {
            Ok(first) => first,
            Err(error) => return Ok(Err(error)),
        };
        let may_be_random =
            self.may_be_random && old.is_none_or(|old| !scalars(&first).is_subset(&scalars(&old.chart)));
        let again = if may_be_random { render()?.ok() } else { None };
        Ok(Release::new(first, again).map_err(HelmError::from))
    }
}

impl Candidates<'_> {
    pub fn try_setting(&self, setting: &Setting) -> Result<Trial> {
        let [old_chart, new_chart] = &self.charts;
        let Some(old) = old_chart.render_old(self.baseline, setting)? else { return Ok(Trial::Senseless) };
        let new = new_chart.render_new(self.baseline, setting, Some(&old))?;
        let mut comparison = match &new {
            Ok(new) => comparison::compare(&old, new, setting.is_upgrade),
            Err(error) => {
                let failure =
                    Difference::new("NEW", "", format!("it does not render: {}", self.baseline.redacted(&error.0)));
                Comparison { differences: vec![failure], ..Comparison::default() }
            }
        };
        if let Ok(new) = &new
            && new_chart.stored_files.is_some()
        {
            comparison.differences.extend(new_errors(&old, new)?);
            if *setting == self.baseline.base {
                comparison.differences.extend(self.check_size(&old, new));
            }
        }
        for text in comparison.unproven.iter_mut().flat_map(|job| job.commands.iter_mut().chain(&mut job.plan)) {
            *text = self.baseline.redacted(text);
        }
        let origins = [&old].into_iter().chain(&new).flat_map(|release| &release.chart.items).map(|item| &item.origin);
        Ok(Trial::Compared(Box::new(Findings {
            comparison,
            old: Outline::of(&old),
            templates: origins
                .filter(|origin| matches!(origin, ItemOrigin::Template(_)))
                .map(ToString::to_string)
                .collect(),
            has_crd_job: old.chart.items.iter().any(|item| hooks::is_crd_job(&old.chart, item)),
            plan: new.iter().flat_map(|new| &new.plans).map(|own| own.document.clone()).next().unwrap_or_default(),
            new_fingerprint: new.ok().map(|new| new.fingerprint()),
        })))
    }

    pub fn new_fingerprint(&self, setting: &Setting) -> Result<Option<u64>> {
        Ok(self.charts[1].render_new(self.baseline, setting, None)?.ok().map(|new| new.fingerprint()))
    }

    /// Helm stores a release with the chart's own files in one Secret. A chart that was too large before is not our concern.
    fn check_size(&self, old: &Release, new: &Release) -> Option<Difference> {
        let share = |chart: &Candidate, release: &Release| {
            stored_size(&serde_json::json!([chart.stored_files, release.chart.recorded]).to_string()) * 100
                / RELEASE_LIMIT
        };
        let new_share = share(&self.charts[1], new);
        let cause = format!(
            "it would take about {new_share}% of the 1 MiB that Helm can store. Put the CRDs into the image instead"
        );
        (new_share >= 98 && share(&self.charts[0], old) < 98).then(|| Difference::new("the release", "", cause))
    }
}

/// Each text and number in the objects that are not hookwright's own.
fn scalars(chart: &Chart) -> HashSet<&Value> {
    let mut due: Vec<_> =
        chart.items.iter().filter(|item| !item.is_from_hookwright_chart()).map(|item| &item.body.0).collect();
    let mut found = HashSet::new();
    while let Some(value) = due.pop() {
        match value {
            Value::Array(items) => due.extend(items),
            Value::Object(map) => due.extend(map.values()),
            scalar => drop(found.insert(scalar)),
        }
    }
    found
}

/// The errors that `validate` finds in the new chart, and not in the old one.
fn new_errors(old: &Release, new: &Release) -> Result<Vec<Difference>> {
    let mut errors = lint::check(&new.chart, &new.plans);
    errors.retain(|problem| problem.severity == Severity::Error);
    if !errors.is_empty() {
        let empty = [RenderedPlan::without_work(&old.chart)?];
        let earlier = lint::check(&old.chart, if old.plans.is_empty() { &empty } else { &old.plans });
        // An old chart without a plan has "nobody injects its caBundle" for every webhook, which must not hide a new error.
        let is_like = |known: &Problem, error: &Problem| {
            without_origin(&known.object) == without_origin(&error.object) && known.remedy == error.remedy
        };
        errors.retain(|error| !earlier.iter().any(|known| is_like(known, error)));
    }
    Ok(errors
        .into_iter()
        .map(|error| Difference::new(error.object, "", format!("`validate` fails: {}", error.cause)))
        .collect())
}
