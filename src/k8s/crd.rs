//! Reads a CRD's `spec`, and builds the one that is to be applied. No I/O.

use std::collections::BTreeSet;

use kube::core::Version;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::ownership;
use crate::k8s::{FIELD_MANAGER, Fields, Object, decode_bytes, encode_bytes};

const BUNDLE: [&str; 5] = ["spec", "conversion", "webhook", "clientConfig", "caBundle"];

pub fn versions(crd: &Value) -> impl Iterator<Item = &str> {
    crd["spec"]["versions"].items().iter().map(|version| version["name"].text())
}

pub fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    crd["spec"]["versions"].items().iter().find(|version| version["name"] == name)
}

pub fn storage(crd: &Value) -> &str {
    let versions = crd["spec"]["versions"].items();
    versions.iter().find(|version| version["storage"] == true).map_or("", |version| version["name"].text())
}

/// The versions that objects may be stored at.
pub fn stored(crd: &Value) -> BTreeSet<&str> {
    crd["status"]["storedVersions"].items().iter().map(Fields::text).chain([storage(crd)]).collect()
}

pub fn schema<'a>(crd: &'a Value, name: &str) -> &'a Value {
    version(crd, name).map_or(&Value::Null, |version| &version["schema"]["openAPIV3Schema"])
}

pub fn is_served(crd: &Value, name: &str) -> bool {
    version(crd, name).is_some_and(|version| version["served"] == true)
}

pub fn has_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

/// In the order of their history: v1alpha1, v1, v2beta1, v2.
pub fn is_older(version: &str, than: &str) -> bool {
    Version::parse(version).generation() < Version::parse(than).generation()
}

/// Whether getting from `live` to `wanted` is a migration. Going back to an older version never is.
pub fn migrates(live: &Value, wanted: &Value) -> bool {
    storage(live) == storage(wanted) || is_older(storage(live), storage(wanted))
}

/// The older versions that `wanted` drops.
pub fn retiring<'a>(live: &'a Value, wanted: &Value) -> Vec<&'a str> {
    versions(live).filter(|name| version(wanted, name).is_none() && is_older(name, storage(wanted))).collect()
}

/// `wanted` as it stands until its migration: storage where it is, and every stored object still readable.
pub fn interim(live: &Value, mut wanted: Value) -> Value {
    let (retiring, stored) = (retiring(live, &wanted), stored(live));
    if retiring.is_empty() && stored.iter().eq([&storage(&wanted)]) {
        return wanted;
    }
    let kept = retiring.into_iter().filter_map(|name| version(live, name).cloned());
    let all: Vec<_> = wanted["spec"]["versions"].items().iter().cloned().chain(kept).collect();
    let all = with_flag(&all, "served", |it| it["served"] == true || stored.contains(it["name"].text()));
    *wanted.at(&["spec", "versions"]) = with_flag(all.items(), "storage", |it| it["name"] == storage(live));
    if has_webhook(live) && !has_webhook(&wanted) {
        *wanted.at(&["spec", "conversion"]) = live["spec"]["conversion"].clone();
    }
    wanted
}

pub fn with_flag(versions: &[Value], flag: &str, value: impl Fn(&Value) -> bool) -> Value {
    let set = |version: &Value| {
        let mut changed = version.clone();
        *changed.at(&[flag]) = value(version).into();
        changed
    };
    versions.iter().map(set).collect()
}

/// Adds what the manifest does not say but the apply must carry, or else would remove.
///
/// `injected` is the bundle of the plan's certificates that target this CRD. A live one outranks
/// it, because a rotation may have moved on, and mending a live bundle is the injection's job.
pub fn complete(mut crd: Value, live: Option<&Object>, injected: Option<&[u8]>) -> Value {
    for (key, ours) in ownership::KEEP {
        let is_ours = live.and_then(|live| live.annotation(key)).is_none_or(|value| value == ours);
        if is_ours && crd["metadata"]["annotations"][key].is_null() {
            *crd.at(&["metadata", "annotations", key]) = ours.into();
        }
    }
    ownership::keep_argo_cd_options(crd.at(&["metadata"]), live);
    // A placeholder such as `Cg==` stops the CRD from being served.
    let is_real = |bundle: &Value| CertificateDer::from_pem_slice(&decode_bytes(bundle)).is_ok();
    let own = crd.unset(&BUNDLE).filter(is_real);
    let live = live.map(|live| BUNDLE.iter().fold(&live.0, |value, key| &value[key]).clone()).filter(is_real);
    if !has_webhook(&crd) {
        crd.unset(&["spec", "conversion", "webhook"]);
    } else if let Some(bundle) = injected.map_or(own.or(live.clone()), |it| live.or(Some(encode_bytes(it)))) {
        *crd.at(&BUNDLE) = bundle;
    }
    crd
}

/// `crd`'s spec with the server's defaults, if `live` has fields beyond that.
///
/// An apply removes only what we alone own, so what an earlier installer set would stay. Nor can it
/// turn a conversion webhook off while another manager owns the `caBundle`.
pub fn if_leftovers(live: &Value, crd: &Value) -> Option<Value> {
    fn has_more(live: &Value, wanted: &Value) -> bool {
        live.entries().any(|(key, value)| wanted[key].is_null() || has_more(value, &wanted[key]))
    }

    let kind = crd["spec"]["names"]["kind"].text();
    let mut spec = json!({
        "names": {"singular": kind.to_lowercase(), "listKind": format!("{kind}List")},
        "conversion": {"strategy": "None"},
    });
    if crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"].is_object() {
        *spec.at(&["conversion", "webhook", "clientConfig", "service", "port"]) = 443.into();
    }
    // The list of versions is atomic, so an apply replaces all that is in it.
    json_patch::merge(&mut spec, &crd["spec"]);
    has_more(&live["spec"], &spec).then_some(spec)
}

/// The other field managers that have a say in the CRD's names or versions.
pub fn other_installers(live: &Object) -> BTreeSet<&str> {
    let defines =
        |entry: &&Value| ["f:versions", "f:names"].iter().any(|key| !entry["fieldsV1"]["f:spec"][key].is_null());
    let managers = live.managed_fields().iter().filter(defines).map(|entry| entry["manager"].text());
    managers.filter(|manager| *manager != FIELD_MANAGER).collect()
}
