//! Which keys of a Secret a server reads its certificate, its key and its CA from.

use std::collections::BTreeMap;

use zeroize::Zeroizing;

use super::proposal::KeyRole;
use crate::{
    chart::item::Item,
    k8s::{Fields, Object, decode_bytes, kinds},
    pki::{Bundle, Cert, PrivateKey},
};

const USUAL: [(KeyRole, &str); 3] = [(KeyRole::Ca, "ca.crt"), (KeyRole::Cert, "tls.crt"), (KeyRole::Key, "tls.key")];

/// Guesses from a Secret key's name what the key holds. A CA's private key gives `None`.
pub fn key_role(name: &str) -> Option<KeyRole> {
    let lower = name.to_ascii_lowercase();
    match (is_ca_key_name(name), lower.contains("key")) {
        (true, true) => None,
        (true, false) => Some(KeyRole::Ca),
        (false, true) => Some(KeyRole::Key),
        (false, false) => ["cert", "crt", "pem"].iter().any(|word| lower.contains(word)).then_some(KeyRole::Cert),
    }
}

pub fn is_ca_key_name(name: &str) -> bool {
    let is_ca = |word: &str| ["ca", "cacert", "cakey", "rootca", "cabundle", "root", "bundle"].contains(&word);
    name.to_ascii_lowercase().split(['.', '-', '_']).any(is_ca)
}

/// Assigns key names to parts. If several names fit one part, the conventional name wins, or else the first.
pub fn by_name(mut names: Vec<&str>) -> BTreeMap<KeyRole, String> {
    names.sort_by_key(|name| !USUAL.iter().any(|(_, usual)| usual == name));
    names.into_iter().rev().filter_map(|name| Some((key_role(name)?, name.to_owned()))).collect()
}

/// Drops the key names that are the defaults, because a plan need not state those.
pub fn without_defaults(mut keys: BTreeMap<KeyRole, String>) -> BTreeMap<KeyRole, String> {
    keys.retain(|part, name| !USUAL.contains(&(*part, name)));
    keys
}

pub fn names(secret: &Object) -> impl Iterator<Item = &str> {
    secret["data"].entries().chain(secret["stringData"].entries()).map(|(name, _)| name.as_str())
}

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

/// The server's certificate in a rendered Secret, with its key.
pub struct RenderedPair {
    pub cert: Cert,
    pub key: PrivateKey,
    /// The names of the Secret's keys that hold the certificate and the private key.
    pub names: [(KeyRole, String); 2],
}

pub fn rendered_pair(secret: &Object) -> Option<RenderedPair> {
    let values = values(secret);
    values.iter().find_map(|(cert_name, pem)| {
        let cert = Bundle::from_pem(pem).first().filter(|cert| !cert.names.is_empty())?.clone();
        let mut keys = values.iter().filter_map(|(name, pem)| Some((name, PrivateKey::from_pem(pem).ok()?)));
        let (key_name, key) = keys.find(|(_, key)| cert.matches(key))?;
        Some(RenderedPair { cert, key, names: [(KeyRole::Cert, cert_name.clone()), (KeyRole::Key, key_name.clone())] })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keys_name_tells_what_it_holds() {
        for (expected, names) in [
            (Some(KeyRole::Ca), &["ca", "ca.crt", "caCert.pem", "root-cert.pem", "client_ca.pem", "rootCA.crt"][..]),
            (Some(KeyRole::Cert), &["cert", "tls.crt", "serverCert.pem", "server.pem", "cert-chain.pem"]),
            (Some(KeyRole::Key), &["key", "tls.key", "serverKey.pem", "server-key.pem"]),
            (None, &["ca.key", "caKey.pem", "password", "config.yaml", "cache"]),
        ] {
            for name in names {
                assert_eq!(key_role(name), expected, "{name}");
            }
        }
    }
}
