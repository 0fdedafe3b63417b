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
    let is_ca = |word: &str| ["ca", "cacert", "cakey", "rootca", "cabundle", "root", "bundle"].contains(&word);
    match (lower.split(['.', '-', '_']).any(is_ca), lower.contains("key")) {
        (true, true) => None,
        (true, false) => Some(Part::Ca),
        (false, true) => Some(Part::Key),
        (false, false) => ["cert", "crt", "pem"].iter().any(|word| lower.contains(word)).then_some(Part::Cert),
    }
}

/// Of two names for one part, the first counts.
pub fn by_name<'a>(names: impl IntoIterator<Item = &'a str>) -> BTreeMap<Part, String> {
    let mut keys = BTreeMap::new();
    for name in names {
        part(name).map(|part| keys.entry(part).or_insert_with(|| name.to_owned()));
    }
    keys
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
pub fn rendered_pair(secret: &Object) -> Option<(Cert, PrivateKey)> {
    let values = || {
        let encoded = secret["data"].entries().map(|(_, value)| decode_bytes(value));
        encoded.chain(secret["stringData"].entries().map(|(_, value)| value.text().into())).map(Zeroizing::new)
    };
    let mut certs =
        values().filter_map(|pem| Bundle::from_pem(&pem).first().filter(|it| !it.names.is_empty()).cloned());
    certs.find_map(|cert| {
        let key = values().filter_map(|pem| PrivateKey::from_pem(&pem).ok()).find(|key| cert.matches(key))?;
        Some((cert, key))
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
