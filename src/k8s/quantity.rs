//! Kubernetes quantities, such as `500m` and `2Gi`.

/// The amount in billionths, which is the finest precision that Kubernetes has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

const DECIMAL_UNITS: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_UNITS: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let power = |units: &[&str]| u32::try_from(units.iter().position(|known| *known == unit)?).ok();
        let scale = match power(&DECIMAL_UNITS) {
            Some(power) => 1_000_i128.pow(power),
            None => 1_024_i128.pow(power(&BINARY_UNITS)? + 1) * 1_000_000_000,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        Some(Self(digits.checked_mul(scale)? / 10_i128.checked_pow(fraction.len().try_into().ok()?)?))
    }

    /// Without a unit, `1.10` could be a version instead of a quantity, and as a version it differs from `1.1`.
    pub fn has_unit(text: &str) -> bool {
        text.ends_with(|c: char| c.is_ascii_alphabetic()) && Self::parse(text).is_some()
    }
}
