//! Records which plan needs which CAs in a target's bundle, so that one plan does not remove another plan's CA.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    failure::joined,
    k8s::{Object, ObjectRef, kinds, ownership, release::NamespacedName},
    pki::fingerprint,
    plan::{Certificate, footprint::INVENTORY_SUFFIX},
};

/// The content of [`ownership::INJECTED`]. It is stored in clusters: later versions must go on reading it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Claims(pub Vec<Claim>);

/// The CAs that one certificate of one plan needs in the bundle.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// The names that identify the certificate. See [`identity`].
    pub by: BTreeSet<String>,
    /// The fingerprints of the CAs.
    pub cas: BTreeSet<String>,
    /// The fingerprints of CAs that someone else added to the bundle, which `pre` kept and `post` will remove.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub drift: BTreeSet<String>,
}

/// The names by which a later run recognizes its own claim. A match on any one name is enough.
///
/// The names are the Secret's and the plan's. A plan without a name uses the certificate's DNS names instead.
pub fn identity(certificate: &Certificate, inventory: Option<&ObjectRef>) -> BTreeSet<String> {
    let path = ObjectRef::namespace_and_name;
    let mut names = BTreeSet::from([format!("secret {}", path(&certificate.secret))]);
    if let Some(inventory) = inventory {
        names.insert(format!("plan {}", path(inventory).trim_end_matches(INVENTORY_SUFFIX)));
    } else if !certificate.profile.names.is_empty() {
        let served = (&certificate.secret.namespace.as_deref(), joined(&certificate.profile.names, " "));
        names.insert(format!("names {:.16}", fingerprint(json!(served).to_string())));
    }
    names
}

impl Claims {
    /// Returns `None` if the annotation cannot be parsed. Any CA in the bundle may then belong to another plan.
    pub fn read(target: Option<&Object>) -> Option<Self> {
        match target.and_then(|target| target.annotation(ownership::INJECTED)) {
            Some(text) => serde_json::from_str(text).ok(),
            None => Some(Self::default()),
        }
    }

    /// Splits the claims into those that have one of the names in `own`, and the others.
    pub fn split(self, own: &BTreeSet<String>) -> (Self, Self) {
        let (ours, others) = self.0.into_iter().partition(|claim| !claim.by.is_disjoint(own));
        (Self(ours), Self(others))
    }

    /// Each claim's Secret, with the fingerprints of the CAs that it needs.
    pub fn secrets(self) -> impl Iterator<Item = (ObjectRef, BTreeSet<String>)> {
        self.0.into_iter().filter_map(|claim| {
            let secret: NamespacedName = claim.by.iter().find_map(|name| name.strip_prefix("secret ")?.parse().ok())?;
            Some((ObjectRef::new(kinds::SECRET, &secret.namespace, secret.name), claim.cas))
        })
    }

    pub fn cas(&self) -> BTreeSet<&String> {
        self.0.iter().flat_map(|claim| &claim.cas).collect()
    }

    pub fn drift(&self) -> BTreeSet<&String> {
        self.0.iter().flat_map(|claim| &claim.drift).collect()
    }
}
