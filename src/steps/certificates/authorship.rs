//! Whether an adopted leaf is one that someone has supplied, such as a company's, and not a generated one. No I/O.
//!
//! A generated leaf is replaced when the plan needs another. The key of a supplied one may exist nowhere else.

use super::stored::{STATE, StoredSecret};
use crate::{
    k8s::{FIELD_MANAGER, ManagerEntry, Object, release},
    pki::AltName,
    plan::Certificate,
};

/// The programs that generate a certificate for a release, by a part of their field managers' names.
const GENERATORS: [&str; 3] = [FIELD_MANAGER, "certgen", "cert-manager"];

/// The evidence that the Secret's certificate was supplied, if there is any.
pub fn sign_of_supplied_leaf(wanted: &Certificate, stored: &StoredSecret) -> Option<String> {
    let (secret, pair) = (stored.object.as_ref()?, stored.pair.as_ref().ok()?);
    if wanted.profile.is_ca || stored.is_ours {
        return None;
    }
    let public: Vec<_> = pair.cert.names.iter().filter(|name| is_public(name, secret)).collect();
    if let Some(name) = public.iter().find(|name| !wanted.profile.names.iter().any(|own| name.covers(own))) {
        return Some(format!("it is for {name}, which the plan does not list"));
    }
    let entries = secret.managed_fields();
    let writer = entries.owners_of_key(&wanted.keys.key).into_iter().find(|entry| is_stranger(entry))?;
    // A Secret that the chart renders empty may have been filled by the chart's own controller.
    let may_be_controller = wanted.is_only_filled() && !writer.manager.starts_with("kubectl");
    let is_put_into_ours = !writer.fields.reaches(&["type"]) || stored.state.issued.is_some();
    (!public.is_empty() || is_put_into_ours && !may_be_controller)
        .then(|| format!("field manager {:?} put it there", writer.manager))
}

fn is_stranger(entry: &ManagerEntry) -> bool {
    let is_restore = entry.owns_annotation(STATE) || entry.owns_annotation(release::HELM_NAME);
    !entry.is_deployers() && !is_restore && !GENERATORS.iter().any(|name| entry.manager.contains(name))
}

/// Whether this is a DNS name that no Service in the cluster has.
fn is_public(name: &AltName, secret: &Object) -> bool {
    let AltName::Dns(name) = name else { return false };
    let mut domain = name.split('.').skip(1).peekable();
    domain.peek().is_some() && !domain.any(|label| ["svc", "local", secret.namespace()].contains(&label))
}
