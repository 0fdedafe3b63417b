//! How the value of one key of a Secret is made.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    certificate_file::{Algorithm, key_type},
    secret_text::{TextSegment, ValueSource},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::DataKey,
    pki::{Encoding, KeyType},
};

const MOST_RANDOM: usize = 65_536;

#[derive(Clone, PartialEq)]
pub enum Recipe {
    Random(usize, Alphabet),
    Uuid,
    PrivateKey(KeyType, KeyFormat),
    PublicKey(DataKey),
    Bcrypt(ValueSource),
    Text(Vec<TextSegment>),
    /// A text with values of its own, which are stored nowhere else. Each value follows those that it is made from.
    Document {
        text: Vec<TextSegment>,
        with: Vec<(DataKey, Recipe)>,
    },
    /// The key has only `given`, and is empty until a value is given.
    Empty,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyFormat {
    Pem(Encoding),
    OpenSsh,
}

impl Recipe {
    /// The stored values that a text or a hash is made from.
    pub fn sources(&self) -> Vec<&ValueSource> {
        match self {
            Self::Bcrypt(source) => vec![source],
            Self::Text(text) => text.iter().filter_map(TextSegment::source).collect(),
            Self::Document { text, with } => {
                let is_local =
                    |source: &&ValueSource| source.secret.is_none() && with.iter().any(|(name, _)| *name == source.key);
                let all = text
                    .iter()
                    .filter_map(TextSegment::source)
                    .chain(with.iter().flat_map(|(_, recipe)| recipe.sources()));
                all.filter(|source| !is_local(source)).collect()
            }
            Self::Random(..) | Self::Uuid | Self::PrivateKey(..) | Self::PublicKey(_) | Self::Empty => Vec::new(),
        }
    }

    /// Whether the value is lost for good once it is removed, because it cannot be made again from other values.
    pub fn is_irreplaceable(&self) -> bool {
        matches!(self, Self::Random(..) | Self::Uuid | Self::PrivateKey(..) | Self::Document { .. })
    }
}

pub fn random(length: usize, alphabet: Option<Alphabet>, place: &Place) -> Result<Recipe> {
    if !(1..=MOST_RANDOM).contains(&length) {
        return Err(place.fail(format!("{length} is not a length"), format!("use 1 to {MOST_RANDOM}")));
    }
    Ok(Recipe::Random(length, alphabet.unwrap_or_default()))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Alphabet {
    #[default]
    Alnum,
    Hex,
    Base64,
    Bytes,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyPairEntry {
    /// The default is ECDSA, or RSA if `size` is the size of an RSA key.
    algorithm: Option<KeyAlgorithm>,
    /// 256, 384 or 521 for ECDSA, and 2048, 3072 or 4096 for RSA. The default is the smallest.
    size: Option<usize>,
    /// The default is PKCS8. For ECDSA, PKCS1 means SEC1, as in cert-manager. Ed25519 has only PKCS8 and OpenSSH.
    encoding: Option<KeyEncoding>,
}

#[derive(Deserialize, JsonSchema)]
enum KeyAlgorithm {
    #[serde(rename = "ECDSA")]
    Ecdsa,
    #[serde(rename = "RSA")]
    Rsa,
    Ed25519,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum KeyEncoding {
    Pkcs8,
    Pkcs1,
    Sec1,
    #[serde(rename = "OpenSSH")]
    OpenSsh,
}

pub fn private_key(entry: KeyPairEntry, place: &Place) -> Result<Recipe> {
    let kind = match (entry.algorithm, entry.size, &entry.encoding) {
        (Some(KeyAlgorithm::Ed25519), None | Some(256), None | Some(KeyEncoding::Pkcs8 | KeyEncoding::OpenSsh)) => {
            KeyType::Ed25519
        }
        (Some(KeyAlgorithm::Ed25519), ..) => {
            return Err(place.fail("Ed25519 has one size, and is encoded as PKCS8 or OpenSSH", "remove the other"));
        }
        (Some(KeyAlgorithm::Rsa), size, _) => key_type(Some(Algorithm::Rsa), size, place)?,
        (Some(KeyAlgorithm::Ecdsa), size, _) => key_type(Some(Algorithm::Ecdsa), size, place)?,
        (None, size, _) => key_type(None, size, place)?,
    };
    let format = match entry.encoding {
        None | Some(KeyEncoding::Pkcs8) => KeyFormat::Pem(Encoding::Pkcs8),
        Some(KeyEncoding::Pkcs1 | KeyEncoding::Sec1) => KeyFormat::Pem(Encoding::Pkcs1),
        Some(KeyEncoding::OpenSsh) => KeyFormat::OpenSsh,
    };
    Ok(Recipe::PrivateKey(kind, format))
}
