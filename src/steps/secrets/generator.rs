//! Makes the value of one key from its recipe, and from the values that the recipe refers to. No I/O.

use serde_json::Value;

use super::{stored::StoredSecrets, values, values::SecretBytes};
use crate::{
    failure::{Failure, Result},
    k8s::{DataKey, Fields, ObjectRef, decode_bytes, encode_bytes},
    pki::KeyError,
    plan::{Filter, KeyFormat, Recipe, Secret, TextSegment, ValueSource},
};

const MOST_BYTES: usize = 1 << 20;

/// The values that one Secret's recipes can refer to, either before or after a run's changes.
#[derive(Clone)]
pub struct KeyGenerator<'a> {
    pub secret: &'a Secret,
    others: &'a StoredSecrets,
    /// The Secret's data, including the values that have been generated so far.
    pub data: Value,
}

impl<'a> KeyGenerator<'a> {
    pub fn new(secret: &'a Secret, stored: &'a StoredSecrets) -> Self {
        let data = stored.get(&secret.object).map(|live| live["data"].clone()).unwrap_or_default();
        Self { secret, others: stored, data }
    }

    pub fn get(&self, key: &DataKey) -> Option<SecretBytes> {
        self.data.get(&**key).map(|value| decode_bytes(value).into())
    }

    pub fn set(&mut self, key: &DataKey, value: &[u8]) {
        *self.data.at(&[key]) = encode_bytes(value);
    }

    /// Whether the value is in this same Secret.
    pub fn is_own(&self, source: &ValueSource) -> bool {
        source.secret.as_deref().is_none_or(|name| *name == *self.secret.object.name)
    }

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
                password => values::bcrypt(&password).map_err(unmade),
            },
            Recipe::Text(text) => self.fill(key, text),
            Recipe::Document { text, with } => {
                let mut inner = self.clone();
                let locals: Vec<_> = with.iter().map(|(name, recipe)| (name, recipe)).collect();
                for (name, recipe) in with {
                    let value = inner.make_among(name, recipe, &locals)?;
                    inner.set(name, &value);
                }
                inner.fill(key, text)
            }
        }
    }

    fn fill(&self, key: &DataKey, segments: &[TextSegment]) -> Result<SecretBytes> {
        let mut text = SecretBytes::default();
        for segment in segments {
            match segment {
                TextSegment::Literal(literal) => text.extend(literal.bytes()),
                TextSegment::Value { source, filters } => {
                    text.extend(self.filtered(key, self.value(key, source)?, filters)?.iter());
                }
            }
            self.check_length(key, &text)?;
        }
        Ok(text)
    }

    /// Passes a value through the filters of one of the placeholders in the text of `key`.
    pub fn filtered(&self, key: &DataKey, mut value: SecretBytes, filters: &[Filter]) -> Result<SecretBytes> {
        for filter in filters {
            value = values::filter(*filter, &value).ok_or_else(|| {
                let cause = format!("a value is not UTF-8 text, so the text of {key} cannot have it as JSON");
                self.fail(cause, "put `|base64` before `|json`")
            })?;
            self.check_length(key, &value)?;
        }
        Ok(value)
    }

    fn check_length(&self, key: &DataKey, text: &[u8]) -> Result<()> {
        if text.len() > MOST_BYTES {
            return Err(self.fail(format!("the text of {key} is more than a Secret can hold"), "shorten it"));
        }
        Ok(())
    }

    /// The value that the recipe of the key `of` refers to.
    pub fn value(&self, of: &DataKey, source: &ValueSource) -> Result<SecretBytes> {
        let name = source.secret.clone().map_or(self.secret.object.name.clone(), Into::into);
        let data = if self.is_own(source) {
            Some(&self.data)
        } else {
            self.others.get(&ObjectRef { name: name.clone(), ..self.secret.object.clone() }).map(|live| &live["data"])
        };
        let key = &source.key;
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
