//! Builds the CRD that is to be applied, from the plan's CRD and the live one. No I/O.

use std::collections::BTreeSet;

use kube::core::Version;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::{
    Crd, FIELD_MANAGER, Fields, Object, WebhookClient, decode_bytes, encode_bytes, ownership,
    view::webhook::{CRD_BUNDLE, CRD_SERVICE},
};

/// Versions are compared in the order of their history: v1alpha1, v1, v2beta1, v2.
fn is_older(version: &str, than: &str) -> bool {
    Version::parse(version).generation() < Version::parse(than).generation()
}

/// Whether a migration can get from `live` to `wanted`. No migration goes back to an older storage version.
pub fn can_migrate(live: Crd, wanted: Crd) -> bool {
    live.storage_version() == wanted.storage_version() || is_older(live.storage_version(), wanted.storage_version())
}

/// The versions of `live` that `wanted` drops, and that are older than its storage version.
pub fn retiring_versions<'a>(live: Crd<'a>, wanted: Crd) -> Vec<&'a str> {
    live.versions().filter(|name| !wanted.has_version(name) && is_older(name, wanted.storage_version())).collect()
}

/// The form of `wanted` to apply before a migration. It keeps the storage version, and serves every stored version.
pub fn before_migration(live: Crd, mut wanted: Value) -> Value {
    let (retiring, stored) = (retiring_versions(live, Crd(&wanted)), live.stored_versions());
    if retiring.is_empty() && stored.iter().eq([&Crd(&wanted).storage_version()]) {
        return wanted;
    }
    let kept = retiring.into_iter().filter_map(|name| live.version_entry(name));
    *wanted.at(&["spec", "versions"]) = Crd(&wanted).version_entries().iter().chain(kept).cloned().collect();
    let is_served = |name: &str| Crd(&wanted).is_served(name) || stored.contains(name);
    *wanted.at(&["spec", "versions"]) = versions_with(Crd(&wanted), "served", is_served);
    *wanted.at(&["spec", "versions"]) = versions_with(Crd(&wanted), "storage", |name| name == live.storage_version());
    if live.has_webhook() && !Crd(&wanted).has_webhook() {
        *wanted.at(&["spec", "conversion"]) = live.conversion().clone();
    }
    wanted
}

/// The CRD's `spec.versions`, with `flag` set in each entry to what `is_set` returns for that version.
pub fn versions_with(crd: Crd, flag: &str, is_set: impl Fn(&str) -> bool) -> Value {
    let mut entries = crd.version_entries().to_vec();
    for (entry, name) in entries.iter_mut().zip(crd.versions()) {
        *entry.at(&[flag]) = is_set(name).into();
    }
    entries.into()
}

/// Adds the keep annotations and the `caBundle`, which the manifest may lack and an apply would then remove.
///
/// `injected` is the bundle of the plan's certificates that target this CRD. A live bundle takes precedence over it,
/// because a rotation may have moved on, and the injection step corrects a live bundle that is wrong.
pub fn with_preserved_fields(mut crd: Value, live: Option<&Object>, injected: Option<&[u8]>) -> Value {
    for (key, ours) in ownership::KEEP {
        let is_ours = live.and_then(|live| live.annotation(key)).is_none_or(|value| value == ours);
        if is_ours && crd["metadata"]["annotations"][key].is_null() {
            *crd.at(&["metadata", "annotations", key]) = ours.into();
        }
    }
    ownership::keep_argo_cd_options(crd.at(&["metadata"]), live);
    // A placeholder such as `Cg==` stops the CRD from being served.
    let is_real = |bundle: &Value| CertificateDer::from_pem_slice(&decode_bytes(bundle)).is_ok();
    let own = crd.unset(&CRD_BUNDLE).filter(is_real);
    let live = live.and_then(|live| WebhookClient::all(live).pop()).map(|client| client.ca_bundle).filter(is_real);
    let bundle = match injected {
        Some(pem) => live.or(Some(encode_bytes(pem))),
        None => own.or(live),
    };
    if !Crd(&crd).has_webhook() {
        crd.unset(&["spec", "conversion", "webhook"]);
    } else if let Some(bundle) = bundle {
        *crd.at(&CRD_BUNDLE) = bundle;
    }
    crd
}

/// If the live CRD's spec has fields that `crd` lacks, returns the spec that it should have, with its defaults.
///
/// An apply removes only the fields that hookwright alone owns, so an earlier installer's would stay. An apply also
/// cannot turn a conversion webhook off while another field manager owns the `caBundle`.
pub fn spec_without_leftovers(live: &Value, crd: &Value) -> Option<Value> {
    fn has_more(live: &Value, wanted: &Value) -> bool {
        live.entries().any(|(key, value)| wanted[key].is_null() || has_more(value, &wanted[key]))
    }

    let kind = Crd(crd).defined_kind()?.resource.kind;
    let names = json!({"singular": kind.to_lowercase(), "listKind": format!("{kind}List")});
    let mut wanted = json!({"spec": {"names": names, "conversion": {"strategy": "None"}}});
    if WebhookClient::all(crd).iter().any(|client| client.service.is_some()) {
        *wanted.at(&CRD_SERVICE) = json!({"port": 443});
    }
    // The list of versions is atomic, so an apply replaces all that is in it.
    json_patch::merge(&mut wanted["spec"], &crd["spec"]);
    has_more(&live["spec"], &wanted["spec"]).then(|| wanted["spec"].take())
}

/// The field managers, other than hookwright, that own part of the CRD's names or versions.
pub fn other_installers(live: &Object) -> BTreeSet<String> {
    let entries = live.managed_fields().0.into_iter().filter(|entry| entry.manager != FIELD_MANAGER);
    let installers =
        entries.filter(|entry| ["versions", "names"].iter().any(|key| entry.fields.reaches(&["spec", key])));
    installers.map(|entry| entry.manager).collect()
}
