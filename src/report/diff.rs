//! Unified diffs of objects, without the server's bookkeeping and without any Secret's values.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use super::text::{printable, yaml};
use crate::{
    cluster::Previewed,
    k8s::{Fields, Object, ObjectRef, decode_bytes, kinds, ownership},
    pki::fingerprint,
};

/// Empty if there is no difference.
pub fn unified(object: &ObjectRef, change: &Previewed) -> String {
    let [mut before, mut after] = [&change.before, &change.after].map(|side| side.as_ref().map(|it| shown(object, it)));
    if object.resource.is(&kinds::SECRET) {
        let original = before.clone().unwrap_or_default();
        after.iter_mut().chain(&mut before).for_each(|secret| mask(secret, &original));
    }
    let [before, after] = [before, after].map(|side| {
        let text = side.as_ref().map(yaml).unwrap_or_default();
        text.split_terminator('\n').map(|line| printable(line) + "\n").collect::<String>()
    });
    let name = printable(&object.to_string());
    // Past the timeout the diff is still correct, only less compact.
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
    diff.unified_diff().header(&format!("live {name}"), &format!("planned {name}")).to_string()
}

pub fn coloured(diff: &str) -> String {
    let paint = |(index, line): (usize, &str)| match line.as_bytes().first() {
        _ if index < 2 => format!("\x1b[1m{line}\x1b[0m\n"),
        Some(b'+') => format!("\x1b[32m{line}\x1b[0m\n"),
        Some(b'-') => format!("\x1b[31m{line}\x1b[0m\n"),
        Some(b'@') => format!("\x1b[36m{line}\x1b[0m\n"),
        _ => format!("{line}\n"),
    };
    diff.lines().enumerate().map(paint).collect()
}

fn shown(reference: &ObjectRef, object: &Object) -> Value {
    let mut content = object.content();
    if reference.resource.is(&kinds::CRD) && object["status"]["storedVersions"].items().len() > 1 {
        *content.at(&["status", "storedVersions"]) = object["status"]["storedVersions"].clone();
    }
    summarise_bundles(&mut content);
    content
}

/// A bundle is a copy of a Secret's value, and unreadable in any case.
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

/// Annotations are masked too, since tools keep whole copies of an object in them.
fn mask(secret: &mut Value, original: &Value) {
    let is_plain = |key: &str| {
        key.starts_with("hookwright/")
            || ownership::KEEP.iter().chain(&ownership::ARGO_CD_OPTIONS).any(|(k, _)| *k == key)
    };
    for path in ["/data", "/stringData", "/metadata/annotations"] {
        let Some(field) = secret.pointer_mut(path) else { continue };
        let Some(map) = field.as_object_mut() else {
            *field = "(hidden)".into();
            continue;
        };
        for (key, value) in map.iter_mut().filter(|(key, _)| !is_plain(key)) {
            let is_changed = original.pointer(path).and_then(|map| map.get(key)).is_some_and(|old| old != value);
            *value = if is_changed { "(hidden, changed)" } else { "(hidden)" }.into();
        }
    }
}
