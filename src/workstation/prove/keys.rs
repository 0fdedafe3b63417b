//! The values of a rendered Secret.

use std::collections::BTreeMap;

use zeroize::Zeroizing;

use crate::{
    k8s::{Fields, Object, decode_bytes, kinds},
    pki::{Bundle, Cert},
    workstation::chart::item::Item,
};

/// A rendered Secret's decoded values, by key.
pub fn values(secret: &Object) -> BTreeMap<String, Zeroizing<Vec<u8>>> {
    let encoded = secret["data"].entries().map(|(name, value)| (name, decode_bytes(value)));
    let plain = secret["stringData"].entries().map(|(name, value)| (name, value.text().into()));
    encoded.chain(plain).map(|(name, value)| (name.clone(), value.into())).collect()
}

/// The values of a Secret that differ in a second rendering of it. Any other kind has none.
pub fn generated_values(item: &Item, twin: &Item) -> Vec<(String, Zeroizing<Vec<u8>>)> {
    if !item.is(&kinds::SECRET) {
        return Vec::new();
    }
    let again = values(&twin.body);
    values(&item.body).into_iter().filter(|(key, value)| again.get(key) != Some(value)).collect()
}

pub fn first_certificate(pem: &[u8]) -> Option<Cert> {
    Bundle::from_pem(pem).first().cloned()
}

/// Helm's functions count a lifetime in days.
pub fn days_of(cert: &Cert) -> i64 {
    cert.not_after.duration_since(cert.not_before).as_secs().saturating_add(3_600) / 86_400
}
