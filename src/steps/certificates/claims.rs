//! Which plan needs which of a target's CAs, so that two plans that inject one bundle do not evict each other.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    failure::joined,
    k8s::{Object, ObjectRef, kinds, ownership, release::NamespacedName},
    pki::fingerprint,
    plan::{Certificate, footprint::INVENTORY_SUFFIX},
};

/// The content of [`ownership::INJECTED`]. It is stored in clusters: later releases must go on reading it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Claims(Vec<Claim>);

/// What one certificate of one plan needs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// See [`identity`].
    pub by: BTreeSet<String>,
    /// Fingerprints.
    pub cas: BTreeSet<String>,
    /// What someone else had written into the bundle, and `pre` left for `post` to remove.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub drift: BTreeSet<String>,
}

/// The names by which a later run knows a claim as its own: any one of them is enough.
///
/// They are the Secret's and the plan's. A plan with no name is known by the names that its certificate serves.
pub fn identity(certificate: &Certificate, inventory: Option<&ObjectRef>) -> BTreeSet<String> {
    let path = |object: &ObjectRef| format!("{}/{}", object.namespace.as_deref().unwrap_or_default(), object.name);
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
    /// `None` if the annotation cannot be parsed. Any CA in the bundle may then be another plan's.
    pub fn read(target: Option<&Object>) -> Option<Self> {
        match target.and_then(|target| target.annotation(ownership::INJECTED)) {
            Some(text) => serde_json::from_str(text).ok(),
            None => Some(Self::default()),
        }
    }

    /// The claims that bear one of these names, and the others.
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

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}

impl FromIterator<Claim> for Claims {
    fn from_iter<I: IntoIterator<Item = Claim>>(claims: I) -> Self {
        Self(claims.into_iter().collect())
    }
}
