//! Reads plans and manifests in the forms that people save them in, within stated limits.

mod folder;
mod listing;
mod place;
mod text;
mod tree;
mod yaml;

use std::{
    fmt,
    fs::File,
    io::Read,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

pub use folder::{Files, Folder};
pub use place::{Place, Step, has_helm_expression};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::failure::{Failure, Result};

const EMBEDDED_CRDS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded_crds.rs"));

/// Where some input is, before it is read.
pub enum Location {
    File(PathBuf),
    Embedded(&'static str, &'static [u8]),
    /// A file that a rendered chart delivers.
    Held(PathBuf, Arc<[u8]>),
}

impl Location {
    pub fn embedded_crds() -> impl Iterator<Item = Self> {
        EMBEDDED_CRDS.iter().map(|(name, bytes)| Self::Embedded(name, bytes))
    }

    pub fn read(&self) -> Result<Source> {
        let name = self.to_string();
        match self {
            Self::Embedded(_, bytes) => Source::read(&name, *bytes),
            Self::Held(_, bytes) => Source::read(&name, &**bytes),
            Self::File(path) => {
                let file = File::open(path)
                    .map_err(|error| Failure::usage(&name, format!("cannot be read: {error}"), "correct the path"))?;
                Source::read(&name, file)
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::Held(path, _) => path.display().fmt(f),
            Self::Embedded(name, _) => write!(f, "embedded {name}"),
        }
    }
}

/// The text of one file, and its name for messages.
pub struct Source {
    name: String,
    text: String,
    /// How many lines of the file come before this text. Other lines are counted from its start.
    offset: u64,
    /// Each document, after the number of lines before its part. Built only when a message needs a line.
    outline: OnceLock<Vec<(u64, place::Outline)>>,
}

impl Source {
    pub fn read(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self { name: name.into(), text: text::read(name, reader)?, offset: 0, outline: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text in runs of whole documents, so that each run can be freed once its manifests have been made.
    pub fn into_pieces(mut self) -> impl Iterator<Item = Self> {
        const PIECE_BYTES: usize = 2 << 20;
        let (mut cuts, mut start, mut length) = (Vec::new(), 0, 0);
        for (offset, part) in yaml::parts(&self.text) {
            if length - start >= PIECE_BYTES {
                cuts.push((length, offset));
                start = length;
            }
            length += part.len();
        }
        let mut pieces = Vec::new();
        for (at, offset) in cuts.into_iter().rev() {
            pieces.push(Self {
                name: self.name.clone(),
                text: self.text.split_off(at),
                offset,
                outline: OnceLock::new(),
            });
            self.text.shrink_to_fit();
        }
        pieces.push(self);
        pieces.into_iter().rev()
    }

    /// Each document that is not empty, one at a time, so that a large file is never a tree all at once.
    pub fn for_each_document<'a>(&'a self, mut visit: impl FnMut(Value, Place<'a>) -> Result<()>) -> Result<()> {
        yaml::parts(&self.text).try_for_each(|(before, part)| {
            self.parse(before, part, DuplicateKeyPolicy::Error)?
                .into_iter()
                .try_for_each(|(it, place)| visit(it, place))
        })
    }

    /// Each stretch of text between two `---`, with its documents as Helm reads them: of two like keys, the last wins.
    pub fn helm_parts(&self) -> impl Iterator<Item = Result<(&str, Vec<(Value, Place<'_>)>)>> {
        yaml::parts(&self.text)
            .map(|(before, part)| Ok((part, self.parse(before, part, DuplicateKeyPolicy::LastWins)?)))
    }

    fn parse(&self, before: u64, part: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<(Value, Place<'_>)>> {
        let documents = yaml::documents::<tree::Tree>(part, duplicates);
        let documents = documents.map_err(|error| yaml::explain(self, before, &error))?;
        let filled = documents.into_iter().filter(|document| !document.value.0.is_null());
        Ok(filled.map(|it| (it.value.0, Place::document(self, before + it.referenced.line()))).collect())
    }

    /// A failure at `line`. Whatever it is, a Helm expression on that line is its likelier cause.
    fn fail(&self, line: u64, cause: impl fmt::Display, remedy: impl fmt::Display) -> Failure {
        let place = format!("{}:{}", self.name, self.offset + line);
        let text = usize::try_from(line).ok().and_then(|line| self.text.lines().nth(line.checked_sub(1)?));
        if text.is_some_and(has_helm_expression) {
            return Failure::usage(
                place,
                format!("this line has an unrendered Helm expression ({cause})"),
                "render it first. The chart never passes `plan` through tpl: build it in the parent chart and call the `hookwright.render` template",
            );
        }
        if self.text.lines().zip(1..=line).any(|(text, _)| text.contains(":\u{a0}") || text.starts_with('\u{a0}')) {
            return Failure::usage(
                place,
                cause,
                "replace the no-break spaces on or above this line, which YAML reads as text",
            );
        }
        Failure::usage(place, cause, remedy)
    }
}

#[cfg(test)]
mod tests;
