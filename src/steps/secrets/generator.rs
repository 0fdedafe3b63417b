//! Makes the value of one key from its recipe, and from the values that the recipe refers to. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{values, values::SecretBytes};
use crate::{
    failure::{Failure, Result},
    k8s::{DataKey, Fields, Name, Object, decode_bytes, encode_bytes},
    pki::{KeyError, password_hash},
    plan::{KeyFormat, Recipe, Secret, TextSegment, ValueSource},
};

const MOST_BYTES: usize = 1 << 20;

/// The other Secrets that a Secret's recipes refer to, except for those that do not exist.
pub type SourceSecrets = BTreeMap<Name, Object>;

#[derive(Clone)]
pub struct KeyGenerator<'a> {
    pub secret: &'a Secret,
    pub sources: &'a SourceSecrets,
    /// The Secret's data, including the values that have been generated so far.
    pub data: Value,
}

impl KeyGenerator<'_> {
    pub fn make(&self, key: &DataKey, recipe: &Recipe) -> Result<SecretBytes> {
        let siblings: Vec<_> = self.secret.keys.iter().map(|own| (&own.name, &own.recipe)).collect();
        self.make_among(key, recipe, &siblings)
    }

    fn make_among(&self, key: &DataKey, recipe: &Recipe, siblings: &[(&DataKey, &Recipe)]) -> Result<SecretBytes> {
        let unmade = |error: KeyError| self.fail(format!("the key {key} cannot be generated: {error}"), "run again");
        match recipe {
            Recipe::Empty => Ok(SecretBytes::default()),
            Recipe::Random(length, alphabet) => values::random(*length, *alphabet).map_err(unmade),
            Recipe::Uuid => values::uuid().map_err(unmade),
            Recipe::PrivateKey(kind, format) => values::private_key(*kind, *format).map_err(unmade),
            Recipe::PublicKey(private) => {
                let is_for_ssh = |(name, recipe): &(&DataKey, &Recipe)| {
                    *name == private && matches!(recipe, Recipe::PrivateKey(_, KeyFormat::OpenSsh))
                };
                let cause = format!(
                    "the key {private} holds no private key that can be read, so {key} cannot be derived from it"
                );
                let pem = SecretBytes::new(decode_bytes(&self.data[&**private]));
                values::public_key(&pem, siblings.iter().any(is_for_ssh)).map_err(|_| {
                    self.fail(cause, "store the private key as PEM or in OpenSSH's format, without a passphrase")
                })
            }
            Recipe::Bcrypt(source) => match self.value(key, source)? {
                password if password.len() > values::MOST_BCRYPT_BYTES => {
                    let cause = format!(
                        "{} is longer than the {} bytes that bcrypt reads",
                        source.key,
                        values::MOST_BCRYPT_BYTES
                    );
                    Err(self.fail(cause, "use a shorter password"))
                }
                password => self.existing_hash(&password).map_or_else(|| values::bcrypt(&password).map_err(unmade), Ok),
            },
            Recipe::Text(text) => self.fill(key, text),
            Recipe::Document { text, with } => {
                let (mut inner, locals): (_, Vec<_>) =
                    (self.clone(), with.iter().map(|(name, recipe)| (name, recipe)).collect());
                for (name, recipe) in with {
                    *inner.data.at(&[name]) = encode_bytes(inner.make_among(name, recipe, &locals)?);
                }
                inner.fill(key, text)
            }
        }
    }

    /// A hash of the password that the Secret already has inside another value, as in an htpasswd line that Helm made.
    ///
    /// Taking that hash keeps the line equal to the plan's text, so that the line follows the password from then on.
    pub fn existing_hash(&self, password: &[u8]) -> Option<SecretBytes> {
        self.data
            .entries()
            .find_map(|(_, value)| password_hash::find_bcrypt(password, &SecretBytes::new(decode_bytes(value))))
    }

    fn fill(&self, key: &DataKey, segments: &[TextSegment]) -> Result<SecretBytes> {
        let mut text = SecretBytes::default();
        let too_long = || self.fail(format!("the text of {key} is more than a Secret can hold"), "shorten it");
        for segment in segments {
            match segment {
                TextSegment::Literal(literal) => text.extend(literal.bytes()),
                TextSegment::Value { source, filters } => {
                    let mut value = self.value(key, source)?;
                    for filter in filters {
                        let cause =
                            || format!("{} is not UTF-8 text, so the text of {key} cannot have it as JSON", source.key);
                        value = values::filter(*filter, &value)
                            .ok_or_else(|| self.fail(cause(), "put `|base64` before `|json`"))?;
                        if value.len() > MOST_BYTES {
                            return Err(too_long());
                        }
                    }
                    text.extend(value.iter());
                }
            }
            if text.len() > MOST_BYTES {
                return Err(too_long());
            }
        }
        Ok(text)
    }

    pub fn value(&self, of: &DataKey, ValueSource { secret, key }: &ValueSource) -> Result<SecretBytes> {
        let name = secret.clone().map_or(self.secret.object.name.clone(), Name::from);
        let data = if name == self.secret.object.name {
            Some(&self.data)
        } else {
            self.sources.get(&name).map(|secret| &secret["data"])
        };
        data.and_then(|data| data.get(&**key)).map(|value| decode_bytes(value).into()).ok_or_else(|| {
            let lack = if data.is_some() { "has no such key" } else { "does not exist" };
            let remedy =
                "correct the name, or create that Secret first. `secrets` comes before the chart's own objects";
            self.fail(format!("the value of {of} refers to {name}/{key}, and that Secret {lack}"), remedy)
        })
    }

    fn fail(&self, cause: String, remedy: &str) -> Failure {
        Failure::refused(&self.secret.object, cause, remedy)
    }
}
