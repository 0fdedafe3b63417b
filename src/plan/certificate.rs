//! What a plan asks of one certificate.

use std::{collections::BTreeSet, fmt, net::IpAddr, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    duration::Span,
    object::{DataKey, ObjectRef, is_label},
};

/// A hook runs only on an upgrade, and so cannot be relied on to renew.
pub const DEFAULT_DURATION: Span = Span::seconds(3_650 * 86_400);
/// A mounted Secret follows its object up to 100 s late, and a server may reload later still.
pub const DEFAULT_GRACE: Span = Span::seconds(3_600);

#[derive(Clone, Debug)]
pub struct Certificate {
    pub secret: ObjectRef,
    pub keys: SecretKeys,
    pub profile: Profile,
    pub role: Role,
    pub inject: Vec<Injection>,
    /// How long a replaced CA stays trusted.
    pub grace: Span,
}

impl Certificate {
    pub fn managed(&self) -> Option<&Managed> {
        match &self.role {
            Role::Managed(managed) => Some(managed),
            Role::External | Role::Borrowed => None,
        }
    }

    /// The index of its issuer among the plan's certificates.
    pub fn issuer(&self) -> Option<usize> {
        match self.managed()?.signer {
            Signer::Issuer(index) => Some(index),
            Signer::Itself | Signer::Throwaway => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Role {
    Managed(Managed),
    /// Something else writes it, perhaps not yet.
    External,
    /// An issuer that the plan uses but does not list. It must already be there.
    Borrowed,
}

#[derive(Clone, Debug)]
pub struct Managed {
    pub signer: Signer,
    pub creation: Creation,
    pub secret_type: String,
    pub rotation: Option<String>,
    /// How long a new CA must have been published before it is used. The default depends on the targets.
    pub settle: Option<Span>,
    pub restart: Vec<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signer {
    Itself,
    Issuer(usize),
    /// A CA made for one signature, whose key is then dropped, as kube-webhook-certgen does.
    Throwaway,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Creation {
    Always,
    /// `SECRET-ca`, for a leaf with no issuer. An adopted leaf does without it until its first reissue.
    OnDemand,
    /// The chart renders the Secret.
    Never,
}

#[derive(Clone, Debug)]
pub struct SecretKeys {
    pub ca: DataKey,
    pub cert: DataKey,
    pub key: DataKey,
}

impl Default for SecretKeys {
    fn default() -> Self {
        Self { ca: DataKey::fixed("ca.crt"), cert: DataKey::fixed("tls.crt"), key: DataKey::fixed("tls.key") }
    }
}

impl SecretKeys {
    pub fn are_distinct(&self) -> bool {
        self.ca != self.cert && self.ca != self.key && self.cert != self.key
    }

    /// `kubernetes.io/tls` demands its two standard keys.
    pub fn secret_type(&self) -> &'static str {
        if &*self.cert == "tls.crt" && &*self.key == "tls.key" { "kubernetes.io/tls" } else { "Opaque" }
    }
}

/// A place that must trust the certificate.
#[derive(Clone, Debug)]
pub struct Injection {
    pub object: ObjectRef,
    /// Set for a ConfigMap, and only for one.
    pub key: Option<DataKey>,
    /// It may come to exist only once a stage has run.
    pub is_deferred: bool,
}

/// The content of a certificate. What is `None` or empty is left to a default, and not held against an existing one.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub is_ca: bool,
    pub common_name: Option<String>,
    pub names: BTreeSet<AltName>,
    /// Those of `names` that `service` adds and an API server never asks for.
    pub spare_names: BTreeSet<AltName>,
    pub usages: BTreeSet<Usage>,
    pub duration: Option<Span>,
    pub renew_before: Option<Span>,
    pub key_type: Option<KeyType>,
    pub encoding: Option<Encoding>,
}

impl Profile {
    pub fn duration(&self) -> Span {
        self.duration.unwrap_or(DEFAULT_DURATION)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AltName {
    /// In lower case, with no final dot.
    Dns(String),
    Ip(IpAddr),
    Uri(String),
}

impl AltName {
    pub fn dns(text: &str) -> Result<Self, String> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let mut labels = name.strip_prefix("*.").unwrap_or(&name).split('.');
        if name.parse::<IpAddr>().is_ok() {
            Err(format!("`{text}` is an IP address, not a DNS name"))
        } else if name.len() <= 253 && labels.all(|label| label.len() <= 63 && is_label(&label.replace('_', "x"))) {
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

impl fmt::Display for AltName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(name) | Self::Uri(name) => name.fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum Usage {
    #[serde(rename = "digital signature", alias = "signing")]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyType {
    #[default]
    P256,
    P384,
    P521,
    Rsa(usize),
    /// Read and signed with, never generated.
    Ed25519,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Encoding {
    #[default]
    #[serde(rename = "PKCS8")]
    Pkcs8,
    /// PKCS#1 for RSA, and SEC1 for ECDSA.
    #[serde(rename = "PKCS1", alias = "SEC1")]
    Pkcs1,
}
