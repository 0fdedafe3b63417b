//! Whether a plan's recipe could have made a value that the old chart generated.

use base64::{Engine, prelude::BASE64_STANDARD};
use zeroize::Zeroizing;

use super::{keys, release::Release};
use crate::{
    k8s::{DataKey, ObjectRef},
    pki::{PrivateKey, password_hash},
    plan::{Alphabet, Filter, Given, KeyFormat, Recipe, Secret, TextSegment, ValueSource},
    steps::secrets::filter,
};

const BCRYPT_LENGTH: usize = 60;
/// If random letters and digits would lack a class of characters with less than this probability, the alphabet lacks it.
const IMPROBABLE: f64 = 1e-9;

/// The old chart's values, under the names by which the recipes of one of the plan's Secrets refer to them.
pub struct OldValues<'a> {
    pub old: &'a Release,
    pub new: &'a Release,
    pub secret: &'a Secret,
}

impl OldValues<'_> {
    /// `samples` are from two renderings. The first is the one that the other old values belong to.
    pub fn could_make(&self, recipe: &Recipe, samples: [&[u8]; 2]) -> bool {
        let [value, _] = samples;
        match recipe {
            Recipe::Random(length, Alphabet::Alnum) => {
                value.len() == *length && !has_smaller_alphabet(&samples.concat())
            }
            Recipe::Random(length, Alphabet::Bytes) => value.len() == *length && !samples.concat().is_ascii(),
            Recipe::Random(length, Alphabet::Hex) => {
                value.len() == 2 * length && value.iter().all(u8::is_ascii_hexdigit)
            }
            Recipe::Random(length, Alphabet::Base64) => {
                BASE64_STANDARD.decode(value).is_ok_and(|bytes| bytes.len() == *length)
            }
            Recipe::Uuid => value.len() == 36 && uuid::Uuid::try_parse_ascii(value).is_ok(),
            Recipe::PrivateKey(kind, format) => PrivateKey::from_pem(value)
                .is_ok_and(|key| key.kind == *kind && KeyFormat::Pem(key.encoding) == *format),
            Recipe::Bcrypt(source) => self
                .value_of(source, value)
                .is_some_and(|password| password_hash::is_bcrypt_of(&password, value) == Some(true)),
            Recipe::Text(text) => self.fits(text, &[], value),
            Recipe::Document { text, with } => self.fits(text, with, value),
            Recipe::PublicKey(_) | Recipe::Empty => false,
        }
    }

    /// Whether the value is the text, filled in with the other old values and with some value for each of `with`.
    fn fits(&self, text: &[TextSegment], with: &[(DataKey, Recipe)], whole: &[u8]) -> bool {
        let rest = text.iter().try_fold(whole, |rest, segment| {
            let (source, filters) = match segment {
                TextSegment::Literal(literal) => return rest.strip_prefix(literal.as_bytes()),
                TextSegment::Value { source, filters } => (source, filters),
            };
            let Some((_, recipe)) = with.iter().find(|(name, _)| source.secret.is_none() && *name == source.key) else {
                let filtered =
                    filters.iter().try_fold(self.value_of(source, whole)?, |value, own| filter(*own, &value))?;
                return rest.strip_prefix(&filtered[..]);
            };
            let length = length_of(recipe)?;
            let (own, after) = match filters[..] {
                [] => rest.split_at_checked(length).map(|(own, after)| (own.to_vec(), after))?,
                [Filter::Base64] => rest
                    .split_at_checked(length.div_ceil(3) * 4)
                    .and_then(|(own, after)| Some((BASE64_STANDARD.decode(own).ok()?, after)))?,
                _ => return None,
            };
            self.could_make(recipe, [&own, &[]]).then_some(after)
        });
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// What a reference would have been in the old chart. A hash that has no key there is looked for in `whole`.
    fn value_of(&self, source: &ValueSource, whole: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let home = &self.secret.object;
        let object = ObjectRef { name: source.secret.clone().map_or(home.name.clone(), Into::into), ..home.clone() };
        self.old.chart.find(&object).and_then(|item| keys::values(&item.body).remove(&*source.key)).or_else(|| {
            let holder = self.new.secrets().find(|own| own.object == object)?;
            match holder.keys.iter().find(|key| key.name == source.key).map(|key| (&key.given, &key.recipe))? {
                (Given::Value(given), _) => Some(given.clone()),
                (_, Recipe::Empty) => Some(Zeroizing::default()),
                (_, Recipe::Bcrypt(password)) => {
                    password_hash::find_bcrypt(&Self { secret: holder, ..*self }.value_of(password, whole)?, whole)
                }
                _ => None,
            }
        })
    }
}

fn length_of(recipe: &Recipe) -> Option<usize> {
    match recipe {
        Recipe::Random(length, Alphabet::Alnum | Alphabet::Bytes) => Some(*length),
        Recipe::Random(length, Alphabet::Hex) => Some(2 * length),
        Recipe::Random(length, Alphabet::Base64) => Some(length.div_ceil(3) * 4),
        Recipe::Uuid => Some(36),
        Recipe::Bcrypt(_) => Some(BCRYPT_LENGTH),
        _ => None,
    }
}

/// Whether the sample is too long to lack its digits, its small letters or its capitals by chance.
fn has_smaller_alphabet(sample: &[u8]) -> bool {
    let classes =
        [(u8::is_ascii_digit as fn(&u8) -> bool, 10.0), (u8::is_ascii_lowercase, 26.0), (u8::is_ascii_uppercase, 26.0)];
    let present: f64 =
        classes.iter().filter(|(is_of_class, _)| sample.iter().any(is_of_class)).map(|(_, size)| size).sum();
    sample.iter().all(u8::is_ascii_alphanumeric)
        && (present / 62.0).powi(i32::try_from(sample.len()).unwrap_or(i32::MAX)) < IMPROBABLE
}
