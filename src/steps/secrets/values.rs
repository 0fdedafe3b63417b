//! Generates random values and private keys, and derives public keys.

use std::fmt::Write as _;

use base64::{Engine, prelude::BASE64_STANDARD};
use zeroize::Zeroizing;

use crate::{
    pki::{KeyError, KeyType, PrivateKey, openssh},
    plan::{Alphabet, KeyFormat},
};

pub type SecretBytes = Zeroizing<Vec<u8>>;

/// `length` counts characters for `Alnum`, and random bytes for the others.
pub fn random(length: usize, alphabet: Alphabet) -> Result<SecretBytes, KeyError> {
    let draw = || {
        let mut bytes = SecretBytes::new(vec![0; length]);
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| KeyError).map(|()| bytes)
    };
    Ok(match alphabet {
        Alphabet::Bytes => draw()?,
        Alphabet::Base64 => BASE64_STANDARD.encode(&*draw()?).into_bytes().into(),
        Alphabet::Hex => {
            let mut text = String::with_capacity(2 * length);
            draw()?.iter().try_for_each(|byte| write!(text, "{byte:02x}")).map_err(|_| KeyError)?;
            text.into_bytes().into()
        }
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
