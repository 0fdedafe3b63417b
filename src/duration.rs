//! Durations in the syntax of Go and cert-manager (`1h30m`, `2160h0m0s`, `1.5h`), and in days (`90d`).

use std::{fmt, str::FromStr, time::Duration};

const SECOND: u128 = 1_000_000_000;
const DAY: u128 = 86_400 * SECOND;
const GO_UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3_600 * SECOND),
];

/// A duration that parses and prints itself. Like Go's, it is at most about 292 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GoDuration(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a duration such as 30s, 1h30m or 90d")]
pub struct BadSpan(String);

impl GoDuration {
    /// The pattern for JSON schemas. It allows the empty string, which a plan treats as an absent value.
    pub const PATTERN: &str = "^(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))*)$";

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Whether Go's `time.ParseDuration` accepts the text. That function allows a sign, and does not allow days.
    pub fn is_go(text: &str) -> bool {
        nanoseconds(text.strip_prefix(['+', '-']).unwrap_or(text), false).is_some()
    }
}

fn nanoseconds(mut text: &str, days: bool) -> Option<u64> {
    if text == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: u128 = 0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let unit = if days && unit == "d" { DAY } else { GO_UNITS.iter().find(|(name, _)| *name == unit)?.1 };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
            return None;
        }
        let whole: u128 = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()?.into() };
        let fraction = fraction.bytes().rev().fold(0, |sum, digit| (sum + u128::from(digit - b'0') * unit) / 10);
        total = total.checked_add(whole * unit + fraction)?;
        if rest.is_empty() {
            return i64::try_from(total).ok().map(i64::unsigned_abs);
        }
        text = rest;
    }
}

impl FromStr for GoDuration {
    type Err = BadSpan;

    fn from_str(text: &str) -> Result<Self, BadSpan> {
        let nanoseconds = nanoseconds(text.strip_prefix('+').unwrap_or(text), true);
        nanoseconds.map(|n| Self(Duration::from_nanos(n))).ok_or_else(|| BadSpan(text.into()))
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_nanos();
        if rest == 0 {
            return f.write_str("0s");
        }
        for (name, unit) in
            [("d", DAY), ("h", 3_600 * SECOND), ("m", 60 * SECOND), ("s", SECOND), ("ms", 1_000_000), ("ns", 1)]
        {
            if rest >= unit {
                write!(f, "{}{name}", rest / unit)?;
                rest %= unit;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn go_spellings_and_days_parse() {
        for (text, millis) in [
            ("0", 0),
            ("300ms", 300),
            ("1.5h", 5_400_000),
            (".5s", 500),
            ("5.s", 5_000),
            ("2160h0m0s", 7_776_000_000),
            ("90d", 7_776_000_000),
            ("1d12h", 129_600_000),
            ("1000\u{b5}s", 1),
        ] {
            assert_eq!(text.parse::<GoDuration>().unwrap().0, Duration::from_millis(millis), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "90", "d", "1y", "1h 30m", "-1h", "1..5h", ".s", "1h30", "300000000d", "1H"] {
            assert!(text.parse::<GoDuration>().unwrap_err().to_string().contains("not a duration"), "{text}");
        }
    }

    #[test]
    fn go_takes_a_sign_and_no_days() {
        assert!(GoDuration::is_go("-1h") && GoDuration::is_go("0"));
        assert!(!GoDuration::is_go("1d") && !GoDuration::is_go("3600"));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_printed_parses_back(nanoseconds in 0..=i64::MAX.unsigned_abs()) {
            let span = GoDuration(Duration::from_nanos(nanoseconds));
            prop_assert_eq!(span.to_string().parse::<GoDuration>().unwrap(), span);
        }
    }
}
