//! Where an input file is, before it is read.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Source, listing, text::TextReader, yaml};
use crate::failure::{Failure, Result};

const EMBEDDED_CRDS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded_crds.rs"));
const PIECE_BYTES: usize = 2 << 20;

#[derive(derive_more::Display)]
pub enum Location {
    #[display("{}", _0.display())]
    File(PathBuf),
    #[display("embedded {_0}")]
    Embedded(&'static str, &'static [u8]),
    /// A file that a rendered chart mounts into a Job, with its content.
    #[display("{}", _0.display())]
    Mounted(PathBuf, Arc<[u8]>),
}

impl Location {
    pub fn embedded_crds() -> impl Iterator<Item = Self> {
        EMBEDDED_CRDS.iter().map(|(name, bytes)| Self::Embedded(name, bytes))
    }

    /// The manifests in a folder. There is at least one.
    pub fn in_folder(folder: &Path) -> Result<Vec<Self>> {
        let fail = |cause| Failure::usage(folder.display(), cause, "correct the path");
        match listing::manifests_in(folder).map_err(|error| fail(format!("cannot be read: {error}")))? {
            files if files.is_empty() => Err(fail("the folder holds no .yaml, .yml or .json file".into())),
            files => Ok(files.into_iter().map(Self::File).collect()),
        }
    }

    pub fn read(&self) -> Result<Source> {
        Ok(Source::new(&self.to_string(), self.open()?.whole()?, 0))
    }

    /// Visits the file in pieces of whole documents. Each piece is freed before the next is read.
    pub fn for_each_piece(&self, mut visit: impl FnMut(&Source) -> Result<()>) -> Result<()> {
        let name = self.to_string();
        let mut reader = self.open()?;
        loop {
            let offset = reader.lines_read;
            match reader.piece(PIECE_BYTES)? {
                text if text.is_empty() => return Ok(()),
                text => visit(&Source::new(&name, text, offset))?,
            }
        }
    }

    /// Reads the file if parsing it is sure to take little memory. Any other file can still be read afterwards.
    pub fn read_if_small(&self) -> Result<Option<Source>> {
        if matches!(self, Self::File(path) if !path.is_file()) {
            return Ok(None);
        }
        let text = self.open()?.whole_if_within(PIECE_BYTES)?;
        Ok(text.filter(|text| yaml::has_few_nodes(text)).map(|text| Source::new(&self.to_string(), text, 0)))
    }

    fn open(&self) -> Result<TextReader<'_>> {
        let name = self.to_string();
        match self {
            Self::Embedded(_, bytes) => TextReader::new(&name, *bytes),
            Self::Mounted(_, bytes) => TextReader::new(&name, &**bytes),
            Self::File(path) => {
                let file = File::open(path)
                    .map_err(|error| Failure::usage(&name, format!("cannot be read: {error}"), "correct the path"))?;
                TextReader::new(&name, file)
            }
        }
    }
}
