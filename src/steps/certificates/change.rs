//! Turns a decision into a write. This is where keys are generated.

use std::error::Error;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    observed::Observed,
    stored::{NEXT_CERT, NEXT_KEY, STATE, State},
};
use crate::{
    cluster::{Action, Precondition, Write},
    failure::{Failure, Result},
    k8s::{Fields, Object, ObjectRef, encode_bytes, ownership},
    pki::{Bundle, Cert, Pair, Profile, fingerprint, issue},
    plan::certificate::Signer,
};

pub enum Change {
    Secret(SecretChange),
    Target { object: ObjectRef, write: Write },
    Restart { object: ObjectRef, write: Write },
}

pub struct SecretChange {
    pub index: usize,
    pub material: Material,
    /// For the CA key. A CA that this change makes is added.
    pub trust: Bundle,
    pub state: State,
    pub why: String,
}

/// What happens to the certificate and key themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Material {
    Keep,
    /// The same key in another encoding.
    Recode,
    Issue,
    /// Store the next CA beside the present one.
    Stage,
    /// Make the next CA the present one.
    Promote,
}

/// The pod template annotation that stands for "has been restarted for this certificate".
pub fn restart_mark(secret: &ObjectRef, cert: &Cert) -> (String, String) {
    (format!("hookwright/restart-{:.8}", fingerprint(secret.to_string())), cert.fingerprint.clone())
}

impl Change {
    /// `None` if the workload has the mark already, so that no certificate restarts it twice.
    pub fn restart(object: &ObjectRef, live: &Object, (key, value): &(String, String)) -> Option<Self> {
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}});
        let write = Write::new(Action::Merge(patch), Precondition::of(Some(live)));
        (live["spec"]["template"]["metadata"]["annotations"][key] != *value)
            .then(|| Self::Restart { object: object.clone(), write })
    }

    /// The object, the write, and the reason to give for it.
    pub fn prepare(self, seen: &Observed, now: Timestamp) -> Result<(ObjectRef, Write, String)> {
        match self {
            Self::Target { object, write } => Ok((object, write, "injecting the CA bundle".into())),
            Self::Restart { object, write } => Ok((object, write, "restarting it for its new certificate".into())),
            Self::Secret(change) => {
                let object = seen.plan[change.index].secret.clone();
                let content = change.content(seen, now).map_err(|error| {
                    Failure::refused(
                        &object,
                        format!("cannot issue its certificate: {error}"),
                        "use another issuer or key type",
                    )
                })?;
                let write = Write::upsert(content, seen.secrets[change.index].object.as_ref());
                let lead = if change.material == Material::Issue { "issuing a certificate: " } else { "" };
                Ok((object, write, format!("{lead}{}", change.why)))
            }
        }
    }
}

impl SecretChange {
    /// Only our own keys, so that the Secret's others stay.
    fn content(&self, seen: &Observed, now: Timestamp) -> Result<Value, Box<dyn Error>> {
        let (wanted, stored) = (&seen.plan[self.index], &seen.secrets[self.index]);
        let (mut content, mut trust, mut state) = (json!({}), self.trust.clone(), self.state.clone());
        let old_key = stored.pair.as_ref().ok().map(|pair| &pair.key);
        // What the plan leaves open stays as it was, since a server may read only that kind of key.
        let encoding = wanted.profile.encoding.or(old_key.map(|key| key.encoding)).unwrap_or_default();
        let mut put = |pair: &Pair, cert_key: &str, key_key: &str| -> Result<(), Box<dyn Error>> {
            *content.at(&["data", cert_key]) = encode_bytes(Bundle::from_iter(pair.chain()).to_pem());
            *content.at(&["data", key_key]) = encode_bytes(pair.key.to_pem(encoding)?);
            Ok(())
        };
        let current = match self.material {
            Material::Keep => None,
            Material::Recode => stored.pair.clone().ok(),
            Material::Promote => stored.next.clone().ok(),
            Material::Issue | Material::Stage => {
                let (pair, new_ca) = self.generate(seen, now)?;
                trust = trust.and(new_ca.as_slice());
                if self.material == Material::Stage {
                    put(&pair, NEXT_CERT, NEXT_KEY)?;
                }
                Some(pair).filter(|_| self.material == Material::Issue)
            }
        };
        if let Some(pair) = &current {
            put(pair, &wanted.keys.cert, &wanted.keys.key)?;
        }
        if let Some(pair) = current.as_ref().or(stored.pair.as_ref().ok()) {
            trust = trust.anchor_first(&pair.chain());
        }
        if let Some(pair) = current.filter(|_| self.material != Material::Recode) {
            state.issued = Some(pair.cert.fingerprint.clone());
            for key in
                [NEXT_CERT, NEXT_KEY].iter().filter(|key| stored.object.iter().any(|it| !it["data"][key].is_null()))
            {
                *content.at(&["data", key]) = Value::Null;
            }
        }
        *content.at(&["data", &wanted.keys.ca]) = encode_bytes(trust.to_pem());
        if let Some(managed) = wanted.managed().filter(|_| stored.object.is_none()) {
            *content.at(&["type"]) = managed.secret_type.as_str().into();
            *content.at(&["metadata", "annotations"]) = ownership::missing_keeps(None);
        }
        if state != stored.state {
            *content.at(&["metadata", "annotations", STATE]) = serde_json::to_string(&state)?.into();
        }
        Ok(content)
    }

    /// The new pair, and the root above it if that is new too.
    fn generate(&self, seen: &Observed, now: Timestamp) -> Result<(Pair, Option<Cert>), Box<dyn Error>> {
        let (wanted, name) = (&seen.plan[self.index], &seen.plan[self.index].secret.name);
        let old = seen.secrets[self.index].pair.as_ref().ok();
        let profile =
            Profile { key_type: wanted.profile.key_type.or(old.map(|it| it.key.kind)), ..wanted.profile.clone() };
        match wanted.managed().map(|managed| managed.signer) {
            Some(Signer::Issuer(issuer)) => {
                Ok((issue(&profile, name, Some(seen.secrets[issuer].pair.as_ref().map_err(Clone::clone)?), now)?, None))
            }
            Some(Signer::Throwaway) => {
                let ca = Profile { is_ca: true, duration: profile.duration, ..Profile::default() };
                let ca = issue(&ca, &format!("{name}-ca"), None, now)?;
                Ok((issue(&profile, name, Some(&ca), now)?, Some(ca.cert)))
            }
            Some(Signer::Itself) | None => {
                let root = issue(&profile, name, None, now)?;
                Ok((root.clone(), Some(root.cert)))
            }
        }
    }
}
