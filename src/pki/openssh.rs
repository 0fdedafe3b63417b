//! Keys in OpenSSH's own format: <https://github.com/openssh/openssh-portable/blob/master/PROTOCOL.key>

use base64::{Engine, prelude::BASE64_STANDARD};
use x509_parser::der_parser::der::parse_der_sequence;
use zeroize::Zeroizing;

use super::{
    key::{KeyError, PrivateKey, pem_encode},
    profile::{Encoding, KeyType},
};

const LABEL: &str = "OPENSSH PRIVATE KEY";
const MAGIC: &[u8] = b"openssh-key-v1\0";

type KeyBytes = Zeroizing<Vec<u8>>;

/// Encodes the private key in OpenSSH's format, without encryption and without a comment.
pub fn private_pem(key: &PrivateKey) -> Result<Zeroizing<String>, KeyError> {
    let public = public_blob(key)?;
    let private = private_fields(key)?;
    // The format starts with two equal check numbers, which verify a passphrase. Without one, zeros are fine.
    let mut section = KeyBytes::new([&[0; 8], private.as_slice(), &encode_strings(&[b""])].concat());
    let padding = section.len().next_multiple_of(8) - section.len();
    section.extend((1..=7).take(padding));
    let header = encode_strings(&[b"none", b"none", b""]);
    let keys = encode_strings(&[&public, &section]);
    Ok(pem_encode(LABEL, &KeyBytes::new([MAGIC, &header, &1_u32.to_be_bytes(), &keys].concat())))
}

/// The line for `authorized_keys`. The private key may be in OpenSSH's format, even encrypted, or in any other.
pub fn public_line(pem: &[u8]) -> Result<String, KeyError> {
    let blob = match pem::parse(pem).ok().filter(|block| block.tag() == LABEL) {
        None => public_blob(&PrivateKey::from_pem(pem)?)?.to_vec(),
        Some(block) => {
            let mut rest = block.contents().strip_prefix(MAGIC).ok_or(KeyError)?;
            for _cipher_and_key_derivation in 0..3 {
                rest = split_string(rest)?.1;
            }
            split_string(rest.get(4..).ok_or(KeyError)?)?.0.to_vec()
        }
    };
    Ok(format!("{} {}\n", String::from_utf8_lossy(split_string(&blob)?.0), BASE64_STANDARD.encode(&blob)))
}

pub fn is_openssh_format(pem: &[u8]) -> bool {
    pem::parse(pem).is_ok_and(|block| block.tag() == LABEL)
}

fn public_blob(key: &PrivateKey) -> Result<KeyBytes, KeyError> {
    let point = key.pair().public_key_raw();
    let ecdsa = |curve: &str| encode_strings(&[format!("ecdsa-sha2-{curve}").as_bytes(), curve.as_bytes(), point]);
    Ok(match key.kind {
        KeyType::Ed25519 => encode_strings(&[b"ssh-ed25519", point]),
        KeyType::P256 => ecdsa("nistp256"),
        KeyType::P384 => ecdsa("nistp384"),
        KeyType::P521 => ecdsa("nistp521"),
        KeyType::Rsa(_) => match &der_fields(key)?[..] {
            [_, modulus, e, ..] => encode_strings(&[b"ssh-rsa", e, modulus]),
            _ => return Err(KeyError),
        },
    })
}

fn private_fields(key: &PrivateKey) -> Result<KeyBytes, KeyError> {
    let after_public =
        |secret: &[u8]| Ok(KeyBytes::new([public_blob(key)?.as_slice(), &encode_strings(&[secret])].concat()));
    match (key.kind, &der_fields(key)?[..]) {
        // DER and SSH encode integers in the same way, so the fields are copied as they are.
        (KeyType::Rsa(_), [_, modulus, e, d, p, q, _, _, q_inverse]) => {
            Ok(encode_strings(&[b"ssh-rsa", modulus, e, d, q_inverse, p, q]))
        }
        (KeyType::Ed25519, [_, _, wrapped, ..]) => {
            let seed = wrapped.last_chunk::<32>().ok_or(KeyError)?;
            after_public(&KeyBytes::new([seed, key.pair().public_key_raw()].concat()))
        }
        // SEC1 pads the scalar to a fixed length, whereas SSH needs a signed integer without extra leading zeros.
        (_, [_, scalar, ..]) => {
            let digits = scalar.split_at(scalar.iter().take_while(|byte| **byte == 0).count()).1;
            let sign: &[u8] = if digits.first().is_some_and(|byte| *byte >= 0x80) { &[0] } else { &[] };
            after_public(&KeyBytes::new([sign, digits].concat()))
        }
        _ => Err(KeyError),
    }
}

/// The content of each field of the key's PKCS#1, SEC1 or PKCS#8 sequence. A nested field is returned as empty.
fn der_fields(key: &PrivateKey) -> Result<Vec<KeyBytes>, KeyError> {
    let der = KeyBytes::new(pem::parse(key.to_pem(Encoding::Pkcs1)?.as_bytes()).map_err(|_| KeyError)?.into_contents());
    let (_, sequence) = parse_der_sequence(&der).map_err(|_| KeyError)?;
    Ok(sequence.ref_iter().map(|field| field.as_slice().unwrap_or_default().to_vec().into()).collect())
}

/// Encodes each part as an SSH string, which is a 32-bit length followed by the bytes.
fn encode_strings(parts: &[&[u8]]) -> KeyBytes {
    let length = |part: &[u8]| u32::try_from(part.len()).unwrap_or(u32::MAX).to_be_bytes();
    KeyBytes::new(parts.iter().flat_map(|part| length(part).into_iter().chain(part.iter().copied())).collect())
}

fn split_string(bytes: &[u8]) -> Result<(&[u8], &[u8]), KeyError> {
    let (length, rest) = bytes.split_first_chunk().ok_or(KeyError)?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(KeyError)
}
