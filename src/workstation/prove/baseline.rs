//! The old chart, and the setting on which all others build.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{change::with_small_crds, sense};
use crate::{
    failure::{Failure, Result},
    input::Source,
    k8s::{Fields, Namespace},
    workstation::{
        helm::{Assignments, ChartFiles, Renderer, Setting, ValueKeys},
        template::ChartSource,
    },
};

/// A shorter text would also hide words that have nothing to do with it.
const SHORTEST_SECRET: usize = 4;

pub struct Baseline {
    pub name: String,
    pub files: ChartFiles,
    pub source: ChartSource,
    /// The first setting that makes sense: the default values, or else a file of values.
    pub base: Setting,
    /// One setting for each `--values` file.
    pub given: Vec<Setting>,
    /// One setting for each file under `ci/`.
    pub examples: Vec<Setting>,
    pub renderer: Renderer,
    /// The values that look like passwords, which no report may show.
    secrets: Vec<String>,
}

impl Baseline {
    pub fn open(path: &Path, values: &[PathBuf], namespace: Option<&Namespace>) -> Result<Self> {
        let mut secrets = Vec::new();
        for file in values {
            secrets.extend(passwords_in(&read_values(file)?));
        }
        let files = ChartFiles::load(path)?;
        let source = ChartSource::of(&files)?;
        let examples = fs::read_dir(path.join("ci")).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut examples: Vec<_> = examples.filter(|file| file.extension().is_some_and(|end| end == "yaml")).collect();
        examples.sort();
        secrets
            .extend(examples.iter().filter_map(|file| read_values(file).ok()).flat_map(|values| passwords_in(&values)));
        secrets.extend(passwords_in(&source.values));

        let base = Setting {
            release: "release-name".into(),
            namespace: namespace.cloned().unwrap_or_default(),
            file: None,
            assignments: Assignments::new(),
            is_upgrade: false,
        };
        let with_file = |file: &PathBuf| Setting { file: Some(file.clone()), ..base.clone() };
        let mut baseline = Self {
            name: files.document("Chart.yaml")?["name"].text().into(),
            given: values.iter().map(with_file).collect(),
            examples: examples.iter().map(with_file).collect(),
            renderer: Renderer::default(),
            base,
            files,
            source,
            secrets,
        };
        baseline.choose_base(path)?;
        Ok(baseline)
    }

    fn choose_base(&mut self, path: &Path) -> Result<()> {
        let folder = with_small_crds(&self.files, &self.files).write()?;
        let failure = |setting: &Setting, cause: &str| {
            let cause = format!("`helm template {setting}` fails: {}", self.redacted(cause));
            Failure::usage(path.display(), cause, "if the chart needs values, pass --values")
        };
        for setting in &self.given {
            self.renderer.render(folder.path(), setting)?.map_err(|error| failure(setting, &error.0))?;
        }
        let mut first_failure = None;
        let candidates = [&self.base].into_iter().chain(&self.given).chain(&self.examples);
        // A chart's names may leave room for only a short release name.
        let candidates =
            candidates.flat_map(|setting| [setting.clone(), Setting { release: "x".into(), ..setting.clone() }]);
        for setting in candidates.collect::<Vec<_>>() {
            let rendered = self.renderer.render(folder.path(), &setting)?;
            if let Some(cause) = rendered.map_or_else(|error| Some(error.0), |chart| sense::nonsense(&chart)) {
                first_failure.get_or_insert(failure(&setting, &cause));
                continue;
            }
            for other in self.given.iter_mut().chain(&mut self.examples) {
                other.release.clone_from(&setting.release);
            }
            self.base = setting;
            self.source.values = self.values_with_base(self.source.values.clone())?;
            return Ok(());
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// A chart's default values, with those of the base setting's file.
    pub fn values_with_base(&self, mut defaults: Value) -> Result<Value> {
        if let Some(file) = &self.base.file {
            json_patch::merge(&mut defaults, &read_values(file)?);
        }
        Ok(defaults)
    }

    /// The values on which a setting's assignments build.
    pub fn values_of(&self, setting: &Setting) -> Cow<'_, Value> {
        let mut values = Cow::Borrowed(&self.source.values);
        if setting.file != self.base.file
            && let Some(Ok(own)) = setting.file.as_deref().map(read_values)
        {
            json_patch::merge(values.to_mut(), &own);
        }
        values
    }

    pub fn redacted(&self, text: &str) -> String {
        redacted(text, self.secrets.iter().map(String::as_str))
    }
}

pub fn redacted<'a>(text: &str, secrets: impl Iterator<Item = &'a str>) -> String {
    secrets
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .fold(text.into(), |text, secret| text.replace(secret, "***"))
}

fn read_values(file: &Path) -> Result<Value> {
    let unreadable = |error| {
        Failure::usage(file.display(), format!("this file of values cannot be read: {error}"), "correct the path")
    };
    Source::read(&file.display().to_string(), fs::File::open(file).map_err(unreadable)?)?.first_document()
}

fn passwords_in(values: &Value) -> Vec<String> {
    let is_secret = |keys: &ValueKeys| {
        let name = keys.last().to_lowercase();
        let is_a_name = name == "key" || name.contains("existing") || name.ends_with("topologykey");
        !is_a_name && ["password", "pass", "token", "secret", "key"].iter().any(|end| name.ends_with(end))
    };
    let leaves = ValueKeys::default().leaves(values).into_iter().filter(|(keys, _)| is_secret(keys));
    leaves.filter_map(|(_, value)| value.as_str().map(Into::into)).collect()
}
