//! The value of `below`, and the choice of whether to compare it as a time, a quantity or a version.

use std::str::FromStr;

use jiff::Timestamp;

use super::{quantity::Quantity, version::Version};

#[derive(Clone, Debug, derive_more::Display)]
pub struct Bound(String);

impl Bound {
    /// Whether a field's value is below the bound. This is `None` if the two cannot be compared.
    pub fn is_above(&self, text: &str, is_number: bool) -> Option<bool> {
        let text = text.trim();
        let bound = self.0.as_str();
        if let Some(bound) = parse_time(bound) {
            return Some(parse_time(text)? < bound);
        }
        match (Quantity::parse(text), Quantity::parse(bound)) {
            // Two texts of which one has a dot are versions, so that `1.9` is below `1.10`.
            (Some(value), Some(limit))
                if is_number
                    || [text, bound].into_iter().any(Quantity::is_unmistakable)
                    || !(text.contains('.') || bound.contains('.')) =>
            {
                Some(value < limit)
            }
            _ if Quantity::is_unmistakable(bound) => None,
            _ => Version::is_text_below(text, &Version::of_bound(bound)?),
        }
    }
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid =
            Quantity::parse(text).is_some() || Version::of_bound(text).is_some() || parse_time(text).is_some();
        is_valid.then(|| Self(text.into())).ok_or_else(|| format!("`{text}` is not a version, a quantity or a time"))
    }
}

/// Parses an RFC 3339 time. A date without a time means midnight UTC.
fn parse_time(text: &str) -> Option<Timestamp> {
    text.get(4..)?.strip_prefix('-')?;
    text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok()
}

#[cfg(test)]
mod tests;
