//! The text of one input file, and its name for messages.

use std::{fmt, io::Read, sync::OnceLock};

use super::{go_template::has_helm_expression, outline::Outline, text::TextReader};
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
        Ok(Self::of_text(name, TextReader::new(name, reader)?.whole()?))
    }

    pub fn of_text(name: &str, text: String) -> Self {
        Self::new(name, text, 0)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn new(name: &str, text: String, offset: u64) -> Self {
        Self { name: name.into(), text, offset, outline: OnceLock::new() }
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
