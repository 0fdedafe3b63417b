//! The version in a label or an image's name, such as `pulsar-4.5.0`, `v2` or `registry:5000/db:17.1-rc.1`.
//!
//! Such a text can often be read in several ways. A comparison has an answer only if every reading gives the same one.

use std::cmp::Ordering;

use semver::Prerelease;

/// A version with any number of parts, ordered as in Semantic Versioning.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    suffix: Suffix,
}

#[derive(Clone, Debug)]
enum Suffix {
    /// There is none, or it names a variant of the same release, as in `16-alpine`.
    None,
    Prerelease(String),
    /// The suffix may mark a prerelease, a variant or a rebuild, as in `1.2.3-1`.
    Unclear(String),
}

const PRERELEASES: &str = "alpha beta rc pre preview dev snapshot";
/// The operating systems, architectures and runtimes that an image is built for. A number after one is its own version.
const VARIANTS: &str = "alpine debian ubuntu ubi rhel centos fedora oracle oraclelinux amzn windows windowsservercore \
    nanoserver bookworm bullseye buster stretch trixie focal jammy noble slim fips amd arm linux \
    cuda rocm jdk jre java scala python py php pg";
/// The words of a tag that follows a branch, whose numbers say nothing about the release.
const FLOATING: &str = "latest main master nightly pr sha";
/// A lone number this large is a date, a build number or a commit's hash, and has no order with a version.
const LEAST_SERIAL: u64 = 100_000;

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// Returns the answer that all the readings share, if there is one.
fn unanimous(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    answers.into_iter().reduce(|one, other| if one == other { one } else { None })?
}

impl Version {
    pub fn is_text_below(text: &str, bound: &Self) -> Option<bool> {
        unanimous(Self::readings(text).iter().map(|version| version.is_below(bound)))
    }

    /// A plan's author means a bound's first version, since it is written for this comparison.
    pub fn of_bound(text: &str) -> Option<Self> {
        Self::readings(text).into_iter().next()
    }

    /// Each part of the text that could be its version. In an image's name, only the tag counts.
    fn readings(text: &str) -> Vec<Self> {
        let name = text.trim().split('@').next().unwrap_or_default();
        let tag = name.rsplit(['/', ':']).next().unwrap_or_default();
        let is_untagged = name.strip_suffix(tag).is_some_and(|rest| rest.ends_with('/'));
        let is_date = |text: &str| text.get(..10).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok());
        if is_untagged || [name, tag].iter().any(|text| text.get(4..5) == Some("-") && is_date(text)) {
            return Vec::new();
        }
        let mut found = Vec::from_iter(Self::at_start(tag).map(|(version, _)| version));
        for (at, separator) in tag.match_indices(['-', '_', ' ', '=', '+']) {
            let before = tag.split_at(at).0;
            let after = tag.split_at(at + 1).1;
            let word = before.rsplit(['-', '_', ' ', '=']).next().unwrap_or_default();
            // Build metadata follows a `+`, which Helm turns into `_` in a label.
            if separator == "+" || separator == "_" && !found.is_empty() || is_among(FLOATING, word) {
                break;
            }
            let Some((version, rest)) = Self::at_start(after) else { continue };
            let is_marked = after.starts_with('v') && rest.is_empty() && found.is_empty();
            if (version.numbers.len() > 1 || is_marked) && !is_among(VARIANTS, word.trim_end_matches(char::is_numeric))
            {
                found.push(version);
            }
        }
        found
    }

    /// Parses the version at the start of the text, and also returns the text after the version's numbers.
    fn at_start(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let numbers = digits.strip_suffix('.').unwrap_or(digits).split('.').map(|part| part.parse().ok());
        let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
        let suffix = rest.strip_prefix('-').unwrap_or(rest).split(['+', '_', ' ']).next()?;
        let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        let suffix = if is_among(PRERELEASES, word) {
            Suffix::Prerelease(suffix.into())
        } else if digits.ends_with('.') && word.len() < 2 || numbers.len() == 1 && rest.starts_with(char::is_alphabetic)
        {
            // This is a range such as `1.x`, or a word that starts with digits, such as a commit's hash.
            return None;
        } else if suffix.is_empty() || is_among(VARIANTS, word) {
            Suffix::None
        } else {
            Suffix::Unclear(suffix.into())
        };
        Some((Self { numbers, suffix }, rest))
    }

    fn is_below(&self, bound: &Self) -> Option<bool> {
        let is_serial = |version: &Self| matches!(version.numbers[..], [only] if only >= LEAST_SERIAL);
        if is_serial(self) != is_serial(bound) {
            return None;
        }
        let part = |version: &Self, at: usize| version.numbers.get(at).copied().unwrap_or(0);
        let parts = (0..self.numbers.len().max(bound.numbers.len())).map(|at| part(self, at).cmp(&part(bound, at)));
        match (parts.fold(Ordering::Equal, Ordering::then), &self.suffix, &bound.suffix) {
            (order @ (Ordering::Less | Ordering::Greater), ..) => Some(order.is_lt()),
            (_, Suffix::None, _) => Some(false),
            (_, Suffix::Prerelease(_), Suffix::None) => Some(true),
            (_, Suffix::Unclear(_), Suffix::None) => None,
            (_, Suffix::Unclear(own), Suffix::Prerelease(other)) => unanimous([is_earlier(own, other), Some(false)]),
            (_, Suffix::Prerelease(own) | Suffix::Unclear(own), Suffix::Prerelease(other) | Suffix::Unclear(other)) => {
                is_earlier(own, other)
            }
        }
    }
}

/// Orders two prereleases. Semantic Versioning puts `rc10` before `rc2`, which is not what their authors mean.
fn is_earlier(one: &str, other: &str) -> Option<bool> {
    let by_rule = Prerelease::new(one).ok().zip(Prerelease::new(other).ok()).map(|(one, other)| one < other);
    let by_number = words_and_numbers(one) < words_and_numbers(other);
    unanimous([by_rule.or(Some(by_number)), Some(by_number)])
}

/// Splits `rc10` into the word `rc` and the number 10. As in Semantic Versioning, any number is before any word.
fn words_and_numbers(text: &str) -> Vec<Result<u64, String>> {
    let runs = text.as_bytes().chunk_by(|a, b| {
        a.is_ascii_digit() && b.is_ascii_digit() || a.is_ascii_alphabetic() && b.is_ascii_alphabetic()
    });
    let runs = runs.filter(|run| run.iter().all(u8::is_ascii_alphanumeric)).map(String::from_utf8_lossy);
    runs.map(|run| run.parse().map_err(|_| run.to_ascii_lowercase())).collect()
}
