//! The version in a label or an image's name, such as `pulsar-4.5.0`, `v2` or `registry:5000/db:17.1-rc.1`.

use std::cmp::Ordering;

use semver::Prerelease;

/// Ordered as in Semantic Versioning, with any number of parts.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    prerelease: Prerelease,
}

/// Other suffixes name a variant, as in `16-alpine` and `v1.30.0-eks-036c24b`, and are no older than the release.
const PRERELEASES: [&str; 6] = ["alpha", "beta", "rc", "pre", "dev", "snapshot"];

impl Version {
    /// The number that an image's tag starts with. Else the first with a dot in it, or a lone one at either end.
    ///
    /// It must be a word of its own, but for a `v`. So there is none in a commit's hash, or in a date.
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
            _ if let Some((_, (dotted, _))) = found.iter().find(|(_, (it, _))| it.numbers.len() > 1) => dotted,
            [(0, (version, _)) | (_, (version, ""))] => version,
            _ => return None,
        };
        Some(chosen.clone())
    }

    /// With what follows its numbers.
    fn at_start(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let (numbers, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        // In a label, Helm writes the `+` before a build's name as `_`.
        let suffix = rest.strip_prefix('-').unwrap_or(rest).split(['+', '_']).next()?.to_ascii_lowercase();
        let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        let prerelease = if PRERELEASES.contains(&word) {
            Prerelease::new(&suffix).or_else(|_| Prerelease::new(word)).ok()?
        } else if rest.starts_with(char::is_alphanumeric) && !numbers.ends_with('.') {
            return None;
        } else {
            Prerelease::EMPTY
        };
        let numbers = numbers.trim_end_matches('.').split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        Some((Self { numbers, prerelease }, rest))
    }

    pub fn is_below(&self, other: &Self) -> bool {
        let part = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        let parts = (0..self.numbers.len().max(other.numbers.len())).map(|at| part(self, at).cmp(&part(other, at)));
        parts.fold(Ordering::Equal, Ordering::then).then(self.prerelease.cmp(&other.prerelease)).is_lt()
    }
}
