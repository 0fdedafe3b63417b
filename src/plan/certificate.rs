//! What a plan asks of one certificate.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::secret_template::SecretTemplate;
use crate::{
    duration::GoDuration,
    k8s::{DataKey, ObjectRef},
    pki::Profile,
};

/// A Secret's change takes up to 100 s to reach a pod's volume, and the server may reload it later still.
pub const DEFAULT_GRACE: GoDuration = GoDuration::seconds(3_600);

#[derive(Clone, Debug)]
pub struct Certificate {
    pub secret: ObjectRef,
    pub keys: SecretKeys,
    pub profile: Profile,
    pub role: CertificateRole,
    pub inject: Vec<Injection>,
    /// How long a replaced CA stays trusted.
    pub grace: GoDuration,
    /// The fingerprints of CAs that get no grace period, because every server is known to have left them.
    pub distrusted: BTreeSet<String>,
}

impl Certificate {
    /// A certificate with every default, and no injection target.
    pub fn new(secret: ObjectRef, role: CertificateRole) -> Self {
        Self {
            secret,
            keys: SecretKeys::default(),
            profile: Profile::default(),
            role,
            inject: Vec::new(),
            grace: DEFAULT_GRACE,
            distrusted: BTreeSet::new(),
        }
    }

    pub fn managed(&self) -> Option<&Managed> {
        if let CertificateRole::Managed(managed) = &self.role { Some(managed) } else { None }
    }

    /// Whether the chart renders the Secret, so that hookwright never creates it.
    pub fn is_only_filled(&self) -> bool {
        self.managed().is_some_and(|managed| managed.creation == Creation::Never)
    }

    /// The index of this certificate's issuer among the plan's certificates.
    pub fn issuer(&self) -> Option<usize> {
        match self.role {
            CertificateRole::Managed(Managed { signer: Signer::Issuer(index), .. }) => Some(index),
            CertificateRole::External { issuer } => issuer,
            CertificateRole::Managed(_) | CertificateRole::Borrowed => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum CertificateRole {
    Managed(Managed),
    /// Another program writes the Secret, perhaps later, and may sign it with one of the plan's CAs.
    External {
        issuer: Option<usize>,
    },
    /// An issuer that the plan uses but does not list. Its Secret must exist already.
    Borrowed,
}

#[derive(Clone, Debug, Default)]
pub struct Managed {
    pub signer: Signer,
    pub creation: Creation,
    pub secret_type: String,
    pub rotation: Option<String>,
    /// The fingerprints of the certificates that the `rotate` command is replacing.
    pub replaces: BTreeSet<String>,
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
    /// Stop when the new CA is trusted everywhere, before any certificate uses it.
    Published,
    /// Stop when the certificates use the new CA, while the old CA is still trusted.
    Switched,
    /// Finish the rotation, and drop the old CA after `grace`.
    #[default]
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Signer {
    #[default]
    Itself,
    Issuer(usize),
    /// A CA that signs once and whose key is then discarded, as in kube-webhook-certgen.
    Throwaway,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Creation {
    #[default]
    Always,
    /// The implied `SECRET-ca` of a leaf without an issuer. For an adopted leaf, it is created at the first reissue.
    OnDemand,
    /// The chart renders the Secret, so hookwright only fills it.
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
    pub fn contains(&self, key: &str) -> bool {
        [&self.ca, &self.cert, &self.key].iter().any(|own| ***own == *key)
    }

    pub fn are_distinct(&self) -> bool {
        self.ca != self.cert && self.ca != self.key && self.cert != self.key
    }

    /// The type `kubernetes.io/tls` is used only with the keys `tls.crt` and `tls.key`, which that type requires.
    pub fn secret_type(&self) -> &'static str {
        if &*self.cert == "tls.crt" && &*self.key == "tls.key" { "kubernetes.io/tls" } else { "Opaque" }
    }
}

/// An object that the certificate's CA is injected into.
#[derive(Clone, Debug)]
pub struct Injection {
    pub object: ObjectRef,
    /// The key to write. This is set if, and only if, the object is a ConfigMap.
    pub key: Option<DataKey>,
    /// The object may be missing at first, because a stage or a controller creates it later.
    pub is_deferred: bool,
}
