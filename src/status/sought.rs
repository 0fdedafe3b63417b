//! Finds the certificates that a leaked key or a certificate in a file belongs to.

use std::{fs, path::Path};

use zeroize::Zeroizing;

use super::Status;
use crate::{
    failure::{Failure, Result},
    pki::{Bundle, Cert, PrivateKey},
};

pub struct Sought {
    file: String,
    key: Option<PrivateKey>,
    certificates: Bundle,
}

impl Sought {
    pub fn read(path: &Path) -> Result<Self> {
        let file = path.display().to_string();
        let unreadable = |error| Failure::usage(&file, format!("it cannot be read: {error}"), "correct the path");
        let pem = Zeroizing::new(fs::read(path).map_err(unreadable)?);
        let key = PrivateKey::from_pem(&pem).ok();
        let certificates = Bundle::from_pem(&pem);
        if key.is_none() && certificates.is_empty() {
            let cause = "it has neither a certificate nor a private key that is not encrypted";
            return Err(Failure::usage(file, cause, "name a file in PEM. Decode a Secret's value from base64 first"));
        }
        Ok(Self { file, key, certificates })
    }

    /// Keeps the certificates that match, those whose root does, and those whose root has signed the sought one.
    pub fn select(&self, status: Status) -> Result<Status> {
        let mut certificates = status.certificates;
        let is_sought = |cert: &Cert| {
            let has_signed = |sought: &Cert| sought == cert || sought.is_issued_by(cert);
            self.key.as_ref().is_some_and(|key| cert.matches(key)) || self.certificates.first().is_some_and(has_signed)
        };
        certificates.retain(|health| health.certificates.iter().any(is_sought));
        if certificates.is_empty() {
            let (cause, remedy) = if self.certificates.is_empty() {
                (
                    "no Secret that was found has this key now",
                    "match the key's certificate instead, which also finds a CA that still vouches for a replaced key",
                )
            } else {
                ("no Secret that was found has this certificate or its CA", "nothing, if you have searched with -A")
            };
            return Err(Failure::refused(&self.file, cause, remedy));
        }
        Ok(Status { certificates, ..Status::default() })
    }
}
