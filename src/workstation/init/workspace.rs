//! A temporary copy of the chart, so that nothing in the chart's own folder changes until the proof has passed.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    changes::Changes,
    helm::{ChartRendering, HelmError, Renderer},
    source::{ChartSource, TemplateFile},
    variant::Variant,
    yaml_edit,
};
use crate::{
    failure::{Failure, Result},
    k8s::{Fields, Namespace},
};

pub const PLAN_TEMPLATE: &str = "templates/hookwright.yaml";
/// Prints the values with the dependencies' defaults, and the names of the files that .helmignore lets through.
const PROBE: &str = r#"{{- $files := list }}{{ range $path, $_ := .Files }}{{ $files = append $files $path }}{{ end }}
{{ dict "apiVersion" "v1" "kind" "Probe" "values" .Values "files" $files | toJson }}"#;
/// Symbolic links are followed, as Helm follows them, so a loop must end somewhere.
const DEEPEST_FOLDER: usize = 32;

pub struct ChartCopy {
    scratch: TempDir,
    pub renderer: Renderer,
    pub name: String,
    /// The content of Chart.yaml, with the dependencies from requirements.yaml if the chart has that file.
    pub metadata: Value,
    pub source: ChartSource,
    /// The first variant that renders: the default values, or else a file of values.
    pub base: Variant,
    /// One variant for each `--values` file and for each file under `ci/`.
    pub value_files: Vec<Variant>,
    /// The values of the base variant, with those of the dependencies.
    pub values: Value,
    /// The files beside the templates that Helm stores in a release.
    pub files: Vec<String>,
}

impl ChartCopy {
    pub fn open(folder: &Path, values: &[PathBuf], namespace: Option<&Namespace>) -> Result<Self> {
        if !folder.join("Chart.yaml").is_file() {
            return Err(Failure::usage(folder.display(), "it has no Chart.yaml", "name the chart's own folder"));
        } else if folder.join(PLAN_TEMPLATE).symlink_metadata().is_ok() {
            let remedy =
                "if the chart has a plan already, check that with `hookwright validate`. Or move the file away";
            return Err(Failure::usage(
                folder.join(PLAN_TEMPLATE).display(),
                "it exists, and is not overwritten",
                remedy,
            ));
        } else if let Some(file) = values.iter().find(|file| !file.is_file()) {
            return Err(Failure::usage(file.display(), "there is no such file of values", "correct the path"));
        }
        let scratch = TempDir::new().map_err(|error| cannot_copy(folder, &error))?;
        let original = scratch.path().join("original");
        copy_folder(folder, &original, 0).map_err(|error| cannot_copy(folder, &error))?;

        let in_ci = files_below(&folder.join("ci"))
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "yaml"));
        let variant = |file| Variant::new(namespace.cloned().unwrap_or_default(), file);
        let value_files: Vec<_> = values.iter().cloned().chain(in_ci).map(|file| variant(Some(file))).collect();
        let templates = files_below(&original.join("templates")).into_iter().filter_map(|file| {
            let path = file.strip_prefix(&original).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
            Some(TemplateFile::parse(path, fs::read_to_string(&file).ok()?))
        });
        let mut copy = Self {
            source: ChartSource(templates.collect()),
            base: variant(None),
            renderer: Renderer::default(),
            name: String::new(),
            metadata: Value::Null,
            values: Value::Null,
            files: Vec::new(),
            scratch,
            value_files,
        };
        copy.probe(folder, values.len())?;
        for file in ["Chart.yaml", "requirements.yaml"] {
            let content = yaml_edit::parse(file, &copy.read(file)?.unwrap_or_default())?;
            json_patch::merge(&mut copy.metadata, &content);
        }
        copy.name = copy.metadata["name"].text().into();
        Ok(copy)
    }

    /// Chooses the base variant, and reads its values. Each of the first `given` files of values must render.
    fn probe(&mut self, folder: &Path, given: usize) -> Result<()> {
        let mut changes = Changes::default();
        changes.put(PLAN_TEMPLATE, PROBE);
        let chart = self.changed(&changes)?;
        let mut found = None;
        let mut first_error = None;
        for (index, variant) in [&self.base].into_iter().chain(&self.value_files).enumerate() {
            if found.is_some() && index > given {
                break;
            }
            let without_crds = Variant { has_crd_folders: false, ..variant.clone() };
            match self.renderer.render_with(
                &chart,
                &without_crds,
                &variant.values(),
                &["--show-only", PLAN_TEMPLATE],
            )? {
                Ok(rendering) => found = found.or(Some((variant.clone(), rendering))),
                Err(error) if (1..=given).contains(&index) => return Err(does_not_render(folder, variant, &error)),
                Err(error) => first_error = first_error.or(Some(does_not_render(folder, variant, &error))),
            }
        }
        let Some((base, rendering)) = found else { return first_error.map_or(Ok(()), Err) };
        if let Some(probe) = rendering.chart()?.items.first() {
            self.values = probe.body["values"].clone();
            self.files = probe.body["files"].items().iter().map(|path| path.text().into()).collect();
        }
        self.base = base;
        Ok(())
    }

    pub fn original(&self) -> PathBuf {
        self.scratch.path().join("original")
    }

    pub fn render_original(&self, variant: &Variant) -> Result<Result<ChartRendering, HelmError>> {
        self.renderer.render(&self.original(), variant, &variant.values())
    }

    /// The text of one of the chart's files, if the chart has that file.
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.original().join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read
                .map(Some)
                .map_err(|error| Failure::usage(path, format!("cannot be read: {error}"), "save it as UTF-8")),
        }
    }

    /// Makes a copy with these changes, in place of the last such copy, and returns its folder.
    pub fn changed(&self, changes: &Changes) -> Result<PathBuf> {
        let folder = self.scratch.path().join("changed");
        let removed = if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) };
        removed
            .and_then(|()| copy_folder(&self.original(), &folder, 0))
            .map_err(|error| cannot_copy(&folder, &error))?;
        changes.write(&folder, &self.original())?;
        Ok(folder)
    }

    pub fn dependencies(&self) -> &[Value] {
        self.metadata["dependencies"].items()
    }
}

fn does_not_render(folder: &Path, variant: &Variant, error: &HelmError) -> Failure {
    let remedy = "if the chart lacks its dependencies, run `helm dependency build`. If it needs values, pass --values";
    Failure::usage(folder.display(), format!("{variant} fails: {error}"), remedy)
}

fn cannot_copy(folder: &Path, error: &io::Error) -> Failure {
    let cause = format!("it cannot be copied to a temporary folder: {error}");
    Failure::refused(folder.display(), cause, "check its files, and that TMPDIR has room")
}

fn copy_folder(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if depth == DEEPEST_FOLDER {
            return Err(io::Error::other(format!("{} is nested too deeply", path.display())));
        } else if path.is_dir() && name != ".git" {
            copy_folder(&path, &to.join(name), depth + 1)?;
        } else if path.is_file() {
            fs::write(to.join(name), fs::read(&path)?)?;
        }
    }
    Ok(())
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
