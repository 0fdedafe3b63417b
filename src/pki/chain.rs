//! Verifies a certificate chain by the rules of Go's `crypto/x509`, because the API server is what calls a webhook.
//!
//! Unlike rustls, Go also checks a root's validity period and usages, and accepts a leaf that is marked as a CA.

use jiff::Timestamp;

use super::{
    bundle::Bundle,
    profile::{AltName, Profile, Usage},
    x509::Cert,
};

/// Why a chain does not verify. Each `String` describes the certificate at fault.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("it does not chain to a trusted CA")]
    UnknownIssuer,
    #[error("it is not valid for the name {0}")]
    WrongName(AltName),
    #[error("{0} expired at {1}")]
    Expired(String, Timestamp),
    #[error("{0} is not valid before {1}")]
    NotYetValid(String, Timestamp),
    #[error("{0} is not a CA that may sign certificates")]
    NotACa(String),
    #[error("{0} has a path length that allows no CA that far below it")]
    PathTooLong(String),
    #[error("{0} has name constraints that do not allow {1}")]
    NameNotAllowed(String, AltName),
    #[error("{0} has extended key usages that do not allow {1:?}")]
    UsageNotAllowed(String, Usage),
    #[error("{0} is signed with MD5 or SHA-1")]
    WeakSignature(String),
    #[error("{0} has the critical extension {1}, which Go cannot apply")]
    UnknownCritical(String, String),
}

type ChainResult = Result<(), Rejection>;

/// Verifies `chain`, leaf first. The leaf must be valid for all `names`, and the whole chain must allow all `usages`.
pub fn verify(chain: &[Cert], roots: &Bundle, names: &[AltName], usages: &[Usage], now: Timestamp) -> ChainResult {
    if let Some(name) = names.iter().find(|name| !chain.first().is_some_and(|leaf| leaf.covers(name))) {
        return Err(Rejection::WrongName(name.clone()));
    }
    let mut verdict = Err(Rejection::UnknownIssuer);
    for path in roots.paths(chain) {
        verdict = verdict.or_else(|_| check_path(&path, usages, now));
    }
    verdict
}

fn check_path(path: &[Cert], usages: &[Usage], now: Timestamp) -> ChainResult {
    for (depth, cert) in path.iter().enumerate() {
        let is_root = depth + 1 == path.len();
        if now > cert.not_after {
            return Err(Rejection::Expired(label(cert), cert.not_after));
        } else if now < cert.not_before {
            return Err(Rejection::NotYetValid(label(cert), cert.not_before));
        } else if depth > 0 && !cert.is_ca && !(is_root && cert.is_version_1) {
            return Err(Rejection::NotACa(label(cert)));
        }
        check_link(cert, is_root, usages)?;
        if let Some(intermediates) = depth.checked_sub(1) {
            check_ca_allows(cert, intermediates, path.iter().take(depth).flat_map(|cert| &cert.names))?;
        }
    }
    Ok(())
}

/// Checks that the existing CAs allow a certificate that has not been issued yet.
///
/// `issuers` go from the nearest CA to the root. `between` is the number of CAs that will be created below those.
pub fn check_issuer(profile: &Profile, between: usize, issuers: &[Cert]) -> ChainResult {
    for (depth, cert) in issuers.iter().enumerate() {
        check_link(cert, depth + 1 == issuers.len(), &profile.extended_usages())?;
        check_ca_allows(cert, depth + between + usize::from(profile.is_ca), &profile.names)?;
    }
    Ok(())
}

fn check_link(cert: &Cert, is_root: bool, usages: &[Usage]) -> ChainResult {
    if let Some(extension) = &cert.unknown_critical {
        Err(Rejection::UnknownCritical(label(cert), extension.clone()))
    } else if cert.is_weakly_signed && !is_root {
        Err(Rejection::WeakSignature(label(cert)))
    } else if let Some(usage) = usages.iter().find(|usage| !cert.usages.contains(usage)) {
        Err(Rejection::UsageNotAllowed(label(cert), *usage))
    } else {
        Ok(())
    }
}

fn check_ca_allows<'a>(ca: &Cert, intermediates: usize, names: impl IntoIterator<Item = &'a AltName>) -> ChainResult {
    if ca.path_length.is_some_and(|most| intermediates > most as usize) {
        return Err(Rejection::PathTooLong(label(ca)));
    }
    match names.into_iter().find(|name| !ca.constraints.allow(name)) {
        Some(name) => Err(Rejection::NameNotAllowed(label(ca), name.clone())),
        None => Ok(()),
    }
}

fn label(cert: &Cert) -> String {
    format!("the certificate {:?}", cert.common_name.as_deref().unwrap_or_default())
}
