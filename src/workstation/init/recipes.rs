//! Works out from samples of a generated value how a plan can generate its like. No message here may quote a sample.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::keys;
use super::variant::ValueKeys;
use crate::{
    k8s::Fields,
    pki::{Bundle, Encoding, KeyType, PrivateKey, password_hash},
    workstation::chart::item::{Item, ItemOrigin},
};

/// Two renderings of a shorter value could be equal by chance, and the chart would then take it for the user's.
const SHORTEST: usize = 5;

pub type KeySamples = Vec<KeySample>;

pub struct KeySample {
    value: Zeroizing<Vec<u8>>,
    /// The Secret's other keys, of which one may be the password of a hash.
    siblings: Vec<(String, Zeroizing<Vec<u8>>)>,
    is_composed: bool,
}

pub fn has_certificate(value: &[u8]) -> bool {
    !Bundle::from_pem(value).is_empty()
}

/// Each generated value that needs a recipe, with its template and its key.
///
/// The parts of a certificate need none. Nor does a value that contains an earlier one, since the chart composes that.
/// A Secret that has only such values still lists one of them, with an empty recipe, so that the plan takes that Secret.
pub fn samples(twins: &[(&Item, &Item)]) -> Vec<(String, String, KeySample)> {
    let mut samples: Vec<(String, String, KeySample)> = Vec::new();
    for (item, twin) in twins.iter().filter(|(item, _)| !item.is_test()) {
        let ItemOrigin::Template(path) = &item.origin else { continue };
        let mut generated = keys::generated_values(item, twin);
        let is_certificate = generated.iter().any(|(_, value)| has_certificate(value));
        generated
            .retain(|(_, value)| !(is_certificate && (has_certificate(value) || PrivateKey::from_pem(value).is_ok())));
        generated.sort_by_key(|(_, value)| value.len());
        let count_before = samples.len();
        for (key, value) in generated {
            let is_composed = samples.iter().any(|(own, _, earlier)| own == path && contains(&value, &earlier.value));
            if !is_composed || samples.len() == count_before {
                let siblings = keys::values(&item.body).into_iter().filter(|(name, _)| *name != key).collect();
                samples.push((path.clone(), key, KeySample { value, siblings, is_composed }));
            }
        }
    }
    samples
}

/// Whether the key has so far only repeated other keys' values. Another variant may yet generate it by itself.
pub fn is_only_composed(samples: &[KeySample]) -> bool {
    samples.iter().all(|sample| sample.is_composed)
}

pub fn contains(whole: &[u8], part: &[u8]) -> bool {
    !part.is_empty() && whole.windows(part.len()).any(|window| window == part)
}

/// `values` are those of the chart that has the template. The error says why there is no recipe.
pub fn infer(samples: &[KeySample], values: &Value, prefix: &[String]) -> Result<Value, &'static str> {
    let own: Vec<_> = samples.iter().filter(|sample| !sample.is_composed).collect();
    let Some(first) = own.first() else { return Ok(json!({})) };
    if let Ok(key) = PrivateKey::from_pem(&first.value) {
        let (algorithm, size) = match key.kind {
            KeyType::Rsa(size) => ("RSA", size),
            KeyType::P256 => ("ECDSA", 256),
            KeyType::P384 => ("ECDSA", 384),
            KeyType::P521 => ("ECDSA", 521),
            KeyType::Ed25519 => ("Ed25519", 256),
        };
        let encoding = if key.encoding == Encoding::Pkcs8 { "PKCS8" } else { "PKCS1" };
        return Ok(json!({"privateKey": {"algorithm": algorithm, "size": size, "encoding": encoding}}));
    } else if password_hash::has_bcrypt(&first.value) {
        return hashed_password(first, values, prefix)
            .ok_or("is a bcrypt hash of a password that is neither a value nor a key beside it");
    }
    let all: Vec<_> = own.iter().map(|sample| sample.value.to_vec()).collect();
    let length = common_length(&all).ok_or("has no fixed length")?;
    let decoded: Option<Vec<_>> = all.iter().map(|value| BASE64_STANDARD.decode(value).ok()).collect();
    let is_uuid = |value: &Vec<u8>| value.len() == 36 && uuid::Uuid::try_parse_ascii(value).is_ok();
    let is_hex = |byte: &u8| byte.is_ascii_digit() || (b'a'..=b'f').contains(byte);
    let bytes = || all.iter().flatten();
    let is_constant =
        |at: usize| all.iter().all(|value| value.get(at) == first.value.get(at) && value.get(at) != Some(&b'='));
    if length < SHORTEST {
        Err("is too short to tell from a user's value")
    } else if all.iter().all(is_uuid) {
        Ok(json!({"uuid": {}}))
    } else if (0..length).any(is_constant) {
        Err("has generated values inside a text, and they are in no key of their own")
    } else if let Some(inner) =
        decoded.as_ref().filter(|inner| is_alphanumeric(inner)).and_then(|inner| common_length(inner))
    {
        Ok(json!({"text": "${value|base64}", "with": {"value": {"random": inner}}}))
    } else if bytes().all(is_hex) && !bytes().all(u8::is_ascii_digit) && length % 2 == 0 {
        Ok(json!({"random": length / 2, "as": "hex"}))
    } else if is_alphanumeric(&all) {
        Ok(json!({"random": length}))
    } else if !bytes().all(u8::is_ascii_alphanumeric)
        && let Some(inner) = decoded.as_ref().and_then(|inner| common_length(inner))
    {
        Ok(json!({"random": inner, "as": "base64"}))
    } else if !bytes().all(u8::is_ascii) {
        Ok(json!({"random": length, "as": "bytes"}))
    } else if has_letters_and_digits(&all) {
        // Letters and digits are a part of any larger alphabet, such as that of randAscii.
        Ok(json!({"random": length}))
    } else {
        Err("has an alphabet that a plan cannot generate, such as only letters or only digits")
    }
}

fn common_length(samples: &[Vec<u8>]) -> Option<usize> {
    samples.first().map(Vec::len).filter(|length| samples.iter().all(|value| value.len() == *length))
}

fn is_alphanumeric(samples: &[Vec<u8>]) -> bool {
    samples.iter().flatten().all(u8::is_ascii_alphanumeric) && has_letters_and_digits(samples)
}

fn has_letters_and_digits(samples: &[Vec<u8>]) -> bool {
    [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
        .iter()
        .all(|test| samples.iter().flatten().any(test))
}

fn hashed_password(sample: &KeySample, values: &Value, prefix: &[String]) -> Option<Value> {
    let is_hashed = |password: &[u8]| password_hash::find_bcrypt(password, &sample.value).is_some();
    let passwords = ValueKeys::leaves(values).into_iter().filter(|(keys, value)| {
        !value.text().is_empty()
            && keys.0.starts_with(prefix)
            && keys.0.last().is_some_and(|key| key.to_lowercase().contains("pass"))
    });
    if let Some((key, _)) = sample.siblings.iter().find(|(_, value)| is_hashed(value)) {
        return Some(json!({"bcryptOf": {"key": key}}));
    }
    let (keys, _) = passwords.into_iter().find(|(_, value)| is_hashed(value.text().as_bytes()))?;
    Some(json!({"bcryptOf": {"value": {"fromValues": keys}}}))
}
