//! The values of a rendered Secret.

use std::collections::BTreeMap;

use zeroize::Zeroizing;

use crate::{
    k8s::{Fields, Object, decode_bytes, kinds},
    pki::{AltName, Bundle, Cert},
    workstation::chart::item::Item,
};

const LONGEST_PASSWORD: usize = 1_024;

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

/// What two values have in common if the same call has generated both.
pub fn form_of(value: &[u8]) -> String {
    match first_certificate(value) {
        Some(cert) => format!("{:?} {:?} {}", cert.common_name, cert.names, days_of(&cert)),
        // The length of a private key varies.
        None if value.len() > LONGEST_PASSWORD || value.starts_with(b"-----BEGIN") => String::new(),
        None => value.len().to_string(),
    }
}

/// Whether this is an IP address among the DNS names, where no client looks for one.
pub fn is_misplaced_address(name: &AltName) -> bool {
    matches!(name, AltName::Dns(host) if host.parse::<std::net::IpAddr>().is_ok())
}
