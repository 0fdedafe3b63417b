//! What a plan asks of one certificate.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    duration::GoDuration,
    k8s::{DataKey, ObjectRef},
    pki::Profile,
};

/// A mounted Secret follows its object up to 100 s late, and a server may reload later still.
pub const DEFAULT_GRACE: GoDuration = GoDuration::seconds(3_600);

#[derive(Clone, Debug)]
pub struct Certificate {
    pub secret: ObjectRef,
    pub keys: SecretKeys,
    pub profile: Profile,
    pub role: Role,
    pub inject: Vec<Injection>,
    /// How long a replaced CA stays trusted.
    pub grace: GoDuration,
}

impl Certificate {
    pub fn managed(&self) -> Option<&Managed> {
        match &self.role {
            Role::Managed(managed) => Some(managed),
            Role::External { .. } | Role::Borrowed => None,
        }
    }

    /// The index of its issuer among the plan's certificates.
    pub fn issuer(&self) -> Option<usize> {
        match self.role {
            Role::Managed(Managed { signer: Signer::Issuer(index), .. }) => Some(index),
            Role::External { issuer } => issuer,
            Role::Managed(_) | Role::Borrowed => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Role {
    Managed(Managed),
    /// Something else writes it, perhaps not yet. That may be under one of the plan's CAs.
    External {
        issuer: Option<usize>,
    },
    /// An issuer that the plan uses but does not list. It must already be there.
    Borrowed,
}

#[derive(Clone, Debug, Default)]
pub struct Managed {
    pub signer: Signer,
    pub creation: Creation,
    pub secret_type: String,
    pub rotation: Option<String>,
    /// How long a new CA must have been published before it is used. The default depends on the targets.
    pub settle: Option<GoDuration>,
    pub rotate_until: RotateUntil,
    pub restart: Vec<ObjectRef>,
    pub template: SecretTemplate,
}

/// How far a rotation may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RotateUntil {
    /// The new CA is trusted everywhere, and nothing uses it yet.
    Published,
    /// The certificates have moved to it, and the old one is still trusted.
    Switched,
    /// The old CA is dropped after `grace`.
    #[default]
    Done,
}

/// Labels and annotations for the Secret.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretTemplate {
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Signer {
    #[default]
    Itself,
    Issuer(usize),
    /// A CA made for one signature, whose key is then dropped, as kube-webhook-certgen does.
    Throwaway,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Creation {
    #[default]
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
