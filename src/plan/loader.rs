//! Reads the files that a plan names.

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::Value;

use super::body::Compact;
use crate::{
    failure::{Failure, Result},
    input::{Folder, Location, Place, Source, each_object},
    warning::Warning,
};

/// The limit for all of a plan's files together, as compact JSON. Ten copies of the Prometheus CRDs are 25 MB.
const MAX_TOTAL_MIB: usize = 64;
/// Each object takes about 2 kB of memory, however small the object is.
const MAX_OBJECTS: usize = 50_000;

/// Reads a plan's files, enforces their total size, and checks that no object is defined twice.
pub struct Loader<'a> {
    folder: &'a Folder,
    is_partial: AtomicBool,
    bytes: AtomicUsize,
    names: Mutex<BTreeSet<String>>,
}

impl<'a> Loader<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self { folder, is_partial: AtomicBool::default(), bytes: AtomicUsize::default(), names: Mutex::default() }
    }

    /// The files at a path, without those that are already in `seen`.
    pub fn files(&self, path: &Path, seen: &mut BTreeSet<PathBuf>, place: &Place) -> Result<Vec<Location>> {
        let files = self.folder.expand(path, seen, place)?;
        if files.is_none() {
            self.is_partial.store(true, Ordering::Relaxed);
            place.warn(
                Warning::PartialView,
                format!("{} is not among the chart's files, so what it holds is left out here", path.display()),
            );
        }
        Ok(files.unwrap_or_default())
    }

    /// The exact content of one file. This is `None` if only a Job's pod has that file.
    pub fn bytes(&self, path: &Path, place: &Place) -> Result<Option<Vec<u8>>> {
        self.folder.bytes(path, place)
    }

    /// Whether some path could not be read here, because it exists only in a Job's image or volume.
    pub fn is_partial(&self) -> bool {
        self.is_partial.load(Ordering::Relaxed)
    }

    pub fn check_not_defined_twice(&self, object: impl Display, place: &Place) -> Result<()> {
        let mut names = self.names.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if names.len() == MAX_OBJECTS {
            return Err(place.fail(format!("the plan is past the limit of {MAX_OBJECTS} objects"), "split the plan"));
        }
        if names.insert(object.to_string()) {
            return Ok(());
        }
        Err(place.fail(format!("{object} is in the plan twice"), "remove or rename one of the two"))
    }

    pub fn add_to_total_size(&self, body: &Compact, place: &Place) -> Result<()> {
        let length = body.text().len();
        if self.bytes.fetch_add(length, Ordering::Relaxed) + length <= MAX_TOTAL_MIB << 20 {
            return Ok(());
        }
        Err(place.fail(format!("the plan is past the limit of {MAX_TOTAL_MIB} MiB of manifests"), "split the plan"))
    }

    /// Calls `make` for each object in `files`, and returns the results grouped by file.
    ///
    /// Parsing YAML dominates a run with no changes, so two threads share the small files. The other files are read
    /// afterwards and one at a time, because each may take much of the Job's memory.
    pub fn read<T: Send>(files: &[Location], make: impl Fn(Value, &Place) -> Result<T> + Sync) -> Result<Vec<Vec<T>>> {
        let parse = |source: &Source, objects: &mut Vec<T>| {
            source.for_each_document(|document, place| {
                each_object(document, &place, &mut |object, place| make(object, place).map(|made| objects.push(made)))
            })
        };
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(file) = files.get(index) else { return done };
                let mut objects = Vec::new();
                let small = file.read_if_small().transpose();
                let result = small.map(|source| parse(&source?, &mut objects).map(|()| objects));
                if let Some(Err(_)) = result {
                    next.store(files.len(), Ordering::Relaxed);
                }
                done.push((index, result));
            }
        };
        let mut results = thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(crate::PARSER_STACK);
            let helper = (files.len() > 3).then(|| builder.spawn_scoped(scope, work).ok()).flatten();
            let mut results = work();
            if let Some(helper) = helper {
                results.extend(helper.join().map_err(|_| Failure::usage("the plan", "a parser died", "report it"))?);
            }
            Ok::<_, Failure>(results)
        })?;
        results.sort_by_key(|(index, _)| *index);
        let read_large = |file: &Location| {
            let mut objects = Vec::new();
            file.for_each_piece(|piece| parse(piece, &mut objects)).map(|()| objects)
        };
        results.into_iter().map(|(index, small)| small.unwrap_or_else(|| read_large(&files[index]))).collect()
    }
}
