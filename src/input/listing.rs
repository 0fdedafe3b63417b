//! Which files of a folder are manifests. The build script shares this file.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

/// The manifests under `folder`, sorted by name. A file that several links lead to is listed once.
///
/// Hidden entries are ignored, such as the `..data` folders of a mounted ConfigMap.
pub fn manifests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    visit(folder, &mut BTreeSet::from([folder.canonicalize()?]), &mut found)?;
    Ok(found)
}

fn visit(folder: &Path, seen: &mut BTreeSet<PathBuf>, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_folder = path.is_dir();
        if name.starts_with('.') || !(is_folder || is_manifest(&name)) {
            continue;
        }
        // A dangling link is listed, so that reading it fails under its own name.
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            continue;
        }
        if is_folder {
            visit(&path, seen, found)?;
        } else {
            found.push(path);
        }
    }
    Ok(())
}

pub fn is_manifest(name: &str) -> bool {
    let unpacked = name.strip_suffix(".gz").or(name.strip_suffix(".bz2")).unwrap_or(name);
    matches!(unpacked.rsplit_once('.'), Some((stem, "yaml" | "yml" | "json")) if stem != "kustomization")
}
