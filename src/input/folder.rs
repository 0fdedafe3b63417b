//! Resolves the paths in a plan, either on the disk or among the files that a rendered chart mounts.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Location, Place, listing};
use crate::failure::Result;

const CORRECT_THE_PATH: &str = "correct the path; a relative one starts from the plan's folder";

pub type Files = BTreeMap<PathBuf, Arc<[u8]>>;

pub enum Folder {
    /// A folder, and those of its files that have been read and checked already. Any other path is read from the disk.
    Disk(PathBuf, Files),
    /// A folder of a Job's pod, and the files that a rendered chart mounts in that pod. The disk is never read.
    Mounted(PathBuf, Files),
}

impl Folder {
    pub fn current() -> Self {
        Self::Disk(PathBuf::new(), Files::new())
    }

    /// The content of a file that is to fit into a Secret. Returns `None` if the chart mounts nothing there.
    pub fn bytes(&self, path: &Path, place: &Place) -> Result<Option<Vec<u8>>> {
        const MOST_BYTES: u64 = 1 << 20;
        let (path, mut bytes) = match self {
            Self::Mounted(base, files) => return Ok(files.get(&base.join(path)).map(|bytes| bytes.to_vec())),
            Self::Disk(base, files) if let Some(bytes) = files.get(&base.join(path)) => {
                return Ok(Some(bytes.to_vec()));
            }
            Self::Disk(base, _) => (base.join(path), Vec::new()),
        };
        match File::open(&path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 <= MOST_BYTES => Ok(Some(bytes)),
            Ok(_) => Err(place.fail(format!("{} is more than a Secret can hold", path.display()), "correct the path")),
            // The path is not quoted, in case a password was put there by mistake.
            Err(error) => Err(place.fail(format!("the file cannot be read: {error}"), CORRECT_THE_PATH)),
        }
    }

    /// The file at `path`, or the manifests in the folder at `path`, without the files that are already in `seen`.
    ///
    /// Returns `None` if the chart mounts nothing there, so that the path must be in the Job's image or in a volume.
    pub fn expand(&self, path: &Path, seen: &mut BTreeSet<PathBuf>, place: &Place) -> Result<Option<Vec<Location>>> {
        match self {
            Self::Disk(base, files) if !files.keys().any(|file| is_listed(file, &base.join(path))) => {
                on_disk(&base.join(path), seen, place).map(Some)
            }
            Self::Disk(base, files) | Self::Mounted(base, files) => {
                let path = base.join(path);
                let found: Vec<_> = files.iter().filter(|(file, _)| is_listed(file, &path)).collect();
                if found.is_empty() {
                    return Ok(None);
                }
                let fresh = found.into_iter().filter(|(file, _)| seen.insert((*file).clone()));
                let location = |(file, bytes): (&PathBuf, &Arc<[u8]>)| {
                    Location::Mounted(file.strip_prefix(base).unwrap_or(file).to_owned(), bytes.clone())
                };
                Ok(Some(fresh.map(location).collect()))
            }
        }
    }
}

fn on_disk(path: &Path, seen: &mut BTreeSet<PathBuf>, place: &Place) -> Result<Vec<Location>> {
    let unreadable =
        |cause: &dyn fmt::Display| place.fail(format!("cannot read {}: {cause}", path.display()), CORRECT_THE_PATH);
    let files = if path.metadata().map_err(|error| unreadable(&error))?.is_dir() {
        listing::manifests_in(path).map_err(|error| unreadable(&error))?
    } else {
        vec![path.to_owned()]
    };
    if files.is_empty() {
        return Err(unreadable(&"the folder holds no .yaml, .yml or .json file"));
    }
    let fresh = files.into_iter().filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(fresh.map(Location::File).collect())
}

/// Whether a mounted file is the one at `path`, or one that a listing of the folder there would have.
fn is_listed(file: &Path, path: &Path) -> bool {
    let Ok(below) = file.strip_prefix(path) else { return false };
    let names: Vec<_> = below.iter().map(|name| name.to_string_lossy().to_lowercase()).collect();
    names.last().is_none_or(|name| listing::is_manifest(name)) && !names.iter().any(|name| name.starts_with('.'))
}
