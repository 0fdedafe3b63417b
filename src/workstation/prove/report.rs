//! The result of a proof, as text and as JSON.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::{difference::Difference, facts::OldFacts, hooks::Unproven};
use crate::{
    report::text::printable,
    workstation::helm::{Setting, ValueKeys},
};

/// A script is cut after this many lines. The JSON has all of it.
const MOST_COMMAND_LINES: usize = 12;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub is_proven: bool,
    pub differences: Vec<Located>,
    /// The values that had an effect, and have none now.
    pub lost_values: Vec<ValueKeys>,
    pub not_proven: Vec<Unproven>,
    /// The changed templates that no setting has turned on.
    pub never_rendered: Vec<String>,
    /// The objects that the old chart has in no setting.
    pub added: Vec<String>,
    pub settings: SettingCounts,
    /// The new chart's plan in the base setting.
    #[serde(skip)]
    pub plan: serde_json::Value,
    #[serde(skip)]
    pub(super) facts: OldFacts,
}

#[derive(Clone, Serialize)]
pub struct Located {
    #[serde(serialize_with = "as_text")]
    pub setting: Setting,
    #[serde(flatten)]
    pub difference: Difference,
}

#[derive(Default, Serialize)]
pub struct SettingCounts {
    pub compared: usize,
    /// Those that make no sense in the old chart either.
    pub senseless: usize,
    /// Those that `--skip` and `--retired` leave out.
    pub skipped: usize,
}

impl Report {
    /// Each Job is listed once, as it is in the first setting that has it.
    pub(super) fn add_unproven(&mut self, jobs: &[Unproven]) {
        let earlier = self.not_proven.len();
        for job in jobs {
            let name = |job: &Unproven| job.job.split(' ').next().map(str::to_owned);
            let is_the_same = |known: &Unproven| {
                (origin(&known.job) == origin(&job.job) || name(known) == name(job)) && known.events == job.events
            };
            if !self.not_proven[..earlier].iter().any(is_the_same) {
                self.not_proven.push(job.clone());
            }
        }
    }

    pub(super) fn add_objects<'a>(&mut self, objects: impl Iterator<Item = &'a String>) {
        let known: Vec<_> = self.added.iter().map(|object| origin(object).to_owned()).collect();
        self.added.extend(objects.filter(|object| !known.iter().any(|known| known == origin(object))).cloned());
    }

    pub fn text(&self) -> String {
        let is_complete = self.not_proven.is_empty() && self.never_rendered.is_empty();
        let mut lines = vec![match (self.is_proven, is_complete) {
            (true, true) => "NEW does all that OLD did.".into(),
            (true, false) => "No difference was found, but the parts below are not proven.".into(),
            (false, _) => "NEW differs from OLD.".into(),
        }];
        lines.push(self.settings.to_string());
        for found in self.differences.chunk_by(|one, other| one.setting == other.setting) {
            let differences: Vec<_> = found.iter().map(|own| &own.difference).collect();
            section(&mut lines, &format!("With `helm template {}`", found[0].setting), &differences);
        }
        section(
            &mut lines,
            "These values had an effect and have none now. If that is meant, name each with --retired",
            &self.lost_values,
        );
        self.list_unproven(&mut lines);
        section(&mut lines, "These objects are new", &self.added);
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    pub fn list_unproven(&self, lines: &mut Vec<String>) {
        for Unproven { job, events, commands, plan } in &self.not_proven {
            lines.extend([
                String::new(),
                format!("It is not proven that the plan does the work of {job}. Compare the two yourself."),
            ]);
            lines.push(format!("  At {events}, that Job ran:"));
            for command in commands {
                let script = || command.lines().filter(|line| !line.trim().is_empty());
                lines.extend(script().take(MOST_COMMAND_LINES).map(|line| format!("    {line}")));
                lines.extend(script().nth(MOST_COMMAND_LINES).map(|_| "    …".into()));
            }
            lines.push("  The plan has:".into());
            lines.extend(plan.iter().map(|line| format!("    {line}")));
        }
        section(lines, "No setting has turned on these changed templates. Pass --values that do", &self.never_rendered);
    }
}

impl Display for SettingCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "The old and the new chart were compared in {} settings.", self.compared)?;
        if self.senseless > 0 {
            write!(f, " Left out because they make no sense in the old chart either: {}.", self.senseless)?;
        }
        if self.skipped > 0 {
            write!(f, " Left out as asked: {}.", self.skipped)?;
        }
        Ok(())
    }
}

pub fn section(lines: &mut Vec<String>, heading: &str, items: &[impl Display]) {
    if !items.is_empty() {
        lines.extend([String::new(), format!("{heading}:")]);
        lines.extend(items.iter().map(|item| format!("  - {item}")));
    }
}

/// The template in the description of an object.
fn origin(object: &str) -> &str {
    object.split_once(" (").map_or(object, |(_, origin)| origin)
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
