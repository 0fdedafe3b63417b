//! The version in a label or an image's name, such as `pulsar-4.5.0`, `v2` or `registry:5000/db:17.1-rc.1`.

use std::cmp::Ordering;

use semver::Prerelease;

/// A version with any number of parts, ordered as in Semantic Versioning.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    prerelease: Prerelease,
}

/// Only these suffixes mark a prerelease. Others, as in `16-alpine` or `v1.30.0-eks-036c24b`, name a variant.
const PRERELEASES: [&str; 6] = ["alpha", "beta", "rc", "pre", "dev", "snapshot"];

impl Version {
    /// Finds the version in a text: the start of an image's tag, or else the first dotted number, or else a lone number
    /// at either end. The number must be a whole word, apart from a leading `v`, so hashes and dates have no version.
    pub fn find(text: &str) -> Option<Self> {
        let name = text.trim().split('@').next()?;
        if name.get(..10).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok() && start.contains('-')) {
            return None;
        }
        let tag = name.rsplit(['/', ':']).next()?;
        let starts = std::iter::once(0).chain(tag.match_indices(['-', '_', ' ', '=']).map(|(at, _)| at + 1));
        let found: Vec<_> = starts.filter_map(|at| Some((at, Self::at_start(tag.get(at..)?)?))).collect();
        let is_tag = name.strip_suffix(tag).is_some_and(|rest| rest.ends_with(':'));
        let chosen = match &found[..] {
            [(0, (version, _)), ..] if is_tag => version,
            _ if let Some((_, (dotted, _))) = found.iter().find(|(_, (version, _))| version.numbers.len() > 1) => {
                dotted
            }
            [(0, (version, _)) | (_, (version, ""))] => version,
            _ => return None,
        };
        Some(chosen.clone())
    }

    /// Parses the version at the start of the text, and also returns the text after the version's numbers.
    fn at_start(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let (numbers, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        // In a label, Helm replaces the `+` before build metadata with `_`.
        let suffix = rest.strip_prefix('-').unwrap_or(rest).split(['+', '_']).next()?.to_ascii_lowercase();
        let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        let prerelease = if PRERELEASES.contains(&word) {
            Prerelease::new(&suffix).or_else(|_| Prerelease::new(word)).ok()?
        } else if rest.starts_with(char::is_alphanumeric) && !numbers.ends_with('.') {
            return None;
        } else {
            Prerelease::EMPTY
        };
        let numbers =
            numbers.trim_end_matches('.').split('.').map(|digits| digits.parse().ok()).collect::<Option<_>>()?;
        Some((Self { numbers, prerelease }, rest))
    }

    pub fn is_below(&self, other: &Self) -> bool {
        let part = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        let parts = (0..self.numbers.len().max(other.numbers.len())).map(|at| part(self, at).cmp(&part(other, at)));
        parts.fold(Ordering::Equal, Ordering::then).then(self.prerelease.cmp(&other.prerelease)).is_lt()
    }
}
