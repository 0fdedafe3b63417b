//! Finds the files of CRDs in what `helm template --include-crds` or `helm show crds` has printed.

use std::collections::BTreeSet;

use super::{
    item::{ChartFile, ItemOrigin},
    origins::Origins,
};
use crate::{
    input::Source,
    k8s::{edition::ChartVersion, kinds},
    plan::CrdFile,
};

/// From a whole rendering, this returns only the files under `crds/`, because Helm itself upgrades a templated CRD.
pub fn crd_files(printed: Source) -> Vec<CrdFile> {
    let printed = printed.without_pull_notice();
    let Some(mut rendering) = Rendering::of(&printed) else { return vec![(printed.into_separate_manifests(), None)] };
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
    /// The values of the label in which charts state their name and version, as `NAME-VERSION`.
    chart_labels: BTreeSet<String>,
}

impl Rendering {
    /// Returns `None` unless this is a whole rendering.
    fn of(printed: &Source) -> Option<Self> {
        let (mut origins, mut rendering, mut has_other_templates) = (Origins::default(), Self::default(), false);
        for part in printed.parts() {
            match (origins.next(part.text), rendering.files.last_mut()) {
                (Some(ItemOrigin::CrdFolder(file)), Some((last, text))) if file == last => text.push_str(part.text),
                (Some(ItemOrigin::CrdFolder(file)), _) => {
                    let (_, text) = part.text.split_once("# Source: ")?.1.split_once('\n')?;
                    rendering.files.push((file.clone(), text.into()));
                }
                (Some(_), _) => {
                    has_other_templates |= part.has_content() && !is_usual_in_crd_folder(part.text);
                    rendering.chart_labels.extend(part.text.lines().filter_map(chart_label));
                }
                (None, _) if part.has_content() => return None,
                (None, _) => {}
            }
        }
        rendering.name = origins.chart?.into();
        // A file under `crds/` may itself come from `helm template`, and `helm show crds` then prints that run's comments.
        (has_other_templates || !rendering.files.is_empty()).then_some(rendering)
    }

    /// The innermost chart around the file that states exactly one version. A subchart of CRDs often states none.
    fn chart_of(&self, file: &ChartFile) -> Option<ChartVersion> {
        let path: Vec<_> = std::iter::once(&self.name).chain(&file.subcharts).map(String::as_str).collect();
        (0..path.len()).rev().find_map(|depth| {
            let versions =
                self.chart_labels.iter().filter_map(|label| label.strip_prefix(path[depth])?.strip_prefix('-'));
            let mut versions =
                versions.filter(|text| text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()));
            let version = versions.next().filter(|_| versions.next().is_none())?.into();
            Some(ChartVersion { name: path[..=depth].join("/"), version })
        })
    }
}

fn chart_label(line: &str) -> Option<String> {
    let (key, value) = line.trim().split_once(": ")?;
    ["helm.sh/chart", "chart"].contains(&key.trim_matches('"')).then(|| value.trim_matches(['"', '\'', ',']).into())
}

fn is_usual_in_crd_folder(text: &str) -> bool {
    [&*kinds::CRD.kind, "ValidatingAdmissionPolicy"].iter().any(|kind| {
        text.lines()
            .any(|line| line.trim_start().trim_start_matches(['{', '"']).starts_with("kind") && line.contains(kind))
    })
}
