//! The version in a label or an image's name, such as `pulsar-4.5.0`, `v2` or `registry:5000/db:17.1-rc.1`.

use std::cmp::Ordering;

use semver::Prerelease;

/// Ordered as in Semantic Versioning, with any number of parts.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    prerelease: Prerelease,
}

impl Version {
    /// The first number with a dot in it, or else a number at the very end. Either must start a word, or follow a `v`.
    pub fn find(text: &str) -> Option<Self> {
        let tag = text.trim().split('@').next()?.rsplit(['/', ':']).next()?;
        let starts = std::iter::once(0).chain(tag.match_indices(['-', '_', ' ', '=']).map(|(at, _)| at + 1));
        let candidates = starts.filter_map(|at| Self::at_start(tag.get(at..)?));
        let (dotted, plain): (Vec<_>, Vec<_>) = candidates.partition(|(version, _)| version.numbers.len() > 1);
        let is_last_or_whole = |(at, (_, rest)): &(usize, (Self, &str))| {
            rest.is_empty() || *at == 0 && tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
        };
        let plain = plain.into_iter().enumerate().find(is_last_or_whole).map(|(_, found)| found);
        dotted.into_iter().next().or(plain).map(|(version, _)| version)
    }

    /// With what follows its numbers.
    fn at_start(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let (numbers, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let numbers = numbers.trim_end_matches('.').split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        // In a label, Helm writes the `+` before a build's name as `_`.
        let prerelease = rest.strip_prefix('-').and_then(|it| Prerelease::new(it.split(['+', '_']).next()?).ok());
        Some((Self { numbers, prerelease: prerelease.unwrap_or_default() }, rest))
    }

    pub fn is_below(&self, other: &Self) -> bool {
        let part = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        let parts = (0..self.numbers.len().max(other.numbers.len())).map(|at| part(self, at).cmp(&part(other, at)));
        parts.fold(Ordering::Equal, Ordering::then).then(self.prerelease.cmp(&other.prerelease)).is_lt()
    }
}
