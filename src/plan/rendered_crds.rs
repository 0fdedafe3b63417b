//! Finds the files of CRDs in what `helm template --include-crds` or `helm show crds` has printed.

use std::collections::BTreeSet;

use super::CrdFile;
use crate::{
    input::{ChartFile, FileOrigin, Origins, Source},
    k8s::{edition::ChartVersion, kinds},
};

/// From a whole rendering, this returns only the files under `crds/`, because Helm itself upgrades a templated CRD.
pub fn crd_files_in(printed: Source, is_piped: bool) -> Vec<CrdFile> {
    let printed = printed.without_pull_notice();
    let Some(mut rendering) = Rendering::of(&printed, is_piped) else {
        return vec![(printed.into_separate_manifests(), None)];
    };
    for (template, _) in &rendering.crd_templates {
        tracing::info!("{template} is a template, so its CRD is left to Helm");
    }
    let files = std::mem::take(&mut rendering.files);
    let located = |(file, text): (ChartFile, String)| {
        let source = Source::of_text(&(file.prefix() + &file.path), text);
        (source.into_separate_manifests(), rendering.chart_of(&file))
    };
    files.into_iter().map(located).collect()
}

#[derive(Default)]
struct Rendering {
    name: String,
    /// Each file under `crds/`, with its text.
    files: Vec<(ChartFile, String)>,
    /// The path and the text of each document of a template that is a CRD.
    crd_templates: Vec<(String, String)>,
    /// The values of the label in which charts state their name and version, as `NAME-VERSION`.
    chart_labels: BTreeSet<String>,
}

impl Rendering {
    /// Returns `None` unless this is a whole rendering.
    fn of(printed: &Source, is_piped: bool) -> Option<Self> {
        let mut origins = Origins::default();
        let mut rendering = Self::default();
        let mut has_other_templates = false;
        let mut last_text = "";
        for part in printed.parts() {
            match origins.next(part.text) {
                Some(FileOrigin::CrdFolder(file)) => rendering.add_to_file(file, part.text)?,
                Some(FileOrigin::Template(template)) => {
                    if has_kind(part.text, &kinds::CRD.kind) {
                        rendering.crd_templates.push((template.clone(), part.text.into()));
                    } else {
                        // Gateway API ships an admission policy with its CRDs.
                        has_other_templates |= part.has_content() && !has_kind(part.text, "ValidatingAdmissionPolicy");
                    }
                    rendering.chart_labels.extend(part.text.lines().filter_map(chart_label));
                }
                None if part.has_content() => return None,
                None => {}
            }
            last_text = part.text;
        }
        rendering.name = origins.chart?.into();
        // A file of CRDs may itself come from `helm template`, and then has that run's comments. `helm show crds` ends
        // with a blank line, and a rendering of nothing but templated CRDs does not.
        let is_straight_from_helm = is_piped && last_text.lines().next_back().is_some_and(|line| !line.is_empty());
        (has_other_templates || !rendering.files.is_empty() || is_straight_from_helm).then_some(rendering)
    }

    fn add_to_file(&mut self, file: &ChartFile, part: &str) -> Option<()> {
        if let Some((last, text)) = self.files.last_mut() {
            // Helm prints no template before a file under `crds/`, so any such comment was part of the last file.
            text.extend(self.crd_templates.drain(..).map(|(_, text)| text));
            if last == file {
                text.push_str(part);
                return Some(());
            }
        }
        let (_, text) = part.split_once("# Source: ")?.1.split_once('\n')?;
        self.files.push((file.clone(), text.into()));
        Some(())
    }

    /// The innermost chart around the file that states exactly one version. A subchart of CRDs often states none.
    fn chart_of(&self, file: &ChartFile) -> Option<ChartVersion> {
        let path: Vec<_> = std::iter::once(&self.name).chain(&file.subcharts).map(String::as_str).collect();
        (0..path.len()).rev().find_map(|depth| {
            let versions =
                self.chart_labels.iter().filter_map(|label| label.strip_prefix(path[depth])?.strip_prefix('-'));
            let mut versions =
                versions.filter(|text| text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()));
            let (Some(version), None) = (versions.next(), versions.next()) else { return None };
            Some(ChartVersion { name: path[..=depth].join("/"), version: version.into() })
        })
    }
}

fn chart_label(line: &str) -> Option<String> {
    let (key, value) = line.trim().split_once(": ")?;
    ["helm.sh/chart", "chart"].contains(&key.trim_matches('"')).then(|| value.trim_matches(['"', '\'', ',']).into())
}

/// Reads the text alone, since a template of no interest here need not even be valid YAML.
fn has_kind(text: &str, kind: &str) -> bool {
    let is_key = |before: &str| before.trim_end_matches(['"', '\'', ' ', ':']).ends_with("kind");
    text.match_indices(kind).any(|(at, _)| is_key(text.split_at(at).0))
}
