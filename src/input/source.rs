//! The text of one input file, and its name for messages.

use std::{fmt, io::Read, sync::OnceLock};

use super::{helm_expression::has_helm_expression, outline::Outline, text, yaml};
use crate::failure::{Failure, Result};

pub struct Source {
    pub name: String,
    pub(super) text: String,
    /// How many lines of the file come before this text, if the text is only one piece of the file.
    pub(super) offset: u64,
    /// The line of every value. This is built only when a message needs a line number.
    pub(super) outline: OnceLock<Outline>,
}

impl Source {
    pub fn read(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self { name: name.into(), text: text::read(name, reader)?, offset: 0, outline: OnceLock::new() })
    }

    /// Cuts the text into pieces of whole documents, so that each piece can be freed once it has been parsed.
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
        for (start, offset) in cuts.into_iter().rev() {
            let (name, text) = (self.name.clone(), self.text.split_off(start));
            pieces.push(Self { name, text, offset, outline: OnceLock::new() });
            self.text.shrink_to_fit();
        }
        pieces.push(self);
        pieces.into_iter().rev()
    }

    /// A failure at `line`. If that line has an unrendered Helm expression, the failure names that as the cause.
    pub(super) fn fail(&self, line: u64, cause: impl fmt::Display, remedy: impl fmt::Display) -> Failure {
        let place = format!("{}:{}", self.name, self.offset + line);
        let text = usize::try_from(line).ok().and_then(|line| self.text.lines().nth(line.checked_sub(1)?));
        if text.is_some_and(has_helm_expression) {
            let remedy = "render it first. The chart never passes `plan` through tpl: build it in the parent chart and call the `hookwright.render` template";
            return Failure::usage(place, format!("this line has an unrendered Helm expression ({cause})"), remedy);
        }
        if self.text.lines().zip(1..=line).any(|(text, _)| text.contains(":\u{a0}") || text.starts_with('\u{a0}')) {
            let remedy = "replace the no-break spaces on or above this line, which YAML reads as text";
            return Failure::usage(place, cause, remedy);
        }
        Failure::usage(place, cause, remedy)
    }
}
