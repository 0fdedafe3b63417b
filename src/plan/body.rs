//! Reads the kind and the name of any manifest, and strips the fields that must not be applied.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::syntax;
use crate::{
    failure::Result,
    input::Place,
    k8s::{Fields, KindQuery, Name, Namespace, Subdomain, is_label, strip_server_fields},
};

/// The API server rejects a request that is longer than this.
const MAX_OBJECT_MIB: usize = 3;

/// JSON kept as text, which takes a fifth of the memory of a tree.
pub struct Compact(Box<str>);

impl Compact {
    pub fn new(value: &Value) -> Self {
        Self(serde_json::to_string(value).unwrap_or_default().into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Roughly how many bytes of memory [`Self::value`] takes.
    pub fn memory(&self) -> usize {
        self.0.len() * 3 + self.0.matches('{').count() * crate::k8s::BYTES_PER_MAP
    }

    pub fn value(&self) -> Value {
        // Parsing cannot fail, because the text was serialized from a value within the parser's depth limit.
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
    metadata: ManifestMetadata,
}

#[derive(Deserialize)]
struct ManifestMetadata {
    name: Name,
    namespace: Option<Namespace>,
    // Labels are parsed only to catch a non-string value, such as `version: 1.2`, before the first write.
    #[serde(rename = "labels")]
    _labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "annotations")]
    _annotations: Option<BTreeMap<String, String>>,
}

/// Reads a manifest's identity, and strips what an export or an empty Helm value left in it.
pub(super) fn identify(body: &mut Value, place: &Place) -> Result<(KindQuery, Option<Namespace>, Name)> {
    if least_length(body) > MAX_OBJECT_MIB << 20 {
        let cause =
            format!("this object is past the API server's limit of {MAX_OBJECT_MIB} MiB, with aliases expanded");
        return Err(place.fail(cause, "split it, or make it smaller"));
    }
    if let Some(expression) = place.key("metadata").helm_expression_in(&body["metadata"]) {
        return Err(syntax::unrendered(&expression));
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        fields.get_mut("metadata").map(drop_nulls);
    }
    if body["metadata"]["namespace"] == "" {
        body.unset(&["metadata", "namespace"]);
    }
    strip_server_fields(body);
    let Header { api_version, kind, metadata } = syntax::typed(body, place)?;
    body.unset(&["metadata", "namespace"]);

    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    if !is_label(version) || api_version.contains('/') && group.parse::<Subdomain>().is_err() {
        let cause = format!("`{api_version}` is not an API version");
        return Err(place.key("apiVersion").fail(cause, "write group/version, such as apps/v1"));
    }
    if !is_label(&kind.to_ascii_lowercase()) {
        return Err(place.key("kind").fail(format!("`{kind}` is not a kind"), "correct it"));
    }
    let query = KindQuery { name: kind.clone(), group: Some(group.into()), version: Some(version.into()) };
    if let Some(known) = query.well_known().filter(|known| known.kind != kind) {
        return Err(place.key("kind").fail(format!("`{kind}` is not a kind"), format!("write {}", known.kind)));
    }
    Ok((query, metadata.namespace, metadata.name))
}

/// Helm renders an unset value as null. A plain create ignores a null, but a server-side apply fails on it.
pub(super) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// A lower bound on the length of the value as JSON, counted without serializing it.
fn least_length(value: &Value) -> usize {
    let entries = value.entries().map(|(key, child)| key.len() + least_length(child));
    1 + value.text().len() + entries.chain(value.items().iter().map(least_length)).sum::<usize>()
}
