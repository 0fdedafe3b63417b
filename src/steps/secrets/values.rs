//! Generates random values and private keys, and derives public keys, hashes and encodings.

use aws_lc_rs::digest::{SHA256, digest};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use zeroize::Zeroizing;

use crate::{
    pki::{KeyError, KeyType, PrivateKey, openssh},
    plan::{Alphabet, Filter, KeyFormat},
};

pub type SecretBytes = Zeroizing<Vec<u8>>;

pub const MOST_BCRYPT_BYTES: usize = 72;
/// The cost that Helm's `htpasswd` and `bcrypt` use.
const BCRYPT_COST: u32 = 10;
/// Everything but the unreserved characters of RFC 3986, so that the result is safe in any part of a URL.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `length` counts characters for `Alnum`, and random bytes for the others.
pub fn random(length: usize, alphabet: Alphabet) -> Result<SecretBytes, KeyError> {
    let draw = || {
        let mut bytes = SecretBytes::new(vec![0; length]);
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| KeyError).map(|()| bytes)
    };
    Ok(match alphabet {
        Alphabet::Bytes => draw()?,
        Alphabet::Base64 => BASE64_STANDARD.encode(&*draw()?).into_bytes().into(),
        Alphabet::Hex => hex(&draw()?).into_bytes().into(),
        // Bytes outside the alphabet are discarded, because mapping them with a modulo would bias the result.
        Alphabet::Alnum => {
            let mut text = SecretBytes::new(Vec::with_capacity(2 * length));
            while text.len() < length {
                text.extend(draw()?.iter().filter(|byte| byte.is_ascii_alphanumeric()));
            }
            text.truncate(length);
            text
        }
    })
}

pub fn private_key(kind: KeyType, format: KeyFormat) -> Result<SecretBytes, KeyError> {
    let key = PrivateKey::generate(kind)?;
    let pem = match format {
        KeyFormat::Pem(encoding) => key.to_pem(encoding)?,
        KeyFormat::OpenSsh => openssh::private_pem(&key)?,
    };
    Ok(pem.as_bytes().to_vec().into())
}

/// Returns an `authorized_keys` line if the private key is OpenSSH's or `is_for_ssh` is set, and otherwise PEM.
pub fn public_key(private: &[u8], is_for_ssh: bool) -> Result<SecretBytes, KeyError> {
    let text = if is_for_ssh || openssh::is_openssh_format(private) {
        openssh::public_line(private)?
    } else {
        PrivateKey::from_pem(private)?.public_pem()
    };
    Ok(text.into_bytes().into())
}

pub fn uuid() -> Result<SecretBytes, KeyError> {
    Ok(uuid::Builder::from_random_bytes(sixteen_random_bytes()?).into_uuid().to_string().into_bytes().into())
}

/// The prefix is `$2a$`, as in Helm, because that is the one which every verifier accepts.
pub fn bcrypt(password: &[u8]) -> Result<SecretBytes, KeyError> {
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, sixteen_random_bytes()?).map_err(|_| KeyError)?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into_bytes().into())
}

/// Returns `None` if the filter needs UTF-8 text, and the value is not that.
pub fn filter(filter: Filter, value: &[u8]) -> Option<SecretBytes> {
    let text = match filter {
        Filter::Base64 => BASE64_STANDARD.encode(value),
        Filter::Base64Url => BASE64_URL_SAFE.encode(value),
        Filter::UrlEncode => percent_encode(value, ESCAPED_IN_URLS).to_string(),
        Filter::Json => serde_json::to_string(std::str::from_utf8(value).ok()?).ok()?,
        Filter::Sha256 => hex(digest(&SHA256, value).as_ref()),
    };
    Some(text.into_bytes().into())
}

/// Returns `None` if the filter cannot be undone, or the text is not its output.
pub fn undo_filter(filter: Filter, text: &[u8]) -> Option<SecretBytes> {
    let value = match filter {
        Filter::Base64 => BASE64_STANDARD.decode(text).ok()?,
        Filter::Base64Url => BASE64_URL_SAFE.decode(text).ok()?,
        Filter::UrlEncode => percent_decode(text).collect(),
        Filter::Json => serde_json::from_slice::<String>(text).ok()?.into_bytes(),
        Filter::Sha256 => return None,
    };
    Some(value.into())
}

fn sixteen_random_bytes() -> Result<[u8; 16], KeyError> {
    random(16, Alphabet::Bytes)?.as_slice().try_into().map_err(|_| KeyError)
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
