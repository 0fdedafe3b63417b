//! Finds what a conversion has left out of date: values, rows of a README, unit tests and files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::changes::Changes;
use crate::{
    failure::{Result, joined},
    workstation::{
        helm::ValueKeys,
        prove::Baseline,
        template::{ChartSource, Reading},
    },
};

/// The folders in which helm-unittest and its like look for tests, and in which charts keep their expected output.
const TEST_FOLDERS: [&str; 5] = ["tests", "test", "unittests", "unittest", "examples"];
const DEEPEST_FOLDER: usize = 6;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stale {
    pub values: Vec<ValueKeys>,
    /// Each README, with the numbers of its lines that have such a value, or that have CRDs applied by hand.
    pub readme_rows: Vec<String>,
    pub unit_tests: Vec<String>,
    /// The chart's files that no template reads any more.
    pub files: Vec<String>,
}

impl Stale {
    /// `lost` are the values that the proof has seen lose their effect.
    pub fn find(
        folder: &Path,
        baseline: &Baseline,
        changes: &Changes,
        lost: &[ValueKeys],
        upgrades_crds: bool,
    ) -> Result<Self> {
        let files = changes.applied_to(&baseline.files);
        let new = ChartSource::of(&files)?;
        let is_edited = |path: &str| changes.0.contains_key(path);
        let kept: Vec<_> = new.rendered().flat_map(|file| Reading::of(&new, file).mentions).collect();
        let is_read = |keys: &ValueKeys| kept.iter().any(|own| own.may_read(keys));

        // A value that only decided what to do with the result of a `lookup` has had no effect that the proof could see.
        let old = &baseline.source;
        let edited = old
            .rendered()
            .filter(|file| old.reachable_from(*file).iter().any(|scope| is_edited(&old.files[scope.file].path)));
        let mentioned = edited.flat_map(|file| Reading::of(old, file).mentions).map(|own| own.keys);
        let unread: BTreeSet<_> = mentioned
            .filter(|keys| !keys.find(&old.values).is_null() && !is_read(keys))
            .chain(lost.iter().cloned())
            .collect();
        // A map that has nothing else stands for its parts.
        let widened = unread.iter().map(|keys| {
            let maps = (1..keys.0.len()).map(|length| ValueKeys(keys.0[..length].into()));
            maps.into_iter()
                .find(|map| !is_read(map) && old.subcharts.iter().all(|own| own.keys != *map) && map.last() != "global")
                .unwrap_or(keys.clone())
        });
        let values: Vec<_> = widened.collect::<BTreeSet<_>>().into_iter().collect();

        let gone: Vec<_> = changes
            .0
            .iter()
            .filter(|(_, change)| change.before.is_some() && change.after.is_none())
            .filter_map(|(path, _)| path.split_once("templates/"))
            .map(|(_, path)| path)
            .collect();
        let is_stale_test = |file: &PathBuf| {
            let text = fs::read_to_string(file).unwrap_or_default();
            let names_template = |path: &&str| {
                text.split(|c: char| c.is_whitespace() || "\"'[],".contains(c))
                    .any(|word| word == *path || word.ends_with(&format!("/{path}")))
            };
            gone.iter().any(names_template)
                || values.iter().any(|keys| keys.0.len() > 1 && text.contains(&keys.to_string()))
        };
        let tests = TEST_FOLDERS.iter().flat_map(|name| files_below(&folder.join(name), 0)).filter(is_stale_test);
        let is_named = |source: &ChartSource, path: &str| {
            path.rsplit_once('/')
                .is_some_and(|(_, name)| source.files.iter().any(|file| file.text.contains(&format!("/{name}\""))))
        };
        let unused =
            files.0.keys().filter(|path| !path.contains("templates/") && is_named(old, path) && !is_named(&new, path));
        Ok(Self {
            readme_rows: readme_rows(folder, &values, upgrades_crds),
            unit_tests: tests.map(|file| file.strip_prefix(folder).unwrap_or(&file).display().to_string()).collect(),
            files: unused.cloned().collect(),
            values,
        })
    }
}

fn readme_rows(folder: &Path, values: &[ValueKeys], upgrades_crds: bool) -> Vec<String> {
    let has_stale_value = |line: &str| {
        let mut words = line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        words.any(|word| {
            values.iter().any(|keys| ValueKeys::parse(word).is_within(keys) && (keys.0.len() > 1 || line.contains('|')))
        })
    };
    let has_crds_applied_by_hand = |line: &str| {
        let line = line.to_lowercase();
        upgrades_crds
            && line.contains("crd")
            && ["kubectl apply", "manual", "by hand"].iter().any(|way| line.contains(way))
    };
    let rows = |name: &str| {
        let text = fs::read_to_string(folder.join(name)).ok()?;
        let numbers: Vec<_> = text
            .lines()
            .enumerate()
            .filter(|(_, line)| has_stale_value(line) || has_crds_applied_by_hand(line))
            .map(|(index, _)| index + 1)
            .collect();
        let runs = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => joined(run, ""),
        });
        (!numbers.is_empty()).then(|| format!("{name}, lines {}", joined(runs, ", ")))
    };
    ["README.md", "README.md.gotmpl"].into_iter().filter_map(rows).collect()
}

fn files_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !path.is_symlink());
    let mut files: Vec<_> = paths
        .flat_map(
            |path| if path.is_dir() && depth < DEEPEST_FOLDER { files_below(&path, depth + 1) } else { vec![path] },
        )
        .collect();
    files.sort();
    files
}
