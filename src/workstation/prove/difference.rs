//! One way in which the new chart differs from the old. No text here may quote a value.

use std::fmt::Display;

use serde::Serialize;
use serde_json::Value;

use crate::k8s::Fields;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub object: String,
    /// This is empty if the difference concerns the whole object.
    pub field: String,
    pub cause: String,
}

pub type Judgement = Result<(), Difference>;

impl Difference {
    pub fn new(object: impl Display, field: impl Display, cause: impl Display) -> Self {
        Self { object: object.to_string(), field: field.to_string(), cause: cause.to_string() }
    }

    /// Whether this is the same difference in another setting, where the object may have another name.
    pub fn is_like(&self, other: &Self) -> bool {
        let unnamed = |object: &str| {
            (object.split('/').next().map(str::to_owned), object.split_once(" (").map(|(_, origin)| origin.to_owned()))
        };
        (&self.field, &self.cause) == (&other.field, &other.cause) && unnamed(&self.object) == unnamed(&other.object)
    }
}

impl Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.field.is_empty() { "" } else { " " };
        write!(f, "{}{separator}{}: {}", self.object, self.field, self.cause)
    }
}

/// Passes if the test holds.
pub fn require(holds: bool, object: impl Display, field: impl Display, cause: impl Display) -> Judgement {
    if holds { Ok(()) } else { Err(Difference::new(object, field, cause)) }
}

/// The path of the first field in which two objects differ. Each is given in two renderings, and a field that differs
/// between those is random.
pub fn first_differing_field(before: [&Value; 2], after: [&Value; 2]) -> Option<String> {
    fn is_empty(value: &Value) -> bool {
        value.is_null() || value.as_object().is_some_and(|map| map.values().all(Value::is_null))
    }
    let is_random = |[one, again]: [&Value; 2]| one != again;
    match (before[0], after[0]) {
        (one, other) if one == other || is_empty(one) && is_empty(other) => None,
        (Value::Object(one), Value::Object(other)) => one.keys().chain(other.keys()).find_map(|key| {
            let [before, after] = [before, after].map(|both| both.map(|map| &map[key]));
            Some(format!(".{key}{}", first_differing_field(before, after)?))
        }),
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => (0..one.len()).find_map(|at| {
            let [before, after] = [before, after].map(|both| both.map(|list| &list[at]));
            Some(format!("[{at}]{}", first_differing_field(before, after)?))
        }),
        (Value::Number(one), Value::Number(other)) if one.as_f64() == other.as_f64() => None,
        // The time may be the same in two renderings of one chart, and differ only in the other chart's.
        (Value::String(one), Value::String(other)) if [one, other].iter().all(|text| is_recent(text)) => None,
        (Value::String(_) | Value::Number(_), Value::String(_) | Value::Number(_))
            if is_random(before) && is_random(after) =>
        {
            None
        }
        _ => Some(String::new()),
    }
}

/// Whether the text has today's date, or is a count of seconds that is near the present.
fn is_recent(text: &str) -> bool {
    let now = jiff::Timestamp::now();
    let has_date = ["%Y-%m-%d", "%Y%m%d"].iter().any(|form| text.contains(&now.strftime(*form).to_string()));
    has_date || text.parse::<i64>().is_ok_and(|seconds| seconds.abs_diff(now.as_second()) < 3_600)
}

pub fn differing_field(before: &Value, after: &Value) -> Option<String> {
    first_differing_field([before; 2], [after; 2])
}

/// The path of each annotation at any depth, which includes those of a template for pods.
pub fn annotations(body: &Value) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    for (key, inner) in body.entries() {
        let below = if key == "annotations" {
            inner.entries().map(|(name, _)| vec![&**name]).collect()
        } else {
            annotations(inner)
        };
        paths.extend(below.into_iter().map(|path| [vec![&**key], path].concat()));
    }
    paths
}
