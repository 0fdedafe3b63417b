//! What a user might set a value to.

use serde_json::{Value, json};

use crate::{k8s::Fields, workstation::helm::ValueKeys};

/// This is valid as a name, a host and a password.
pub const USERS_TEXT: &str = "set-by-the-user";

/// Values other than the current one, the most usual first. A list whose items' form is not known gets both forms.
pub fn samples(keys: &ValueKeys, current: &Value) -> Vec<Value> {
    let name = keys.last().to_lowercase();
    let is_empty = current.is_null() || current.is_array() || current.is_object();
    match (current, by_name(&name)) {
        (_, Some(known)) if is_empty => known,
        (Value::Bool(is_on), _) => vec![(!is_on).into()],
        (Value::Number(number), _) => vec![number.as_i64().map_or(1, larger).into()],
        (Value::String(text), _) => vec![other_text(text).into()],
        (Value::Array(items), _) if items.first().is_some_and(Value::is_string) => {
            vec![[&items[..], &[USERS_TEXT.into()]].concat().into()]
        }
        (Value::Array(items), _) if !items.is_empty() => vec![items[1..].into()],
        (Value::Array(_), _) => vec![json!([USERS_TEXT]), json!([{"name": USERS_TEXT}])],
        (Value::Object(_), _) => match current.entries().find(|(_, inner)| !inner.is_null()) {
            Some((key, inner)) => {
                samples(&keys.join(key), inner).into_iter().map(|other| json!({key: other})).collect()
            }
            None => vec![json!({USERS_TEXT: USERS_TEXT})],
        },
        (Value::Null, _) if ["enabled", "create"].iter().any(|end| name.ends_with(end)) => vec![true.into()],
        (Value::Null, _) => vec![USERS_TEXT.into()],
    }
}

fn by_name(name: &str) -> Option<Vec<Value>> {
    let ends_with = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    let term = json!({"matchExpressions": [{"key": USERS_TEXT, "operator": "Exists"}]});
    Some(if ends_with(&["tolerations"]) {
        vec![json!([{"key": USERS_TEXT, "operator": "Exists"}])]
    } else if ends_with(&["pullsecrets"]) {
        vec![json!([{"name": USERS_TEXT}]), json!([USERS_TEXT])]
    } else if name == "affinity" {
        vec![json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})]
    } else if ends_with(&["topologyspreadconstraints"]) {
        vec![json!([{"maxSkew": 1, "topologyKey": USERS_TEXT, "whenUnsatisfiable": "ScheduleAnyway"}])]
    } else if ends_with(&["labels", "annotations", "nodeselector"]) {
        vec![json!({USERS_TEXT: USERS_TEXT})]
    } else {
        return None;
    })
}

fn larger(number: i64) -> i64 {
    number.saturating_mul(2).saturating_add(1)
}

/// A text such as `8760h` keeps its form.
fn other_text(text: &str) -> String {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    match text.strip_suffix(unit).and_then(|digits| digits.parse().ok()) {
        Some(number) => format!("{}{unit}", larger(number)),
        None if text == USERS_TEXT => format!("also-{USERS_TEXT}"),
        None => USERS_TEXT.into(),
    }
}

/// Whether a template's `if` takes the value for true.
pub(super) fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_on) => *is_on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// The value of the same type that an `if` takes for false. Helm merges maps, so only null empties one.
pub fn emptied(value: &Value) -> Value {
    match value {
        Value::Bool(_) => false.into(),
        Value::Number(_) => 0.into(),
        Value::String(_) => "".into(),
        Value::Array(_) => json!([]),
        Value::Object(_) | Value::Null => Value::Null,
    }
}
