//! Keys, certificates and chains. Nothing here knows of Kubernetes.

mod bundle;
mod chain;
mod constraints;
mod issue;
mod key;
pub mod openssh;
mod pair;
pub mod password_hash;
mod profile;
mod subject;
mod verifier;
mod x509;

pub use bundle::Bundle;
pub use chain::{Rejection, check_issuer, verify};
pub use issue::{BACKDATE, end_of, issue, later};
pub use key::{KeyError, PrivateKey};
pub use pair::{Defect, Pair};
pub use profile::{AltName, DEFAULT_DURATION, Encoding, KeyType, Profile, Usage};
pub use subject::{Attribute, Subject};
pub use verifier::{REJECTED, Verifier};
pub use x509::{Cert, fingerprint};

#[cfg(test)]
mod tests;
