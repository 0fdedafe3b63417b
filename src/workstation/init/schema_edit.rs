//! Lets a strict `values.schema.json` admit the dependency's values, and keeps the rest of the file as it is.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::k8s::Fields;

/// Returns `None` if the schema admits the key as it stands, or is not understood. The proof then shows which it is.
pub fn admit(text: &str, key: &str) -> Option<String> {
    let schema: Value = serde_json::from_str(text).ok()?;
    let pointer = schema["$ref"].text().strip_prefix('#').unwrap_or_default();
    let root = schema.pointer(pointer)?;
    let is_strict = ["additionalProperties", "unevaluatedProperties"]
        .iter()
        .any(|rule| root.get(rule).is_some_and(|other| *other != true));
    if !is_strict || root["properties"].get(key).is_some() {
        return None;
    }
    let entry = format!(r#""{key}": {{"type": "object"}}"#);
    let (path, entry) = match root.get("properties") {
        Some(_) => (format!("{pointer}/properties"), entry),
        None => (pointer.into(), format!(r#""properties": {{{entry}}}"#)),
    };
    let map = path.split('/').skip(1).try_fold(text.trim(), |map, name| {
        Some(serde_json::from_str::<BTreeMap<String, &RawValue>>(map).ok()?.get(name).copied()?.get())
    })?;
    // `map` is a part of `text`, so the distance between the two is the map's place in the file.
    let (before, inside) = text.split_at_checked(map.as_ptr().addr() - text.as_ptr().addr() + 1)?;
    let space = inside.strip_suffix(inside.trim_start())?;
    let comma = if inside.trim_start().starts_with('}') { "" } else { "," };
    Some(format!("{before}{space}{entry}{comma}{inside}"))
}
