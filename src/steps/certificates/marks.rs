//! Finds certificates without a plan, from the annotations that runs have left on Secrets and targets. No I/O.

use std::collections::BTreeMap;

use super::{claims::Claims, stored::STATE};
use crate::{
    k8s::{DataKey, Fields, Object, ObjectRef, kinds},
    pki::Bundle,
    plan::{
        Certificate,
        certificate::{CertificateRole, Injection, SecretKeys},
    },
};

/// Whether hookwright has issued a certificate into this Secret. Only the Secret's metadata is needed.
pub fn is_issued(secret: &Object) -> bool {
    secret.annotation(STATE).is_some()
}

/// Reconstructs certificates from hookwright's annotations, for when their plans are not available.
///
/// `injected` must be whole objects. A target that has lost its annotation along with its bundle cannot be found.
pub fn certificates(issued: Vec<ObjectRef>, injected: &[(ObjectRef, Object)]) -> Vec<Certificate> {
    let mut targets: BTreeMap<_, Vec<_>> = issued.into_iter().map(|secret| (secret, Vec::new())).collect();
    for (object, live) in injected {
        // Anyone who can write a ConfigMap can write its annotation, and must not point at another namespace with it.
        let is_in_reach =
            |(secret, _): &(ObjectRef, _)| object.namespace.is_none() || object.namespace == secret.namespace;
        for (secret, cas) in Claims::read(Some(live)).into_iter().flat_map(Claims::secrets).filter(is_in_reach) {
            let holds = |pem: &str| Bundle::from_pem(pem.as_bytes()).iter().any(|cert| cas.contains(&cert.fingerprint));
            let holder = live["data"].entries().find(|(_, value)| holds(value.text()));
            let key = holder.and_then(|(key, _)| key.parse::<DataKey>().ok());
            let key = object.resource.is(&kinds::CONFIG_MAP).then(|| key.unwrap_or(SecretKeys::default().ca));
            targets.entry(secret).or_default().push(Injection { object: object.clone(), key, is_deferred: false });
        }
    }
    let role = || CertificateRole::External { issuer: None };
    let certificate = |(secret, inject)| Certificate { inject, ..Certificate::new(secret, role()) };
    targets.into_iter().map(certificate).collect()
}
