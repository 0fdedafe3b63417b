//! Support for SPIRE's controller manager: a probe of its webhook, and checks for mistakes that the webhook admits.

mod check;
mod data;
mod template;

pub use check::check;
use serde_json::{Value, json};

use crate::k8s::{Name, Object, ObjectRef, WebhookClient, kinds};

/// The name of every probe object, whether it is SPIRE's built-in probe or one from a plan.
pub const PROBE_NAME: &str = "hookwright-probe";
pub const CONFIGURATION_SUFFIX: &str = "spire-controller-manager-webhook";
pub const OWNS_ITS_BUNDLE: &str = "SPIRE's controller writes this webhook's caBundle itself, and overwrites any other";
pub const WAIT_INSTEAD: &str = "move it from `inject` to a stage's `wait`";

pub fn is_spire_webhook(configuration: &Object) -> bool {
    WebhookClient::all(configuration).iter().any(|client| client.name() == "vclusterspiffeid.kb.io")
}

/// An object that passes the CRD's schema and that SPIRE's webhook denies. A denial proves that the webhook ran.
pub fn probe() -> (ObjectRef, Value) {
    let object = ObjectRef::cluster_wide(kinds::CLUSTER_SPIFFE_ID, Name::fixed(PROBE_NAME));
    (object, json!({"spec": {"spiffeIDTemplate": ""}}))
}

#[cfg(test)]
mod tests;
