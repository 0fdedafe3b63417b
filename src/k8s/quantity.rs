//! Kubernetes quantities, such as `500m`, `2Gi` and `1e+06`.

/// The amount in billionths, which is the finest precision that Kubernetes has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

const DECIMAL_UNITS: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_UNITS: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Kubernetes caps a quantity with a binary unit at this amount.
const MOST_BINARY: i128 = i64::MAX as i128 * 1_000_000_000;

impl Quantity {
    /// Returns `None` for text that is not a quantity, and for an amount beyond 10²⁹.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let position = |units: &[&str]| i32::try_from(units.iter().position(|known| *known == unit)?).ok();
        let (multiplier, exponent, most) = match (position(&DECIMAL_UNITS), position(&BINARY_UNITS)) {
            (Some(position), _) => (1, 3 * position, i128::MAX),
            (_, Some(position)) => (1_024_i128.pow(position.unsigned_abs() + 1), 9, MOST_BINARY),
            _ => (1, i32::from(unit.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?) + 9, i128::MAX),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.starts_with(['+', '-']) {
            return None;
        }
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(multiplier)?;
        let exponent = exponent - i32::try_from(fraction.len()).ok()?;
        let scale = 10_i128.checked_pow(exponent.unsigned_abs())?;
        // Kubernetes rounds a fraction of a billionth away from zero.
        let amount =
            if exponent < 0 { digits / scale + (digits % scale).signum() } else { digits.checked_mul(scale)? };
        Some(Self(amount.clamp(-most, most)))
    }

    /// Whether the text is a quantity that cannot be a version, because it has a unit, an exponent or a sign.
    pub fn is_unmistakable(text: &str) -> bool {
        text.contains(|c: char| !c.is_ascii_digit() && c != '.') && Self::parse(text).is_some()
    }
}
