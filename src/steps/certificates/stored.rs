//! Parses a certificate's Secret, including the rotation state in its annotation.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::{
    duration::GoDuration,
    k8s::{FIELD_MANAGER, Fields, Object, decode_bytes, ownership},
    pki::{BACKDATE, Bundle, Cert, Defect, Pair, PrivateKey, Profile, later},
    plan::certificate::SecretKeys,
};

/// These three names and the form of [`RotationState`] are stored in clusters. Later versions must go on reading them.
pub const STATE: &str = ownership::CERTIFICATE_STATE;
pub const NEXT_CERT: &str = "hookwright-next.crt";
pub const NEXT_KEY: &str = "hookwright-next.key";

/// The lifetime of a certificate from the `create` command, which is the same as with kube-webhook-certgen.
pub const CENTURY: GoDuration = GoDuration::seconds(36_500 * 86_400);

/// Unknown keys are refused, because a mistyped key would make part of the state look absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RotationState {
    /// The fingerprint of the certificate that hookwright stored. Any other certificate in the Secret is adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued: Option<String>,
    /// The most recent `rotation` values, so that a rollback to an earlier value does not trigger a reissue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch: Option<Switch>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restart_pending: bool,
    /// The `rotation` value that stored the next CA under `rotateUntil: published`. A plan with another value, as after
    /// a rollback, does not continue that rotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_for: Option<String>,
    /// The Secret keys that were in use before `keys` changed. They are kept up to date, so that a rollback works.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub copies: BTreeSet<String>,
    /// The label and annotation keys that `secretTemplate` has set, so that they can be removed when it drops them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub template: crate::plan::TemplateKeys,
}

/// A change of CA that is in progress, during which the old CA is still trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub at: Timestamp,
    /// The fingerprints of the old CAs. A target keeps an old CA that it already has, and never gains one.
    pub retiring: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct StoredSecret {
    pub object: Option<Object>,
    pub state: RotationState,
    /// Why the state annotation is missing or unreadable. `state` is then empty, and the Secret must not be written.
    pub state_defect: Option<String>,
    pub pair: Result<Pair, Defect>,
    /// Whether `pair` was found under other Secret keys than the plan names, as after a change of `keys`.
    pub is_misplaced: bool,
    /// The CA that a rotation has stored and not yet switched to.
    pub next: Result<Pair, Defect>,
    /// The certificates under the Secret's `ca.crt` key.
    pub listed: Bundle,
    pub is_listed_unreadable: bool,
    /// The CAs that a client must trust: `listed`, the next CA, and the chain's top if that is a root or this is a CA.
    pub trust: Bundle,
    /// Whether hookwright issued this certificate, as opposed to adopting it.
    pub is_ours: bool,
}

impl StoredSecret {
    pub fn read(object: Option<Object>, keys: &SecretKeys) -> Self {
        let field = |key: &str| object.as_ref().map(|secret| secret.secret_value(key)).unwrap_or_default();
        let pair = |cert, key| match object {
            Some(_) => Pair::from_pem((cert, &field(cert)), (key, &Zeroizing::new(field(key)))),
            None => Err(Defect::Missing),
        };
        let state = object.as_ref().map_or(Ok(RotationState::default()), |secret| read_state(secret, keys));
        let state_defect = state.clone().err();
        let state = state.unwrap_or_default();

        let in_place = pair(&keys.cert, &keys.key);
        let misplaced = match (&in_place, &object, &state.issued) {
            (Err(_), Some(secret), Some(issued)) => find_pair(secret, issued),
            _ => None,
        };
        let chain = misplaced.as_ref().map_or_else(|| Bundle::from_pem(&field(&keys.cert)).to_vec(), Pair::chain);
        let listed = Bundle::from_pem(&field(&keys.ca));
        let is_anchor = |top: &&Cert| top.is_self_signed() || chain.first().is_some_and(|cert| cert.is_ca);
        let top = if listed.anchor_of(&chain).is_none() { chain.last().filter(is_anchor) } else { None };
        let next = pair(NEXT_CERT, NEXT_KEY);
        let implied: Vec<_> = top.into_iter().chain(next.iter().map(|next| &next.cert)).cloned().collect();
        let is_stored = |issued: &String| chain.first().is_none_or(|cert| cert.fingerprint == *issued);
        Self {
            is_ours: state.issued.as_ref().is_some_and(is_stored),
            is_listed_unreadable: listed.is_empty() && !field(&keys.ca).trim_ascii().is_empty(),
            trust: listed.union(&implied),
            is_misplaced: misplaced.is_some(),
            pair: misplaced.map_or(in_place, Ok),
            next,
            listed,
            state,
            state_defect,
            object,
        }
    }

    /// The trusted CA that this certificate's chain leads to.
    pub fn anchor(&self) -> Option<&Cert> {
        self.trust.anchor_of(&self.pair.as_ref().ok()?.chain())
    }

    /// The earliest expiry of any certificate from this one up to its root.
    pub fn end(&self) -> Option<Timestamp> {
        Some(self.pair.as_ref().ok()?.end_under(&self.trust))
    }

    /// The Secret's keys that hold its certificate, and those that hold its private key.
    pub fn key_locations(&self) -> [Vec<String>; 2] {
        let (Some(secret), Ok(pair)) = (&self.object, &self.pair) else { return Default::default() };
        let holding = |is_it: &dyn Fn(&[u8]) -> bool| {
            let entries = secret["data"].entries().filter(|(_, value)| is_it(&Zeroizing::new(decode_bytes(value))));
            entries.map(|(name, _)| name.clone()).collect()
        };
        [
            holding(&|pem| *Bundle::from_pem(pem) == pair.chain()),
            holding(&|pem| PrivateKey::from_pem(pem).is_ok_and(|key| pair.cert.matches(&key))),
        ]
    }

    /// Whether a plan issued this certificate. One from the `create` command, known by its lifetime, does not count.
    pub fn is_issued_by_a_plan(&self, wanted: &Profile) -> bool {
        let lasts_a_century = |pair: &Pair| later(pair.cert.not_before, CENTURY.0 + BACKDATE) == pair.cert.not_after;
        self.is_ours && (wanted.duration == Some(CENTURY) || !self.pair.as_ref().is_ok_and(lasts_a_century))
    }

    pub fn is_immutable(&self) -> bool {
        self.object.as_ref().is_some_and(Object::is_immutable)
    }
}

fn read_state(secret: &Object, keys: &SecretKeys) -> Result<RotationState, String> {
    let Some(text) = secret.annotation(STATE) else {
        // If hookwright created the Secret, one write set the key, the keep annotations and the state together.
        let entries = secret.managed_fields();
        let is_issued =
            entries.apply_by(FIELD_MANAGER).is_some_and(|entry| entry.owns_annotation(ownership::HELM_KEEP))
                && entries.owners_of_key(&keys.key).iter().any(|entry| entry.manager == FIELD_MANAGER)
                && [ownership::INVENTORY, ownership::DERIVED].iter().all(|key| secret.annotation(key).is_none());
        return if is_issued {
            Err(format!("its annotation {STATE} has been removed"))
        } else {
            Ok(RotationState::default())
        };
    };
    serde_json::from_str(text)
        .map_err(|error| format!("its annotation {STATE} cannot be parsed at column {}", error.column()))
}

/// The certificate with this fingerprint and its key, under whichever keys of the Secret they are.
fn find_pair(secret: &Object, fingerprint: &str) -> Option<Pair> {
    let (cert, intermediates) = bundles(secret).find_map(|bundle| {
        let cert = bundle.iter().find(|cert| cert.fingerprint == fingerprint)?.clone();
        let is_its_chain = bundle.first() == Some(&cert) && !cert.is_self_signed();
        Some((cert.clone(), bundle.filtered(|other| is_its_chain && *other != cert)))
    })?;
    let key = private_keys(secret).find(|key| cert.matches(key))?;
    Some(Pair { cert, intermediates, key })
}

/// Searches a Secret for a certificate, its private key and its CA, if they are not under the `expected` keys.
pub fn keys_of_pair(secret: &Object, expected: &SecretKeys) -> Option<SecretKeys> {
    if !secret["data"][&*expected.cert].is_null() {
        return None;
    }
    let values = || secret["data"].entries().filter(|(name, _)| ![NEXT_CERT, NEXT_KEY].contains(&name.as_str()));
    let bytes = |value: &Value| Zeroizing::new(decode_bytes(value));
    values().flat_map(|cert| values().map(move |key| (cert, key))).find_map(|((cert, cert_pem), (key, key_pem))| {
        let pair = Pair::from_pem((cert, &bytes(cert_pem)), (key, &bytes(key_pem))).ok()?;
        let has_its_ca = |(name, pem): &(&String, &Value)| {
            *name != cert && Bundle::from_pem(&bytes(pem)).anchor_of(&pair.chain()).is_some()
        };
        let ca = values().find(has_its_ca).and_then(|(name, _)| name.parse().ok());
        Some(SecretKeys { ca: ca.unwrap_or(expected.ca.clone()), cert: cert.parse().ok()?, key: key.parse().ok()? })
    })
}

/// The CA certificates in a Secret for which the same Secret also holds the private key.
pub fn cas_with_keys(secret: &Value) -> Bundle {
    let keys: Vec<_> = private_keys(secret).collect();
    let certs = bundles(secret).flat_map(|bundle| bundle.to_vec());
    certs.filter(|cert| cert.is_ca && keys.iter().any(|key| cert.matches(key))).collect()
}

pub fn private_keys(secret: &Value) -> impl Iterator<Item = PrivateKey> {
    secret["data"].entries().filter_map(|(_, value)| PrivateKey::from_pem(&Zeroizing::new(decode_bytes(value))).ok())
}

fn bundles(secret: &Value) -> impl Iterator<Item = Bundle> {
    secret["data"].entries().map(|(_, value)| Bundle::from_pem(&Zeroizing::new(decode_bytes(value))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_state_format_opens_whole() {
        let text = r#"{"issued":"ab","rotations":["2027-01"],"switch":{"at":"2027-01-02T03:04:05Z","retiring":["cd"]},"restartPending":true}"#;
        let state: RotationState = serde_json::from_str(text).unwrap();
        assert_eq!(state.switch.as_ref().unwrap().retiring, BTreeSet::from(["cd".into()]));
        assert_eq!(serde_json::to_string(&state).unwrap(), text);
    }
}
