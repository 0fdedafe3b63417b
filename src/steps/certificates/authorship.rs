//! Whether an adopted leaf is one that someone has supplied, such as a company's, and not a generated one. No I/O.
//!
//! A generated leaf is replaced when the plan needs another. The key of a supplied one may exist nowhere else.

use std::time::Duration;

use super::stored::{STATE, StoredSecret};
use crate::{
    k8s::{FIELD_MANAGER, ManagerEntry, Object, ownership, release},
    pki::{AltName, later},
    plan::Certificate,
};

/// The programs that generate a certificate for a release, by a part of their field managers' names.
const GENERATORS: [&str; 3] = [FIELD_MANAGER, "certgen", "cert-manager"];

const ONE_RENDERING: Duration = Duration::from_mins(5);

/// The evidence that the Secret's certificate was supplied, if there is any.
pub fn sign_of_supplied_leaf(wanted: &Certificate, stored: &StoredSecret) -> Option<String> {
    let secret = stored.object.as_ref()?;
    let pair = stored.pair.as_ref().ok()?;
    if wanted.profile.is_ca || stored.is_ours {
        return None;
    }
    let public: Vec<_> = pair.cert.names.iter().filter(|name| is_public(name, secret)).collect();
    if let Some(name) = public.iter().find(|name| !wanted.profile.names.iter().any(|own| name.covers(own))) {
        return Some(format!("it is for {name}, which the plan does not list"));
    }
    let entries = secret.managed_fields();
    let writers = entries.owners_of_key(&wanted.keys.key);
    // A chart can render a certificate from its user's values. One that it generates comes with a CA that is just as new.
    let has_own_ca = stored.anchor().is_some_and(|ca| later(ca.not_before, ONE_RENDERING) >= pair.cert.not_before);
    let is_generated = has_own_ca || writers.iter().any(|entry| is_generator(entry));
    if !is_generated && let Some(name) = public.first() {
        return Some(format!("it is for {name}, and its CA was not made with it"));
    }
    let writer = writers.into_iter().find(|entry| is_stranger(entry, secret))?;
    // A Secret that the chart renders empty may have been filled by the chart's own controller.
    let may_be_controller = wanted.is_only_filled() && !writer.manager.starts_with("kubectl");
    let is_creator = |entry: &ManagerEntry| entry.manager != writer.manager && entry.fields.reaches(&["type"]);
    let is_put_into_ours =
        ownership::claimed_by(secret).is_some() || stored.state.issued.is_some() || entries.iter().any(is_creator);
    (!public.is_empty() || is_put_into_ours && !may_be_controller)
        .then(|| format!("field manager {:?} put it there", writer.manager))
}

/// A restore hides who wrote the key. That writer is taken to be hookwright only if the Secret has hookwright's state.
fn is_stranger(entry: &ManagerEntry, secret: &Object) -> bool {
    let is_installer = entry.is_deployers() || entry.owns_annotation(release::HELM_NAME);
    let is_copy_of_ours = ownership::is_restore(entry) && secret.annotation(STATE).is_some();
    !is_installer && !is_copy_of_ours && !is_generator(entry)
}

fn is_generator(entry: &ManagerEntry) -> bool {
    GENERATORS.iter().any(|name| entry.manager.contains(name))
}

/// Whether this is a DNS name that no Service in the cluster has.
fn is_public(name: &AltName, secret: &Object) -> bool {
    let AltName::Dns(name) = name else { return false };
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    let is_in_cluster = name.split('.').skip(2).any(|label| label == "svc") || name.ends_with(".cluster.local");
    !is_in_cluster && last != secret.namespace()
}
