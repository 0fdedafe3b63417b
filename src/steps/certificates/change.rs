//! Turns a decision about a certificate into a write. This is where private keys are generated.

use std::{error::Error, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    observed::{AllowedChanges, Observed},
    stored::{self, NEXT_CERT, NEXT_KEY, RotationState, STATE, StoredSecret},
};
use crate::{
    cluster::Write,
    duration::GoDuration,
    failure::{Failure, Result},
    k8s::{Fields, Object, ObjectRef, encode_bytes, ownership, view::workload},
    pki::{self, BACKDATE, Bundle, Cert, Pair, Profile, Usage, issue, later},
    plan::TemplateKeys,
    plan::certificate::Signer,
};

pub enum Change {
    Secret(SecretChange),
    /// A write to an injection target, or the restart of a workload.
    Target {
        object: ObjectRef,
        write: Write,
        why: String,
    },
}

pub struct SecretChange {
    pub index: usize,
    pub material: Material,
    /// The CAs to store under the Secret's `ca.crt` key. A CA that this change generates is added to these.
    pub trust: Bundle,
    pub state: RotationState,
    pub why: String,
}

/// What the change does to the certificate and its private key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Material {
    /// Only the Secret's metadata changes, and its CA bundle stays as it is.
    MetadataOnly,
    Keep,
    /// Copy the existing certificate and private key to the Secret keys that the plan names.
    Copy,
    /// Store the same private key in another encoding.
    Recode,
    Issue,
    /// Like `Issue`, but the new certificate also keeps the old one's names, usages and other properties.
    Widen,
    /// Store the next CA beside the current CA.
    Stage,
    /// Replace the current CA with the next CA.
    Promote,
}

impl Change {
    /// The write that restarts a workload. Returns `None` if the workload was already restarted for this certificate.
    pub fn restart(object: &ObjectRef, live: &Object, secret: &ObjectRef, cert: &Cert) -> Option<Self> {
        let write = Write::merge(workload::restart_patch(live, secret, &cert.fingerprint)?, live);
        Some(Self::Target { object: object.clone(), write, why: "restarting it for its new certificate".into() })
    }

    /// Returns the object to write to, the write itself, and the reason to report for it.
    pub fn prepare(self, seen: &Observed, now: Timestamp) -> Result<(ObjectRef, Write, String)> {
        match self {
            Self::Target { object, write, why } => Ok((object, write, why)),
            Self::Secret(change) => {
                let object = seen.plan[change.index].secret.clone();
                let content = change.content(seen, now).map_err(|error| {
                    let cause = format!("cannot issue its certificate: {error}");
                    Failure::refused(&object, cause, "use another issuer or key type")
                })?;
                let stored = &seen.secrets[change.index];
                refuse_to_lose_a_key(&object, stored, &content)?;
                Ok((object, Write::upsert(content, stored.object.as_ref()), change.why))
            }
        }
    }
}

/// A final safety check, whatever the plan's `keys` say: a write may remove only a CA key that is being replaced.
fn refuse_to_lose_a_key(object: &ObjectRef, stored: &StoredSecret, patch: &Value) -> Result<()> {
    let Some(before) = &stored.object else { return Ok(()) };
    let mut after = before.0.clone();
    json_patch::merge(&mut after, patch);
    let is_replaced = |ca: &Cert| {
        [&stored.pair, &stored.next].iter().any(|stored_pair| stored_pair.as_ref().is_ok_and(|pair| pair.cert == *ca))
    };
    let is_kept = |ca: &Cert| stored::private_keys(&after).any(|key| ca.matches(&key));
    if stored::cas_with_keys(before).iter().all(|ca| is_kept(ca) || is_replaced(ca)) {
        return Ok(());
    }
    let cause = "it holds a CA's key under one of the plan's `keys`, so it is not overwritten";
    Err(Failure::refused(object, cause, "correct `keys`"))
}

/// The merge patch that makes a Secret's metadata match `secretTemplate`, and the keys that the template has set.
pub fn template_patch(seen: &Observed, index: usize) -> Option<(Value, TemplateKeys)> {
    let template = &seen.plan[index].managed()?.template;
    let stored = &seen.secrets[index];
    let live = stored.object.as_ref().map_or(&Value::Null, |secret| &secret["metadata"]);
    let only_adds = seen.pass.only_adds() || seen.pass == AllowedChanges::Certgen;
    let (patch, ours) = template.patch(live, &stored.state.template, only_adds);
    (patch != json!({}) || ours != stored.state.template).then_some((patch, ours))
}

impl SecretChange {
    /// Builds the Secret's new content. It has only the certificate's own keys, so the Secret's other keys stay.
    fn content(&self, seen: &Observed, now: Timestamp) -> Result<Value, Box<dyn Error>> {
        let wanted = &seen.plan[self.index];
        let stored = &seen.secrets[self.index];
        let mut content = json!({});
        let mut state = self.state.clone();
        if self.material != Material::MetadataOnly {
            content["data"] = self.data(seen, now, &mut state)?;
        }
        if stored.object.is_none()
            && let Some(managed) = wanted.managed()
        {
            content["type"] = managed.secret_type.as_str().into();
            *content.at(&["metadata", "annotations"]) = ownership::missing_keep_annotations(None);
        }
        if let Some((patch, ours)) = template_patch(seen, self.index) {
            for (field, values) in patch.entries() {
                values.entries().for_each(|(key, value)| *content.at(&["metadata", field, key]) = value.clone());
            }
            state.template = ours;
        }
        if let Some(value) = seen.missing_release_label(self.index) {
            *content.at(&["metadata", "labels", ownership::RELEASE_LABEL]) = value.into();
        }
        if state.issued != stored.state.issued && wanted.profile.is_like_helms() && wanted.profile.duration.is_none() {
            *content.at(&["metadata", "annotations", ownership::DEFAULT_DURATION]) = "true".into();
        }
        if state != stored.state {
            *content.at(&["metadata", "annotations", STATE]) = serde_json::to_string(&state)?.into();
        }
        Ok(content)
    }

    fn data(&self, seen: &Observed, now: Timestamp, state: &mut RotationState) -> Result<Value, Box<dyn Error>> {
        let wanted = &seen.plan[self.index];
        let stored = &seen.secrets[self.index];
        let old = stored.pair.as_ref().ok();
        let mut trust = self.trust.clone();
        let mut data = json!({});
        // Key properties that the plan does not specify stay as they were, since a server may support only that type.
        let asked = match self.material {
            Material::Widen | Material::Copy => None,
            _ => wanted.profile.encoding,
        };
        let encoding = asked.or(old.map(|pair| pair.key.encoding)).unwrap_or_default();
        let mut put = |pair: &Pair, cert_key: &str, key_key: &str| -> Result<(), Box<dyn Error>> {
            data[cert_key] = encode_bytes(Bundle::from_iter(pair.chain()).to_pem());
            data[key_key] = encode_bytes(pair.key.to_pem(encoding)?);
            Ok(())
        };
        let mut generate = || -> Result<Pair, Box<dyn Error>> {
            let (pair, new_ca) = self.generate(seen, now)?;
            trust = trust.union(new_ca.as_slice());
            // Verify the new chain first, so that a certificate that the API server would reject is never stored.
            pki::verify(&pair.chain(), &trust, &[], &wanted.profile.extended_usages(), now)?;
            Ok(pair)
        };
        let new = match self.material {
            Material::Issue | Material::Widen => Some(generate()?),
            Material::Promote => stored.next.clone().ok(),
            Material::Stage => {
                put(&generate()?, NEXT_CERT, NEXT_KEY)?;
                None
            }
            Material::MetadataOnly | Material::Keep | Material::Copy | Material::Recode => None,
        };
        let is_rewritten = matches!(self.material, Material::Copy | Material::Recode) || stored.is_misplaced;
        let rewritten = if is_rewritten { old } else { None };
        if let Some(pair) = new.as_ref().or(rewritten) {
            put(pair, &wanted.keys.cert, &wanted.keys.key)?;
        }
        let [certs, keys] = stored.key_locations();
        if stored.is_misplaced {
            let now_named = [&wanted.keys.cert, &wanted.keys.key].map(ToString::to_string);
            let earlier = certs.iter().chain(&keys).filter(|name| **name != *wanted.keys.ca);
            state.copies.extend(earlier.cloned().chain(now_named));
        }
        if let Some(pair) = &new {
            for (places, current) in [(certs, &wanted.keys.cert), (keys, &wanted.keys.key)] {
                for copy in places.iter().filter(|place| state.copies.contains(*place)) {
                    data[copy] = data[&**current].clone();
                }
            }
            state.issued = Some(pair.cert.fingerprint.clone());
            for key in [NEXT_CERT, NEXT_KEY] {
                if stored.object.as_ref().is_some_and(|secret| !secret["data"][key].is_null()) {
                    data[key] = Value::Null;
                }
            }
        }
        let chain = new.as_ref().or(old).map(Pair::chain).unwrap_or_default();
        data[&*wanted.keys.ca] = encode_bytes(trust.anchor_first(&chain).to_pem());
        Ok(data)
    }

    /// Generates the new certificate and key. Also returns the root CA, if that had to be generated too.
    fn generate(&self, seen: &Observed, now: Timestamp) -> Result<(Pair, Option<Cert>), Box<dyn Error>> {
        let wanted = &seen.plan[self.index];
        let name = &seen.plan[self.index].secret.name;
        let profile = match &seen.secrets[self.index].pair {
            Ok(old) if self.material == Material::Widen => widened_profile(&wanted.profile, old),
            Ok(old) => Profile { key_type: wanted.profile.key_type.or(Some(old.key.kind)), ..wanted.profile.clone() },
            Err(_) => wanted.profile.clone(),
        };
        match wanted.managed().map(|managed| managed.signer) {
            Some(Signer::Issuer(issuer)) => {
                let signer = &seen.secrets[issuer];
                // `issue` knows only the chain that the issuer sends, which leaves out the root.
                let left = signer.end().and_then(|end| Duration::try_from(end.duration_since(now)).ok());
                let profile =
                    Profile { duration: left.map(|left| profile.duration().min(GoDuration(left))), ..profile };
                Ok((issue(&profile, name, Some(signer.pair.as_ref().map_err(Clone::clone)?), now)?, None))
            }
            Some(Signer::Throwaway) => {
                let ca = Profile { is_ca: true, duration: profile.duration, ..Profile::default() };
                let ca = issue(&ca, &format!("{name}-ca"), None, now)?;
                Ok((issue(&profile, name, Some(&ca), now)?, Some(ca.cert)))
            }
            Some(Signer::Itself) | None => {
                // A root and its successor share a subject and a bundle, so only their dates show which is the newer.
                let old = seen.secrets[self.index].pair.as_ref().ok();
                let is_as_old =
                    old.is_some_and(|old| later(old.cert.not_before, BACKDATE).as_second() == now.as_second());
                let root = issue(&profile, name, None, later(now, Duration::from_secs(is_as_old.into())))?;
                Ok((root.clone(), Some(root.cert)))
            }
        }
    }
}

/// The plan's profile, extended with the old certificate's names and usages, which the old release may rely on.
fn widened_profile(profile: &Profile, old: &Pair) -> Profile {
    let had = &old.cert.usages & &[Usage::ServerAuth, Usage::ClientAuth, Usage::KeyEncipherment].into();
    Profile {
        names: &profile.names | &old.cert.names,
        usages: profile.usages.iter().copied().chain(profile.extended_usages()).chain(had).collect(),
        common_name: old.cert.common_name.clone(),
        subject: old.cert.subject.clone(),
        key_type: Some(old.key.kind),
        ..profile.clone()
    }
}
