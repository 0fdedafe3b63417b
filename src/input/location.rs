//! Where an input file is, before it is read.

use std::{fs::File, path::PathBuf, sync::Arc};

use super::Source;
use crate::failure::{Failure, Result};

const EMBEDDED_CRDS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded_crds.rs"));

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

    pub fn read(&self) -> Result<Source> {
        let name = self.to_string();
        match self {
            Self::Embedded(_, bytes) => Source::read(&name, *bytes),
            Self::Mounted(_, bytes) => Source::read(&name, &**bytes),
            Self::File(path) => {
                let file = File::open(path)
                    .map_err(|error| Failure::usage(&name, format!("cannot be read: {error}"), "correct the path"))?;
                Source::read(&name, file)
            }
        }
    }
}
