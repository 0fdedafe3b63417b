//! A set of changed files, which is written whole or not at all.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::failure::{Failure, Result};

/// The new content of each file, by its path in the chart. A file without content is removed.
#[derive(Default)]
pub struct Changes(pub BTreeMap<String, Option<String>>);

impl Changes {
    pub fn put(&mut self, path: &str, content: impl Into<String>) {
        self.0.insert(path.into(), Some(content.into()));
    }

    /// `original` is the copy of `folder` from which the changes were worked out.
    pub fn write(&self, folder: &Path, original: &Path) -> Result<()> {
        for path in self.0.keys() {
            let file = folder.join(path);
            if file.ancestors().take_while(|above| *above != folder).any(Path::is_symlink) {
                let cause = "it is behind a symbolic link, so a change could reach another chart";
                return Err(Failure::refused(file.display(), cause, "put a copy in place of the link, and run again"));
            } else if fs::read(&file).ok() != fs::read(original.join(path)).ok() {
                return Err(Failure::refused(file.display(), "it has changed while `init` ran", "run again"));
            }
        }
        let mut new_folders = Vec::new();
        let staged = self.stage(folder, &mut new_folders).and_then(|staged| {
            staged.into_iter().try_for_each(|(file, content)| {
                let done = match content {
                    Some(content) => content.persist(&file).map(drop).map_err(|failed| failed.error),
                    None => fs::remove_file(&file),
                };
                done.map_err(|error| (file, error))
            })
        });
        let Err((file, error)) = staged else {
            for (path, _) in self.0.iter().filter(|(_, content)| content.is_none()) {
                // This fails, as it should, if the folder has other files.
                let _ = folder.join(path).parent().map(fs::remove_dir);
            }
            return Ok(());
        };
        let remedy = match self.undo(folder, original, &new_folders) {
            Ok(()) => "correct that, and run again. The chart is as it was",
            Err(_) => "restore the chart from version control, since not every change could be undone",
        };
        Err(Failure::refused(file.display(), format!("it cannot be written: {error}"), remedy))
    }

    /// Writes each new content beside its file, so that a full disk shows before any file has changed.
    fn stage(&self, folder: &Path, new_folders: &mut Vec<PathBuf>) -> Result<Vec<StagedFile>, (PathBuf, io::Error)> {
        let mut stage = |file: &Path, content: &String| {
            let parent = file.parent().unwrap_or(folder);
            new_folders.extend(parent.ancestors().take_while(|above| !above.exists()).map(Path::to_owned));
            fs::create_dir_all(parent)?;
            let mut staged = tempfile::NamedTempFile::new_in(parent)?;
            staged.write_all(content.as_bytes())?;
            let model = file.metadata().or_else(|_| folder.join("Chart.yaml").metadata())?;
            staged.as_file().set_permissions(model.permissions()).map(|()| staged)
        };
        let mut staged = Vec::new();
        for (path, content) in &self.0 {
            let file = folder.join(path);
            let content = content.as_ref().map(|content| stage(&file, content)).transpose();
            staged.push((file.clone(), content.map_err(|error| (file, error))?));
        }
        Ok(staged)
    }

    fn undo(&self, folder: &Path, original: &Path, new_folders: &[PathBuf]) -> io::Result<()> {
        for path in self.0.keys() {
            match (fs::read(original.join(path)).ok(), fs::read(folder.join(path)).ok()) {
                (before, now) if before == now => {}
                (Some(before), _) => fs::write(folder.join(path), before)?,
                (None, _) => fs::remove_file(folder.join(path))?,
            }
        }
        let mut deepest_first: Vec<_> = new_folders.iter().filter(|made| made.exists()).collect();
        deepest_first.sort_by(|one, other| other.cmp(one));
        deepest_first.into_iter().try_for_each(fs::remove_dir)
    }
}

type StagedFile = (PathBuf, Option<tempfile::NamedTempFile>);
