//! A certificate's Secret as read, and the rotation state that it carries.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{
    k8s::{Object, decode_bytes},
    pki::{Bundle, Cert, Defect, Pair},
    plan::certificate::SecretKeys,
};

/// These three names and the form of [`State`] are stored in clusters. Later releases must go on reading them.
pub const STATE: &str = "hookwright/state";
pub const NEXT_CERT: &str = "hookwright-next.crt";
pub const NEXT_KEY: &str = "hookwright-next.key";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The fingerprint of the certificate that we put here. Any other one is adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued: Option<String>,
    /// The latest `rotation` values, so that a rollback to an earlier one is not a new one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch: Option<Switch>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restart_pending: bool,
}

/// A change of CA whose old side is still trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub at: Timestamp,
    /// Fingerprints, not certificates: a target keeps those of them that it has, and gains none.
    pub retiring: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub object: Option<Object>,
    pub state: State,
    pub pair: Result<Pair, Defect>,
    /// The CA that a rotation has stored and not yet switched to.
    pub next: Result<Pair, Defect>,
    /// What is under the CA key.
    pub listed: Bundle,
    pub is_listed_unreadable: bool,
    /// What a client must trust: `listed`, the next CA, and the top of the chain if that is a root or a CA's.
    pub trust: Bundle,
    /// Whether we put this certificate here.
    pub is_ours: bool,
}

impl Stored {
    pub fn read(object: Option<Object>, keys: &SecretKeys) -> Self {
        let field = |key: &str| object.as_ref().map(|secret| decode_bytes(&secret["data"][key])).unwrap_or_default();
        let pair = |cert, key| match object {
            Some(_) => Pair::from_pem((cert, &field(cert)), (key, &Zeroizing::new(field(key)))),
            None => Err(Defect::Missing),
        };
        let state = object.as_ref().and_then(|secret| serde_json::from_str(secret.annotation(STATE)?).ok());
        let state: State = state.unwrap_or_default();

        let (listed, chain) = (Bundle::from_pem(&field(&keys.ca)), Bundle::from_pem(&field(&keys.cert)));
        let is_anchor = |top: &&Cert| top.is_self_signed() || chain.first().is_some_and(|cert| cert.is_ca);
        let top = chain.last().filter(|_| listed.anchor_of(&chain).is_none()).filter(is_anchor);
        let next = pair(NEXT_CERT, NEXT_KEY);
        let implied: Vec<_> = top.into_iter().chain(next.iter().map(|next| &next.cert)).cloned().collect();
        Self {
            is_ours: state
                .issued
                .as_ref()
                .is_some_and(|issued| chain.first().is_none_or(|it| it.fingerprint == *issued)),
            is_listed_unreadable: listed.is_empty() && !field(&keys.ca).trim_ascii().is_empty(),
            trust: listed.and(&implied),
            pair: pair(&keys.cert, &keys.key),
            next,
            listed,
            state,
            object,
        }
    }

    /// The trusted certificate that its own chain ends in.
    pub fn anchor(&self) -> Option<&Cert> {
        self.trust.anchor_of(&self.pair.as_ref().ok()?.chain())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_state_format_opens_whole() {
        let text = r#"{"issued":"ab","rotations":["2027-01"],"switch":{"at":"2027-01-02T03:04:05Z","retiring":["cd"]},"restartPending":true}"#;
        let state: State = serde_json::from_str(text).unwrap();
        assert_eq!(state.switch.as_ref().unwrap().retiring, BTreeSet::from(["cd".into()]));
        assert_eq!(serde_json::to_string(&state).unwrap(), text);
    }
}
