//! Finds certificates by what runs have left on their Secrets and targets. No I/O.

use std::collections::BTreeMap;

use super::{claims::Claims, stored::STATE};
use crate::{
    k8s::{DataKey, Fields, Object, ObjectRef, kinds},
    pki::{Bundle, Profile},
    plan::{
        Certificate,
        certificate::{DEFAULT_GRACE, Injection, Role, SecretKeys},
    },
};

/// Whether this is the metadata of a Secret that hookwright has issued into.
pub fn is_issued(secret: &Object) -> bool {
    secret.annotation(STATE).is_some()
}

/// The certificates that runs have left their marks of, for when their plans are not known.
///
/// `injected` are whole objects. A target that has lost its marks with its bundle cannot be found this way.
pub fn certificates(issued: Vec<ObjectRef>, injected: &[(ObjectRef, Object)]) -> Vec<Certificate> {
    let mut targets: BTreeMap<_, Vec<_>> = issued.into_iter().map(|secret| (secret, Vec::new())).collect();
    for (object, live) in injected {
        for (secret, cas) in Claims::read(Some(live)).into_iter().flat_map(Claims::secrets) {
            let holds = |pem: &str| Bundle::from_pem(pem.as_bytes()).iter().any(|it| cas.contains(&it.fingerprint));
            let key = live["data"]
                .entries()
                .find(|(_, value)| holds(value.text()))
                .and_then(|(key, _)| key.parse::<DataKey>().ok());
            let key = object.resource.is(&kinds::CONFIG_MAP).then(|| key.unwrap_or(SecretKeys::default().ca));
            targets.entry(secret).or_default().push(Injection { object: object.clone(), key, is_deferred: false });
        }
    }
    let certificate = |(secret, inject)| Certificate {
        secret,
        inject,
        keys: SecretKeys::default(),
        profile: Profile::default(),
        role: Role::External { issuer: None },
        grace: DEFAULT_GRACE,
    };
    targets.into_iter().map(certificate).collect()
}
