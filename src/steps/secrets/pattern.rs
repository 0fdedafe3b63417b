//! Finds the parts of a stored text, given which parts are known and which may be anything. No I/O.

use std::ops::Range;

use memchr::memmem;

use super::values::SecretBytes;

pub enum PatternPiece {
    Known(SecretBytes),
    Any,
}

/// The two extreme ways in which a text matches a pattern. Every other way lies between them.
pub struct TextMatch {
    /// The range of each piece if every known piece stands as early as it can.
    earliest: Vec<Range<usize>>,
    latest: Vec<Range<usize>>,
}

impl TextMatch {
    /// Returns `None` if the text does not match.
    pub fn find(pieces: &[PatternPiece], text: &[u8]) -> Option<Self> {
        let reverse = |bytes: &[u8]| SecretBytes::new(bytes.iter().rev().copied().collect());
        let mirror = |piece: &PatternPiece| match piece {
            PatternPiece::Known(bytes) => PatternPiece::Known(reverse(bytes)),
            PatternPiece::Any => PatternPiece::Any,
        };
        let mirrored: Vec<_> = pieces.iter().rev().map(mirror).collect();
        let from_the_end = earliest_ranges(&mirrored, &reverse(text))?;
        let latest = from_the_end.into_iter().rev().map(|range| text.len() - range.end..text.len() - range.start);
        Some(Self { earliest: earliest_ranges(pieces, text)?, latest: latest.collect() })
    }

    /// The range of the piece with this index, or `None` if that could be in more than one place.
    pub fn certain_range(&self, index: usize) -> Option<Range<usize>> {
        let range = self.earliest.get(index)?;
        (self.latest.get(index)? == range).then(|| range.clone())
    }

    /// A range that holds the piece with this index wherever that is.
    pub fn widest_range(&self, index: usize) -> Option<Range<usize>> {
        Some(self.earliest.get(index)?.start..self.latest.get(index)?.end)
    }
}

fn earliest_ranges(pieces: &[PatternPiece], text: &[u8]) -> Option<Vec<Range<usize>>> {
    let runs: Vec<_> = pieces.split(|piece| matches!(piece, PatternPiece::Any)).collect();
    let mut ranges = Vec::new();
    let mut position = 0;
    for (index, run) in runs.iter().enumerate() {
        let known =
            || run.iter().filter_map(|piece| if let PatternPiece::Known(bytes) = piece { Some(bytes) } else { None });
        let needle = SecretBytes::new(known().flat_map(|bytes| bytes.iter().copied()).collect());
        let rest = text.get(position..)?;
        let skipped = if index == 0 {
            rest.starts_with(&needle).then_some(0)?
        } else if index + 1 == runs.len() {
            rest.strip_suffix(needle.as_slice())?.len()
        } else {
            memmem::find(rest, &needle)?
        };
        if index > 0 {
            ranges.push(position..position + skipped);
        }
        position += skipped;
        for bytes in known() {
            ranges.push(position..position + bytes.len());
            position += bytes.len();
        }
    }
    (position == text.len()).then_some(ranges)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    /// Every way to match, by trying every length for each unknown piece.
    fn all_matches(pieces: &[Option<String>], text: &str, start: usize) -> Vec<Vec<Range<usize>>> {
        let Some((first, rest)) = pieces.split_first() else {
            return if start == text.len() { vec![Vec::new()] } else { Vec::new() };
        };
        let ends =
            (start..=text.len()).filter(|end| first.as_ref().is_none_or(|known| text.get(start..*end) == Some(known)));
        let with_first =
            |end| all_matches(rest, text, end).into_iter().map(move |tail| [vec![start..end; 1], tail].concat());
        ends.flat_map(with_first).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(5_000))]

        #[test]
        fn a_range_is_certain_exactly_if_an_exhaustive_search_finds_no_other(
            pieces in prop::collection::vec(prop::option::of("[ab]{0,2}"), 1..6),
            text in "[ab]{0,7}",
        ) {
            let piece = |known: &Option<String>| known.clone().map_or(PatternPiece::Any, |text| PatternPiece::Known(text.into_bytes().into()));
            let found = TextMatch::find(&pieces.iter().map(piece).collect::<Vec<_>>(), text.as_bytes());
            let all = all_matches(&pieces, &text, 0);
            prop_assert_eq!(found.is_some(), !all.is_empty());
            for index in 0..pieces.len() {
                let Some(found) = &found else { break };
                let ranges: BTreeSet<_> = all.iter().map(|ranges| (ranges[index].start, ranges[index].end)).collect();
                let only = if ranges.len() == 1 { ranges.first().map(|(start, end)| *start..*end) } else { None };
                prop_assert_eq!(found.certain_range(index), only);
                let widest = found.widest_range(index).unwrap();
                prop_assert!(ranges.iter().all(|(start, end)| widest.start <= *start && *end <= widest.end));
            }
        }
    }
}
