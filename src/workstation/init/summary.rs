//! Tells the maintainer what was converted, what was left and why, and what remains to be done.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde::Serialize;
use serde_json::Value;

use super::{
    changes::Changes,
    edits::{self, OWN_CHART_FOLDER},
    leftovers,
    parts::{Choice, Part, PartKind, Take, TemplateSettings},
    proof::Proof,
    survey::{ChartSurvey, twins},
    workspace::ChartCopy,
};
use crate::{
    failure::Result,
    k8s::{Fields, Injector, Namespace, WebhookClient, kinds},
    report::text::printable,
    stored::installed::{PLAN_KEY, is_plan},
    workstation::chart::{admission::EXEMPTION, delivery, rendered::Chart},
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
    to_do: Vec<String>,
    proof: Proof,
}

impl Summary {
    pub(super) fn new(workspace: &ChartCopy, survey: &ChartSurvey, choice: &Choice, proof: Proof) -> Result<Self> {
        let mut summary = Self {
            chart: workspace.name.clone(),
            release: workspace.base.release.clone(),
            namespace: workspace.base.namespace.clone(),
            converted: choice.parts.iter().map(|part| part.description.clone()).collect(),
            left_alone: choice.left.clone(),
            ..Self::default()
        };
        let original =
            survey.observations.first().map(|seen| [&seen.rendering, seen.again.as_ref().unwrap_or(&seen.rendering)]);
        if let Some([result, again]) = proof.result.as_ref().map(<[_; 2]>::each_ref).or(original) {
            summary.describe_result(result.chart()?, &again.chart()?, choice);
        }
        if !choice.parts.is_empty() {
            summary.values = edits::own_values(&choice.parts);
            summary.note_differences(&choice.parts);
            summary.list_tasks(workspace, &choice.parts)?;
        }
        Ok(Self { proof, ..summary })
    }

    fn describe_result(&mut self, mut chart: Chart, again: &Chart, choice: &Choice) {
        let holder = chart.items_of_kind(&kinds::CONFIG_MAP).find(|item| {
            item.body.annotation("helm.sh/hook").is_some()
                && item.is_from_hookwright_chart()
                && item.body["data"].get(PLAN_KEY).is_some()
        });
        let holder = holder.or(chart.items_of_kind(&kinds::CONFIG_MAP).find(|item| is_plan(&item.body)));
        self.plan =
            holder.and_then(|item| serde_json::from_str(item.body["data"][PLAN_KEY].text()).ok()).unwrap_or_default();
        let plans = delivery::plans(&mut chart).unwrap_or_default();
        let injected: BTreeSet<_> =
            plans.iter().flat_map(|rendered| rendered.plan.targets()).map(|target| &target.object).collect();
        self.jobs_not_understood = leftovers::describe_jobs(&chart);
        let mut exempting = Vec::new();
        for (item, twin) in twins(&chart, Some(again)).into_iter().filter(|(item, _)| !item.is_test()) {
            let is_explained = choice.left.iter().any(|reason| reason.contains(&item.origin.to_string()));
            if item.body != twin.body && !is_explained {
                self.left_alone.push(format!("{item}: it still differs at every rendering"));
            } else if !item.clients.is_empty() && !injected.contains(&item.object) && !is_explained {
                let writer =
                    Injector::of(&item.body).map_or("the chart's own program or its user", |injector| injector.name);
                self.left_alone.push(format!("{}: its certificate stays with {writer}", item.object.short_name()));
            }
            exempting.extend(
                item.clients.iter().filter(|client| client.has_match_condition(EXEMPTION)).map(WebhookClient::name),
            );
        }
        if !exempting.is_empty() {
            self.guesses.push(format!(
                "So that they cannot block the Job that injects their CA, these webhooks now skip objects with hookwright's label that are in the release's namespace, or are cluster roles or their bindings: {}",
                exempting.join(", ")
            ));
        }
    }

    fn note_differences(&mut self, parts: &[Part]) {
        let has = |kind| parts.iter().any(|part| part.kind == kind);
        let any = |test: fn(&TemplateSettings) -> bool| parts.iter().flat_map(|part| part.templates.values()).any(test);
        let notes = [
            (
                has(PartKind::TemplatedCrds),
                "The CRDs stay when the release is uninstalled, or when a value turns them off",
            ),
            (
                has(PartKind::CrdFolders),
                "The CRDs under crds/ are now upgraded. Users who pass --skip-crds must also set hookwright.skipCRDs",
            ),
            (
                has(PartKind::Certgen),
                "The values for certgen's image, resources, labels, annotations and RBAC no longer apply. Users set those under hookwright. Keep the Jobs' templates, which the plan reads",
            ),
            (has(PartKind::Generated), "The generated Secrets stay when the release is uninstalled"),
            (
                any(|own| !own.keys.is_empty()),
                "An upgrade fails if the user's password differs from one that was generated, since a database may still need that one",
            ),
            (
                any(|own| own.takes.contains(&Take::Certificates) && own.takes.contains(&Take::Webhooks)),
                "A webhook that has a rendered caBundle goes on rendering the live one, for as long as Helm would otherwise remove it",
            ),
            (
                any(|own| !own.kinds.is_empty()),
                "A stage applies the custom resources that need a CRD or a webhook, and the cleanup Job removes them at uninstall",
            ),
        ];
        self.guesses.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()));
        for (keys, switch) in parts.iter().filter_map(Part::switch) {
            self.guesses.push(format!("The value {keys} is now {}, which has the plan do that work. Any other setting leaves it to the dependency", switch.converted));
        }
    }

    fn list_tasks(&mut self, workspace: &ChartCopy, parts: &[Part]) -> Result<()> {
        let is_new = !edits::has_dependency(workspace);
        let has_lock = workspace.read("Chart.lock")?.or(workspace.read("requirements.lock")?).is_some();
        let tasks = [
            (
                is_new,
                format!("Commit {OWN_CHART_FOLDER} even if Git ignores charts/, or give that dependency a repository"),
            ),
            (is_new && has_lock, "Run `helm dependency update`, which updates the lock file".into()),
            (is_new, "Set hookwright.image to where your users can pull the image".into()),
            (
                !parts.iter().any(|part| part.kind == PartKind::Certgen),
                "Tell users who need tolerations or pull secrets to set those under hookwright too".into(),
            ),
        ];
        self.to_do.extend(tasks.into_iter().filter(|(applies, _)| *applies).map(|(_, task)| task));
        Ok(())
    }

    pub(super) fn list_changes(&mut self, changes: &Changes, is_done: bool) {
        let shown = |path: &String| {
            if path.starts_with(OWN_CHART_FOLDER) { format!("{OWN_CHART_FOLDER}/") } else { path.clone() }
        };
        let paths = |is_kept: bool| {
            let paths =
                changes.0.iter().filter(|(_, content)| content.is_some() == is_kept).map(|(path, _)| shown(path));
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
        let Proof { compared, without_effect, unrenderable, .. } = self.proof;
        let mut lines = if self.converted.is_empty() {
            vec![format!("Nothing in {} is converted.", self.chart)]
        } else {
            let verdict = if self.written.is_empty() {
                "can be converted. Nothing is changed without --write"
            } else {
                "is converted"
            };
            vec![
                format!("The chart {} {verdict}.", self.chart),
                format!(
                    "The old and the new chart were compared in {compared} renderings. Other settings needed no comparison, because they do not change the old chart ({without_effect}) or it does not accept them ({unrenderable})."
                ),
            ]
        };
        section(&mut lines, "The plan takes over", &self.converted);
        section(&mut lines, "These are left as they are", &self.left_alone);
        section(&mut lines, "These Jobs stay. docs/recipes.md may have a plan for each", &self.jobs_not_understood);
        section(&mut lines, "What changes for users", &self.guesses);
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

fn section(lines: &mut Vec<String>, heading: &str, items: &[impl Display]) {
    if !items.is_empty() {
        lines.extend([String::new(), format!("{heading}:")]);
        lines.extend(items.iter().map(|item| format!("  - {item}")));
    }
}
