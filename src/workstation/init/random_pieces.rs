//! Spares a variant its second rendering if only dependencies generate values, and the variant does not reach those.
//!
//! A generated value makes every rendering look changed. But Helm gives a dependency only its own values and `global`, so
//! under any other setting, what the base variant has generated there can stand in for the new values.

use std::collections::BTreeSet;

use super::{
    helm::{ChartRendering, source_of, trimmed},
    variant::Variant,
};

/// The pieces that differ between the two renderings of the base variant.
pub struct RandomPieces<'a> {
    base: &'a Variant,
    pairs: Vec<[&'a str; 2]>,
    /// The top-level keys of the values that those pieces can depend on.
    inputs: BTreeSet<&'a str>,
}

impl<'a> RandomPieces<'a> {
    /// Returns `None` if nothing is generated, or if one of the chart's own templates generates something.
    pub fn of(base: &'a Variant, rendering: &'a ChartRendering, again: &'a ChartRendering) -> Option<Self> {
        let pairs = rendering.pieces().zip(again.pieces()).filter(|(one, other)| one != other);
        let pairs: Vec<_> = pairs.map(|(one, other)| [one, other].map(trimmed)).collect();
        let dependencies = pairs.iter().map(|[piece, _]| source_of(piece)?.strip_prefix("charts/")?.split('/').next());
        let inputs = dependencies.chain([Some("global")]).collect::<Option<_>>()?;
        let is_aligned = rendering.pieces().count() == again.pieces().count();
        (is_aligned && !pairs.is_empty()).then_some(Self { base, pairs, inputs })
    }

    /// Two renderings of the variant, made from one. Returns `None` if the variant may have changed a random piece.
    pub fn both_renderings(&self, variant: &Variant, rendering: &ChartRendering) -> Option<[ChartRendering; 2]> {
        let is_reached =
            variant.settings.iter().filter_map(|(keys, _)| keys.0.first()).any(|key| self.inputs.contains(&**key));
        let without_settings = Variant { settings: Vec::new(), has_crd_folders: true, ..variant.clone() };
        if is_reached || without_settings != *self.base {
            return None;
        }
        let mut first = rendering.clone();
        let mut second = rendering.clone();
        let mut start = 0;
        for pair @ [one, other] in &self.pairs {
            let at = start
                + rendering.pieces().skip(start).position(|piece| has_constant_lines_of(trimmed(piece), *pair))?;
            first.replace_piece(at, one);
            second.replace_piece(at, other);
            start = at + 1;
        }
        Some([first, second])
    }
}

/// Whether the piece has each line on which two renderings of another piece agree.
fn has_constant_lines_of(piece: &str, [one, other]: [&str; 2]) -> bool {
    let mut lines = piece.lines().zip(one.lines().zip(other.lines()));
    lines.all(|(line, (one, other))| line == one || one != other)
        && [one, other].iter().all(|known| known.lines().count() == piece.lines().count())
}
