//! Manifests: checked for an identity, and otherwise passed on as they were written.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde::Deserialize;
use serde_json::Value;

use super::{Definition, syntax, target::Scope};
use crate::{
    failure::{Failure, Result},
    input::{Location, Place},
    object::{Fields, KindQuery, Name, Namespace, Selector, Subdomain, is_label, kinds, strip_server_fields},
};

/// All of a plan's files together, as compact JSON. Ten times the Prometheus CRDs come to 25 MB.
const MAX_TOTAL_MIB: usize = 64;

/// JSON kept as text, which takes a fifth of the memory of a tree.
pub struct Compact(Box<str>);

impl Compact {
    pub fn new(value: &Value) -> Self {
        Self(serde_json::to_string(value).unwrap_or_default().into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn value(&self) -> Value {
        // The text came from a value that is within the parser's depth limit.
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

pub struct Manifest {
    pub selector: Selector,
    /// Without a namespace, which the request's path carries.
    pub body: Compact,
    /// Set for a CRD, which gets the same checks in a stage as under `crds`.
    pub definition: Option<Definition>,
}

impl Manifest {
    pub(super) fn new(mut body: Value, scope: &Scope, place: &Place) -> Result<Self> {
        let (kind, namespace, name) = identify(&mut body, place)?;
        if let Some(expression) = place.helm_expression_in(&body) {
            if kind.group.as_deref() == Some(kinds::SPIRE) {
                return Err(syntax::unrendered(&expression));
            }
            expression.warn("this looks like an unrendered Helm expression; it is applied as written");
        }
        let selector = scope.select(kind, namespace, name);
        let definition = selector.is(&kinds::CRD).then(|| Definition::new(body.clone(), None, place)).transpose()?;
        Ok(Self { selector, body: Compact::new(&body), definition })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: Name,
    namespace: Option<Namespace>,
    // Parsed only so that `version: 1.2` is caught here, not by the server halfway through a run.
    #[serde(rename = "labels")]
    _labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "annotations")]
    _annotations: Option<BTreeMap<String, String>>,
}

/// Reads a manifest's identity, and strips what an export or an empty Helm value left in it.
pub(super) fn identify(body: &mut Value, place: &Place) -> Result<(KindQuery, Option<Namespace>, Name)> {
    if let Some(expression) = place.key("metadata").helm_expression_in(&body["metadata"]) {
        return Err(syntax::unrendered(&expression));
    }
    drop_nulls(body);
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

/// Helm leaves a null for an unset value. A plain create drops it, but an apply fails on it.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Calls `visit` for a manifest, or for each item of a `kind: List`.
pub(super) fn each_object(
    mut document: Value,
    place: &Place,
    visit: &mut impl FnMut(Value, &Place) -> Result<()>,
) -> Result<()> {
    if !document["kind"].text().ends_with("List") || document.get("items").is_none() {
        return visit(document, place);
    }
    let Some(Value::Array(items)) = document.unset(&["items"]) else { return Ok(()) };
    let mut items = items.into_iter().enumerate().filter(|(_, item)| !item.is_null());
    items.try_for_each(|(index, item)| each_object(item, &place.key("items").index(index), visit))
}

/// Loads manifests from files, and holds them all to one size limit.
#[derive(Default)]
pub(super) struct Loader {
    bytes: AtomicUsize,
}

impl Loader {
    pub fn count(&self, body: &Compact, place: &Place) -> Result<()> {
        if self.bytes.fetch_add(body.text().len(), Ordering::Relaxed) <= MAX_TOTAL_MIB << 20 {
            return Ok(());
        }
        Err(place.fail(format!("the plan is past the limit of {MAX_TOTAL_MIB} MiB of manifests"), "split the plan"))
    }

    /// Makes a `T` of each object in `files`, in order.
    ///
    /// Parsing YAML is most of a run that has nothing to change, so two threads share it. More
    /// would multiply the peak memory.
    pub fn read<T: Send>(files: &[Location], make: impl Fn(Value, &Place) -> Result<T> + Sync) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(file) = files.get(index) else { return done };
                let result = Self::read_one(file, &make);
                if result.is_err() {
                    next.store(files.len(), Ordering::Relaxed);
                }
                done.push((index, result));
            }
        };
        let mut results = thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(crate::PARSER_STACK);
            let helper = (files.len() > 3).then(|| builder.spawn_scoped(scope, work).ok()).flatten();
            let mut results = work();
            if let Some(helper) = helper {
                results.extend(helper.join().map_err(|_| Failure::usage("the plan", "a parser died", "report it"))?);
            }
            Ok::<_, Failure>(results)
        })?;
        results.sort_by_key(|(index, _)| *index);
        let objects: Result<Vec<_>> = results.into_iter().map(|(_, result)| result).collect();
        Ok(objects?.into_iter().flatten().collect())
    }

    fn read_one<T>(file: &Location, make: &impl Fn(Value, &Place) -> Result<T>) -> Result<Vec<T>> {
        let mut objects = Vec::new();
        file.read()?.for_each_document(|document, place| {
            each_object(document, &place, &mut |object, place| make(object, place).map(|made| objects.push(made)))
        })?;
        Ok(objects)
    }
}
