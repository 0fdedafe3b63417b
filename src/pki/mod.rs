//! Keys, certificates and chains. Nothing here knows of Kubernetes.

mod issue;
mod key;
mod pair;
mod profile;
mod x509;

pub use issue::{BACKDATE, end_of, issue, later};
pub use pair::{Defect, Pair};
pub use profile::{AltName, Encoding, KeyType, Profile, Usage};
pub use x509::{Bundle, Cert, fingerprint};
