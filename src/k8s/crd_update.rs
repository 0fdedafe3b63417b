//! Builds the CRD that is to be applied, from the plan's CRD and the live one. No I/O.

use kube::core::Version;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::{
    Crd, FieldPath, Fields, ManagerEntry, Object, WebhookClient,
    crd_record::CrdRecord,
    decode_bytes, encode_bytes, merge_patch, ownership,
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

/// The versions that `live` serves and `wanted` does not.
pub fn withdrawn_versions<'a>(live: Crd<'a>, wanted: Crd) -> impl Iterator<Item = &'a str> {
    live.served_versions().filter(move |name| !wanted.is_served(name))
}

/// The withdrawn versions that a migration leaves behind, because they are older than the storage version of `wanted`.
pub fn superseded_versions<'a>(live: Crd<'a>, wanted: Crd) -> Vec<&'a str> {
    let is_superseded = |name: &&str| can_migrate(live, wanted) && is_older(name, wanted.storage_version());
    withdrawn_versions(live, wanted).filter(is_superseded).collect()
}

pub fn moves_storage_forward(live: Crd, wanted: Crd) -> bool {
    is_older(live.storage_version(), wanted.storage_version())
}

/// Whether a migration from `live` to `wanted` is possible, and has anything to do.
pub fn needs_migration(live: Crd, wanted: Crd) -> bool {
    let is_stored_elsewhere = live.stored_versions().iter().any(|name| *name != wanted.storage_version());
    let has_old_versions = !retiring_versions(live, wanted).is_empty() || !superseded_versions(live, wanted).is_empty();
    can_migrate(live, wanted) && (is_stored_elsewhere || has_old_versions)
}

/// The form of `wanted` to apply before a migration. It keeps the storage version, and serves every older version that
/// is stored or served.
pub fn before_migration(live: Crd, mut wanted: Value) -> Value {
    let retiring = retiring_versions(live, Crd(&wanted));
    let stored = live.stored_versions();
    let superseded = superseded_versions(live, Crd(&wanted));
    let kept = retiring.into_iter().filter_map(|name| live.version_entry(name));
    *wanted.at(&["spec", "versions"]) = Crd(&wanted).version_entries().iter().chain(kept).cloned().collect();
    let is_served = |name: &str| Crd(&wanted).is_served(name) || stored.contains(name) || superseded.contains(&name);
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
    let (key, ours) = ownership::NOT_OUT_OF_SYNC;
    if !crd["metadata"]["labels"][ownership::INSTANCE_LABEL].is_null() && crd["metadata"]["annotations"][key].is_null()
    {
        let theirs = live.and_then(|live| live.annotation(key));
        *crd.at(&["metadata", "annotations", key]) = theirs.unwrap_or(ours).into();
    }
    ownership::keep_argo_cd_options(crd.at(&["metadata"]), live);
    // A placeholder such as `Cg==` stops the CRD from being served.
    let is_real = |bundle: &Value| CertificateDer::from_pem_slice(&decode_bytes(bundle)).is_ok();
    let is_stand_in = live.is_some_and(|live| is_bundle_someone_elses(live, Crd(&crd)));
    let own = crd.unset(&CRD_BUNDLE).filter(is_real);
    let live = live.map(|live| Crd(live).ca_bundle().clone()).filter(is_real);
    let bundle = match injected {
        Some(pem) => live.or(Some(encode_bytes(pem))),
        None if is_stand_in => live.or(own),
        None => own.or(live),
    };
    if !Crd(&crd).has_webhook() {
        crd.unset(&["spec", "conversion", "webhook"]);
    } else if let Some(bundle) = bundle {
        *crd.at(&CRD_BUNDLE) = bundle;
    }
    crd
}

/// Whether a live `caBundle` that differs from the file's was written after that one, as by the webhook's controller.
fn is_bundle_someone_elses(live: &Object, file: Crd) -> bool {
    if let Some(record) = CrdRecord::of(live) {
        return record.had_bundle_of(file);
    }
    let entries = live.managed_fields();
    let owners = entries.owners(&FieldPath::of(&CRD_BUNDLE));
    owners.is_empty() || !owners.into_iter().all(ManagerEntry::is_crd_installers)
}

/// If the live CRD has fields that `crd` has dropped, returns a merge patch that removes them and updates the spec.
///
/// An apply removes only the fields that hookwright alone owns, and hookwright gives those up. An apply also cannot turn
/// a conversion webhook off while another field manager owns the `caBundle`.
pub fn removal_of_leftovers(live: &Object, crd: &Value) -> Option<Value> {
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

    let record = CrdRecord::of(live);
    let entries = live.managed_fields();
    let mut patch = json!({});
    for (map, key) in record.iter().flat_map(CrdRecord::metadata_keys) {
        let is_dropped = crd["metadata"][map][key].is_null() && !live["metadata"][map][key].is_null();
        if is_dropped && entries.owners(&FieldPath::of(&["metadata", map, key])).is_empty() {
            *patch.at(&["metadata", map, key]) = Value::Null;
        }
    }
    if patch.entries().next().is_none() && !has_more(&live["spec"], &wanted["spec"]) {
        return None;
    }
    patch["spec"] = merge_patch(&live["spec"], &wanted["spec"]);
    Some(patch)
}
