//! Judges a plan's certificates and Secrets against those that the original chart renders. No message may quote a value.

use aws_lc_rs::digest::{self, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use zeroize::Zeroizing;

use super::recipes::contains;
use super::{
    certgen::{CreateCall, KeyRole},
    keys,
};
use crate::{
    failure::Finding,
    k8s::{Fields, ObjectRef, kinds},
    pki::{Bundle, Cert, PrivateKey, password_hash},
    plan::{Alphabet, Certificate, Given, Plan, Recipe, Secret, TextSegment, ValueSource, certificate::Creation},
    workstation::chart::item::Item,
};

pub type Judgement = Result<(), Finding>;
type SecretValue = Zeroizing<Vec<u8>>;

pub struct SecretComparison<'a> {
    plan: &'a Plan,
    twins: &'a [(&'a Item, &'a Item)],
    /// The Secrets that the plan has rightly taken over.
    matched: Vec<ObjectRef>,
    /// The old value of each key that the plan generates by itself, with its Secret and its key.
    generated: Vec<(&'a Item, String, SecretValue)>,
    certificates: Vec<OldCertificate<'a>>,
}

struct OldCertificate<'a> {
    planned: &'a Certificate,
    cert: Cert,
    /// The CA that its Secret has, or the certificate itself if that is a CA.
    trusted: Option<Cert>,
}

impl<'a> SecretComparison<'a> {
    pub fn new(plan: &'a Plan, twins: &'a [(&'a Item, &'a Item)]) -> Self {
        Self { plan, twins, matched: Vec::new(), generated: Vec::new(), certificates: Vec::new() }
    }

    /// Checks a Secret that the converted chart no longer renders.
    pub fn check(&mut self, old: &'a Item, twin: &Item) -> Judgement {
        let fail = |cause: String| Err(Finding::new(old, cause));
        let certificate = self.plan.certificates.iter().find(|own| own.secret == old.object);
        let secret = self.plan.secrets.iter().find(|own| own.object == old.object);
        let managed =
            certificate.and_then(Certificate::managed).map(|managed| (&managed.template, Some(&managed.secret_type)));
        let Some((template, new_type)) = managed.or(secret.map(|own| (&own.template, own.new_type.as_ref()))) else {
            return fail("it is neither rendered nor in the plan".into());
        };
        let marks = ["labels", "annotations"].into_iter().zip([&template.labels, &template.annotations]);
        for (field, planned) in marks {
            let is_lost = |(key, value): &(&String, &serde_json::Value)| {
                !key.starts_with("helm.sh/hook")
                    && *key != "helm.sh/resource-policy"
                    && planned.get(*key).cloned().flatten().unwrap_or_default() != value.text()
            };
            if let Some((key, _)) = old.body["metadata"][field].entries().find(is_lost) {
                return fail(format!("the plan lacks {key} among its {field}"));
            }
        }
        if old.body.is_immutable()
            || new_type.map(String::as_str) != Some(old.body["type"].as_str().unwrap_or("Opaque"))
        {
            return fail("it is immutable, or the plan gives it another type".into());
        }
        let values = keys::values(&old.body);
        let again = keys::values(&twin.body);
        if let Some(planned) = certificate {
            self.check_certificate(old, planned)?;
        }
        for (key, value) in values.iter().filter(|(key, _)| !certificate.is_some_and(|own| own.keys.contains(key))) {
            let planned = secret.and_then(|own| Some((own, own.keys.iter().find(|planned| *planned.name == **key)?)));
            let Some((secret, planned)) = planned else { return fail(format!("the plan lacks its key {key}")) };
            let is_right = match (&planned.given, again.get(key) == Some(value)) {
                (Given::Value(given), true) => given == value,
                (Given::Nothing, true) => value.is_empty() && matches!(planned.recipe, Recipe::Empty),
                (Given::Nothing, false) => self.could_make(secret, &planned.recipe, value),
                _ => false,
            };
            if !is_right {
                return fail(format!("the plan would not make a like value for its key {key}"));
            } else if again.get(key) != Some(value) && planned.recipe.is_irreplaceable() {
                self.generated.push((old, key.clone(), value.clone()));
            }
        }
        let is_extra = |name: &str| !values.contains_key(name.strip_suffix(".bcrypt").unwrap_or(name));
        if let Some(extra) = secret.into_iter().flat_map(|own| &own.keys).find(|planned| is_extra(&planned.name)) {
            return fail(format!("the original does not have the key {}", extra.name));
        }
        self.matched.push(old.object.clone());
        Ok(())
    }

    fn check_certificate(&mut self, old: &Item, planned: &'a Certificate) -> Judgement {
        let values = keys::values(&old.body);
        let first = |key: &str| Bundle::from_pem(values.get(key)?).first().cloned();
        let key = values.get(&*planned.keys.key).and_then(|pem| PrivateKey::from_pem(pem).ok());
        let Some((cert, key)) = first(&planned.keys.cert).zip(key).filter(|(cert, key)| cert.matches(key)) else {
            return Err(Finding::new(old, "the plan looks for its certificate and key under other names"));
        };
        let profile = &planned.profile;
        if (&cert.names, cert.is_ca, Some(key.kind)) != (&profile.names, profile.is_ca, profile.key_type) {
            return Err(Finding::new(old, "the plan's certificate has other names, or another kind of key"));
        }
        let trusted = first(&planned.keys.ca).or(cert.is_ca.then(|| cert.clone()));
        if !cert.is_ca && cert.is_self_signed() && trusted.is_none() && planned.inject.is_empty() {
            return Err(Finding::new(
                old,
                "its certificate is self-signed, so clients may trust exactly that one. A plan's has a CA",
            ));
        }
        self.certificates.push(OldCertificate { planned, cert, trusted });
        Ok(())
    }

    /// Whether the recipe could have made this old value. A text is filled in with the other old values.
    fn could_make(&self, secret: &Secret, recipe: &Recipe, value: &[u8]) -> bool {
        let decoded_length = || BASE64_STANDARD.decode(value).ok().map(|bytes| bytes.len());
        match recipe {
            Recipe::Random(length, Alphabet::Alnum | Alphabet::Bytes) => value.len() == *length,
            Recipe::Random(length, Alphabet::Hex) => value.len() == 2 * length,
            Recipe::Random(length, Alphabet::Base64) => decoded_length() == Some(*length),
            Recipe::Document { with, .. } => {
                matches!(with[..], [(_, Recipe::Random(length, _))] if decoded_length() == Some(length))
            }
            Recipe::Uuid => uuid::Uuid::try_parse_ascii(value).is_ok(),
            Recipe::PrivateKey(kind, _) => PrivateKey::from_pem(value).is_ok_and(|key| key.kind == *kind),
            Recipe::Bcrypt(source) => self
                .old_value(secret, source, value)
                .is_some_and(|password| password_hash::is_bcrypt_of(&password, value) == Some(true)),
            Recipe::Text(text) => {
                let piece = |segment: &TextSegment| match segment {
                    TextSegment::Literal(literal) => Some(literal.as_bytes().to_vec()),
                    TextSegment::Value { source, filters } if filters.is_empty() => {
                        self.old_value(secret, source, value).map(|found| found.to_vec())
                    }
                    TextSegment::Value { .. } => None,
                };
                text.iter().map(piece).collect::<Option<Vec<_>>>().is_some_and(|pieces| pieces.concat() == value)
            }
            Recipe::PublicKey(_) | Recipe::Empty => false,
        }
    }

    /// What a reference would have been in the original. A hash that has no key there is looked for in `whole`.
    fn old_value(&self, secret: &Secret, source: &ValueSource, whole: &[u8]) -> Option<SecretValue> {
        let object = ObjectRef {
            name: source.secret.clone().map_or(secret.object.name.clone(), Into::into),
            ..secret.object.clone()
        };
        let rendered = self.twins.iter().find(|(item, _)| item.is_object(&object));
        rendered.and_then(|(item, _)| keys::values(&item.body).remove(&*source.key)).or_else(|| {
            let holder = self.plan.secrets.iter().find(|own| own.object == object)?;
            match holder.keys.iter().find(|key| key.name == source.key).map(|key| (&key.given, &key.recipe))? {
                (Given::Value(given), _) => Some(given.clone()),
                (_, Recipe::Bcrypt(password)) => {
                    password_hash::find_bcrypt(&self.old_value(holder, password, whole)?, whole)
                }
                _ => None,
            }
        })
    }

    pub fn check_certgen(&mut self, call: &CreateCall) -> Judgement {
        let is_alike = |planned: &&Certificate| {
            let keys = [
                (KeyRole::Ca, &planned.keys.ca),
                (KeyRole::Cert, &planned.keys.cert),
                (KeyRole::Key, &planned.keys.key),
            ];
            planned.secret == call.secret
                && planned.profile.names == call.hosts.iter().cloned().collect()
                && keys.iter().all(|(role, name)| call.keys.get(role).is_some_and(|old| **old == ***name))
        };
        self.matched.push(call.secret.clone());
        match self.plan.certificates.iter().find(is_alike) {
            Some(_) => Ok(()),
            None => {
                Err(Finding::new(call.secret.short_name(), "the plan does not make the certificate that certgen made"))
            }
        }
    }

    /// Checks that the plan has nothing more, and that no two values or certificates have lost or gained a relation.
    pub fn finish(self) -> Judgement {
        let is_implied =
            |own: &&Certificate| own.managed().is_some_and(|managed| managed.creation == Creation::OnDemand);
        let certificates = self.plan.certificates.iter().filter(|own| !is_implied(own)).map(|own| &own.secret);
        let is_matched = |object: &ObjectRef| {
            let name = object.name.strip_suffix("-parts").unwrap_or(&object.name);
            self.matched
                .iter()
                .any(|known| known == object || *known.name == *name && known.namespace == object.namespace)
        };
        if let Some(extra) =
            certificates.chain(self.plan.secrets.iter().map(|own| &own.object)).find(|object| !is_matched(object))
        {
            return Err(Finding::new(extra.short_name(), "the original does not generate it"));
        }
        self.generated.iter().try_for_each(|(holder, key, value)| self.check_independent(holder, key, value))?;
        self.check_trust()
    }

    /// A generated value may occur elsewhere only in a text of the plan, because nothing else can follow the plan's value.
    fn check_independent(&self, holder: &Item, key: &str, value: &[u8]) -> Judgement {
        let hex = |algorithm| {
            crate::failure::joined(
                digest(algorithm, value).as_ref().iter().take(8).map(|byte| format!("{byte:02x}")),
                "",
            )
        };
        let digests = [&digest::SHA1_FOR_LEGACY_USE_ONLY, &digest::SHA256, &digest::SHA512].map(hex);
        // In base64, a value's form depends on its offset, and its first and last characters depend on its neighbours.
        let encoded = (0..3)
            .filter_map(|skip| Some(BASE64_STANDARD.encode(value.get(skip..)?.get(..(value.len() - skip) / 3 * 3)?)));
        let forms: Vec<_> = encoded
            .filter(|form| form.len() >= 8)
            .chain(digests)
            .map(String::into_bytes)
            .chain([value.to_vec()])
            .collect();
        for (item, twin) in self.twins.iter().filter(|(item, twin)| item.body != twin.body) {
            let is_text = |name: &str| {
                let planned =
                    self.plan.secrets.iter().filter(|own| own.object == item.object).flat_map(|own| &own.keys);
                planned.into_iter().any(|planned| *planned.name == *name && matches!(planned.recipe, Recipe::Text(_)))
            };
            let texts = if item.is(&kinds::SECRET) {
                let others = keys::generated_values(item, twin).into_iter();
                others
                    .filter(|(name, _)| !(is_text(name) || item.object == holder.object && name == key))
                    .map(|(_, other)| other)
                    .collect()
            } else {
                let mut body = item.body.0.clone();
                body.unset(&["spec", "template", "metadata", "annotations"]);
                vec![Zeroizing::new(body.to_string().into_bytes())]
            };
            if texts.iter().any(|text| forms.iter().any(|form| contains(text, form))) {
                return Err(Finding::new(holder, format!("its generated key {key} is also used in {item}")));
            }
        }
        Ok(())
    }

    fn check_trust(&self) -> Judgement {
        let root = |mut certificate: &'a Certificate| {
            while let Some(issuer) = certificate.issuer().and_then(|index| self.plan.certificates.get(index)) {
                certificate = issuer;
            }
            &certificate.secret
        };
        for one in &self.certificates {
            let is_trusted_by = |ca: &Cert| one.cert.fingerprint == ca.fingerprint || one.cert.is_issued_by(ca);
            for other in &self.certificates {
                if other
                    .trusted
                    .as_ref()
                    .is_some_and(|ca| is_trusted_by(ca) != (root(one.planned) == root(other.planned)))
                {
                    let cause = format!(
                        "it would not have the same relation of trust with {}",
                        other.planned.secret.short_name()
                    );
                    return Err(Finding::new(one.planned.secret.short_name(), cause));
                }
            }
            let targets = self
                .twins
                .iter()
                .filter(|(item, _)| one.planned.inject.iter().any(|target| item.is_object(&target.object)));
            for (item, _) in targets {
                if !item.clients.iter().all(|client| Bundle::from_pem(&client.bundle_pem()).iter().any(is_trusted_by)) {
                    return Err(Finding::new(item, "not all of its webhooks trust the CA that the plan would inject"));
                }
            }
        }
        Ok(())
    }
}
