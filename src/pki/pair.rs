//! A certificate and its key, as stored together.

use jiff::Timestamp;

use super::{bundle::Bundle, key::PrivateKey, x509::Cert};

/// A certificate with the key that matches it.
#[derive(Clone, Debug)]
pub struct Pair {
    pub cert: Cert,
    pub intermediates: Bundle,
    pub key: PrivateKey,
}

impl Pair {
    /// The certificate and the key each come with the name of their Secret key, for error messages.
    pub fn from_pem((cert_key, cert): (&str, &[u8]), (key_key, key): (&str, &[u8])) -> Result<Self, Defect> {
        let damaged = |key: &str, what: &str| Defect::Damaged(format!("{key} {what}"));
        let chain = Bundle::from_pem(cert);
        match (chain.split_first(), cert.trim_ascii().is_empty(), key.trim_ascii().is_empty()) {
            (_, true, true) => Err(Defect::Empty),
            (_, true, false) => Err(damaged(cert_key, "is empty")),
            (None, ..) => Err(damaged(cert_key, "is unreadable: it is not a PEM certificate")),
            (_, _, true) => Err(damaged(key_key, "is empty")),
            (Some((cert, rest)), ..) => match PrivateKey::from_pem(key) {
                Err(_) => {
                    Err(damaged(key_key, "is unreadable: it is not an unencrypted RSA, ECDSA or Ed25519 key in PEM"))
                }
                Ok(key) if !cert.matches(&key) => Err(damaged(cert_key, "does not match its key")),
                Ok(key) => Ok(Self { cert: cert.clone(), intermediates: rest.iter().cloned().collect(), key }),
            },
        }
    }

    /// The chain in the order in which a server sends it, leaf first.
    pub fn chain(&self) -> Vec<Cert> {
        [&self.cert].into_iter().chain(self.intermediates.iter()).cloned().collect()
    }

    /// The chain, followed by its root if `roots` has that root.
    pub fn chain_to(&self, roots: &Bundle) -> Vec<Cert> {
        let chain = self.chain();
        Bundle::from_iter(chain.clone()).union(roots.anchor_of(&chain).cloned().as_slice()).to_vec()
    }

    /// Like [`Self::end`], but the CA in `roots` counts too. If several CAs fit, the one that lasts longest counts.
    pub fn end_under(&self, roots: &Bundle) -> Timestamp {
        let paths = roots.paths(&self.chain());
        let ends = paths.iter().filter_map(|path| path.iter().map(|cert| cert.not_after).min());
        self.end().min(ends.max().unwrap_or(Timestamp::MAX))
    }

    /// The earliest expiry of any certificate that a server sends.
    pub fn end(&self) -> Timestamp {
        self.intermediates.iter().map(|cert| cert.not_after).fold(self.cert.not_after, Timestamp::min)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Defect {
    #[error("the Secret is missing")]
    Missing,
    #[error("the Secret is empty")]
    Empty,
    #[error("{0}")]
    Damaged(String),
}
