//! Tells the maintainer what was converted, what was left and why, and what remains to be done.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::Serialize;
use serde_json::Value;

use super::{
    advice, assembly,
    changes::{Changes, OWN_CHART_FOLDER},
    part::Choice,
    plan_template::{self, PLAN_TEMPLATE},
    stale::Stale,
    survey::Survey,
};
use crate::{
    failure::Result,
    k8s::Namespace,
    report::text::printable,
    workstation::{
        prove::{Report, section},
        template::Layout,
    },
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    chart: String,
    release: String,
    namespace: Namespace,
    /// The plan that the converted chart renders by default.
    plan: Value,
    values: Value,
    /// The text of the plan's template.
    template: String,
    converted: Vec<String>,
    /// The files that `--write` would remove or change. Once it has done so, they are under `removed` and `written`.
    remove: Vec<String>,
    edit: BTreeMap<String, Vec<&'static str>>,
    removed: Vec<String>,
    written: Vec<String>,
    jobs_not_understood: Vec<String>,
    left_alone: Vec<String>,
    /// What behaves differently after the conversion.
    guesses: Vec<String>,
    stale: Stale,
    to_do: Vec<String>,
    proof: Report,
}

impl Summary {
    pub(super) fn new(
        folder: &Path,
        survey: &Survey,
        choice: &Choice,
        changes: &Changes,
        mut proof: Report,
    ) -> Result<Self> {
        let baseline = survey.baseline;
        let mut summary = Self {
            chart: baseline.name.clone(),
            release: baseline.base.release.clone(),
            namespace: baseline.base.namespace.clone(),
            plan: proof.plan.clone(),
            values: plan_template::own_values(&choice.parts),
            template: changes.0.get(PLAN_TEMPLATE).and_then(|change| change.after.clone()).unwrap_or_default(),
            converted: choice.parts.iter().map(|part| part.description.clone()).collect(),
            left_alone: choice.left.iter().cloned().chain(unreached(survey, choice)).collect(),
            jobs_not_understood: advice::remaining_jobs(survey, &choice.parts),
            ..Self::default()
        };
        for note in choice.parts.iter().flat_map(|part| &part.notes) {
            if !summary.guesses.contains(note) {
                summary.guesses.push(note.clone());
            }
        }
        if !choice.parts.is_empty() {
            let upgrades_crds = choice.parts.iter().any(|part| part.crd_folders.is_some());
            summary.stale = Stale::find(folder, baseline, changes, &proof.lost_values, upgrades_crds)?;
            let is_new = !assembly::has_dependency(baseline);
            let has_lock = ["Chart.lock", "requirements.lock"].iter().any(|file| folder.join(file).exists());
            summary.guesses.extend(
                is_new.then(|| "The chart needs Kubernetes 1.29 or later, whatever its kubeVersion says".into()),
            );
            let schema = if folder.join("values.schema.json").exists() { ", also from values.schema.json" } else { "" };
            let tasks = [
                (
                    is_new,
                    format!(
                        "Commit {OWN_CHART_FOLDER} even if Git ignores charts/, or give that dependency a repository"
                    ),
                ),
                (is_new && has_lock, "Run `helm dependency update`, which updates the lock file".into()),
                (is_new, "Set hookwright.image to where your users can pull the image".into()),
                (
                    !summary.template.contains("tolerations"),
                    "Tell users who need tolerations or pull secrets to set those under hookwright".into(),
                ),
                (
                    !summary.stale.values.is_empty(),
                    format!(
                        "Remove what is stale{schema}. Users now set the Jobs' image, resources and RBAC under hookwright"
                    ),
                ),
                (
                    true,
                    "Reread the README, and the comments in values.yaml and in the written templates. They may still \
                    describe the old way"
                        .into(),
                ),
            ];
            summary.to_do.extend(tasks.into_iter().filter(|(applies, _)| *applies).map(|(_, task)| task));
        }
        // The lost values are listed as stale, so only the differences decide here.
        proof.is_proven = proof.differences.is_empty();
        Ok(Self { proof, ..summary })
    }

    pub(super) fn list_changes(&mut self, changes: &Changes, is_done: bool) {
        let shown = |path: &String| {
            if path.starts_with(OWN_CHART_FOLDER) { format!("{OWN_CHART_FOLDER}/") } else { path.clone() }
        };
        let paths = |is_kept: bool| {
            let paths =
                changes.0.iter().filter(|(_, change)| change.after.is_some() == is_kept).map(|(path, _)| shown(path));
            Vec::from_iter(paths.collect::<BTreeSet<_>>())
        };
        if is_done {
            self.written = paths(true);
            self.removed = paths(false);
        } else {
            self.edit = paths(true).into_iter().map(|path| (path, vec!["`init --write` writes this"])).collect();
            self.remove = paths(false);
        }
    }

    pub fn text(&self) -> String {
        let mut lines = match (self.converted.is_empty(), self.written.is_empty()) {
            (true, _) => vec![format!("Nothing in {} is converted.", self.chart)],
            (_, true) => vec![
                format!("The chart {} can be converted. Nothing is changed without --write.", self.chart),
                self.proof.settings.to_string(),
            ],
            (_, false) => vec![format!("The chart {} is converted.", self.chart), self.proof.settings.to_string()],
        };
        section(&mut lines, "The plan takes over", &self.converted);
        section(&mut lines, "These are left as they are", &self.left_alone);
        section(&mut lines, "These Jobs stay. The recipes are in docs/recipes.md", &self.jobs_not_understood);
        self.proof.list_unproven(&mut lines);
        section(&mut lines, "What changes for users", &self.guesses);
        section(&mut lines, "These values have no effect any more", &self.stale.values);
        section(
            &mut lines,
            "These are stale too",
            &[&self.stale.readme_rows[..], &self.stale.unit_tests, &self.stale.files].concat(),
        );
        section(&mut lines, "These files were written", &self.written);
        section(&mut lines, "These files were removed", &self.removed);
        if !self.edit.is_empty() {
            lines.extend([
                String::new(),
                format!("With --write, {} files are written and {} are removed.", self.edit.len(), self.remove.len()),
            ]);
        }
        if !self.written.is_empty() {
            section(&mut lines, "To do", &self.to_do);
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// The chart's own templates with a Secret and a call that generates something, in which no rendering has shown the result.
fn unreached<'a>(survey: &'a Survey, choice: &'a Choice) -> impl Iterator<Item = String> + 'a {
    let source = survey.source;
    let is_unexplained = move |file: &usize| {
        let layout = Layout::of(&source.files[*file]);
        let has_secret = layout.documents().iter().any(|document| layout.scalar(&document.kind) == "Secret");
        let generates =
            || source.reachable_from(*file).iter().any(|scope| survey.generators.iter().any(|own| own.scope == *scope));
        let mut descriptions = choice.parts.iter().map(|part| &part.description).chain(&choice.left);
        survey.is_own(*file) && has_secret && generates() && !descriptions.any(|text| text.contains(survey.path(*file)))
    };
    let reason =
        "it may generate a Secret, but no rendering had the generated value as it is. Pass --values that turn it on";
    source.rendered().filter(is_unexplained).map(move |file| format!("{}: {reason}", survey.path(file)))
}
