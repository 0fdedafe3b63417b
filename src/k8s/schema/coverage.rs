//! Whether one schema covers another, which means that it has every field, type and enum value of the other.
//!
//! Validation rules do not count, since later editions of a CRD often tighten those. Neither does a null.

use std::collections::BTreeSet;

use serde_json::Value;

use super::slot::{JsonType, Slot};
use crate::k8s::Fields;

/// Describes each thing that `part` has and `whole` lacks. The result is empty if `whole` covers `part`.
pub fn gaps(whole: &Value, part: &Value) -> Vec<String> {
    let mut found = Vec::new();
    visit(Slot::root(whole), Slot::root(part), "", &mut found);
    found
}

fn visit(whole: Slot, part: Slot, path: &str, found: &mut Vec<String>) {
    match (whole, part) {
        (_, Slot::Pruned) | (Slot::Free, _) | (Slot::Bare, Slot::Bare) => return,
        (Slot::Pruned, _) | (Slot::Bare, Slot::Free) => return found.push(path.into()),
        _ => {}
    }
    let listed = part.schema()["enum"].items();
    let is_possible = |kind: &JsonType| part.accepts(*kind) && *kind != JsonType::Null;
    if let Some(kind) = JsonType::ALL.into_iter().filter(is_possible).find(|kind| !whole.accepts(*kind)) {
        return found.push(format!("{path} as {}", kind.name()));
    }
    if let allowed @ [_, ..] = whole.schema()["enum"].items() {
        let is_allowed = |value: &Value| allowed.iter().any(|other| is_same_value(value, other));
        let lost = listed.iter().filter(|value| !value.is_null() && !is_allowed(value));
        found.extend(lost.map(|value| format!("{path} = {value}")));
    }
    if part.accepts(JsonType::Object) {
        // Among the keys that both keep, to name one is to add a field, although that gives it a type.
        let is_open =
            [whole, part].iter().all(|slot| matches!((slot, slot.field(None)), (Slot::Typed { .. }, Slot::Free)));
        let keys: BTreeSet<_> = whole.listed_keys().chain(part.listed_keys()).collect();
        for key in keys.into_iter().map(Some).chain([None]) {
            let path = format!("{path}.{}", key.unwrap_or("*"));
            match (is_open, whole.valid_field(key), part.valid_field(key)) {
                (true, Slot::Typed { .. }, Slot::Free) => {}
                (true, Slot::Free, Slot::Typed { .. }) => found.push(path),
                (_, whole, part) => visit(whole, part, &path, found),
            }
        }
    }
    if part.accepts(JsonType::Array) {
        visit(whole.item(), part.item(), &format!("{path}[]"), found);
    }
}

/// The API server stores `1.0` as `1`.
fn is_same_value(one: &Value, other: &Value) -> bool {
    one == other || one.as_f64().is_some_and(|number| other.as_f64() == Some(number))
}

/// Appends the schema's fields, types and enum values in a form that the API server's normalisation does not change.
pub fn write_outline(schema: &Value, into: &mut String) {
    into.push_str(schema["type"].text());
    into.extend(schema["enum"].items().iter().flat_map(|value| ["|", value.text()]));
    let others = ["items", "additionalProperties"].map(|key| (key, &schema[key]));
    let fields = schema["properties"].entries().map(|(key, field)| (key.as_str(), field));
    for (key, child) in fields.chain(others).filter(|(_, child)| child.is_object()) {
        into.extend([key, "("]);
        write_outline(child, into);
        into.push(')');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn naming_a_field_or_its_values_for_the_first_time_takes_nothing_away() {
        let open = |fields: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": fields});
        let (unnamed, named) = (open(json!({})), open(json!({"a": {"type": "string"}})));
        let listed = |values: &[&str]| open(json!({"a": {"type": "string", "enum": values}}));
        for (whole, part, expected) in [
            (&named, &unnamed, ""),
            (&unnamed, &named, ".a"),
            (&listed(&["x"]), &named, ""),
            (&named, &listed(&["x"]), ""),
            (&listed(&["x"]), &listed(&["x", "y"]), r#".a = "y""#),
        ] {
            assert_eq!(gaps(whole, part).join(", "), expected, "{whole} {part}");
        }
    }
}
