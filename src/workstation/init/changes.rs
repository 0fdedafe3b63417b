//! A set of changed files, which takes effect in one step.
//!
//! All of it is first written to a folder that Helm ignores. The dependency then moves into place, which changes nothing
//! that the chart renders. Last, the folder of templates is exchanged for its new version.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{
    failure::{Failure, Result},
    workstation::helm::ChartFiles,
};

pub const OWN_CHART_FOLDER: &str = "charts/hookwright";
/// Helm skips each entry of `charts/` whose name starts with a dot.
const STAGING: &str = "charts/.hookwright-staging";

/// The content of each file before and after, by its path in the chart.
#[derive(Default)]
pub struct Changes(pub BTreeMap<String, Change>);

pub struct Change {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Changes {
    pub fn set(&mut self, path: &str, before: Option<&String>, after: Option<&String>) {
        if before != after {
            self.0.insert(path.into(), Change { before: before.cloned(), after: after.cloned() });
        }
    }

    pub fn applied_to(&self, files: &ChartFiles) -> ChartFiles {
        let mut files = files.clone();
        for (path, change) in &self.0 {
            files.0.remove(path);
            change.after.as_ref().inspect(|text| files.put(path, text));
        }
        files
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        for (path, change) in &self.0 {
            let file = folder.join(path);
            // Helm drops a byte order mark when it loads a file.
            let without_mark = |text: &str| text.trim_start_matches('\u{feff}').to_owned();
            if file.ancestors().take_while(|above| *above != folder).any(Path::is_symlink) {
                let cause = "it is behind a symbolic link, so a change could reach another chart";
                return Err(Failure::refused(file.display(), cause, "put a copy in place of the link, and run again"));
            } else if fs::read_to_string(&file).ok().as_deref().map(without_mark)
                != change.before.as_deref().map(without_mark)
            {
                return Err(Failure::refused(
                    file.display(),
                    "it has changed while `init` ran, or .helmignore hides it",
                    "run again, or move it away",
                ));
            }
        }
        if self.0.is_empty() {
            return Ok(());
        }
        let staging = folder.join(STAGING);
        let mut done = Vec::new();
        let written = self.stage(folder, &staging).and_then(|units| {
            units
                .into_iter()
                .try_for_each(|unit| exchange(&staging.join(&unit), &folder.join(&unit)).map(|()| done.push(unit)))
        });
        let is_consistent =
            written.is_ok() || done.iter().rev().all(|unit| exchange(&folder.join(unit), &staging.join(unit)).is_ok());
        if is_consistent {
            // The second call fails, as it should, if the folder has dependencies.
            let _ = fs::remove_dir_all(&staging).and_then(|()| fs::remove_dir(folder.join("charts")));
        }
        let remedy = if is_consistent {
            "correct that, and run again. The chart is as it was"
        } else {
            "restore the chart from version control, since not every change could be undone"
        };
        written.map_err(|error| Failure::refused(folder.display(), format!("it cannot be written: {error}"), remedy))
    }

    /// Writes the new version of each file or folder that moves as a whole. Returns their paths in the order of the moves.
    fn stage(&self, folder: &Path, staging: &Path) -> io::Result<Vec<PathBuf>> {
        if staging.exists() {
            fs::remove_dir_all(staging)?;
        }
        let units: BTreeSet<_> = self.0.keys().map(|path| unit_of(path)).collect();
        for (_, unit) in units.iter().filter(|(_, unit)| folder.join(unit).exists()) {
            copy_tree(&folder.join(unit), &staging.join(unit))?;
        }
        for (path, change) in &self.0 {
            let file = staging.join(path);
            let parent = file.parent().unwrap_or(staging);
            if let Some(text) = &change.after {
                fs::create_dir_all(parent)?;
                fs::write(&file, text)?;
            } else {
                fs::remove_file(&file)?;
                // This stops, as it should, at the first folder that has other files.
                let _ =
                    parent.ancestors().take_while(|above| !above.ends_with("templates")).try_for_each(fs::remove_dir);
            }
        }
        Ok(units.into_iter().map(|(_, unit)| unit).collect())
    }
}

/// The file or the folder that moves as a whole with this path, and its turn. A switch in `values.yaml` needs the plan.
fn unit_of(path: &str) -> (u8, PathBuf) {
    match path.split_once("templates/") {
        _ if path.starts_with(OWN_CHART_FOLDER) => (1, OWN_CHART_FOLDER.into()),
        Some(("", _)) => (3, "templates".into()),
        Some((subchart, _)) => (4, Path::new(subchart).join("templates")),
        None if path == "values.schema.json" => (0, path.into()),
        None if path == "values.yaml" => (4, path.into()),
        None => (2, path.into()),
    }
}

/// Puts one path in the place of another, and whatever was there in the place of the first.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    if old.symlink_metadata().is_err() {
        return fs::rename(new, old);
    }
    Ok(renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE)?)
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    if from.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)
    } else if from.is_dir() {
        fs::create_dir_all(to)?;
        fs::read_dir(from)?
            .try_for_each(|entry| entry.and_then(|entry| copy_tree(&entry.path(), &to.join(entry.file_name()))))
    } else {
        fs::copy(from, to).map(drop)
    }
}
