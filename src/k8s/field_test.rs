//! The `where` of a target, which tests one field of an object. No I/O.

use std::{borrow::Cow, str::FromStr};

use jiff::Timestamp;
use serde_json::Value;
use wildmatch::WildMatch;

use super::{Object, quantity::Quantity, version::Version};

#[derive(Clone, Debug)]
pub struct FieldTest {
    pub field: ValuePath,
    pub operator: Operator,
}

#[derive(Clone, Debug)]
pub enum Operator {
    Exists(bool),
    Equals(String),
    Not(String),
    Matches(WildMatch),
    Below(Bound),
}

impl FieldTest {
    /// A missing or null field fails every test except `exists: false`. A map or a list fails every comparison.
    pub fn passes(&self, live: &Object) -> bool {
        let value = self.field.find(live);
        match (&self.operator, value.and_then(text_of)) {
            (Operator::Exists(wanted), _) => value.is_some() == *wanted,
            (_, None) => false,
            (Operator::Equals(wanted), Some(text)) => is_same(&text, wanted),
            (Operator::Not(unwanted), Some(text)) => !is_same(&text, unwanted),
            (Operator::Matches(glob), Some(text)) => glob.matches(&text),
            (Operator::Below(bound), Some(text)) => bound.is_above(&text, value.is_some_and(Value::is_number)),
        }
    }

    /// Explains why the object fails the test. With `is_secret`, the explanation leaves out the field's value.
    pub fn explain(&self, live: &Object, is_secret: bool) -> String {
        let wanted = match &self.operator {
            Operator::Exists(true) => "there".into(),
            Operator::Exists(false) => "gone".into(),
            _ if is_secret => "as the plan asks".into(),
            Operator::Equals(wanted) => format!("{wanted:?}"),
            Operator::Not(_) => "anything else".into(),
            Operator::Matches(glob) => format!("like {glob}"),
            Operator::Below(bound) => format!("below {}", bound.0),
        };
        let found = match self.field.find(live).map(text_of) {
            None => "missing".into(),
            Some(Some(text)) if !is_secret => format!("{:?}", text.chars().take(100).collect::<String>()),
            Some(_) => "set".into(),
        };
        format!("{} is {found}, but should be {wanted}", self.field.text)
    }
}

/// A scalar as text, so that a test treats `3` like `"3"`, and `true` like `"true"`.
fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn is_same(a: &str, b: &str) -> bool {
    // Booleans are compared without case, because YAML turns an unquoted `True` in a plan into `true`.
    let is_boolean = ["true", "false"].iter().any(|word| a.eq_ignore_ascii_case(word) && b.eq_ignore_ascii_case(word));
    a == b || is_boolean || (Quantity::has_unit(a) || Quantity::has_unit(b)) && Quantity::parse(a) == Quantity::parse(b)
}

/// The value of `below`: a version, a quantity or a time.
#[derive(Clone, Debug)]
pub struct Bound(String);

impl Bound {
    fn is_above(&self, text: &str, is_number: bool) -> bool {
        if let Some(bound) = parse_time(&self.0) {
            parse_time(text).is_some_and(|value| value < bound)
        } else if is_number || Quantity::has_unit(text) || Quantity::has_unit(&self.0) {
            Quantity::parse(text).zip(Quantity::parse(&self.0)).is_some_and(|(value, bound)| value < bound)
        } else {
            Version::find(text).zip(Version::find(&self.0)).is_some_and(|(value, bound)| value.is_below(&bound))
        }
    }
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid = Quantity::parse(text).is_some() || Version::find(text).is_some() || parse_time(text).is_some();
        is_valid.then(|| Self(text.into())).ok_or_else(|| format!("`{text}` is not a version, a quantity or a time"))
    }
}

/// Parses an RFC 3339 time. A date without a time means midnight UTC.
fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok().filter(|_| text.contains('-'))
}

/// A path in kubectl's `jsonpath` syntax, without wildcards or filters: `.spec.ports[0].name`, `.a['b.c/d']`.
#[derive(Clone, Debug)]
pub struct ValuePath {
    text: String,
    steps: Vec<ValueStep>,
}

#[derive(Clone, Debug)]
enum ValueStep {
    Key(String),
    Index(usize),
}

impl ValuePath {
    fn find<'a>(&self, live: &'a Value) -> Option<&'a Value> {
        let found = self.steps.iter().try_fold(live, |value, step| match step {
            ValueStep::Key(key) => value.get(key),
            ValueStep::Index(index) => value.get(index),
        });
        found.filter(|value| !value.is_null())
    }

    pub fn is_in_metadata(&self) -> bool {
        matches!(self.steps.first(), Some(ValueStep::Key(key)) if key == "metadata")
    }
}

impl FromStr for ValuePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut steps, mut rest) = (Vec::new(), text);
        while steps.is_empty() || !rest.is_empty() {
            let examples = ".status.phase, .spec.ports[0].name or .metadata.labels['a.b/c']";
            let (step, after) =
                first_step(rest).ok_or_else(|| format!("`{text}` is not a field, such as {examples}"))?;
            steps.push(step);
            rest = after;
        }
        Ok(Self { text: text.into(), steps })
    }
}

fn first_step(text: &str) -> Option<(ValueStep, &str)> {
    if let Some((inside, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let quoted = ['\'', '"'].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
        let key = quoted.map(|key| ValueStep::Key(key.into()));
        return Some((key.or(inside.parse().ok().map(ValueStep::Index))?, rest));
    }
    let text = text.strip_prefix('.')?;
    let is_escaped = |at: &usize| text.split_at(*at).0.ends_with('\\');
    let end = text.match_indices(['.', '[']).map(|(at, _)| at).find(|at| !is_escaped(at)).unwrap_or(text.len());
    let (key, rest) = text.split_at(end);
    let key = key.replace("\\.", ".");
    // A key with a slash is a prefixed label key, so its dots must be escaped or the key must be in brackets.
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c) || c == '/' && key.contains('.');
    (!key.is_empty() && key.chars().all(is_plain)).then(|| (ValueStep::Key(key.clone()), rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(value: &Value, operator: Operator) -> bool {
        FieldTest { field: ".a".parse().unwrap(), operator }.passes(&Object(json!({"a": value})))
    }

    #[test]
    fn a_missing_field_fails_every_test_but_one() {
        let tests = || {
            let [below, glob] = [Operator::Below("9".parse().unwrap()), Operator::Matches(WildMatch::new("*"))];
            [
                Operator::Exists(false),
                Operator::Exists(true),
                Operator::Equals(String::new()),
                Operator::Not("a".into()),
                glob,
                below,
            ]
        };
        assert_eq!(tests().map(|it| holds(&Value::Null, it)), [true, false, false, false, false, false]);
        assert_eq!(tests().map(|it| holds(&json!([]), it)), [false, true, false, false, false, false]);
        assert_eq!(tests().map(|it| holds(&json!(0), it)), [false, true, false, true, true, true]);
    }

    #[test]
    fn quantities_are_equal_by_amount_and_versions_only_by_text() {
        for (value, wanted, expected) in [
            (json!("1Gi"), "1024Mi", true),
            (json!("500m"), "0.5", true),
            (json!(1000), "1k", true),
            (json!("1G"), "1Gi", false),
            (json!("1.10"), "1.1", false),
            (json!(true), "true", true),
            (json!("True"), "true", true),
            (json!("Active"), "active", false),
            (json!("Active"), "1Gi", false),
        ] {
            assert_eq!(holds(&value, Operator::Equals(wanted.into())), expected, "{value} {wanted}");
            assert_eq!(holds(&value, Operator::Not(wanted.into())), !expected, "{value} {wanted}");
        }
    }

    #[test]
    fn below_finds_the_version_after_any_prefix_and_compares_quantities_by_amount() {
        for (value, bound, expected) in [
            (json!("pulsar-4.5.9"), "4.6.0", true),
            (json!("pulsar-4.10.0"), "4.6.0", false),
            (json!("k8s-monitoring-2-9.0.0"), "v8.1", false),
            (json!("v4.6"), "4.6.0", false),
            (json!("4.6.0-rc.2"), "4.6.0-rc.10", true),
            (json!("app-4.6.0-rc.1"), "4.6", true),
            (json!("app-4.6.0_build.1"), "4.6.0", false),
            (json!("10.0.0.1:5000/db:17.1@sha256:1a"), "17.2", true),
            (json!("db:16-alpine"), "17", true),
            (json!("db:16-alpine"), "16", false),
            (json!("redis:7.2.4-debian-12-r3"), "7.2.4", false),
            (json!("v1.30.0-eks-036c24b"), "1.30", false),
            (json!("postgis/postgis:16-3.4"), "15", false),
            (json!("2048-game-1.2.3"), "2", true),
            (json!("3.13.0rc1"), "3.13", true),
            (json!("1.0.0-SNAPSHOT"), "1", true),
            (json!("app:3f2a1bc"), "4.0.0", false),
            (json!("app-2024-06-15"), "16", false),
            (json!("2026-03-04T05:06:07Z"), "9999", false),
            (json!("2026-03-04T05:06:07Z"), "2020-01-01", false),
            (json!("2026-03-04T05:06:07Z"), "2026-03-05", true),
            (json!("1.2.3"), "2026-03-05T00:00:00Z", false),
            (json!("app-v2\n"), "3", true),
            (json!("s3-proxy"), "9", false),
            (json!("latest"), "9", false),
            (json!("900Mi"), "1Gi", true),
            (json!("2Gi"), "1024Mi", false),
            (json!("1000000"), "1Mi", true),
            (json!(0.5), "0.25", false),
        ] {
            assert_eq!(holds(&value, Operator::Below(bound.parse().unwrap())), expected, "{value} {bound}");
        }
    }

    #[test]
    fn a_key_with_dots_must_be_quoted_or_escaped() {
        let live = json!({"labels": {"a.b/c": "x"}, "ports": [{"name": "x"}]});
        for text in [".labels['a.b/c']", r#".labels["a.b/c"]"#, r".labels.a\.b/c", ".ports[0].name"] {
            assert_eq!(text.parse::<ValuePath>().unwrap().find(&live), Some(&json!("x")), "{text}");
        }
        for text in ["", ".", "labels", ".labels.a.b/c", ".ports[*].name", ".ports[0", ".a..b", "{.a}", ".a[?(@.b)]"] {
            assert!(text.parse::<ValuePath>().is_err(), "{text}");
        }
    }
}
