//! Which keys of a Secret a server reads its certificate, its key and its CA from.

use std::collections::BTreeMap;

use zeroize::Zeroizing;

use super::proposal::Part;
use crate::{
    k8s::{Fields, Object, decode_bytes},
    pki::{Bundle, Cert, PrivateKey},
};

const USUAL: [(Part, &str); 3] = [(Part::Ca, "ca.crt"), (Part::Cert, "tls.crt"), (Part::Key, "tls.key")];

/// What a key's name suggests that it holds. A CA's own key is none of these.
pub fn part(name: &str) -> Option<Part> {
    let lower = name.to_ascii_lowercase();
    match (is_of_ca(name), lower.contains("key")) {
        (true, true) => None,
        (true, false) => Some(Part::Ca),
        (false, true) => Some(Part::Key),
        (false, false) => ["cert", "crt", "pem"].iter().any(|word| lower.contains(word)).then_some(Part::Cert),
    }
}

pub fn is_of_ca(name: &str) -> bool {
    let is_ca = |word: &str| ["ca", "cacert", "cakey", "rootca", "cabundle", "root", "bundle"].contains(&word);
    name.to_ascii_lowercase().split(['.', '-', '_']).any(is_ca)
}

/// Of several names for one part, the usual one counts, or else the first.
pub fn by_name(mut names: Vec<&str>) -> BTreeMap<Part, String> {
    names.sort_by_key(|name| !USUAL.iter().any(|(_, usual)| usual == name));
    names.into_iter().rev().filter_map(|name| Some((part(name)?, name.to_owned()))).collect()
}

/// Leaves out what a plan need not say.
pub fn unusual(mut keys: BTreeMap<Part, String>) -> BTreeMap<Part, String> {
    keys.retain(|part, name| !USUAL.contains(&(*part, name)));
    keys
}

pub fn names(secret: &Object) -> impl Iterator<Item = &str> {
    secret["data"].entries().chain(secret["stringData"].entries()).map(|(name, _)| name.as_str())
}

/// The server's certificate in a rendered Secret, with its key.
pub struct RenderedPair {
    pub cert: Cert,
    pub key: PrivateKey,
    /// Of the Secret's keys that hold the two.
    pub names: [(Part, String); 2],
}

pub fn rendered_pair(secret: &Object) -> Option<RenderedPair> {
    let values = || {
        let encoded = secret["data"].entries().map(|(name, value)| (name, Zeroizing::new(decode_bytes(value))));
        encoded.chain(secret["stringData"].entries().map(|(name, value)| (name, Zeroizing::new(value.text().into()))))
    };
    values().find_map(|(cert_name, pem)| {
        let cert = Bundle::from_pem(&pem).first().filter(|it| !it.names.is_empty())?.clone();
        let mut keys = values().filter_map(|(name, pem)| Some((name, PrivateKey::from_pem(&pem).ok()?)));
        let (key_name, key) = keys.find(|(_, key)| cert.matches(key))?;
        Some(RenderedPair { cert, key, names: [(Part::Cert, cert_name.clone()), (Part::Key, key_name.clone())] })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keys_name_tells_what_it_holds() {
        for (expected, names) in [
            (Some(Part::Ca), &["ca", "ca.crt", "caCert.pem", "root-cert.pem", "client_ca.pem", "rootCA.crt"][..]),
            (Some(Part::Cert), &["cert", "tls.crt", "serverCert.pem", "server.pem", "cert-chain.pem"]),
            (Some(Part::Key), &["key", "tls.key", "serverKey.pem", "server-key.pem"]),
            (None, &["ca.key", "caKey.pem", "password", "config.yaml", "cache"]),
        ] {
            for name in names {
                assert_eq!(part(name), expected, "{name}");
            }
        }
    }
}
