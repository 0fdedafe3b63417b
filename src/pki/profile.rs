//! The properties that a plan requests for a certificate and its key.

use std::{collections::BTreeSet, net::IpAddr, str::FromStr, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::subject::Subject;
use crate::duration::GoDuration;

/// The default lifetime is long, because a hook runs only on an upgrade and cannot be relied on to renew.
pub const DEFAULT_DURATION: GoDuration = GoDuration::seconds(3_650 * 86_400);

/// The requested content of a certificate. A field that is `None` or empty never causes a reissue.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub is_ca: bool,
    pub common_name: Option<String>,
    pub subject: Subject,
    pub names: BTreeSet<AltName>,
    /// The entries of `names` that `service` implies, but that the API server never uses when it calls the Service.
    pub spare_names: BTreeSet<AltName>,
    pub usages: BTreeSet<Usage>,
    pub duration: Option<GoDuration>,
    pub renew_before: Option<GoDuration>,
    pub key_type: Option<KeyType>,
    pub encoding: Option<Encoding>,
}

impl Profile {
    pub fn duration(&self) -> GoDuration {
        self.duration.unwrap_or(DEFAULT_DURATION)
    }

    /// Whether this asks for the key and the usages that Helm's functions give a certificate.
    pub fn is_like_helms(&self) -> bool {
        let has_usages = self.is_ca || self.usages == [Usage::ServerAuth, Usage::ClientAuth].into();
        has_usages && matches!((self.key_type, self.encoding), (Some(KeyType::Rsa(_)), Some(Encoding::Pkcs1)))
    }

    /// How long before `end` a certificate that is valid from `start` is due for renewal.
    pub fn renewal_margin(&self, start: Timestamp, end: Timestamp) -> Duration {
        let life = Duration::try_from(end.duration_since(start)).unwrap_or_default();
        self.renew_before.map_or(life.min(self.duration().0) / 3, |before| before.0)
    }

    /// The extended key usages of the certificate, which every CA above it must also allow.
    pub fn extended_usages(&self) -> Vec<Usage> {
        if self.usages.is_empty() && !self.is_ca {
            return vec![Usage::ServerAuth];
        }
        Usage::EXTENDED.into_iter().filter(|usage| self.usages.contains(usage)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum AltName {
    /// A DNS name, in lower case and without a final dot.
    Dns(String),
    Ip(IpAddr),
    Uri(String),
}

impl AltName {
    /// Whether this name matches `wanted`. A wildcard matches exactly one label, and only as the first label.
    pub fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Dns(own), Self::Dns(wanted)) if own.starts_with("*.") => {
                own.split_once('.').map(|parts| parts.1) == wanted.split_once('.').map(|parts| parts.1)
            }
            _ => self == wanted,
        }
    }

    pub fn dns(text: &str) -> Result<Self, String> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            let has_inner_hyphens = !label.starts_with('-') && !label.ends_with('-');
            (1..=63).contains(&label.len())
                && has_inner_hyphens
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let mut labels = name.strip_prefix("*.").unwrap_or(&name).split('.');
        if name.parse::<IpAddr>().is_ok() {
            Err(format!("`{text}` is an IP address, not a DNS name"))
        } else if name.len() <= 253 && labels.all(is_label) {
            Ok(Self::Dns(name))
        } else {
            Err(format!("`{text}` is not a DNS name"))
        }
    }
}

/// A DNS name or an IP address, as in certgen's `--host`.
impl FromStr for AltName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Ip).or_else(|_| Self::dns(text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum Usage {
    #[serde(rename = "digital signature")]
    DigitalSignature,
    #[serde(rename = "key encipherment")]
    KeyEncipherment,
    #[serde(rename = "key agreement")]
    KeyAgreement,
    #[serde(rename = "cert sign")]
    CertSign,
    #[serde(rename = "crl sign")]
    CrlSign,
    #[serde(rename = "server auth")]
    ServerAuth,
    #[serde(rename = "client auth")]
    ClientAuth,
    #[serde(rename = "code signing")]
    CodeSigning,
}

impl Usage {
    pub const EXTENDED: [Self; 3] = [Self::ServerAuth, Self::ClientAuth, Self::CodeSigning];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyType {
    #[default]
    P256,
    P384,
    P521,
    Rsa(usize),
    /// A plan cannot ask for this type in a certificate, because some TLS clients reject it. An adopted one keeps it.
    Ed25519,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Encoding {
    #[default]
    #[serde(rename = "PKCS8")]
    Pkcs8,
    /// PKCS#1 for RSA, and SEC1 for ECDSA.
    #[serde(rename = "PKCS1")]
    Pkcs1,
}
