//! The files of a chart and of its dependencies, in memory.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{program, setting::ValueKeys};
use crate::{
    failure::{Failure, Result},
    input::Source,
    k8s::Fields,
};

/// The content of each file, by its path in the chart. Every dependency is a folder under `charts/`.
#[derive(Clone, Default)]
pub struct ChartFiles(pub BTreeMap<String, Arc<[u8]>>);

/// A copy of a chart on disk, which goes with this value.
pub struct ChartFolder(TempDir);

/// The chart itself, or one of its dependencies at any depth.
#[derive(Clone)]
pub struct Subchart {
    /// The start of its files' paths, such as `charts/db/`. It is empty for the chart itself.
    pub folder: String,
    /// The place of its values among the chart's. Each key is a dependency's alias or name.
    pub keys: ValueKeys,
    /// The values that turn it and its parents on.
    pub conditions: Vec<ValueKeys>,
    /// Whether its parent lists it without a repository, so that its folder is the only copy.
    pub is_local: bool,
    pub is_hookwright: bool,
}

impl ChartFiles {
    /// Loads a folder or a package. Helm itself decides which of a folder's files belong to the chart.
    pub fn load(path: &Path) -> Result<Self> {
        let unreadable = |error: io::Error| {
            Failure::usage(
                path.display(),
                format!("it cannot be read as a chart: {error}"),
                "name a chart's folder or package",
            )
        };
        let unpacked = if path.is_dir() { None } else { Some(Self::unpack(path).map_err(unreadable)?.write()?) };
        let folder = unpacked.as_ref().map_or(path, ChartFolder::path);
        if !folder.join("Chart.yaml").is_file() {
            return Err(Failure::usage(path.display(), "it has no Chart.yaml", "name the chart's own folder"));
        }
        let scratch = TempDir::new().map_err(|error| no_room(&error))?;
        if let Err(error) = program::package(folder, scratch.path())? {
            let remedy = "if the chart lacks its dependencies, run `helm dependency build`";
            return Err(Failure::usage(path.display(), format!("Helm cannot load it: {error}"), remedy));
        }
        let package = fs::read_dir(scratch.path())
            .and_then(|mut files| files.next().unwrap_or(Err(io::ErrorKind::NotFound.into())));
        package.and_then(|package| Self::unpack(&package.path())).map_err(unreadable)
    }

    fn unpack(package: &Path) -> io::Result<Self> {
        let mut files = Self::default();
        for entry in tar::Archive::new(GzDecoder::new(File::open(package)?)).entries()? {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let (Some((_, path)), true) = (name.split_once('/'), entry.header().entry_type().is_file()) else {
                continue;
            };
            if path.split('/').any(|part| ["", ".."].contains(&part)) {
                return Err(io::Error::other(format!("its file {name} is outside the chart's folder")));
            }
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.0.insert(path.into(), content.into());
        }
        Ok(files)
    }

    /// Writes a copy from which Helm cannot be led to fetch anything.
    pub fn write(&self) -> Result<ChartFolder> {
        let write = || {
            let folder = TempDir::new()?;
            for (path, content) in &self.0 {
                let file: PathBuf = folder.path().join(path);
                file.parent().map(fs::create_dir_all).transpose()?;
                match serde_json::from_slice(if path.ends_with("values.schema.json") { content } else { &[] }) {
                    Ok(schema) => fs::write(file, without_remote_parts(schema).to_string())?,
                    Err(_) => fs::write(file, content)?,
                }
            }
            Ok(ChartFolder(folder))
        };
        write().map_err(|error| no_room(&error))
    }

    pub fn put(&mut self, path: &str, text: &str) {
        self.0.insert(path.into(), text.as_bytes().into());
    }

    /// A YAML file's first document, or an empty map.
    pub fn document(&self, path: &str) -> Result<Value> {
        Source::read(path, self.0.get(path).map_or(&[][..], |content| content))?.first_document()
    }

    /// The chart itself comes first, and each dependency after its parent. One with several aliases is listed for each.
    pub fn subcharts(&self) -> Result<Vec<Subchart>> {
        let top = Subchart {
            folder: String::new(),
            keys: ValueKeys::default(),
            conditions: Vec::new(),
            is_local: true,
            is_hookwright: false,
        };
        let mut found = vec![top];
        let mut done = 0;
        while let Some(parent) = found.get(done).cloned() {
            let mut listed = Vec::new();
            for file in ["Chart.yaml", "requirements.yaml"] {
                listed.extend_from_slice(self.document(&format!("{}{file}", parent.folder))?["dependencies"].items());
            }
            let start = format!("{}charts/", parent.folder);
            let names = self.0.keys().filter_map(|path| path.strip_prefix(&start)?.strip_suffix("/Chart.yaml"));
            for name in names.filter(|name| !name.contains('/')) {
                let mut entries: Vec<_> = listed.iter().filter(|entry| entry["name"] == name).collect();
                if entries.is_empty() {
                    entries.push(&Value::Null);
                }
                found.extend(entries.into_iter().map(|entry| parent.child(name, entry)));
            }
            done += 1;
        }
        Ok(found)
    }

    /// The default values, with those of every dependency.
    pub fn values(&self, subcharts: &[Subchart]) -> Result<Value> {
        let mut values = json!({});
        for subchart in subcharts.iter().rev() {
            let mut own = self.document(&format!("{}values.yaml", subchart.folder))?;
            let mut placed = json!({});
            if let Some(global) = own.unset(&["global"]).filter(Value::is_object) {
                placed["global"] = global;
            }
            json_patch::merge(placed.at(&subchart.keys.as_strs()), &own);
            json_patch::merge(&mut values, &placed);
        }
        Ok(values)
    }
}

impl Subchart {
    /// `entry` is from this chart's list of dependencies, or null.
    fn child(&self, name: &str, entry: &Value) -> Self {
        let condition = entry["condition"].as_str().and_then(|paths| paths.split(',').next()).map(ValueKeys::parse);
        let condition = condition.map(|ValueKeys(keys)| ValueKeys([&self.keys.0[..], &keys].concat()));
        Self {
            folder: format!("{}charts/{name}/", self.folder),
            keys: self.keys.join(entry["alias"].as_str().unwrap_or(name)),
            conditions: self.conditions.iter().cloned().chain(condition).collect(),
            is_local: self.is_local && entry.is_object() && entry["repository"].text().is_empty(),
            is_hookwright: name == "hookwright",
        }
    }
}

impl ChartFolder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// Helm would download the target of a `$ref`, and a `$schema` that it does not know. Without those, the schema admits more.
fn without_remote_parts(schema: Value) -> Value {
    let is_remote = |key: &str, value: &Value| match (key, value.as_str()) {
        ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
        ("$schema", Some(dialect)) => {
            !dialect.split_once("://").is_some_and(|(_, rest)| rest.starts_with("json-schema.org/draft"))
        }
        _ => false,
    };
    match schema {
        Value::Object(map) => {
            let local = map.into_iter().filter(|(key, value)| !is_remote(key, value));
            local.map(|(key, value)| (key, without_remote_parts(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_remote_parts).collect(),
        other => other,
    }
}

fn no_room(error: &io::Error) -> Failure {
    Failure::refused("a temporary folder", format!("it cannot be written: {error}"), "check that TMPDIR has room")
}
