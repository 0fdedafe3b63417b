//! Unified diffs of objects, without server-generated metadata and without any Secret's values.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    colour::{Colour, Palette},
    text::{printable, yaml},
};
use crate::{
    cluster::Previewed,
    k8s::{Crd, Fields, Object, ObjectRef, decode_bytes, kinds, ownership, view::object::LAST_APPLIED},
    pki::fingerprint,
};

/// Returns the unified diff, which is empty if the object does not change.
pub fn unified(object: &ObjectRef, change: &Previewed) -> String {
    let [mut before, mut after] =
        [&change.before, &change.after].map(|side| side.as_ref().map(|state| redacted_copy(object, state)));
    // Neither side shows this annotation, since it is a copy of the whole object, but a change to it must show.
    let copies = [&change.before, &change.after].map(|side| side.as_ref().map(|state| state.annotation(LAST_APPLIED)));
    if let [Some(old), Some(new)] = copies
        && old != new
    {
        let sides = [(&mut before, old, "(hidden)"), (&mut after, new, "(hidden, changed)")];
        for (side, _, text) in sides.into_iter().filter(|(_, copy, _)| copy.is_some()) {
            *side.get_or_insert_default().at(&["metadata", "annotations", LAST_APPLIED]) = text.into();
        }
    }
    // The content is equal, so the write may only change which field manager owns which field.
    if before == after {
        for (shown, side) in before.iter_mut().chain(&mut after).zip(change.before.iter().chain(&change.after)) {
            *shown.at(&["metadata", "managedFields"]) = fields_by_manager(side);
        }
    }
    let original = before.clone().unwrap_or_default();
    after.iter_mut().chain(&mut before).for_each(|side| mask_secrets(side, &original));
    let [before, after] = [before, after].map(|side| {
        let text = side.as_ref().map(yaml).unwrap_or_default();
        text.split_terminator('\n').map(|line| printable(line) + "\n").collect::<String>()
    });
    let name = printable(&object.to_string());
    // If the diff algorithm times out, its result is still correct, but is longer than necessary.
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
    diff.unified_diff().header(&format!("live {name}"), &format!("planned {name}")).to_string()
}

pub fn coloured(diff: &str, palette: Palette) -> String {
    let paint = |(index, line): (usize, &str)| {
        let colour = match line.as_bytes().first() {
            _ if index < 2 => Colour::Bold,
            Some(b'+') => Colour::Green,
            Some(b'-') => Colour::Red,
            Some(b'@') => Colour::Cyan,
            _ => Colour::Plain,
        };
        palette.paint(colour, line) + "\n"
    };
    diff.lines().enumerate().map(paint).collect()
}

fn redacted_copy(reference: &ObjectRef, object: &Object) -> Value {
    let mut content = object.content();
    let stored = Crd(object).reported_stored_versions();
    if reference.resource.is(&kinds::CRD) && stored.len() > 1 {
        *content.at(&["status", "storedVersions"]) = json!(stored);
    }
    summarise_bundles(&mut content);
    content
}

fn fields_by_manager(object: &Object) -> Value {
    let mut fields: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for entry in object.managed_fields().iter().filter(|entry| entry.subresource.is_none()) {
        fields.entry(entry.manager.clone()).or_default().extend(entry.fields.leaves().map(|path| path.to_string()));
    }
    json!(fields)
}

/// Replaces each CA bundle with a summary, because a bundle is unreadable and is copied from a Secret.
fn summarise_bundles(value: &mut Value) {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    match value {
        Value::Object(map) => {
            if let Some(bundle) = map.get_mut("caBundle").filter(|bundle| bundle.is_string()) {
                *bundle = format!("-----BEGIN {}", String::from_utf8_lossy(&decode_bytes(bundle))).into();
            }
            map.values_mut().for_each(summarise_bundles);
        }
        Value::Array(items) => items.iter_mut().for_each(summarise_bundles),
        Value::String(text) if text.starts_with("-----BEGIN ") => {
            *text = format!("(certificates: {}, digest {:.8})", text.matches(BEGIN).count(), fingerprint(&text));
        }
        _ => {}
    }
}

/// Masks the values of anything with `kind: Secret`, in any API group, even if it is nested in another object.
fn mask_secrets(value: &mut Value, original: &Value) {
    const HARMLESS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];
    // Without metadata or data, this is only a reference to a Secret, and there is nothing to mask.
    let is_whole = value.get("metadata").is_some() || ["data", "stringData"].iter().any(|key| value.get(key).is_some());
    let is_secret = value["kind"].text().eq_ignore_ascii_case(&kinds::SECRET.kind) && is_whole;
    match value {
        Value::Object(map) if is_secret => {
            for (key, field) in map.iter_mut().filter(|(key, _)| !HARMLESS.contains(&key.as_str())) {
                mask(field, &original[key], |_| false);
            }
            // Annotations are masked too, because tools such as kubectl store a full copy of the object in one.
            if let Some(annotations) = value.pointer_mut("/metadata/annotations") {
                mask(annotations, &original["metadata"]["annotations"], is_ours);
            }
        }
        Value::Object(map) => map.iter_mut().for_each(|(key, field)| mask_secrets(field, &original[key])),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| mask_secrets(item, &original[at])),
        _ => {}
    }
}

fn mask(field: &mut Value, original: &Value, is_plain: fn(&str) -> bool) {
    let hide = |value: &mut Value, old: &Value| {
        *value = if old.is_null() || old == value { "(hidden)" } else { "(hidden, changed)" }.into();
    };
    match field.as_object_mut() {
        Some(map) => {
            map.iter_mut().filter(|(key, _)| !is_plain(key)).for_each(|(key, value)| hide(value, &original[key]));
        }
        None => hide(field, original),
    }
}

fn is_ours(annotation: &str) -> bool {
    annotation.starts_with("hookwright/")
        || ownership::KEEP.iter().chain(&ownership::ARGO_CD_OPTIONS).any(|(key, _)| *key == annotation)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::{Name, Namespace, encode_bytes};

    #[test]
    fn a_diff_shows_what_changes_and_never_a_secrets_value() {
        let secret = |value: &str| json!({"kind": "Secret", "data": {"a": value, "b": "hunter2"}});
        let copied = json!({"kind": "Secret", "metadata": {"annotations": {"copy": "hunter2", "hookwright/a": "b"}}});
        let owned_by =
            |manager: &str| json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": {"f:a": {}}}]}});
        let bundle = json!({"caBundle": encode_bytes("-----BEGIN CERTIFICATE-----hunter2")});
        for (before, after, expected) in [
            (json!({"a": 1, "metadata": {"uid": "x"}}), json!({"a": 1, "metadata": {"uid": "y"}, "status": {}}), ""),
            (json!({"a": 1}), json!({"a": 2}), "-a: 1|+a: 2"),
            (secret("hunter2"), secret("hunter3"), "-  a: (hidden)|+  a: (hidden, changed)"),
            (json!({"inner": [secret("hunter2")]}), json!({"inner": [secret("hunter2")]}), ""),
            (
                json!({"inner": secret("hunter2")}),
                json!({"inner": secret("hunter3")}),
                "-    a: (hidden)|+    a: (hidden, changed)",
            ),
            (json!({"kind": "Secret"}), copied, "+metadata:|+  annotations:|+    copy: (hidden)|+    hookwright/a: b"),
            (owned_by("helm"), owned_by("hookwright"), "-    helm:|+    hookwright:"),
            (json!({"caBundle": ""}), bundle, "certificates: 1"),
        ] {
            let object = ObjectRef::new(kinds::CONFIG_MAP, &Namespace::default(), Name::fixed("a"));
            let diff = unified(&object, &Previewed { before: Some(Object(before)), after: Some(Object(after)) });
            let changed =
                diff.lines().skip(2).filter(|line| line.starts_with(['+', '-'])).collect::<Vec<_>>().join("|");
            assert!(changed.replace('"', "").contains(expected) && diff.is_empty() == expected.is_empty(), "{diff}");
            assert!(!diff.contains("hunter"), "{diff}");
        }
    }
}
