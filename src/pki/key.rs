//! Private keys, in each encoding that other tools write and servers read.

use std::rc::Rc;

use aws_lc_rs::{
    encoding::{AsDer, EcPrivateKeyRfc5915Der, Pkcs8V1Der},
    rsa,
    signature::{self, EcdsaKeyPair, Ed25519KeyPair},
};
use rcgen::{KeyPair, PublicKeyData, RsaKeySize};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use x509_parser::der_parser::der::parse_der_sequence;
use zeroize::Zeroizing;

use super::profile::{Encoding, KeyType};

/// This error has no details, because details could reveal something about the key.
#[derive(Debug, thiserror::Error)]
#[error("the cryptographic library rejected the key")]
pub struct KeyError;

#[derive(Clone, derive_more::Debug)]
#[debug("PrivateKey")]
pub struct PrivateKey {
    pair: Rc<Zeroizing<KeyPair>>,
    pub kind: KeyType,
    /// The encoding that the key was stored in.
    pub encoding: Encoding,
}

impl PrivateKey {
    pub fn generate(kind: KeyType) -> Result<Self, KeyError> {
        let rsa = |size| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size);
        let pair = match kind {
            KeyType::Ed25519 => return Self::generate_ed25519(),
            KeyType::P256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            KeyType::P384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
            KeyType::P521 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512),
            KeyType::Rsa(..=2048) => rsa(RsaKeySize::_2048),
            KeyType::Rsa(..=3072) => rsa(RsaKeySize::_3072),
            KeyType::Rsa(_) => rsa(RsaKeySize::_4096),
        };
        Self::new(pair.map_err(|_| KeyError)?, Encoding::Pkcs8)
    }

    fn generate_ed25519() -> Result<Self, KeyError> {
        // OpenSSL 3.0 cannot read the second version of PKCS#8, which is the library's default.
        let der = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1()).map_err(|_| KeyError)?;
        Self::new(KeyPair::try_from(der.as_ref()).map_err(|_| KeyError)?, Encoding::Pkcs8)
    }

    /// Parses a private key in PKCS#8, PKCS#1 or SEC1.
    pub fn from_pem(pem: &[u8]) -> Result<Self, KeyError> {
        let der = Zeroizing::new(PrivateKeyDer::from_pem_slice(pem).map_err(|_| KeyError)?);
        let encoding = if matches!(*der, PrivateKeyDer::Pkcs8(_)) { Encoding::Pkcs8 } else { Encoding::Pkcs1 };
        Self::new(KeyPair::try_from(&*der).map_err(|_| KeyError)?, encoding)
    }

    fn new(pair: KeyPair, encoding: Encoding) -> Result<Self, KeyError> {
        let kind = match pair.algorithm() {
            it if *it == rcgen::PKCS_ECDSA_P256_SHA256 => KeyType::P256,
            it if *it == rcgen::PKCS_ECDSA_P384_SHA384 => KeyType::P384,
            it if *it == rcgen::PKCS_ECDSA_P521_SHA512 => KeyType::P521,
            it if *it == rcgen::PKCS_ED25519 => KeyType::Ed25519,
            _ => KeyType::Rsa(rsa::PublicKey::from_der(pair.public_key_raw()).map_err(|_| KeyError)?.modulus_len() * 8),
        };
        Ok(Self { pair: Rc::new(Zeroizing::new(pair)), kind, encoding })
    }

    pub fn pair(&self) -> &KeyPair {
        &self.pair
    }

    pub fn public_pem(&self) -> String {
        pem_encode("PUBLIC KEY", &self.pair.subject_public_key_info()).to_string()
    }

    pub fn to_pem(&self, encoding: Encoding) -> Result<Zeroizing<String>, KeyError> {
        let stored = self.pair.serialized_der();
        let ecdsa = |curve| EcdsaKeyPair::from_private_key_der(curve, stored).map_err(|_| KeyError);
        let curve = match self.kind {
            KeyType::P384 => &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
            KeyType::P521 => &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
            _ => &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        };
        match (self.kind, self.encoding, encoding) {
            (KeyType::Ed25519, ..) | (_, Encoding::Pkcs8, Encoding::Pkcs8) => Ok(pem_encode("PRIVATE KEY", stored)),
            (KeyType::Rsa(_), Encoding::Pkcs1, Encoding::Pkcs1) => Ok(pem_encode("RSA PRIVATE KEY", stored)),
            (KeyType::Rsa(_), Encoding::Pkcs8, Encoding::Pkcs1) => {
                // PKCS#8 is a sequence of a version, an algorithm and the PKCS#1 key.
                let (_, sequence) = parse_der_sequence(stored).map_err(|_| KeyError)?;
                let inner = sequence.ref_iter().nth(2).and_then(|key| key.as_slice().ok()).ok_or(KeyError)?;
                Ok(pem_encode("RSA PRIVATE KEY", inner))
            }
            (KeyType::Rsa(_), Encoding::Pkcs1, Encoding::Pkcs8) => {
                let der: Pkcs8V1Der =
                    rsa::KeyPair::from_der(stored).map_err(|_| KeyError)?.as_der().map_err(|_| KeyError)?;
                Ok(pem_encode("PRIVATE KEY", der.as_ref()))
            }
            (_, _, Encoding::Pkcs8) => {
                Ok(pem_encode("PRIVATE KEY", ecdsa(curve)?.to_pkcs8v1().map_err(|_| KeyError)?.as_ref()))
            }
            (_, _, Encoding::Pkcs1) => {
                let der: EcPrivateKeyRfc5915Der = ecdsa(curve)?.private_key().as_der().map_err(|_| KeyError)?;
                Ok(pem_encode("EC PRIVATE KEY", der.as_ref()))
            }
        }
    }
}

pub fn pem_encode(label: &str, der: &[u8]) -> Zeroizing<String> {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Zeroizing::new(pem::encode_config(&pem::Pem::new(label, der), config))
}
